"""Between some work and an executor: places each run, and retries those that meet a mishap."""

import logging
import time
from dataclasses import dataclass, replace
from typing import NamedTuple

from gensweep.data.errors import GensweepError
from gensweep.search.execution import placement
from gensweep.search.execution.executor import Capacity, Executor
from gensweep.search.execution.placement import Request
from gensweep.search.execution.signals import HeldSignals
from gensweep.search.execution.work import Work
from gensweep.search.scheduling.pruner import RunId
from gensweep.search.store.opening import unusable
from gensweep.search.store.records import RunRecord
from gensweep.search.terminal import say
from gensweep.trainables.run.records import (
    Outcome,
    Progress,
    RunEvent,
    RunOrder,
    Silence,
    WorkerLost,
)

log = logging.getLogger(__name__)

_MOST_HALVINGS = 5
_POLL_SECONDS, _IDLE_SECONDS = 0.2, 0.02


@dataclass
class _Attempts:
    """What a run has been through in this start of the sweep."""

    request: Request
    most_halvings: int
    """Only a Task can train on smaller micro-batches."""
    losses: int = 0
    """Since it last saved a checkpoint that was further on than any before."""
    saved_step: int = 0
    data_edits: int = 0


class _Flight(NamedTuple):
    """A run that the executor has."""

    run: RunRecord
    attempts: _Attempts


class Dispatcher:
    """Keeps the executor full, and decides whether a run that went wrong is tried again."""

    def __init__(self, work: Work) -> None:
        self._work, self._spec = work, work.history.spec
        self._flights: dict[str, _Flight] = {}
        self._retries: dict[RunId, _Attempts] = {}
        self._capacity = Capacity(())
        self._began_ns = time.time_ns()

    @property
    def busy(self) -> bool:
        return not self._work.why_hopeless and (bool(self._flights) or self._work.has_next())

    def held(self) -> tuple[float, float]:
        """CPUs and GPU shares in use. Runs that wait for a node hold none."""
        requests = placement.placed(self._requests(), self._capacity)
        return sum(request.cpu for request in requests), sum(request.gpu for request in requests)

    def waiting_for(self) -> str | None:
        """What no node that is up can give."""
        for flight in self._flights.values():
            if not placement.slots(flight.attempts.request, self._capacity, now=True):
                return f"a node with {flight.attempts.request} to start"
        if self._capacity.expected and not self._flights:
            return "a worker to join the cluster"
        return None

    def _requests(self) -> list[Request]:
        return [flight.attempts.request for flight in self._flights.values()]

    def step(self, executor: Executor, signals: HeldSignals) -> tuple[float, float]:
        """Start what fits, and act on one event. Returns the CPUs and GPUs that were held."""
        self._fill(executor)
        held, news = self.held(), None
        with signals.let_through():
            news = executor.wait(_POLL_SECONDS)
        if not (news or self._flights):  # it waits for another sweep, or for a node
            time.sleep(_IDLE_SECONDS)
        if news:
            self._take(executor, *news)
        return held

    def abandon(self) -> None:
        """Give up the runs in flight. Their checkpoints stay."""
        while self._flights:
            self._work.interrupted(self._flights.popitem()[1].run)
        self._work.close()

    def _fill(self, executor: Executor) -> None:
        if (capacity := executor.capacity()) is None:
            return
        self._capacity = capacity
        while placement.has_free_cpus(self._requests(), capacity):
            has_free_cards = placement.has_free_cards(self._requests(), capacity)
            run_id = self._work.next_run(capacity, has_free_cards=has_free_cards)
            if run_id is None:
                return
            if not self._start(executor, run_id):
                self._work.put_back(run_id)
                return

    def _start(self, executor: Executor, run_id: RunId) -> bool:
        """Put a run in flight. Returns False if there is no room for it yet."""
        (key, seed), history, spec = run_id, self._work.history, self._spec
        stored = history.configs[key]
        task = self._work.tasks[stored.task]
        config = task.config_class.model_validate(stored.params)
        if (attempts := self._retries.pop(run_id, None)) is None:
            request = self._work.request_of(run_id, config, self._capacity)
            if not (request and placement.has_cpus_for(request, self._requests(), self._capacity)):
                return False
            attempts = _Attempts(request, _MOST_HALVINGS if task.runnable.is_typed else 0)
        order = RunOrder(
            task.source.for_run(stored.params),
            task.runnable.given_to_the_run(stored.params),
            seed,
            attempts.request.cpu,
            attempts.request.gpu,
            attempts.request.halvings,
            data=task.data_of(config),
            inputs=task.inputs,
            observer=spec.observe,
            salt=self._work.salt,
            sweep_began_ns=self._began_ns,
        )
        run, order = self._work.begin(run_id, order)
        self._flights[run.uid] = _Flight(run, attempts)
        log.info("starting %s with %s", self._work.describe(run), attempts.request)
        executor.start(run.uid, replace(order, folder=str(history.files(run))))
        return True

    def _take(self, executor: Executor, ticket: str, event: RunEvent) -> None:
        flight = self._flights[ticket]
        run, attempts = flight
        if isinstance(event, WorkerLost):
            self._lose(self._flights.pop(ticket), event)
            return
        if isinstance(event, Silence):
            goes_on, outcome = self._work.silent(run, event.seconds), None
        else:
            for note in event.notes:
                say(f"{self._work.describe(run)}: {note}")
            if event.saved and event.step > attempts.saved_step:
                attempts.losses, attempts.saved_step = 0, event.step
            outcome = event.outcome
            is_mishap = outcome is not None and not _is_result(outcome, attempts)
            goes_on = self._work.record(run, replace(event, outcome=None) if is_mishap else event)
        if not goes_on:
            del self._flights[ticket]
            if not outcome:
                executor.stop(ticket)
        elif outcome and outcome.status == "lost":
            cause = outcome.cause or ""
            loss = WorkerLost(cause, (outcome.error or "").removesuffix(cause))
            self._lose(self._flights.pop(ticket), loss)
        elif outcome:
            self._work.interrupted(run)
            self._after_mishap(self._flights.pop(ticket), outcome)

    def _after_mishap(self, flight: _Flight, outcome: Outcome) -> None:
        """Try the run again, or raise GensweepError if no run can go on as things are."""
        run, attempts = flight.run, flight.attempts
        if outcome.status == "no_space":
            raise unusable(
                self._work.history.store_folder, f"a run could not write ({outcome.cause})"
            )
        if outcome.status == "unsafe":
            raise GensweepError(f"{outcome.cause}\nThe sweep has stopped; finished runs are safe.")
        if outcome.status == "no_card":
            raise GensweepError(
                f"A run holds a share of a GPU on {outcome.environment.get('host')}, but "
                f"{outcome.cause}\nOr train on CPUs, with --set resources.gpu=0."
            )
        if outcome.status == "no_progress":
            self._retry(run, attempts, f"it starts afresh, since {outcome.cause}")
        elif outcome.status == "out_of_memory":
            larger = attempts.request.after_out_of_memory()
            remedy = larger if larger.gpu != attempts.request.gpu else "smaller micro-batches"
            why = f"out of memory; retrying with {remedy}"
            self._retry(run, replace(attempts, request=larger), why)
        elif outcome.status == "data_touched" and attempts.data_edits < self._spec.retries:
            why = f"{outcome.cause} was written to while it trained; checking it, and retrying"
            self._retry(run, replace(attempts, data_edits=attempts.data_edits + 1), why)
        else:
            raise GensweepError(
                f"The data in {outcome.cause} changed while the sweep ran, so the sweep stopped. "
                "No stored result comes from the changed data. Put it back and run the same "
                "command, or keep the change and add --restart."
            )

    def _lose(self, flight: _Flight, loss: WorkerLost) -> None:
        run, allowed = flight.run, self._spec.retries
        attempts = replace(flight.attempts, losses=flight.attempts.losses + 1)
        if attempts.losses <= allowed:
            self._work.interrupted(run)
            why = f"lost its worker; retry {attempts.losses} of {allowed} ({loss.cause})"
            self._retry(run, attempts, why)
        else:
            cause = f"WorkerLost: {loss.cause}, {attempts.losses} time(s) in a row"
            outcome = Outcome("lost", cause=cause, error=loss.details + cause)
            self._work.record(run, Progress(run.step, run.steps, [], outcome))

    def _retry(self, run: RunRecord, attempts: _Attempts, why: str) -> None:
        self._retries[run.key, run.seed] = attempts
        self._work.put_back((run.key, run.seed))
        say(f"{self._work.describe(run)}: {why}")


def _is_result(outcome: Outcome, attempts: _Attempts) -> bool:
    """Return whether an outcome is the run's own doing, so that another attempt would repeat it."""
    if outcome.status == "out_of_memory":
        return attempts.request.after_out_of_memory().halvings > attempts.most_halvings
    return outcome.status in ("finished", "paused", "failed", "diverged")
