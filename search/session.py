"""One start of a sweep, from taking its lock to the last word to MLflow."""

import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import Timeout

from gensweep.data.errors import GensweepError
from gensweep.search.driver import Driver
from gensweep.search.engine_link import EngineLink
from gensweep.search.ledger import Ledger
from gensweep.search.plan import Plan
from gensweep.search.reconcile import open_sweep
from gensweep.search.records import SweepState
from gensweep.search.scheduler import RunQueue, Scheduler
from gensweep.search.spec import Budget, SweepSpec
from gensweep.search.store import Store
from gensweep.search.task_plan import TaskPlan
from gensweep.search.tracking import Tracker
from gensweep.search.view import View

_POLL_SECONDS = 0.2
_SAVE_SECONDS = 5.0
_HOUR = 3600


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped the sweep. All is saved."""

    def __init__(self, number: int) -> None:
        super().__init__("The sweep was stopped. Run it again to carry on.")
        self.exit_code = 128 + number


@dataclass
class _Signals:
    received: int | None = None


@contextmanager
def _deferring_signals() -> Iterator[_Signals]:
    """Note a signal rather than raise it, so that it cannot land in the middle of a write."""
    signals = _Signals()
    in_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
    before = {
        n: signal.signal(n, lambda got, _: setattr(signals, "received", got)) for n in numbers
    }
    try:
        yield signals
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def driving(store: Store, name: str) -> Iterator[None]:
    lock = store.lock(name)
    try:
        lock.acquire(timeout=0.5)  # `status` holds it for an instant
    except Timeout:
        raise GensweepError(
            f"The sweep {name!r} is already being run by another process. Wait for it or stop it; "
            f"`gensweep status {name}` shows its progress."
        ) from None
    try:
        yield
    finally:
        lock.release()


def run_sweep(
    plan: Plan, folder: Path, view: View, *, reuse: bool, retry_failed: bool, restart: bool
) -> None:
    """Start, resume and extend are one operation: read the store, and run what is missing."""
    with Store(folder, create=True) as store, driving(store, plan.spec.name):
        ledger, kept = open_sweep(store, plan, restart=restart, retry_failed=retry_failed)
        if plan.skipped:
            view.note(f"Skipping {len(plan.skipped)} impossible combination(s): {plan.skipped[0]}")
        scheduler = Scheduler(ledger, plan, kept, reuse=reuse and not restart)
        drive(plan.spec, plan.tasks, scheduler, view)


def drive(spec: SweepSpec, tasks: Mapping[str, TaskPlan], queue: RunQueue, view: View) -> None:
    """Run all that `queue` holds. Raises Interrupted after a signal."""
    ledger = queue.ledger
    driver = Driver(spec, tasks, queue, view)
    budget = Budget() if queue.confirms else spec.budget
    before = replace(ledger.sweep, spent=dict(ledger.sweep.spent))
    with _deferring_signals() as signals:
        has_work = not _spent(ledger, budget) and driver.busy
        with Tracker(ledger, view, start=has_work, hurry=lambda: bool(signals.received)) as tracker:
            state: SweepState = "aborted"
            note = ""
            try:
                if has_work:
                    _set_state(ledger, "running", "")
                    with view.showing(queue, driver.running):
                        _loop(driver, ledger, budget, signals, tracker, view)
                state, note = _ending(driver, queue, budget, signals)
            except GensweepError as error:
                # `ray job stop` and batch schedulers signal every process, so Ray may go first.
                if not signals.received:
                    note = str(error)
                    raise
                state = "interrupted"
            finally:
                # If the disk is full this fails too, and readers see a dead driver.
                with suppress(GensweepError):
                    driver.abandon()
                    if queue.confirms:  # it is no part of the search, or of its budget
                        state, note, ledger.sweep.spent = before.state, before.note, before.spent
                    _set_state(ledger, state, note)
    if queue.reused:
        view.note(f"Reused {queue.reused} run(s) that other sweeps in the store had made.")
    if signals.received:
        raise Interrupted(signals.received)


def _loop(
    driver: Driver, ledger: Ledger, budget: Budget, signals: _Signals, tracker: Tracker, view: View
) -> None:
    store, sweep = ledger.store, ledger.sweep
    with EngineLink(store.folder / "logs" / f"{sweep.uid}.log") as engine:
        before = saved = time.monotonic()
        while driver.busy and not signals.received and not _spent(ledger, budget):
            driver.serve(engine, _POLL_SECONDS)
            now = time.monotonic()
            for name, rate in zip(Budget.model_fields, (1, *driver.held()), strict=True):
                sweep.spent[name] = sweep.spent.get(name, 0) + rate * (now - before) / _HOUR
            before, awaited = now, driver.waiting_for()
            note = f"Waiting for {awaited}." if awaited else ""
            if note != sweep.note or now - saved > _SAVE_SECONDS:
                if note and note != sweep.note:
                    view.note(note)
                sweep.note, saved = note, now
                store.save_sweep(sweep)
            tracker.relay_warnings()
            view.refresh()


def _spent(ledger: Ledger, budget: Budget) -> str | None:
    """The name of a budget that is used up."""
    limits = budget.model_dump(exclude_none=True).items()
    return next((name for name, most in limits if ledger.sweep.spent.get(name, 0) >= most), None)


def _ending(
    driver: Driver, queue: RunQueue, budget: Budget, signals: _Signals
) -> tuple[SweepState, str]:
    if signals.received:
        return "interrupted", ""
    if driver.common_error:
        return "aborted", "The first runs all failed alike, so the sweep stopped."
    if (name := _spent(queue.ledger, budget)) and (driver.running() or queue.remaining() != 0):
        return (
            "done",
            f"The budget is spent ({name}: {getattr(budget, name):g}). Raise it to go on.",
        )
    if isinstance(queue, Scheduler) and queue.exhausted:
        return "done", "The space holds no more configs."
    return "done", ""


def _set_state(ledger: Ledger, state: SweepState, note: str) -> None:
    sweep = ledger.sweep
    if (sweep.state, sweep.note) != (state, note):
        sweep.state, sweep.note = state, note
        ledger.store.save_sweep(sweep)
