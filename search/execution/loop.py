"""One start of a sweep, from taking its lock to the last word to MLflow."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gensweep.data.errors import GensweepError
from gensweep.search.definition.plan import Plan
from gensweep.search.definition.spec import SweepSpec
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.execution.dispatcher import Dispatcher
from gensweep.search.execution.executor import Executor
from gensweep.search.execution.inline import InlineExecutor
from gensweep.search.execution.progress import ProgressView
from gensweep.search.execution.ray.executor import RayExecutor
from gensweep.search.execution.signals import HeldSignals, Interrupted
from gensweep.search.store.database import Store
from gensweep.search.store.lending import Lender
from gensweep.search.store.reconcile import StartOptions, open_sweep
from gensweep.search.store.records import SweepState
from gensweep.search.strategy.strategy import Strategy
from gensweep.search.terminal import say
from gensweep.search.tracking.tracker import Tracker

log = logging.getLogger(__name__)

EXECUTORS: Mapping[str, type[Executor]] = {"ray": RayExecutor, "inline": InlineExecutor}

_POLL_SECONDS = 0.2
_SAVE_SECONDS = 5.0
_HOUR = 3600


@dataclass(frozen=True)
class Setting:
    """Where runs are made, and how much is said about it. It has no bearing on results."""

    executor: str = "ray"
    quiet: bool = False

    @classmethod
    def of(cls, *, inline: bool, quiet: bool = False) -> "Setting":
        return cls("inline" if inline else "ray", quiet)


def run_sweep(
    plan: Plan,
    folder: Path,
    options: StartOptions,
    setting: Setting,
    show: Callable[[], object] = lambda: None,
) -> None:
    """Start, resume and extend are one operation: read the store, and run what is missing.

    `show` is called once the results are in the store, before MLflow is waited for.
    """
    with Store(folder, write=True) as store, store.driving(plan.spec.name):
        store.check_whole()
        ledger, kept = open_sweep(store, plan, options)
        for warning in plan.warnings:
            say(f"Warning: {warning}")
        if plan.skipped:
            say(f"Skipping {len(plan.skipped)} impossible combination(s): {plan.skipped[0]}")
        lender = Lender(store, plan.tasks) if options.borrows else None
        Loop(plan.spec, plan.tasks, Strategy.of(plan, ledger, kept, lender), setting).run(show)


class Loop:
    """Runs all that a strategy hands out, within the budget, and records how that ended."""

    def __init__(
        self, spec: SweepSpec, tasks: Mapping[str, TaskPlan], strategy: Strategy, setting: Setting
    ) -> None:
        self._budget, self._strategy = spec.budget, strategy
        self._store, self._sweep = strategy.ledger.store, strategy.ledger.sweep
        # `confirm` is no part of the search: it leaves the sweep's state and its budget alone.
        self._keeps_record = strategy.purpose != "confirm"
        self._executor = EXECUTORS[setting.executor]
        self._view = ProgressView(strategy, quiet=setting.quiet)
        self._dispatcher = Dispatcher(spec, tasks, strategy, self._view)
        self._signals = HeldSignals()
        self._saved = time.monotonic()

    def run(self, show: Callable[[], object] = lambda: None) -> None:
        """Raises Interrupted after a signal, and GensweepError if the sweep cannot go on."""
        signals = self._signals
        with signals, Tracker(self._store, self._sweep, lambda: bool(signals.received)) as tracker:
            state: SweepState = "aborted"
            note = ""
            try:
                if self._has_work():
                    self._set_state("running", "")
                    tracker.start()
                    self._work(tracker)
                state, note = self._ending()
            except GensweepError as error:
                # `ray job stop` and batch schedulers signal every process, so Ray may go first.
                if not signals.received:
                    note = str(error)
                    raise
                state = "interrupted"
            finally:
                # If the disk is full this fails too, and readers see a dead driver.
                with suppress(GensweepError):
                    self._dispatcher.abandon()
                    self._set_state(state, note)
            self._tell_of_reuse()
            if not signals.received:
                show()
        if signals.received:
            raise Interrupted(signals.received)

    def _has_work(self) -> bool:
        return not self._signals.received and not self._spent_budget() and self._dispatcher.busy

    def _work(self, tracker: Tracker) -> None:
        dispatcher = self._dispatcher
        with (
            self._executor(self._store.folder, self._sweep.uid) as executor,
            self._view.showing(dispatcher.running, may_redraw=not executor.shares_terminal),
        ):
            while self._has_work():
                began, news = time.monotonic(), None
                dispatcher.fill(executor)
                held = dispatcher.held()
                with self._signals.let_through():
                    news = executor.wait(_POLL_SECONDS)
                if news:
                    dispatcher.take(executor, *news)
                self._account(time.monotonic() - began, *held)
                tracker.watch()
                self._view.refresh()

    def _account(self, seconds: float, cpus: float, gpus: float) -> None:
        awaited, sweep = self._dispatcher.waiting_for(), self._sweep
        note = f"Waiting for {awaited}." if awaited else ""
        is_news = note != self._view.awaiting
        if is_news:
            self._view.wait_for(note)
        if self._keeps_record:
            for name, rate in (("hours", 1), ("cpu_hours", cpus), ("gpu_hours", gpus)):
                sweep.spent[name] = sweep.spent.get(name, 0) + rate * seconds / _HOUR
            if is_news or time.monotonic() - self._saved > _SAVE_SECONDS:
                sweep.note, self._saved = note, time.monotonic()
                self._store.save_sweep(sweep)

    def _spent_budget(self) -> str | None:
        """The name of a limit on time that is used up."""
        for name in ("hours", "cpu_hours", "gpu_hours"):  # the strategy keeps to `runs`
            limit = getattr(self._budget, name)
            if limit is not None and self._sweep.spent.get(name, 0) >= limit:
                return name
        return None

    def _ending(self) -> tuple[SweepState, str]:
        if self._signals.received:
            return "interrupted", ""
        if self._dispatcher.common_error:
            return "aborted", "The first runs all failed alike, so the sweep stopped."
        name = self._spent_budget()
        if name and (self._dispatcher.running() or self._strategy.runs_left() != 0):
            limit = getattr(self._budget, name)
            return "done", f"The budget is spent ({name}: {limit:g}). Raise it to go on."
        return "done", self._strategy.closing_note()

    def _set_state(self, state: SweepState, note: str) -> None:
        log.info("sweep %s: %s. %s", self._sweep.name, state, note)
        if self._keeps_record and (self._sweep.state, self._sweep.note) != (state, note):
            self._sweep.state, self._sweep.note = state, note
            self._store.save_sweep(self._sweep)

    def _tell_of_reuse(self) -> None:
        by_sweep = defaultdict(list)
        for sweep, day in self._strategy.borrowed.elements():
            by_sweep[sweep].append(day)
        for sweep, days in by_sweep.items():
            first, last = min(days), max(days)
            when = f"on {first}" if first == last else f"from {first} to {last}"
            say(f"Reused {len(days)} run(s) that the sweep {sweep!r} made {when}.")
