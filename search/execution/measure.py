"""Calling a user's function on every finished run of a sweep, and storing what it returns."""

import os
from collections import deque
from dataclasses import dataclass, field, replace
from pathlib import Path

from gensweep.data.errors import InputError
from gensweep.search.execution.consistency import Consistency
from gensweep.search.execution.dispatcher import Dispatcher
from gensweep.search.execution.executor import Capacity
from gensweep.search.execution.options import ExecutionOptions
from gensweep.search.execution.signals import HeldSignals, Interrupted
from gensweep.search.execution.work import Work
from gensweep.search.planning.stored_tasks import config_for_weights, stored_tasks
from gensweep.search.questions.design import Tasks
from gensweep.search.questions.history import History
from gensweep.search.questions.registry import StoredHistory
from gensweep.search.results.tables import print_configs
from gensweep.search.scheduling.pruner import RunId
from gensweep.search.store.ledger import Ledger, locked_ledger
from gensweep.search.store.measurements import with_measurement, without_measurements
from gensweep.search.store.records import RunRecord
from gensweep.search.terminal import print_line, say
from gensweep.search.tracking.tracker import Tracker
from gensweep.trainables.entry.kinds import find_code, find_task
from gensweep.trainables.entry.measurement import Measurement
from gensweep.trainables.entry.source import TaskSource
from gensweep.trainables.observing.inputs import Inputs
from gensweep.trainables.run.records import Outcome, Progress, RunOrder
from gensweep.trainables.task import TIME_METRICS

_TABLE_ROWS = 30
_MOST_FAILURES = 3  # before any success: then the function is at fault, and not a run


@dataclass
class Tally:
    """What one `measure` did."""

    measured: int = 0
    already: int = 0
    failures: list[tuple[str, Outcome]] = field(default_factory=list)
    """Each with the run's description."""


def find_measurement(reference: object) -> TaskSource:
    here = Path.cwd()
    function = (
        find_task(reference, here)
        if callable(reference)
        else find_code("function", str(reference), here)
    )
    if not Measurement(function.load_object()).is_callable:
        raise InputError(
            f"function: {function.label} must take one argument, the trained task or a script's "
            "folder. It may take the run's curve as a second, and `params` and `seed` by name."
        )
    return function


def print_measured(tally: Tally, history: History) -> bool:
    """Print what was measured, and return whether all went well."""
    if tally.measured or tally.already:
        print_configs(history, _TABLE_ROWS)
        print_line()
    counts = f"Measured {tally.measured} run(s); {tally.already} had been measured already"
    print_line(f"{counts}; {len(tally.failures)} failed." if tally.failures else f"{counts}.")
    for description, outcome in tally.failures[:1]:
        say(f"{description}:\n{outcome.error}")
    return not tally.failures


def measure_runs(
    name: str,
    function: TaskSource,
    folder: Path,
    execution: ExecutionOptions,
    tasks: Tasks | None = None,
) -> Tally:
    """Measure each finished run that the same code has not measured yet, with the same inputs.

    What was measured under that name in another way is forgotten. Without `tasks`, they are found
    where the sweep last had them.
    """
    with locked_ledger(folder, name) as ledger:
        measuring = _Measuring(ledger, function, tasks)
        dispatcher, sweep = Dispatcher(measuring), ledger.sweep
        with HeldSignals() as signals, Tracker(ledger.store, sweep, lambda: bool(signals.received)):
            if dispatcher.busy:
                with execution.executor(folder, sweep.uid) as executor:
                    while dispatcher.busy and not signals.received:
                        dispatcher.step(executor, signals)
        if signals.received:
            raise Interrupted(signals.received)
        return measuring.tally


class _Measuring(Work):
    """Visits the finished runs, and stores each measurement as it comes."""

    def __init__(self, ledger: Ledger, function: TaskSource, tasks: Tasks | None) -> None:
        """Raises InputError before anything is measured."""
        self._ledger = ledger
        self._function = function.in_project(Path.cwd(), (), _shared_folders(ledger))
        assert self._function.project
        self._project = self._function.project
        self._current = Inputs(self._project, dict(os.environ))
        self._takes_curve = Measurement(function.load_object()).takes_curve
        self._consistency = Consistency()
        kept = {key for key, c in ledger.configs.items() if c.role != "trial" and not c.dropped}
        finished = [r for r in ledger.all_runs() if r.status == "finished" and r.key in kept]
        if finished and all(run.brought_from for run in finished):
            raise InputError("The sweep's runs were brought in, so it has none of their files.")
        finished = [run for run in finished if not run.brought_from]
        if not finished:
            raise InputError(f"The sweep {ledger.sweep.name!r} has no finished run. Run it first.")
        self._waiting = deque((r.key, r.seed) for r in finished if not self._is_measured(r))
        self._total = len(self._waiting)
        self.tally = Tally(already=len(finished) - self._total)
        configs = [ledger.configs[key] for key in dict.fromkeys(key for key, _ in self._waiting)]
        tasks = tasks or stored_tasks(ledger.sweep.spec, configs)
        super().__init__(StoredHistory(ledger), tasks, ledger.store.salt)
        for config in configs:
            config_for_weights(ledger, self.tasks[config.task], config)

    def _is_measured(self, run: RunRecord) -> bool:
        noted = run.measurements.get(self._function.label)
        if noted is None or noted["code"] != self._function.code:
            return False
        return not self._current.changed(noted["reads"])

    @property
    def why_hopeless(self) -> str:
        is_hopeless = not self.tally.measured and len(self.tally.failures) >= _MOST_FAILURES
        return "The first measurements all failed." if is_hopeless else ""

    def has_next(self) -> bool:
        return bool(self._waiting)

    def next_run(self, capacity: Capacity, *, has_free_cards: bool) -> RunId | None:
        return self._waiting.popleft() if has_free_cards and self._waiting else None

    def put_back(self, run_id: RunId) -> None:
        self._waiting.appendleft(run_id)

    def begin(self, run_id: RunId, order: RunOrder) -> tuple[RunRecord, RunOrder]:
        project = self._project
        if order.task.roots and order.task.project:  # its own modules must be there too
            project = project.with_trees_of(order.task.project)
        task = replace(order.task.with_code_of([self._function]), project=project)
        run = self._ledger.runs[run_id[0]][run_id[1]]
        curve = self.history.points(run) if self._takes_curve else None
        return run, replace(
            order, task=task, measure=replace(self._function, project=None), curve=curve
        )

    def interrupted(self, run: RunRecord) -> None:
        """The run stays finished, and is measured the next time."""

    def record(self, run: RunRecord, progress: Progress) -> bool:
        if (outcome := progress.outcome) is None:
            return True
        ledger, function, tally = self._ledger, self._function, self.tally
        if outcome.status != "finished":
            tally.failures.append((self.history.describe_run(run), outcome))
            return False
        metrics = {n: value for n, value in outcome.metrics.items() if n not in TIME_METRICS}
        self._consistency.check(outcome)
        origin = {"code": function.code, "reads": outcome.reads, "takes_curve": self._takes_curve}
        with ledger.store.transaction():
            if not tally.measured:  # only now that the new code is known to work
                self._forget_the_outdated()
            run = ledger.runs[run.key][run.seed]
            ledger.save_run(with_measurement(run, function.label, origin, metrics, outcome.missing))
        tally.measured += 1
        say(f"[{tally.measured}/{self._total}] {self.history.describe_run(run)}: measured")
        return False

    def _forget_the_outdated(self) -> None:
        """No mean may mix them with the new ones."""
        label = self._function.label
        for run in list(self._ledger.all_runs()):
            if label in run.measurements and not self._is_measured(run):
                self._ledger.save_run(without_measurements(run, [label]))


def _shared_folders(ledger: Ledger) -> list[str]:
    """Return the sweep's `shared` folders, wherever the measurement is started."""
    spec = ledger.sweep.spec
    homes = {Path(task.folder or Path.cwd()) for task in spec.tasks.values()}
    return [str(home / Path(name).expanduser()) for home in homes for name in spec.shared]
