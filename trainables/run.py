"""One run, from an order to an outcome. `gensweep train` and Ray's workers both use it."""

import random
import sys
import time
import traceback
from collections.abc import Iterator
from typing import Any

import numpy as np

from gensweep.data.errors import InputError
from gensweep.trainables import process
from gensweep.trainables.curve import Curve, DivergedError
from gensweep.trainables.function_task import FunctionTask
from gensweep.trainables.records import WEIGHTS_FILE, CurvePoint, Outcome, Progress, RunOrder
from gensweep.trainables.task import Missing, Task
from gensweep.trainables.tensor_files import load, save

TIME_METRICS = {
    "time/cpu_s": "processor seconds, over all threads",
    "time/wall_s": "seconds from start to end, without pauses between resumes",
}
_BLOCKS_PER_EVALUATION = 10
_LONGEST_BLOCK = 100  # steps; blocks are fixed, so that timing cannot change a result


class Run:
    def __init__(self, order: RunOrder) -> None:
        self.order = order
        self.step = 0
        self.steps: int | None = None
        self.input_error: InputError | None = None
        self._curve = Curve(order.vital)
        self._task: Task[Any] | None = None
        self._sums: dict[str, list[float]] = {}  # total and steps, since the last evaluation
        self._files: dict[str, bytes] = {}
        self._sent = 0
        self._resumed_at: int | None = None
        self._earlier = (0.0, 0.0)  # CPU and wall seconds before a resume
        self._started = (time.process_time(), time.monotonic())
        self._saved = time.monotonic()
        self._work = self._do()

    def advance(self) -> Progress:
        """Work for about `report_seconds`. A task's errors come back as an outcome."""
        deadline = time.monotonic() + self.order.report_seconds
        outcome = checkpoint = None
        try:
            for _ in self._work:
                if time.monotonic() >= deadline:
                    checkpoint = self._checkpoint_if_due()
                    break
            else:
                times = dict(zip(TIME_METRICS, self._seconds(), strict=True))
                metrics, missing = {**times, **self._curve.latest}, self._curve.missing
                outcome = Outcome(
                    "finished", metrics, missing, None, self._files, process.environment()
                )
        except (Exception, SystemExit) as error:
            outcome = self._failure(error)
        points, self._sent = self._curve.points[self._sent :], len(self._curve.points)
        resumed_at, self._resumed_at = self._resumed_at, None
        return Progress(self.step, self.steps, points, checkpoint, outcome, resumed_at)

    def _failure(self, error: BaseException) -> Outcome:
        self._task = None
        self.input_error = error if isinstance(error, InputError) else None
        text, environment = traceback.format_exc(), process.environment()
        if isinstance(error, DivergedError):
            return Outcome("diverged", error=f"{text}Diverged: {error}", environment=environment)
        # By name, since a run of a plain function need not have torch.
        if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
            return Outcome("out_of_memory", error=text, environment=environment)
        return Outcome("failed", error=text, environment=environment)

    def _do(self) -> Iterator[None]:
        order = self.order
        process.claim(order.cpu)
        loaded = order.task.load()
        process.reset_torch(order.cpu, order.gpu, order.halvings)
        _seed_globals(order.seed)
        self._started = (time.process_time(), time.monotonic())  # imports are not the run's cost
        if isinstance(loaded, FunctionTask):
            yield from self._call(loaded)
        else:
            self._task = loaded(loaded.config_class.model_validate(order.params), order.seed)
            yield from self._train(self._task)
            self._task = None

    def _call(self, function: FunctionTask) -> Iterator[None]:
        for report in function.reports(dict(self.order.params), self.order.seed):
            values = self._curve.check(self.step + 1, report)
            step = values.pop("step", self.step + 1)
            self.step = self.step + 1 if isinstance(step, Missing) else int(step)
            self._curve.add(self.step, values)
            yield
        if not self._curve.points:
            raise TypeError("The task yielded nothing. Return or yield dicts of metrics.")

    def _train(self, task: Task[Any]) -> Iterator[None]:
        self.steps = steps = task.steps
        if self.order.checkpoint:
            self._restore(task, self.order.checkpoint)
        interval = -(-steps // task.evaluations)
        block = min(-(-interval // _BLOCKS_PER_EVALUATION), _LONGEST_BLOCK)
        geometry_every = task.geometry_every or steps
        while self.step < steps:
            stops = (self.step + every - self.step % every for every in (interval, geometry_every))
            count = min(self.step + block, steps, *stops) - self.step
            for name, value in self._curve.check(self.step + count, task.train(count)).items():
                if not isinstance(value, Missing):
                    total, taken = self._sums.get(name, (0.0, 0))
                    self._sums[name] = [total + value * count, taken + count]
            self.step += count
            if self.step < steps:
                metrics = self._evaluate(task, final=False) if self.step % interval == 0 else {}
                if self.step % geometry_every == 0:
                    metrics |= task.geometry()
                if metrics:
                    self._curve.add(self.step, metrics)
                yield
        final = {**self._evaluate(task, final=True), **task.geometry(), **task.audit()}
        self._curve.add(self.step, final)
        self._files = dict(task.samples())
        if weights := task.weights():
            self._files[WEIGHTS_FILE] = save(dict(weights))

    def _evaluate(self, task: Task[Any], final: bool) -> dict[str, float | Missing]:
        means = {name: total / taken for name, (total, taken) in self._sums.items()}
        self._sums = {}
        return {**means, **task.evaluate(final)}

    def _seconds(self) -> tuple[float, float]:
        cpu, wall = time.process_time() - self._started[0], time.monotonic() - self._started[1]
        return self._earlier[0] + cpu, self._earlier[1] + wall

    def _checkpoint_if_due(self) -> bytes | None:
        every = self.order.checkpoint_seconds
        if self._task is None or every is None or time.monotonic() - self._saved < every:
            return None
        self._saved = time.monotonic()
        return save(
            {
                "task": self._task.state_dict(),
                "step": self.step,
                "sums": self._sums,
                "points": [tuple(point) for point in self._curve.points],
                "latest": self._curve.latest,
                "missing": self._curve.missing,
                "seconds": self._seconds(),
            }
        )

    def _restore(self, task: Task[Any], checkpoint: bytes) -> None:
        try:
            saved = load(checkpoint)
        except Exception:
            # Starting again gives the same result as resuming, only later.
            traceback.print_exc()
            return
        task.load_state_dict(saved["task"])
        self.step, self._sums, self._earlier = saved["step"], saved["sums"], saved["seconds"]
        self._resumed_at = self.step
        points = [CurvePoint(*point) for point in saved["points"]]
        self._curve = Curve(self.order.vital, points, saved["latest"], saved["missing"])


def _seed_globals(seed: int) -> None:
    """So that a task that forgets to seed still repeats, whatever ran in the worker before."""
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)
