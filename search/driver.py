"""The loop that hands runs to the engine and writes what comes back to the store."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from gensweep.search import placement
from gensweep.search.engine_link import EngineLink, cache_for_workers
from gensweep.search.ledger import Ledger
from gensweep.search.messages import Advanced, Capacity, Lost, Message, Ready, Wanted
from gensweep.search.placement import Request
from gensweep.search.records import RunRecord
from gensweep.search.scheduler import RunId, RunQueue
from gensweep.search.spec import SweepSpec
from gensweep.search.stopping import MedianRule
from gensweep.search.task_plan import TaskPlan
from gensweep.search.view import View
from gensweep.trainables.records import CHECKPOINT_FILE, Outcome, Progress, RunOrder

_MOST_HALVINGS = 5
_ALIKE_CONFIGS = 5  # if this many fail in one way before any run succeeds, the rest would too
_STEP_SAVE_SECONDS = 10.0


@dataclass
class _Attempts:
    """What a run has been through in this start of the sweep."""

    request: Request
    losses: int = 0


@dataclass
class _Flight:
    run: RunRecord
    attempts: _Attempts
    points: int = 0
    saved: float = field(default_factory=time.monotonic)


class Driver:
    def __init__(
        self, spec: SweepSpec, tasks: Mapping[str, TaskPlan], queue: RunQueue, view: View
    ) -> None:
        self._spec, self._tasks, self._queue, self._view = spec, tasks, queue, view
        self._ledger: Ledger = queue.ledger
        self._store = self._ledger.store
        self._flights: dict[str, _Flight] = {}
        self._retries: dict[RunId, _Attempts] = {}
        self._capacity = Capacity(())
        early = None if queue.confirms else spec.early_stopping
        self._rule = MedianRule(self._ledger, early) if early else None
        runs = self._ledger.all_runs()
        self._any_scored = any(r.status == "finished" and not self._ledger.lacking(r) for r in runs)
        self._first_errors: dict[str, set[str]] = {}
        self.common_error: str | None = None
        """Set when the sweep should give up, because its first runs all failed alike."""

    @property
    def busy(self) -> bool:
        return self.common_error is None and (bool(self._flights) or self._queue.has_next())

    def running(self) -> list[RunRecord]:
        return [flight.run for flight in self._flights.values()]

    def held(self) -> tuple[float, float]:
        """CPUs and GPU shares in use. Runs that wait for a node hold none."""
        requests = [flight.attempts.request for flight in self._flights.values()]
        placed = (
            requests[: placement.slots(requests[0], self._capacity, now=True)] if requests else []
        )
        return sum(request.cpu for request in placed), sum(request.gpu for request in placed)

    def waiting_for(self) -> str | None:
        """What no node that is up can give."""
        for flight in self._flights.values():
            if not placement.slots(flight.attempts.request, self._capacity, now=True):
                return f"a node with {flight.attempts.request} to start"
        return (
            "the cluster's machines to join"
            if self._capacity.expected and not self._flights
            else None
        )

    def serve(self, engine: EngineLink, timeout: float) -> None:
        if message := engine.receive(timeout):
            engine.answer(self.handle(message))

    def abandon(self) -> None:
        """Mark the runs in flight as killed. Their checkpoints stay."""
        with self._store.transaction():
            for run in self.running():
                self._ledger.save_run(replace(run, status="killed"))
        self._flights.clear()

    def handle(self, message: Message) -> object:
        """Act on one message from the engine, and return the answer to it."""
        if isinstance(message, Ready | Wanted) and message.capacity:
            self._capacity = message.capacity
        if isinstance(message, Wanted):
            return self._next_order(message.trial)
        if isinstance(message, Advanced):
            return self._take_progress(message.trial, message.progress)
        if isinstance(message, Lost) and message.trial in self._flights:
            self._lose(self._flights.pop(message.trial), message.error)
        return None

    def _has_room(self) -> bool:
        # As many as the largest cluster would hold, so that an autoscaler adds nodes together.
        # No more, since a sampler proposes best when it has heard the most.
        shares = (
            1 / max(1, placement.slots(flight.attempts.request, self._capacity))
            for flight in self._flights.values()
        )
        return sum(shares) < 1 - 1e-9

    def _next_order(self, trial: str) -> RunOrder | None:
        if not self._has_room() or not self._queue.has_next():
            return None
        key, seed = run_id = self._queue.pop()
        config = self._ledger.configs[key]
        task = self._tasks[config.task]
        attempts = self._retries.pop(run_id, None)
        if attempts is None:
            first = placement.choose(
                self._spec.resources, task.gpu_memory(config.params), self._capacity
            )
            if first is None:
                self._queue.put_back(run_id)
                return None
            attempts = _Attempts(first)
        request = attempts.request
        earlier = self._ledger.runs[key].get(seed) or RunRecord(
            key, seed, confirms=self._queue.confirms
        )
        run = replace(earlier, status="running", ended=None)
        self._ledger.save_run(run)
        self._flights[trial] = _Flight(run, attempts)
        checkpoint = self._store.files(run) / CHECKPOINT_FILE
        return RunOrder(
            task.source,
            config.params,
            seed,
            request.cpu,
            request.gpu,
            request.halvings,
            cache=cache_for_workers(self._store.folder),
            vital=tuple(self._ledger.goals),
            checkpoint_seconds=self._spec.checkpoint_seconds,
            report_seconds=0.0 if self._rule else min(1.0, self._spec.checkpoint_seconds),
            checkpoint=checkpoint.read_bytes() if checkpoint.exists() else None,
        )

    def _take_progress(self, trial: str, progress: Progress) -> bool:
        flight = self._flights[trial]
        run, store = flight.run, self._store
        run.step, run.steps = progress.step, progress.steps
        if progress.resumed_at:
            self._view.note(
                f"{self._ledger.describe_run(run)}: resumed from step {progress.resumed_at}"
            )
        if progress.checkpoint:
            store.save_files(run, {CHECKPOINT_FILE: progress.checkpoint})
            flight.attempts.losses = 0
        if progress.outcome:
            store.save_files(run, progress.outcome.files)
        lagging = self._rule.observe(run, progress.points) if self._rule else None
        stale = time.monotonic() - flight.saved > _STEP_SAVE_SECONDS
        config = self._ledger.configs[run.key]
        if progress.points or progress.outcome or stale or config.stopped_at is not None:
            with store.transaction():
                store.save_points(run, flight.points, progress.points)
                flight.points, flight.saved = flight.points + len(progress.points), time.monotonic()
                if lagging is not None and config.stopped_at is None:
                    self._ledger.save_config(config := replace(config, stopped_at=lagging))
                if progress.outcome:
                    store.cut_points(run, flight.points)
                    self._conclude(self._flights.pop(trial), progress.outcome)
                elif config.stopped_at is not None:
                    self._end(replace(self._flights.pop(trial).run, status="stopped"))
                else:
                    self._ledger.save_run(run)
        store.drop_checkpoint_if_over(self._ledger.runs[run.key][run.seed])
        return trial not in self._flights

    def _conclude(self, flight: _Flight, outcome: Outcome) -> None:
        run, attempts = flight.run, flight.attempts
        if outcome.status == "out_of_memory" and attempts.request.halvings < _MOST_HALVINGS:
            larger = attempts.request.after_out_of_memory()
            remedy = larger if larger.gpu != attempts.request.gpu else "smaller micro-batches"
            self._retry(
                run, replace(attempts, request=larger), f"out of memory; retrying with {remedy}"
            )
            return
        self._end(
            replace(
                run,
                status="failed" if outcome.status == "out_of_memory" else outcome.status,
                out_of_memory=outcome.status == "out_of_memory",
                metrics=outcome.metrics,
                missing=outcome.missing,
                error=outcome.error,
                environment=outcome.environment,
            )
        )

    def _lose(self, flight: _Flight, error: str) -> None:
        attempts = replace(flight.attempts, losses=flight.attempts.losses + 1)
        if attempts.losses <= self._spec.retries:
            self._retry(
                flight.run,
                attempts,
                f"lost its worker; retry {attempts.losses} of {self._spec.retries}",
            )
        else:
            summary = f"WorkerLost: the run lost its worker {attempts.losses} times in a row"
            self._end(replace(flight.run, status="failed", error=f"{error}\n{summary}"))

    def _retry(self, run: RunRecord, attempts: _Attempts, why: str) -> None:
        self._ledger.save_run(replace(run, status="killed"))
        self._retries[run.key, run.seed] = attempts
        self._queue.put_back((run.key, run.seed))
        self._view.note(f"{self._ledger.describe_run(run)}: {why}")

    def _end(self, run: RunRecord) -> None:
        run.ended = time.time()
        self._ledger.save_run(run)
        self._queue.ended(run.key)
        self._view.ended(run)
        problem = self._ledger.problem(run)
        self._any_scored |= run.status == "finished" and problem is None
        if problem and not self._any_scored:
            self._first_errors.setdefault(problem, set()).add(run.key)
            if len(self._first_errors) == 1 and len(self._first_errors[problem]) >= _ALIKE_CONFIGS:
                self.common_error = problem
