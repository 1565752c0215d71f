"""What the parts of one run share while it works."""

from pathlib import Path

from gensweep.trainables.metrics.curve import Curve
from gensweep.trainables.run.records import RunOrder
from gensweep.trainables.run.stopwatch import Stopwatch


class RunState:
    """Holds how far a run has come, and what it has not yet told the sweep."""

    def __init__(self, order: RunOrder) -> None:
        self.order = order
        self.folder = Path(order.folder) if order.folder else None
        self.step = 0
        self.steps: int | None = None
        self.curve = Curve(order.required_metrics)
        self.still_true = 0  # of the points that were sent, so many have not been taken back
        self.notes: list[str] = []
        self.stopwatch = Stopwatch()
