"""Training one config on one seed, in whatever folder and process it is given."""

import logging
import os
import sys
import time
from bdb import BdbQuit
from collections.abc import Callable, Generator
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from gensweep.data.cache import CACHE_VARIABLE
from gensweep.data.errors import InputError
from gensweep.trainables.entry.children import importable_by_children
from gensweep.trainables.entry.data_files import DataCheck
from gensweep.trainables.entry.measurement import Measurement
from gensweep.trainables.entry.runnable import ClassTask, Runnable
from gensweep.trainables.metrics.curve import Event
from gensweep.trainables.observing.record import DataTouchedError
from gensweep.trainables.project import run_files
from gensweep.trainables.run import process, records
from gensweep.trainables.run.command import Attempt
from gensweep.trainables.run.failures import failure
from gensweep.trainables.run.gpu_share import check_share
from gensweep.trainables.run.records import Outcome, Progress, RunOrder, curve_frame
from gensweep.trainables.run.reporting import Reporting
from gensweep.trainables.run.state import RunState
from gensweep.trainables.run.stepping import Stepping
from gensweep.trainables.run.stopwatch import Stopwatch
from gensweep.trainables.run.trained import trained_task
from gensweep.trainables.run.workspace import Workspace
from gensweep.trainables.task import TIME_METRICS
from gensweep.trainables.training import allowance

log = logging.getLogger(__name__)

_MOST_UNSENT = 5_000  # points, so that a long log passes in pieces
_COMPILING = "compiling kernels, once for this installation; that takes up to a minute"


class Training:
    """Trains one config on one seed in this process, a stretch at a time."""

    def __init__(
        self,
        order: RunOrder,
        tell: Callable[[str], object] = log.info,
        workspace: Workspace | None = None,
    ) -> None:
        """`tell` is as for `Run`. A command is started in `workspace`."""
        self.order, self._tell, self._workspace = order, tell, workspace
        self.input_error: InputError | None = None
        self.state = RunState(order)
        self._stepping: Stepping | None = None
        self._reporting: Reporting | None = None
        self._data_checks: list[DataCheck] = []
        self._sent = 0  # points
        self._saved, self._was_told_to_save = time.monotonic(), False
        self._work = self._do()

    @property
    def _attempt(self) -> Attempt | None:
        return self._reporting.attempt if self._reporting else None

    @property
    def _resumes_itself(self) -> bool:
        return self._reporting is not None and self._reporting.resumes_itself

    def advance(self) -> Progress:
        """Work for about `report_seconds`. A task's errors come back as an outcome."""
        try:
            outcome, saved = self._work_a_while()
        except BdbQuit:
            raise KeyboardInterrupt from None  # leaving the debugger is no fault of the config
        except (Exception, SystemExit) as error:
            outcome, saved = self._failure(error), False
        if outcome:
            outcome = replace(outcome, environment=process.environment(), **self._what_was_used())
            if self._attempt:
                outcome = self._attempt.amend(outcome)
            self.close()
        state = self.state
        points, taken_back = state.curve.points[state.still_true :], self._sent - state.still_true
        self._sent = state.still_true = len(state.curve.points)
        notes, state.notes = tuple(state.notes), []
        return Progress(state.step, state.steps, points, outcome, saved, notes, taken_back)

    def close(self) -> None:
        """Let go of the task, whether or not it has finished."""
        self._stepping = None
        try:
            self._work.close()
        except Exception:
            log.debug("the task raised while it was closed", exc_info=True)

    def _work_a_while(self) -> tuple[Outcome | None, bool]:
        """Return the outcome if the run has ended, and whether a checkpoint was saved."""
        order, state = self.order, self.state
        deadline, limit = time.monotonic() + order.report_seconds, order.until_step
        for event in self._work:
            if limit is not None and state.curve.has_reached(
                limit, in_reports=order.counts_reports
            ):
                return Outcome("paused", dict(state.curve.latest)), self._save_checkpoint()
            unsent = len(state.curve.points.steps) - state.still_true
            has_news = event is not Event.WAITING or unsent > 0
            if has_news and (unsent >= _MOST_UNSENT or time.monotonic() >= deadline):
                return None, self._is_time_to_save() and self._save_checkpoint()
        self._check_data()
        times = dict(zip(TIME_METRICS, state.stopwatch.seconds(), strict=True))
        outcome = Outcome("finished", {**times, **state.curve.latest}, state.curve.missing)
        if self._reporting and self._reporting.names_steps:
            outcome = replace(outcome, earlier_steps=state.curve.earlier_steps())
        elif self._reporting:
            outcome = replace(outcome, counts_steps=True)
        return outcome, False

    def _is_time_to_save(self) -> bool:
        signal_file = os.environ.get(records.SAVE_NOW_VARIABLE)
        if signal_file and not self._was_told_to_save and Path(signal_file).exists():
            self._was_told_to_save = True
            return True
        every = self.order.checkpoint_seconds
        return every is not None and time.monotonic() - self._saved >= every

    def _failure(self, error: BaseException) -> Outcome:
        try:
            self._check_data()
        except DataTouchedError as touched:  # the edit may be what the task tripped over
            return failure(touched)
        self.input_error = error if isinstance(error, InputError) else None
        return failure(error)

    def _what_was_used(self) -> dict[str, Any]:
        task = self._stepping and self._stepping.task
        dtype, size = getattr(task, "dtype", None), getattr(task, "micro_batch", None)
        return {
            "dtype": None if dtype is None else str(dtype).removeprefix("torch."),
            "micro_batch": size if isinstance(size, int) else None,
        }

    def _do(self) -> Generator[Event | None, None, None]:
        order = self.order
        if order.cache:
            os.environ.setdefault(CACHE_VARIABLE, order.cache)
        process.limit_threads(order.cpu)
        with ExitStack() as stack:
            stack.enter_context(process.once_torch_is_imported(self._prepare_torch))
            process.seed_globals(0)  # what a module draws as it is imported is no part of a seed
            found = order.task.load_object()
            runnable = order.task.as_runnable(found)
            stack.enter_context(importable_by_children(order.task, found))
            stack.enter_context(process.once_torch_is_imported(self._start_card_and_seed))
            if order.data:
                self._data_checks.append(DataCheck.of_config(runnable.task_class(), order.data))
            if order.inputs:
                self._data_checks.append(DataCheck.of_inputs(order.inputs))
            if jit := sys.modules.get("gensweep.data.jit"):  # a plain function does without numba
                stack.enter_context(jit.before_compiling(lambda: self._tell(_COMPILING)))
            process.seed_globals(order.seed)
            self.state.stopwatch = Stopwatch()  # imports are not the run's cost
            if order.measure:
                self._measure(runnable, order.measure.load_object())
            elif isinstance(runnable, ClassTask):
                config = runnable.config_class.model_validate(deepcopy(order.params))
                self._stepping = Stepping(runnable.task_class()(config, order.seed), self.state)
                yield from self._stepping.train()
            else:
                self._reporting = Reporting(runnable, self.state, self._workspace)
                yield from self._reporting.events()

    def _prepare_torch(self) -> None:
        import torch

        process.prepare_torch(self.order.cpu, self.order.gpu, self.order.halvings)
        torch.manual_seed(0)

    def _start_card_and_seed(self) -> None:
        """Call this once the task's file has been read, since that may configure CUDA."""
        import torch

        if self.order.gpu and (warning := check_share(self.order.task)):
            self.state.notes.append(warning)
        allowance.cap_memory()
        torch.manual_seed(self.order.seed)

    def _measure(self, runnable: Runnable, function: Callable[..., object]) -> None:
        assert self.state.folder
        if runnable.is_typed:
            subject: object = trained_task(
                runnable.task_class(), self.order.params, self.order.seed, self.state.folder
            )
        else:
            subject = run_files.users_folder(self.state.folder)
        curves = [] if self.order.curve is None else [curve_frame(self.order.curve)]
        offered = {"params": deepcopy(self.order.params), "seed": self.order.seed}
        self.state.curve.add(0, Measurement(function).call([subject, *curves], offered))

    def _check_data(self) -> None:
        for data in self._data_checks:
            data.check()

    def _save_checkpoint(self) -> bool:
        """Return whether the run could now be resumed from where it is."""
        stepping = self._stepping
        if not (self._resumes_itself or (stepping and stepping.can_save)):
            return False
        self._check_data()
        if stepping:
            stepping.save()
        self._saved = time.monotonic()
        return stepping.can_save if stepping else True
