"""Between a strategy and an executor: hands out runs, and writes what comes back to the store."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from gensweep.data.errors import GensweepError
from gensweep.search.definition.spec import SweepSpec
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.execution import placement
from gensweep.search.execution.executor import Capacity, Executor
from gensweep.search.execution.placement import Request
from gensweep.search.execution.progress import ProgressView
from gensweep.search.store.records import RunRecord, RunStatus
from gensweep.search.strategy.policy import RunId
from gensweep.search.strategy.strategy import Strategy
from gensweep.search.terminal import say
from gensweep.trainables.loading.data_files import data_paths
from gensweep.trainables.runtime.records import Loss, Outcome, Progress, Report, RunOrder, Silence

log = logging.getLogger(__name__)

_MOST_HALVINGS = 5
_ALIKE_CONFIGS = 5  # if this many fail in one way before any run succeeds, the rest would too
_STEP_SAVE_SECONDS = 10.0


@dataclass
class _Attempts:
    """What a run has been through in this start of the sweep."""

    request: Request
    losses: int = 0
    """Since it last saved a checkpoint that was further on than any before."""
    saved_step: int = 0
    data_edits: int = 0


@dataclass
class _Flight:
    """A run that the executor has."""

    run: RunRecord
    attempts: _Attempts
    points: int = 0
    saved: float = field(default_factory=time.monotonic)


class Dispatcher:
    """Keeps the executor full, and decides whether a run that went wrong is tried again."""

    def __init__(
        self, spec: SweepSpec, tasks: Mapping[str, TaskPlan], strategy: Strategy, view: ProgressView
    ) -> None:
        self._spec, self._tasks, self._strategy, self._view = spec, tasks, strategy, view
        self._ledger, self._store = strategy.ledger, strategy.ledger.store
        self._flights: dict[str, _Flight] = {}
        self._retries: dict[RunId, _Attempts] = {}
        self._capacity = Capacity(())
        runs = self._ledger.all_runs()
        self._any_scored = any(r.status == "finished" and not self._ledger.lacking(r) for r in runs)
        self._first_errors: dict[str, set[str]] = {}
        self.common_error: str | None = None
        """Set when the sweep should give up, because its first runs all failed alike."""

    @property
    def busy(self) -> bool:
        return self.common_error is None and (bool(self._flights) or self._strategy.has_next())

    def running(self) -> list[RunRecord]:
        return [flight.run for flight in self._flights.values()]

    def held(self) -> tuple[float, float]:
        """CPUs and GPU shares in use. Runs that wait for a node hold none."""
        if requests := self._requests():
            del requests[placement.slots(requests[0], self._capacity, now=True) :]
        return sum(request.cpu for request in requests), sum(request.gpu for request in requests)

    def waiting_for(self) -> str | None:
        """What no node that is up can give."""
        for flight in self._flights.values():
            if not placement.slots(flight.attempts.request, self._capacity, now=True):
                return f"a node with {flight.attempts.request} to start"
        if self._capacity.expected and not self._flights:
            return "a worker to join the cluster"
        return None

    def fill(self, executor: Executor) -> None:
        """Start runs for as long as there is room."""
        if (capacity := executor.capacity()) is None:
            return
        self._capacity = capacity
        while placement.has_room(self._requests(), capacity) and self._strategy.has_next():
            run_id = self._strategy.pop()
            if (order := self._order(run_id)) is None:
                self._strategy.put_back(run_id)
                return
            executor.start(self._ledger.runs[run_id[0]][run_id[1]].uid, order)

    def take(self, executor: Executor, ticket: str, report: Report) -> None:
        """Act on one report of a run."""
        flight = self._flights[ticket]
        if isinstance(report, Progress) and report.outcome and report.outcome.status == "lost":
            cause = report.outcome.cause or ""
            self._record(flight, replace(report, outcome=None))
            report = Loss(cause, (report.outcome.error or "").removesuffix(cause))
        if isinstance(report, Loss) and ticket in self._flights:
            self._lose(self._flights.pop(ticket), report)
        if isinstance(report, Loss):
            return
        if isinstance(report, Silence):
            self._view.silent(flight.run, report.seconds)
            report = Progress(flight.run.step, flight.run.steps, [])
        else:
            self._view.heard(flight.run)
        self._record(flight, report)
        if ticket not in self._flights and not report.outcome:
            executor.stop(ticket)

    def abandon(self) -> None:
        """Mark the runs in flight as killed. Their checkpoints stay."""
        with self._store.transaction():
            for run in self.running():
                self._ledger.save_run(replace(run, status="killed"))
        self._flights.clear()

    def _requests(self) -> list[Request]:
        return [flight.attempts.request for flight in self._flights.values()]

    def _order(self, run_id: RunId) -> RunOrder | None:
        """Put a run in flight. None means that no node for it is known yet."""
        key, seed = run_id
        stored, spec = self._ledger.configs[key], self._spec
        task = self._tasks[stored.task]
        config = task.config_class.model_validate(stored.params)
        if (attempts := self._retries.pop(run_id, None)) is None:
            request = placement.choose(spec.resources, task.gpu_memory(config), self._capacity)
            if request is None:
                return None
            attempts = _Attempts(request)
        run = replace(
            self._ledger.runs[key].get(seed)
            or RunRecord(key, seed, purpose=self._strategy.purpose_of(run_id)),
            status="running",
            ended=None,
            metrics={},
            until_step=self._strategy.pause_step(run_id),
            data_files={name: str(path) for name, path in data_paths(config).items()},
        )
        self._ledger.save_run(run)
        self._flights[run.uid] = _Flight(run, attempts)
        self._view.started(run)
        log.info("starting %s with %s", self._ledger.describe_run(run), attempts.request)
        return RunOrder(
            task.source.for_run(stored.params),
            stored.params,
            seed,
            attempts.request.cpu,
            attempts.request.gpu,
            attempts.request.halvings,
            folder=str(self._store.files(run)),
            data=task.seal(config),
            inputs=task.inputs,
            vital=tuple(self._ledger.vital(run.purpose)),
            until_step=run.until_step,
            timeout_seconds=spec.timeout_minutes and 60 * spec.timeout_minutes,
            checkpoint_seconds=spec.checkpoint_seconds,
            report_seconds=0 if self._strategy.watches_curves else min(1, spec.checkpoint_seconds),
        )

    def _record(self, flight: _Flight, progress: Progress) -> None:
        run, store, outcome = flight.run, self._store, progress.outcome
        run.step, run.steps = progress.step, progress.steps
        for note in progress.notes:
            say(f"{self._ledger.describe_run(run)}: {note}")
        if progress.saved and progress.step > flight.attempts.saved_step:
            flight.attempts.losses, flight.attempts.saved_step = 0, progress.step
        is_stale = time.monotonic() - flight.saved > _STEP_SAVE_SECONDS
        flight.points -= progress.taken_back
        if not (progress.points or outcome or is_stale or self._strategy.is_stopped(run, [])):
            return
        with store.transaction():
            store.save_points(run, flight.points, progress.points)
            flight.points, flight.saved = flight.points + len(progress.points), time.monotonic()
            is_stopped = self._strategy.is_stopped(run, progress.points)
            if outcome:
                store.cut_points(run, flight.points)
                run = self._concluded(flight, outcome)
            elif is_stopped:
                run = replace(run, status="stopped", ended=time.time())
            self._ledger.save_run(run)
        # Only now, so that nothing which goes wrong from here on can undo the record.
        if run.status != "running":
            del self._flights[run.uid]
            if outcome and run.status == "killed":
                self._after_mishap(flight, outcome)
            else:
                self._after_end(run)

    def _concluded(self, flight: _Flight, outcome: Outcome) -> RunRecord:
        """The record of a run with an outcome. It is `killed` if that was none of its own doing."""
        status: RunStatus
        match outcome.status:
            case "finished" | "paused" | "failed" | "diverged":
                status = outcome.status
            case "out_of_memory" if flight.attempts.request.halvings >= _MOST_HALVINGS:
                status = "failed"
            case _:
                return replace(flight.run, status="killed")
        commit = self._ledger.sweep.spec.get("commit")
        return replace(
            flight.run,
            status=status,
            ended=time.time(),
            out_of_memory=outcome.status == "out_of_memory",
            metrics=outcome.metrics,
            missing=outcome.missing,
            cause=outcome.cause,
            error=outcome.error,
            environment={**outcome.environment, **({"commit": commit} if commit else {})},
            dtype=outcome.dtype,
            micro_batch=outcome.micro_batch,
        )

    def _after_mishap(self, flight: _Flight, outcome: Outcome) -> None:
        """Try the run again, or raise GensweepError if no run can go on as things are."""
        run, attempts = flight.run, flight.attempts
        if outcome.status == "no_space":
            raise self._store.unusable(f"a run could not write ({outcome.cause})")
        if outcome.status == "no_card":
            raise GensweepError(
                f"A run holds a share of a GPU on {outcome.environment.get('host')}, but "
                f"{outcome.cause}\nOr train on CPUs, with --set resources.gpu=0."
            )
        if outcome.status == "out_of_memory":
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

    def _lose(self, flight: _Flight, loss: Loss) -> None:
        attempts, allowed = (
            replace(flight.attempts, losses=flight.attempts.losses + 1),
            self._spec.retries,
        )
        if attempts.losses <= allowed:
            self._ledger.save_run(replace(flight.run, status="killed"))
            why = f"lost its worker; retry {attempts.losses} of {allowed} ({loss.cause})"
            self._retry(flight.run, attempts, why)
            return
        cause = f"WorkerLost: {loss.cause}, {attempts.losses} time(s) in a row"
        run = replace(
            flight.run, status="failed", ended=time.time(), cause=cause, error=loss.details + cause
        )
        self._ledger.save_run(run)
        self._after_end(run)

    def _retry(self, run: RunRecord, attempts: _Attempts, why: str) -> None:
        self._retries[run.key, run.seed] = attempts
        self._strategy.put_back((run.key, run.seed))
        self._view.left(run)
        say(f"{self._ledger.describe_run(run)}: {why}")

    def _after_end(self, run: RunRecord) -> None:
        log.info("%s: %s", self._ledger.describe_run(run), run.status)
        self._store.drop_checkpoint_if_over(run)
        self._strategy.ended(run.key)
        self._view.ended(run)
        problem = self._ledger.problem(run)
        self._any_scored |= run.status in ("finished", "paused") and problem is None
        if problem and not self._any_scored:
            self._first_errors.setdefault(problem, set()).add(run.key)
            if len(self._first_errors) == 1 and len(self._first_errors[problem]) >= _ALIKE_CONFIGS:
                self.common_error = problem
