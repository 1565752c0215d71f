"""Reading a stored run's output again, with other `metrics`, `metrics_file` or `reports`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, Generic, TypeVar

from gensweep.search.store.database import Store
from gensweep.search.store.measurements import with_measurements_of, without_measurements
from gensweep.search.store.records import RunRecord, new_uid
from gensweep.trainables.entry.command_task import Command
from gensweep.trainables.metrics.curve import CurvePoint
from gensweep.trainables.observing.fingerprints import is_of_content
from gensweep.trainables.run.reading import Needs, read_again
from gensweep.trainables.task import TIME_METRICS

Record = TypeVar("Record", bound=RunRecord)


@dataclass(frozen=True)
class Reread(Generic[Record]):
    """A run or a stage as its output reads today. Nothing of it is saved yet."""

    run: Record
    points: list[CurvePoint]
    is_doubtful: bool
    moves_a_goal: bool
    """Whether a curve by which the sweep chooses is another one now."""


def is_due(run: RunRecord, command: Command | None) -> bool:
    """Return whether a run's output has yet to be read as this command says."""
    if command is None:
        return False
    return run.is_unread or (run.status == "finished" and run.reading != command.reading)


def reread(
    store: Store, run: Record, command: Command, params: Mapping[str, Any], needs: Needs
) -> Reread[Record] | None:
    """Return the run with a curve of its own, or None if its folder lacks some of its output."""
    folder, before = store.files(run), store.points(run)
    if _had_such_a_file(run, command) or not folder.is_dir():
        return None
    as_then = read_again(command.with_reading(run.reading), params, folder, needs)[0]
    if _values(as_then) != _values(before):
        return None
    points, outcome = read_again(command, params, folder, needs)
    times = {point.step: point.time for point in before}
    points = [p._replace(time=times.get(p.step, run.ended or run.started)) for p in points]
    metrics = {name: run.metrics[name] for name in TIME_METRICS if name in run.metrics}
    renewed = replace(
        without_readings(run),
        status="failed" if outcome.unread else "finished",
        is_unread=outcome.unread is not None,
        cause=outcome.cause,
        error=outcome.error,
        step=points[-1].step if points else 0,
        metrics=metrics if outcome.unread else metrics | outcome.metrics,
        missing=outcome.missing,
        remarks=list(outcome.remarks),
        doubts=outcome.doubts,
        earlier_steps=outcome.earlier_steps,
        reading=command.reading,
        curve=new_uid(),
    )
    goals = needs.required_metrics
    return Reread(
        with_lasting_measurements(renewed, run),
        points,
        is_doubtful=outcome.unread == "doubtful",
        moves_a_goal=_only(goals, points) != _only(goals, before),
    )


def without_readings(run: Record) -> Record:
    """Return a run that has nothing of what its curve gave."""
    return replace(run, metrics={}, missing={}, derived={}, censored={}, measurements={})


def with_lasting_measurements(run: Record, earlier: RunRecord) -> Record:
    """Return a run with those measurements of its earlier self that never saw its curve."""
    of_curves = [n for n, noted in earlier.measurements.items() if noted.get("takes_curve", True)]
    return with_measurements_of(run, without_measurements(earlier, of_curves))


def _had_such_a_file(run: RunRecord, command: Command) -> bool:
    """Return whether the new `metrics_file` may hold rows that were there before the run."""
    pattern = command.metrics_file
    if pattern is None or pattern == run.reading.get("metrics_file") or "*" in pattern:
        return False
    return any(fnmatchcase(n, pattern) and is_of_content(then) for n, then in run.reads.items())


def _values(points: Sequence[CurvePoint]) -> list[tuple[int, dict[str, float]]]:
    return [(point.step, point.metrics) for point in points]


def _only(names: Sequence[str], points: Sequence[CurvePoint]) -> list[tuple[int, str, float]]:
    return [(p.step, name, p.metrics[name]) for p in points for name in names if name in p.metrics]
