"""Following a function or a command, which runs its own loop and reports as it goes."""

import math
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from gensweep.trainables.entry.command_task import CommandTask
from gensweep.trainables.entry.function_task import FunctionTask
from gensweep.trainables.entry.runnable import Runnable
from gensweep.trainables.metrics.curve import (
    MAX_STEP,
    OTHER_STEP_NAMES,
    Event,
    TakeBack,
    whole_step,
)
from gensweep.trainables.project import run_files
from gensweep.trainables.run import journal
from gensweep.trainables.run.command import Attempt
from gensweep.trainables.run.state import RunState
from gensweep.trainables.run.workspace import Workspace
from gensweep.trainables.task import Missing

_NOTE_SECONDS = 1.0


class Reporting:
    """Starts a function or a command, and turns its reports into the run's curve."""

    def __init__(self, task: Runnable, run: RunState, workspace: Workspace | None) -> None:
        self._task, self._run, self._workspace = task, run, workspace
        self.attempt: Attempt | None = None  # of a command
        self.resumes_itself = False  # from what it keeps in `{dir}`
        self.names_steps = False

    def events(self) -> Iterator[Event | None]:
        """Yield None after each report, and `Event.WAITING` while there is none."""
        with ExitStack() as stack:
            yield from self._record(stack.enter_context(closing(self._reports(stack))))

    def _reports(self, stack: ExitStack) -> Generator[Any, None, None]:
        run = self._run
        task, params, seed = self._task, deepcopy(run.order.params), run.order.seed
        if isinstance(task, FunctionTask) and not task.wants_folder:
            yield from task.reports(params, seed, None)
            return
        folder = run.folder or Path(stack.enter_context(TemporaryDirectory()))
        (own := folder / run_files.FILES_FOLDER).mkdir(parents=True, exist_ok=True)
        self.resumes_itself, run.stopwatch.earlier = True, journal.seconds_spent(folder)
        if isinstance(task, CommandTask):
            assert self._workspace
            self.attempt = Attempt(task, run.order, self._workspace)
            reports: Generator[Any, None, None] = self.attempt.events()
        else:
            assert isinstance(task, FunctionTask)
            reports = journal.with_earlier_reports(task.reports(params, seed, own), folder)
        noted = time.monotonic()
        with closing(reports):
            try:
                for report in reports:
                    if time.monotonic() - noted > _NOTE_SECONDS:
                        journal.note_seconds(folder, run.stopwatch.seconds_with_live_children())
                        noted = time.monotonic()
                    yield report
            except GeneratorExit:  # it is paused
                journal.note_seconds(folder, run.stopwatch.seconds_with_live_children())
                raise

    def _record(self, reports: Iterable[Any]) -> Iterator[Event | None]:
        """Add reports to the curve. After a restart, the first step says how far it went back."""
        run = self._run
        has_restarted = False
        run.curve.is_patient = True
        for report in reports:
            if isinstance(report, TakeBack):
                run.curve.keep(report.kept)
                run.still_true = min(run.still_true, report.kept)
                continue
            if isinstance(report, Event):
                has_restarted |= report is Event.RESTART
                yield Event.WAITING
                continue
            values = run.curve.check(run.step + 1, report)
            step = _take_step(values)
            if has_restarted and (step is not None or not self.names_steps):
                run.curve.go_back(-math.inf if step is None else step)
                run.still_true = min(run.still_true, len(run.curve.points))
                run.step, has_restarted = 0, False
            self.names_steps |= step is not None
            run.step = run.step + 1 if step is None else step
            run.curve.add_checked(run.step, values)
            yield None
        if not (run.curve.points or self.attempt):
            raise TypeError("The task yielded nothing. Return or yield dicts of metrics.")
        run.curve.check_ending()


def _take_step(values: dict[str, float | Missing]) -> int | None:
    """Return a report's step, if it names one. `step` itself is then no metric."""
    given = values.pop("step", None)
    if isinstance(given, float):
        return whole_step(given, "step")
    for name in OTHER_STEP_NAMES:
        other = values.get(name)
        if isinstance(other, float) and other.is_integer() and abs(other) <= MAX_STEP:
            return int(other)
    return None
