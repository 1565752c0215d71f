"""One run, from an order to an outcome. Every executor and `gensweep train` use it."""

import logging
import math
import os
import sys
import time
from bdb import BdbQuit
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from gensweep.data.cache import CACHE_VARIABLE
from gensweep.data.errors import InputError, first_few
from gensweep.data.files import write_atomically
from gensweep.trainables.loading import fingerprints
from gensweep.trainables.loading.children import importable_by_children
from gensweep.trainables.loading.command_task import CommandTask
from gensweep.trainables.loading.data_files import DataTouchedError, DataWatch
from gensweep.trainables.loading.function_task import FunctionTask
from gensweep.trainables.loading.runnable import ClassTask, Runnable
from gensweep.trainables.runtime import journal, process, records, run_files, tensor_files
from gensweep.trainables.runtime.commands.execution import Attempt
from gensweep.trainables.runtime.curve import MAX_STEP, Curve, Event, TakeBack, whole_step
from gensweep.trainables.runtime.failures import failure
from gensweep.trainables.runtime.gpu_share import check_share
from gensweep.trainables.runtime.own_reads import reads_of, recording
from gensweep.trainables.runtime.records import CurvePoint, Outcome, Progress, RunOrder, curve_frame
from gensweep.trainables.runtime.samples import name_files
from gensweep.trainables.runtime.stopwatch import Stopwatch
from gensweep.trainables.runtime.trained import trained_task
from gensweep.trainables.task import TIME_METRICS, Missing, Task
from gensweep.trainables.training import allowance

log = logging.getLogger(__name__)

_COMPILING = "compiling kernels, once for this installation; that takes up to a minute"
_NOTE_SECONDS = 1.0
_BLOCKS_PER_EVALUATION = 10
_LONGEST_BLOCK = 100  # steps; blocks are fixed, so that timing cannot change a result


class Run:
    """Trains one config on one seed in this process, a stretch at a time."""

    def __init__(self, order: RunOrder, tell: Callable[[str], object] = log.info) -> None:
        """`tell` is given what the user should hear at once, in the middle of an `advance`."""
        self.order, self._tell = order, tell
        self.step = 0
        self.steps: int | None = None
        self.input_error: InputError | None = None
        self._folder = Path(order.folder) if order.folder else None
        self._curve = Curve(order.required_metrics)
        self._task: Task[Any] | None = None
        self._watches: list[DataWatch] = []
        self._resumes_itself = False  # from what it keeps in `{dir}`
        self._sums: dict[str, list[float]] = {}  # total and steps, since the last evaluation
        self._sent = self._still_true = 0  # points
        self._notes: list[str] = []
        self._can_save = self._folder is not None
        self._stopwatch = Stopwatch()
        self._saved, self._was_told_to_save = time.monotonic(), False
        self._attempt: Attempt | None = None
        is_recorded = not (order.task.is_built_in or order.measure or order.task.is_command)
        self._own_reads = reads_of(order) if is_recorded else None
        self._earlier_reads: dict[str, str] = {}
        self._work = self._do()

    def advance(self) -> Progress:
        """Work for about `report_seconds`. A task's errors come back as an outcome."""
        try:
            with recording(self._own_reads):
                outcome, saved = self._work_a_while()
            if outcome or saved:
                outcome = self._with_reads(outcome)
        except BdbQuit:
            raise KeyboardInterrupt from None  # leaving the debugger is no fault of the config
        except (Exception, SystemExit) as error:
            outcome, saved = self._failure(error), False
        if outcome:
            outcome = replace(outcome, environment=process.environment(), **self._what_was_used())
            self.close()
        points, taken_back = self._curve.points[self._still_true :], self._sent - self._still_true
        self._sent = self._still_true = len(self._curve.points)
        notes, self._notes = tuple(self._notes), []
        return Progress(self.step, self.steps, points, outcome, saved, notes, taken_back)

    def close(self) -> None:
        """Let go of the task, whether or not it has finished."""
        self._task = None
        try:
            self._work.close()
        except Exception:
            log.debug("the task raised while it was closed", exc_info=True)

    def _work_a_while(self) -> tuple[Outcome | None, bool]:
        """The outcome if the run has ended, and whether a checkpoint was saved."""
        deadline, limit = time.monotonic() + self.order.report_seconds, self.order.until_step
        for event in self._work:
            if limit is not None and self._curve.has_reached(
                limit, in_reports=self.order.counts_reports
            ):
                return Outcome("paused", dict(self._curve.latest)), self._save_checkpoint()
            has_news = event is not Event.WAITING or len(self._curve.points) > self._still_true
            if has_news and time.monotonic() >= deadline:
                return None, self._is_time_to_save() and self._save_checkpoint()
        self._check_data()
        times = dict(zip(TIME_METRICS, self._stopwatch.seconds(), strict=True))
        return Outcome("finished", {**times, **self._curve.latest}, self._curve.missing), False

    def _with_reads(self, outcome: Outcome | None) -> Outcome | None:
        """Note what the run has read beside its checkpoint, and add that to its outcome."""
        reads, libraries = self._earlier_reads, dict[str, str]()
        if self._attempt:
            reads, libraries = reads | self._attempt.reads, self._attempt.libraries
        elif self._own_reads:
            reads, libraries = reads | self._own_reads.reads(), self._own_reads.libraries()
        if (
            self._folder
            and reads
            and not self._attempt
            and (not outcome or outcome.status == "paused")
        ):
            journal.note_reads(self._folder, reads)
        return outcome and replace(outcome, reads=reads, libraries=libraries)

    def _forget_what_is_stale(self, runnable: Runnable) -> None:
        """Start again if an earlier attempt read anything that has changed since."""
        if self._folder and not self.order.measure:
            self._earlier_reads = journal.earlier_reads(self._folder)
            if stale := fingerprints.changed(self._earlier_reads, runnable.fingerprint):
                self._notes.append(f"it starts again, since {first_few(stale)} changed")
                run_files.start_afresh(self._folder)
                self._earlier_reads = {}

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
            if self._resumes_itself and self._folder:
                self.close()
                run_files.start_afresh(self._folder)  # its checkpoint may rest on the edit
            return failure(touched)
        self.input_error = error if isinstance(error, InputError) else None
        return failure(error)

    def _what_was_used(self) -> dict[str, Any]:
        dtype, size = getattr(self._task, "dtype", None), getattr(self._task, "micro_batch", None)
        return {
            "remarks": self._attempt.remarks if self._attempt else (),
            "sources": self._attempt and self._attempt.sources,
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
            self._forget_what_is_stale(runnable)
            stack.enter_context(importable_by_children(order.task, found))
            stack.enter_context(process.once_torch_is_imported(self._start_card_and_seed))
            if order.data:
                self._watches.append(DataWatch.of_config(runnable.task_class(), order.data))
            if order.inputs:
                self._watches.append(DataWatch.of_inputs(order.inputs))
            if jit := sys.modules.get("gensweep.data.jit"):  # a plain function does without numba
                stack.enter_context(jit.before_compiling(lambda: self._tell(_COMPILING)))
            process.seed_globals(order.seed)
            self._stopwatch = Stopwatch()  # imports are not the run's cost
            if order.measure:
                self._measure(runnable, order.measure.load_object())
            elif isinstance(runnable, ClassTask):
                config = runnable.config_class.model_validate(deepcopy(order.params))
                self._task = runnable.task_class()(config, order.seed)
                yield from self._train(self._task)
            else:
                yield from self._follow(
                    stack.enter_context(closing(self._reports(runnable, stack)))
                )

    def _prepare_torch(self) -> None:
        import torch

        process.prepare_torch(self.order.cpu, self.order.gpu, self.order.halvings)
        torch.manual_seed(0)

    def _start_card_and_seed(self) -> None:
        """Call this once the task's file has been read, since that may configure CUDA."""
        import torch

        if self.order.gpu and (warning := check_share(self.order.task)):
            self._notes.append(warning)
        allowance.cap_memory()
        torch.manual_seed(self.order.seed)

    def _measure(self, runnable: Runnable, function: Callable[..., object]) -> None:
        assert self._folder
        if runnable.is_typed:
            subject: object = trained_task(
                runnable.task_class(), self.order.params, self.order.seed, self._folder
            )
        else:
            subject = run_files.users_folder(self._folder)
        curves = [] if self.order.curve is None else [curve_frame(self.order.curve)]
        self._curve.add(0, function(subject, *curves))

    def _reports(self, task: Runnable, stack: ExitStack) -> Generator[Any, None, None]:
        params, seed = deepcopy(self.order.params), self.order.seed
        if isinstance(task, FunctionTask) and not task.wants_folder:
            yield from task.reports(params, seed, None)
            return
        folder = self._folder or Path(stack.enter_context(TemporaryDirectory()))
        (own := folder / run_files.FILES_FOLDER).mkdir(parents=True, exist_ok=True)
        self._resumes_itself, self._stopwatch.earlier = True, journal.seconds_spent(folder)
        if isinstance(task, CommandTask):
            self._attempt = Attempt(task, self.order, folder)
            reports: Generator[Any, None, None] = self._attempt.events()
        else:
            assert isinstance(task, FunctionTask)
            reports = journal.with_earlier_reports(task.reports(params, seed, own), folder)
        noted = time.monotonic()
        with closing(reports):
            try:
                for report in reports:
                    if time.monotonic() - noted > _NOTE_SECONDS:
                        journal.note_seconds(folder, self._stopwatch.seconds_with_live_children())
                        noted = time.monotonic()
                    yield report
            except GeneratorExit:  # it is paused
                journal.note_seconds(folder, self._stopwatch.seconds_with_live_children())
                raise

    def _follow(self, reports: Iterable[Any]) -> Iterator[Event | None]:
        """After a restart, the first step that is reported says how far the task went back."""
        has_restarted = names_steps = False
        self._curve.is_patient = True
        for report in reports:
            if isinstance(report, TakeBack):
                self._curve.keep(report.kept)
                self._still_true = min(self._still_true, report.kept)
                continue
            if isinstance(report, Event):
                has_restarted |= report is Event.RESTART
                yield Event.WAITING
                continue
            values = self._curve.check(self.step + 1, report)
            given = values.pop("step", Missing("the task counts none"))
            step = None if isinstance(given, Missing) else whole_step(given, "step")
            if has_restarted and (step is not None or not names_steps):
                self._curve.go_back(-math.inf if step is None else step)
                self._still_true = min(self._still_true, len(self._curve.points))
                self.step, has_restarted = 0, False
            names_steps |= step is not None
            self.step = self.step + 1 if step is None else step
            self._curve.add(self.step, values)
            yield None
        if not self._curve.points:
            raise TypeError("The task yielded nothing. Return or yield dicts of metrics.")
        self._curve.check_ending()

    def _train(self, task: Task[Any]) -> Iterator[None]:
        planned = whole_step(task.steps, "steps")
        interval = -(-planned // task.evaluations)
        block = min(-(-interval // _BLOCKS_PER_EVALUATION), _LONGEST_BLOCK)
        self._restore(task)
        self.steps = steps = whole_step(task.steps, "steps")
        geometry_every = task.geometry_every or MAX_STEP
        while self.step < steps:
            stops = (self.step + every - self.step % every for every in (interval, geometry_every))
            count = int(min(self.step + block, steps, *stops) - self.step)
            for name, value in self._curve.check(self.step + count, task.train(count)).items():
                if not isinstance(value, Missing):
                    total, taken = self._sums.get(name, (0.0, 0))
                    self._sums[name] = [total + value * count, taken + count]
            self.step += count
            self.steps = steps = whole_step(task.steps, "steps")
            if self.step < steps:
                metrics = self._evaluate(task, final=False) if self.step % interval == 0 else {}
                if self.step % geometry_every == 0:
                    metrics |= task.geometry()
                if metrics:
                    self._curve.add(self.step, metrics)
                yield
        final = {**self._evaluate(task, final=True), **task.geometry(), **task.audit()}
        self._curve.add(self.step, final)
        self._keep_files(task.samples(), dict(task.weights()))

    def _evaluate(self, task: Task[Any], final: bool) -> dict[str, float | Missing]:
        means = {name: total / taken for name, (total, taken) in self._sums.items()}
        self._sums = {}
        return {**means, **task.evaluate(final)}

    def _keep_files(self, samples: object, weights: dict[str, Any]) -> None:
        taken = [*records.OWN_FILES, records.WEIGHTS_FILE] if weights else records.OWN_FILES
        files = name_files(samples, taken)
        if self._folder is None:
            return
        for name, content in files.items():
            write_atomically(self._folder / name, content)
        if weights:
            tensor_files.save(weights, self._folder / records.WEIGHTS_FILE)

    def _check_data(self) -> None:
        for watch in self._watches:
            watch.check()

    def _save_checkpoint(self) -> bool:
        if self._resumes_itself:
            self._check_data()
            self._saved = time.monotonic()
            return True
        if self._task is None or self._folder is None or not self._can_save:
            return False
        self._check_data()
        state = {
            "task": self._task.state_dict(),
            "step": self.step,
            "sums": self._sums,
            "points": [tuple(point) for point in self._curve.points],
            "latest": self._curve.latest,
            "missing": self._curve.missing,
            "seconds": self._stopwatch.seconds(),
            "generators": process.global_generators(),
        }
        try:
            tensor_files.save_loadable(state, self._folder / records.CHECKPOINT_FILE)
        except tensor_files.UnloadableError as error:
            self._can_save = False
            self._notes.append(
                f"it has no checkpoints, since its state_dict holds {error}. Keep to tensors, "
                "arrays and plain values, or an interrupted run starts again."
            )
        self._saved = time.monotonic()
        return self._can_save

    def _restore(self, task: Task[Any]) -> None:
        if self._folder is None or not (path := self._folder / records.CHECKPOINT_FILE).exists():
            return
        try:
            saved = tensor_files.load(path)
        except tensor_files.DamagedError as error:
            # Starting again gives the same result as resuming, only later.
            self._notes.append(f"its checkpoint is damaged ({error}), so it starts again")
            return
        task.load_state_dict(saved["task"])
        if "generators" in saved:  # format 1 did not keep them
            process.restore_generators(saved["generators"])
        self.step, self._sums = saved["step"], saved["sums"]
        self._stopwatch.earlier = saved["seconds"]
        points = [CurvePoint(*point) for point in saved["points"]]
        self._curve = Curve(self.order.required_metrics, points, saved["latest"], saved["missing"])
        self._notes.append(f"resumed from step {self.step}")
