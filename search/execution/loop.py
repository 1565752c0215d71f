"""One start of a sweep, from taking its lock to the last word to MLflow."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gensweep.data.errors import GensweepError
from gensweep.search.definition.settings import Budget
from gensweep.search.execution.dispatcher import Dispatcher
from gensweep.search.execution.options import ExecutionOptions
from gensweep.search.execution.progress import ProgressView
from gensweep.search.execution.signals import HeldSignals, Interrupted
from gensweep.search.execution.staged_training import StagedTraining
from gensweep.search.execution.training import Training
from gensweep.search.planning.opening import open_sweep
from gensweep.search.planning.plan import Plan
from gensweep.search.planning.reconcile import check_against_store
from gensweep.search.planning.start_options import StartOptions
from gensweep.search.questions.design import Tasks
from gensweep.search.questions.history import History
from gensweep.search.scheduling.scheduler import Scheduler
from gensweep.search.store.cleaning import left_by_kills
from gensweep.search.store.database import Store
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import SweepState
from gensweep.search.store.reuse import RunCache
from gensweep.search.terminal import say
from gensweep.search.tracking.tracker import MOST_AWAITED_RUNS, Tracker

log = logging.getLogger(__name__)


_SAVE_SECONDS = 2.0
_HOUR = 3600


def run_sweep(
    plan: Plan,
    folder: Path,
    options: StartOptions,
    execution: ExecutionOptions,
    show: Callable[[], object] = lambda: None,
) -> None:
    """Start, resume and extend are one operation: read the store, and run what is missing.

    `show` is called once the results are in the store, before MLflow is waited for.
    """
    with Store(folder, write=True) as store, store.lock_sweep(plan.spec.name):
        store.check_whole()
        check_against_store(plan, folder, options)
        ledger, kept = open_sweep(store, plan, options)
        trained = [run for run in ledger.all_runs() if not run.brought_from]
        left_by_kills(store, [*trained, *ledger.stages.values()]).remove(store)
        for warning in plan.warnings:
            say(f"Warning: {warning}")
        for remark in (text for task in plan.tasks.values() for text in task.remarks()):
            say(remark)
        if skipped := plan.design.skipped:
            say(f"Skipping {len(skipped)} impossible combination(s): {skipped[0]}")
        cache = RunCache(ledger, plan.tasks, History(ledger, plan.question).needs)
        if plan.spec.trains_nothing:
            _answer_only(ledger, show)
            return
        scheduler = Scheduler.resuming(
            ledger, plan.question, kept, cache if options.borrows else None
        )
        Loop(scheduler, plan.tasks, execution).run(show)


def _answer_only(ledger: Ledger, show: Callable[[], object]) -> None:
    """End a sweep that has nothing to train. MLflow gets a large one only when it is opened."""
    sweep = ledger.sweep
    if sweep.state != "done":
        sweep.state, sweep.note = "done", ""
        ledger.store.save_sweep(sweep)
    show()
    if ledger.store.count_runs(sweep.uid) > MOST_AWAITED_RUNS:
        say("MLflow gets these runs when you next run `gensweep ui`.")
        return
    with HeldSignals() as signals, Tracker(ledger.store, sweep, lambda: bool(signals.received)):
        pass


class Loop:
    """Trains all that a scheduler hands out, within the budget, and records how that ended."""

    def __init__(self, scheduler: Scheduler, tasks: Tasks, execution: ExecutionOptions) -> None:
        self._scheduler, self._executor = scheduler, execution.executor
        self._store, self._sweep = scheduler.ledger.store, scheduler.ledger.sweep
        # A follow-up is no part of the search: it leaves the sweep's state and its budget alone.
        self._keeps_record = scheduler.question is not None
        self._budget = self._sweep.spec.budget if self._keeps_record else Budget()
        self._view = ProgressView(scheduler, quiet=execution.quiet)
        has_stages = any(task.stages for task in tasks.values())
        self._training = (StagedTraining if has_stages else Training)(scheduler, tasks, self._view)
        self._dispatcher = Dispatcher(self._training)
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
                if state == "aborted" and not self._keeps_record:  # nothing else would show it
                    raise GensweepError(note)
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
            for task in self._training.tasks.values():
                for remark in task.project.closing_remarks() if task.project else ():
                    say(f"Warning: {remark}")
            if not signals.received:
                show()
        if signals.received:
            raise Interrupted(signals.received)

    def _has_work(self) -> bool:
        return not self._signals.received and not self._spent_budget() and self._dispatcher.busy

    def _work(self, tracker: Tracker) -> None:
        dispatcher, training = self._dispatcher, self._training
        with (
            self._executor(self._store.folder, self._sweep.uid) as executor,
            self._view.showing(
                training.running, training.runs_left, may_redraw=not executor.shares_terminal
            ),
        ):
            while self._has_work():
                began = time.monotonic()
                held = dispatcher.step(executor, self._signals)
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
                sweep.time_left = self._view.time_left()
                self._store.save_sweep(sweep)

    def _spent_budget(self) -> str | None:
        """Return the name of a limit on time that is used up."""
        for name in ("hours", "cpu_hours", "gpu_hours"):  # the scheduler keeps to `runs`
            limit = getattr(self._budget, name)
            if limit is not None and self._sweep.spent.get(name, 0) >= limit:
                return name
        return None

    def _ending(self) -> tuple[SweepState, str]:
        if self._signals.received:
            return "interrupted", ""
        if why := self._training.why_hopeless:
            return "aborted", why
        name = self._spent_budget()
        if name and (self._training.running() or self._training.runs_left() != 0):
            limit = getattr(self._budget, name)
            return "done", f"The budget is spent ({name}: {limit:g}). Raise it to go on."
        return "done", self._scheduler.closing_note()

    def _set_state(self, state: SweepState, note: str) -> None:
        log.info("sweep %s: %s. %s", self._sweep.name, state, note)
        sweep = self._sweep
        redoing = None if state == "done" else sweep.redoing
        if self._keeps_record and (sweep.state, sweep.note, sweep.redoing) != (
            state,
            note,
            redoing,
        ):
            sweep.state, sweep.note, sweep.redoing = state, note, redoing
            sweep.time_left = ""
            self._store.save_sweep(sweep)

    def _tell_of_reuse(self) -> None:
        by_origin = defaultdict(list)
        for sweep, stage, day in self._scheduler.reused.elements():
            by_origin[sweep, stage].append(day)
        for (sweep, stage), days in by_origin.items():
            first, last = min(days), max(days)
            when = f"on {first}" if first == last else f"from {first} to {last}"
            what = f"run(s) of the stage {stage}" if stage else "run(s)"
            say(f"Reused {len(days)} {what} that the sweep {sweep!r} made {when}.")
