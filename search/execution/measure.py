"""Calling a user's function on every finished run of a sweep, and storing what it returns."""

from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from gensweep.data.errors import InputError
from gensweep.search.definition.sections import Resources
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.execution import placement
from gensweep.search.execution.executor import Executor
from gensweep.search.execution.loop import EXECUTORS, Setting
from gensweep.search.execution.placement import Request
from gensweep.search.execution.signals import HeldSignals, Interrupted
from gensweep.search.results.tables import print_configs
from gensweep.search.store.database import Store
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.measurements import with_measurement, without_measurements
from gensweep.search.store.records import RunRecord
from gensweep.search.store.stored_tasks import config_for_weights, stored_task
from gensweep.search.terminal import print_line, say
from gensweep.search.tracking.tracker import Tracker
from gensweep.trainables.loading.function_task import takes
from gensweep.trainables.loading.kinds import find_code
from gensweep.trainables.loading.source import TaskSource
from gensweep.trainables.runtime.records import Loss, Outcome, Progress, RunOrder
from gensweep.trainables.task import TIME_METRICS

_POLL_SECONDS = 0.2
_TABLE_ROWS = 30
_MOST_FAILURES = 3  # before any success: then the function is at fault, and not a run


@dataclass
class Tally:
    """What one `measure` did."""

    measured: int = 0
    already: int = 0
    failures: list[tuple[str, Outcome]] = field(default_factory=list)
    """Each with the run's description."""


def find_measurement(reference: str) -> TaskSource:
    function = find_code("function", reference, Path.cwd())
    if not takes(function.load_object(), 1):
        raise InputError(f"function: {reference} must take one argument, the trained task.")
    return function


def print_measured(tally: Tally, ledger: Ledger) -> bool:
    """Returns whether all went well."""
    if tally.measured or tally.already:
        print_configs(ledger, _TABLE_ROWS)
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
    setting: Setting,
    tasks: Mapping[str, TaskPlan] | None = None,
) -> Tally:
    """Runs that the same code has measured are skipped. Other code of that name is forgotten.

    Without `tasks`, they are found where the sweep last had them.
    """
    # A missing store is refused here, and not created.
    with Store(folder, write=Store.exists(folder)) as store, store.driving(store.sweep(name).name):
        ledger = Ledger(store, store.sweep(name))
        measuring = _Measuring(ledger, function, tasks)
        with HeldSignals() as signals, Tracker(store, ledger.sweep, lambda: bool(signals.received)):
            if measuring.waiting:
                with EXECUTORS[setting.executor](folder, ledger.sweep.uid) as executor:
                    measuring.work(executor, signals)
        if signals.received:
            raise Interrupted(signals.received)
        return measuring.tally


class _Measuring:
    """Hands the runs to an executor, and stores each result as it comes."""

    def __init__(
        self, ledger: Ledger, function: TaskSource, tasks: Mapping[str, TaskPlan] | None
    ) -> None:
        self._ledger, self._function = ledger, function
        self._resources = Resources.model_validate(ledger.sweep.spec["resources"])
        finished = [
            run
            for run in ledger.all_runs()
            if run.status == "finished" and ledger.configs[run.key].role != "trial"
            if not ledger.configs[run.key].dropped
        ]
        if not finished:
            raise InputError(f"The sweep {ledger.sweep.name!r} has no finished run. Run it first.")
        self.waiting = deque(run for run in finished if self._code_in(run) != function.code)
        self.tally = Tally(already=len(finished) - len(self.waiting))
        self._total = len(self.waiting)
        self._flights: dict[str, tuple[RunRecord, Request]] = {}
        self._tasks = self._find_tasks(tasks)

    def _code_in(self, run: RunRecord) -> str | None:
        return run.measurements.get(self._function.label, {}).get("code")

    def _find_tasks(self, given: Mapping[str, TaskPlan] | None) -> Mapping[str, TaskPlan]:
        """Raises InputError before anything is measured."""
        by_task = defaultdict(list)
        for key in dict.fromkeys(run.key for run in self.waiting):
            by_task[self._ledger.configs[key].task].append(self._ledger.configs[key])
        tasks = given or {label: stored_task(self._ledger, own) for label, own in by_task.items()}
        for label, own in by_task.items():
            for config in own:
                config_for_weights(tasks[label], config)
        return tasks

    def work(self, executor: Executor, signals: HeldSignals) -> None:
        while (self.waiting or self._flights) and not signals.received:
            self._fill(executor)
            news = None
            with signals.let_through():
                news = executor.wait(_POLL_SECONDS)
            if news and isinstance(report := news[1], Loss):
                lost = Outcome("lost", cause=report.cause, error=report.details + report.cause)
                self._take(self._flights.pop(news[0])[0], lost)
            elif news and isinstance(report, Progress) and report.outcome:
                self._take(self._flights.pop(news[0])[0], report.outcome)
            if not self.tally.measured and len(self.tally.failures) >= _MOST_FAILURES:
                return

    def _fill(self, executor: Executor) -> None:
        while self.waiting and (capacity := executor.capacity()):
            if not placement.has_room([request for _, request in self._flights.values()], capacity):
                return
            run = self.waiting[0]
            stored = self._ledger.configs[run.key]
            task = self._tasks[stored.task]
            config = task.config_class.model_validate(stored.params)
            if (
                request := placement.choose(self._resources, task.gpu_memory(config), capacity)
            ) is None:
                return
            self._flights[run.uid] = self.waiting.popleft(), request
            source = task.source.for_run(config.parameters())
            order = RunOrder(
                replace(source, files={**self._function.files, **source.files}),
                config.parameters(),
                run.seed,
                request.cpu,
                request.gpu,
                folder=str(self._ledger.store.files(run)),
                data=task.seal(config),
                inputs=task.inputs,
                measure=self._function,
            )
            executor.start(run.uid, order)

    def _take(self, run: RunRecord, outcome: Outcome) -> None:
        ledger, label, tally = self._ledger, self._function.label, self.tally
        if outcome.status != "finished":
            tally.failures.append((ledger.describe_run(run), outcome))
            return
        metrics = {n: value for n, value in outcome.metrics.items() if n not in TIME_METRICS}
        with ledger.store.transaction():
            # Only now that the new code works; and from all runs, so that no mean mixes the two.
            for other in () if tally.measured else ledger.all_runs():
                if self._code_in(other) not in (None, self._function.code):
                    ledger.save_run(without_measurements(other, [label]))
            current = ledger.runs[run.key][run.seed]
            ledger.save_run(
                with_measurement(current, label, self._function.code, metrics, outcome.missing)
            )
        tally.measured += 1
        say(f"[{tally.measured}/{self._total}] {ledger.describe_run(run)}: measured")
