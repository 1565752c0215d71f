"""Training on from the files of a shorter run, and finding out whether that really happened."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gensweep.trainables.metrics.curve import CurvePoint
from gensweep.trainables.observing.naming import is_bookkeeping
from gensweep.trainables.observing.usage import Usage
from gensweep.trainables.project import run_files
from gensweep.trainables.run.failures import NoProgressError, failure
from gensweep.trainables.run.journal import SECONDS_FILE
from gensweep.trainables.run.records import Progress

SHORTER_CURVE_FILE = "shorter_curve.json"  # it goes if the run has to start afresh


def copy_shorter_run(shorter: Path, curve: Sequence[CurvePoint], folder: Path) -> None:
    """Fill a new run's folder, so that the shorter run passes for an earlier attempt at it."""
    partial = folder.with_name(f"{folder.name}.partial")
    partial.mkdir(parents=True)
    for name in run_files.list_files(shorter).keys() - {SECONDS_FILE}:
        (partial / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(shorter / name, partial / name)
    (partial / SHORTER_CURVE_FILE).write_text(json.dumps(curve))
    partial.rename(folder)


def is_continued(folder: Path) -> bool:
    return (folder / SHORTER_CURVE_FILE).exists()


class Continuation:
    """Follows one attempt at a run that was given a shorter one's files."""

    def __init__(self, folder: Path, usage: Usage) -> None:
        """Call it once the copy is built, and before the user's code starts."""
        self._file, self._usage = folder / SHORTER_CURVE_FILE, usage
        self._shorter = [CurvePoint(*point) for point in json.loads(self._file.read_bytes())]
        self._stamps = {
            str(folder / name): (found.st_size, found.st_mtime_ns)
            for name, found in run_files.list_files(folder).items()
            if not is_bookkeeping(name)
        }
        self._sent: list[CurvePoint] = []

    def follow(self, progress: Progress) -> Progress:
        """Return a report as it is, or the last one with the whole curve and its marking."""
        count = len(self._sent)
        self._sent[count - progress.taken_back :] = progress.points
        outcome = progress.outcome
        if outcome and (outcome.status == "failed" or outcome.unread) and not self._sent:
            error = NoProgressError("it reported nothing with the shorter run's files")
            return replace(progress, outcome=failure(error))
        if outcome is None or outcome.status != "finished":
            return progress
        self._file.unlink()
        paths = self._usage.paths
        if not any(p in paths and paths[p].first_read == was for p, was in self._stamps.items()):
            return progress
        try:
            curve = _joined(self._shorter, self._sent, counts_steps=outcome.counts_steps)
        except NoProgressError as error:
            return replace(progress, outcome=failure(error))
        progress = replace(progress, outcome=replace(outcome, is_continued=True))
        if curve == self._sent:
            return progress
        return replace(progress, points=curve, taken_back=count, step=curve[-1].step)


def _joined(
    shorter: list[CurvePoint], own: list[CurvePoint], *, counts_steps: bool
) -> list[CurvePoint]:
    """Return the whole curve of a run that has read the shorter run's files."""
    if not (shorter and own):
        return own
    if _is_same(own[-1], shorter[-1]):
        raise NoProgressError("it ended with the result of the shorter run")
    if _is_same(own[0], shorter[0]):
        return own
    if counts_steps:
        return shorter + [point._replace(step=shorter[-1].step + point.step) for point in own]
    if own[0].step <= shorter[0].step:
        raise NoProgressError(
            "it read the shorter run's files, and yet counted its steps from the start"
        )
    return [point for point in shorter if point.step < own[0].step] + own


def _is_same(first: CurvePoint, second: CurvePoint) -> bool:
    return (first.step, first.metrics) == (second.step, second.metrics)
