"""The Pruner interface: how far each run goes."""

from collections.abc import Iterable, Sequence

from gensweep.search.store.records import RunRecord
from gensweep.trainables.metrics.curve import CurvePoint

RunId = tuple[str, int]  # a config's key and a seed


class Pruner:
    """Decides whether a run goes on, pauses or stops. This base class lets every run finish.

    One is built at each start, in the driver. It reads the history and keeps nothing on disk.
    To add one, subclass this, and list it in `scheduler.PRUNERS` and in `EarlyStopping.method`.
    """

    watches_curves = False
    """Whether `stop_step` must hear of each point before the run trains on. That costs time."""

    counts_reports = False
    """Whether `pause_step` counts the reports of the objective, and not steps."""

    def reached(self, run: RunRecord) -> int:
        """Return how far a paused run has got, in the units of `pause_step`."""
        return run.step

    def run_ended(self, key: str) -> None:
        """Take note that a run of this config has ended or paused."""

    def pause_step(self, run: RunId) -> int | None:
        """Return the step at which a run that is about to start should save itself and pause."""
        return None

    def stop_step(self, run: RunRecord, points: Sequence[CurvePoint]) -> int | None:
        """Return a step among a run's new points at which to give up its whole config."""
        return None

    def promotions(self) -> Iterable[RunId]:
        """Return paused runs that should go on. It is asked before the question is."""
        return ()

    def last_promotions(self) -> Iterable[RunId]:
        """Return paused runs that should go on now that the question wants no more."""
        return ()
