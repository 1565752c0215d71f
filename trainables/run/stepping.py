"""Training a Task in blocks of steps, with its evaluations and its checkpoints."""

from collections.abc import Iterator
from typing import Any

from gensweep.data.files import write_atomically
from gensweep.trainables.metrics.curve import MAX_STEP, Curve, CurvePoints, whole_step
from gensweep.trainables.run import process, records, tensor_files
from gensweep.trainables.run.samples import name_files
from gensweep.trainables.run.state import RunState
from gensweep.trainables.task import Missing, Task

_BLOCKS_PER_EVALUATION = 10
_LONGEST_BLOCK = 100  # steps; blocks are fixed, so that timing cannot change a result


class Stepping:
    """Runs the training loop of a Task, and adds its metrics to the run's curve."""

    def __init__(self, task: Task[Any], run: RunState) -> None:
        self.task, self._run = task, run
        self.can_save = run.folder is not None
        self._sums: dict[str, list[float]] = {}  # total and steps, since the last evaluation

    def train(self) -> Iterator[None]:
        """Train to the end, from a checkpoint if there is one. Yield after each block of steps."""
        task, run = self.task, self._run
        planned = whole_step(task.steps, "steps")
        interval = -(-planned // task.evaluations)
        block = min(-(-interval // _BLOCKS_PER_EVALUATION), _LONGEST_BLOCK)
        self._restore()
        run.steps = steps = whole_step(task.steps, "steps")
        geometry_every = task.geometry_every or MAX_STEP
        while run.step < steps:
            stops = (run.step + every - run.step % every for every in (interval, geometry_every))
            count = int(min(run.step + block, steps, *stops) - run.step)
            for name, value in run.curve.check(run.step + count, task.train(count)).items():
                if not isinstance(value, Missing):
                    total, taken = self._sums.get(name, (0.0, 0))
                    self._sums[name] = [total + value * count, taken + count]
            run.step += count
            run.steps = steps = whole_step(task.steps, "steps")
            if run.step < steps:
                metrics = self._evaluate(final=False) if run.step % interval == 0 else {}
                if run.step % geometry_every == 0:
                    metrics |= task.geometry()
                if metrics:
                    run.curve.add(run.step, metrics)
                yield
        final = {**self._evaluate(final=True), **task.geometry(), **task.audit()}
        run.curve.add(run.step, final)
        self._keep_files(task.samples(), dict(task.weights()))

    def _evaluate(self, final: bool) -> dict[str, float | Missing]:
        means = {name: total / taken for name, (total, taken) in self._sums.items()}
        self._sums = {}
        return {**means, **self.task.evaluate(final)}

    def _keep_files(self, samples: object, weights: dict[str, Any]) -> None:
        run = self._run
        taken = [*records.OWN_FILES, records.WEIGHTS_FILE] if weights else records.OWN_FILES
        files = name_files(samples, taken)
        if run.folder is None:
            return
        for name, content in files.items():
            write_atomically(run.folder / name, content)
        if weights:
            tensor_files.save(weights, run.folder / records.WEIGHTS_FILE)

    def save(self) -> None:
        """Write a checkpoint. If the task's state cannot be saved, say so and clear `can_save`."""
        run = self._run
        assert run.folder
        state = {
            "task": self.task.state_dict(),
            "step": run.step,
            "sums": self._sums,
            "points": [tuple(point) for point in run.curve.points],
            "latest": run.curve.latest,
            "missing": run.curve.missing,
            "seconds": run.stopwatch.seconds(),
            "generators": process.global_generators(),
        }
        try:
            tensor_files.save_loadable(state, run.folder / records.CHECKPOINT_FILE)
        except tensor_files.UnloadableError as error:
            self.can_save = False
            run.notes.append(
                f"it has no checkpoints, since its state_dict holds {error}. Keep to tensors, "
                "arrays and plain values, or an interrupted run starts again."
            )

    def _restore(self) -> None:
        run = self._run
        if run.folder is None or not (path := run.folder / records.CHECKPOINT_FILE).exists():
            return
        try:
            saved = tensor_files.load(path)
        except tensor_files.DamagedError as error:
            # Starting again gives the same result as resuming, only later.
            run.notes.append(f"its checkpoint is damaged ({error}), so it starts again")
            return
        self.task.load_state_dict(saved["task"])
        process.restore_generators(saved["generators"])
        run.step, self._sums = saved["step"], saved["sums"]
        run.stopwatch.earlier = saved["seconds"]
        points = CurvePoints(saved["points"])
        run.curve = Curve(run.order.required_metrics, points, saved["latest"], saved["missing"])
        run.notes.append(f"resumed from step {run.step}")
