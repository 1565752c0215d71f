"""What MLflow is given of a run's curve. The store keeps every point."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from gensweep.search.store.records import RunRecord
from gensweep.trainables.metrics.curve import MAX_STEP, CurvePoint

_UNTHINNED = 1000  # points of a metric; each doubling beyond that adds half as many
LEADING = "curves/"  # MLflow orders a run's charts by their names


class Thinner:
    """Leaves out more of a metric's points the more there are. It is given a curve in order."""

    def __init__(self) -> None:
        self._seen = Counter[str]()

    def thin(self, points: Iterable[CurvePoint]) -> list[CurvePoint]:
        # Stores of format 1 may hold steps that MLflow's database cannot.
        drawable = (point for point in points if abs(point[0]) <= MAX_STEP)
        return [
            CurvePoint(step, time, kept)
            for step, time, metrics in drawable
            if (kept := {name: value for name, value in metrics.items() if self._keeps(name)})
        ]

    def _keeps(self, name: str) -> bool:
        place = self._seen[name]
        self._seen[name] += 1
        return place % (1 << (place // _UNTHINNED).bit_length()) == 0


def leading_copies(curve: Sequence[CurvePoint], names: Sequence[str]) -> list[CurvePoint]:
    """The curves of `names` again, ahead of any charts of one dot that would come first."""
    counts = Counter(name for _, _, metrics in curve for name in metrics)
    drawn = {name: LEADING + name.replace("/", " ") for name in names if counts[name] > 1}
    if not drawn or not any(count == 1 and name < min(drawn) for name, count in counts.items()):
        return []
    return [
        CurvePoint(
            step, time, {drawn[name]: value for name, value in metrics.items() if name in drawn}
        )
        for step, time, metrics in curve
    ]


def closing_point(run: RunRecord, curve: Sequence[CurvePoint]) -> CurvePoint:
    """What to log after the curve of a run that is over, so that MLflow shows its results.

    MLflow shows a metric's point with the highest step, then time, then value. That need not be
    the last one reported, and a metric may have no result at all, which is shown as NaN.
    """
    shown: dict[str, tuple[int, int, float]] = {}
    for step, time, metrics in curve:
        for name, value in metrics.items():
            point = (step, milliseconds(time), value)
            shown[name] = max(point, shown.get(name, point))
    results = {**dict.fromkeys(shown, math.nan), **run.metrics}
    differing = {n: v for n, v in results.items() if n not in shown or shown[n][2] != v}
    last_step = max((step for step, _, _ in curve), default=0)
    last_time = max([run.ended or run.started, *(time for _, time, _ in curve)])
    return CurvePoint(last_step, last_time + 0.002, differing)


def milliseconds(seconds: float) -> int:
    return int(seconds * 1000)
