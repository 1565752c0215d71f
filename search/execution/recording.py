"""Putting what one attempt reports into the store."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from gensweep.search.store.database import Store
from gensweep.search.store.records import RunRecord, RunStatus
from gensweep.trainables.observing.notes import TRACER
from gensweep.trainables.run.records import Outcome, Progress
from gensweep.trainables.task import TIME_METRICS

Record = TypeVar("Record", bound=RunRecord)

_STEP_SAVE_SECONDS = 10.0
_STATUSES: Mapping[str, RunStatus] = {s: s for s in ("finished", "paused", "diverged")}


class Recording:
    """Knows how many of an attempt's points the store has, and when it last got any."""

    def __init__(self, store: Store) -> None:
        self._store, self._points, self._time = store, 0, time.monotonic()

    def is_due(self, progress: Progress) -> bool:
        is_stale = time.monotonic() - self._time > _STEP_SAVE_SECONDS
        return bool(progress.points or progress.taken_back or progress.outcome or is_stale)

    def save(self, run: RunRecord, progress: Progress) -> None:
        self._points -= progress.taken_back
        if progress.taken_back or (progress.points and run.has_old_curve):
            run.curve_edits += 1
        self._store.save_points(run, self._points, progress.points)
        self._points, self._time = self._points + len(progress.points), time.monotonic()
        # A lost attempt may not have repeated its curve.
        has_ended = progress.outcome and progress.outcome.status != "lost"
        if has_ended or (progress.points and run.has_old_curve):
            self._store.cut_points(run, self._points)
        if progress.outcome or progress.points:
            run.has_old_curve = False


def begun_again(run: Record) -> Record:
    """Return a stored run or stage as it is when another attempt at it starts."""
    return replace(run, resumed=time.time(), has_old_curve=run.step > 0)


def concluded(run: Record, outcome: Outcome, commit: str | None) -> Record:
    """Return the record of a run or a stage that has ended or paused."""
    is_continued = outcome.is_continued or outcome.status == "paused"
    continued_from = run.continued_from if is_continued else None
    return replace(
        run,
        status="failed" if outcome.unread else _STATUSES.get(outcome.status, "failed"),
        is_unread=outcome.unread is not None,
        ended=time.time(),
        out_of_memory=outcome.status == "out_of_memory",
        metrics=_only_times(outcome.metrics) if outcome.unread else outcome.metrics,
        missing=outcome.missing,
        cause=outcome.cause,
        error=outcome.error,
        environment={**outcome.environment, **({"commit": commit} if commit else {})},
        # Until now a continued run has held what the shorter one read.
        reads=outcome.reads if continued_from is None else outcome.reads | run.reads,
        continued_from=continued_from,
        lendable=run.lendable and outcome.environment.get("observer", TRACER) == TRACER,
        remarks=list(outcome.remarks),
        doubts=outcome.doubts,
        earlier_steps=outcome.earlier_steps,
        defaults=outcome.defaults,
        unseen_parameters=list(outcome.unseen_parameters),
        dtype=outcome.dtype,
        micro_batch=outcome.micro_batch,
    )


def _only_times(metrics: Mapping[str, float]) -> dict[str, float]:
    return {name: value for name, value in metrics.items() if name in TIME_METRICS}
