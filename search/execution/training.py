"""Training as work: runs come from a scheduler, and their curves and results go to the store."""

import logging
import time
from dataclasses import replace

from gensweep.data.errors import GensweepError
from gensweep.search.execution.executor import Capacity
from gensweep.search.execution.inspection import Inspection
from gensweep.search.execution.progress import ProgressView
from gensweep.search.execution.recording import Record, Recording, begun_again, concluded
from gensweep.search.execution.soundness import Soundness
from gensweep.search.execution.work import Work
from gensweep.search.questions.design import Tasks
from gensweep.search.scheduling.pruner import RunId
from gensweep.search.scheduling.scheduler import Scheduler
from gensweep.search.store.derived import why_underivable
from gensweep.search.store.opening import unusable
from gensweep.search.store.records import RunRecord
from gensweep.search.store.validity import Validity, values_of
from gensweep.search.store.vouches import note_defaults
from gensweep.trainables.entry.data_files import data_paths
from gensweep.trainables.run.continuing import copy_shorter_run
from gensweep.trainables.run.records import Outcome, Progress, RunOrder
from gensweep.trainables.task import TIME_METRICS

log = logging.getLogger(__name__)

_ALIKE_CONFIGS = 5  # if this many fail in one way before any run succeeds, the rest would too


class Training(Work):
    """Records each run as it goes, so that a kill loses no more than the last few seconds."""

    def __init__(self, scheduler: Scheduler, tasks: Tasks, view: ProgressView) -> None:
        super().__init__(scheduler.history, tasks, scheduler.ledger.store.salt)
        self._scheduler, self._ledger, self._view = scheduler, scheduler.ledger, view
        self._in_flight: dict[str, tuple[RunRecord, Recording]] = {}  # by uid
        finished = (run for run in self.history.all_runs() if run.status == "finished")
        self._any_scored = any(not self.history.lacking(run) for run in finished)
        self._first_errors: dict[str, set[str]] = {}
        self._why_hopeless = ""
        self._heard: set[str] = set()  # the prefixes of the metrics that have been listed
        self._inspection = Inspection(self._ledger.store, view)
        self._soundness = Soundness(self._ledger, self.history, tasks)
        scheduler.newly_reused.clear()
        for run in self.history.all_runs():
            config = self.history.configs[run.key]
            if run.status == "finished" and not config.dropped:
                if config.task in tasks:
                    self._inspection.add_stored(tasks[config.task], run.reads)
                self._soundness.check(run)

    @property
    def why_hopeless(self) -> str:
        return self._why_hopeless or self._soundness.why_unsound

    def running(self) -> list[RunRecord]:
        return [run for run, _ in self._in_flight.values()]

    def runs_left(self) -> int | None:
        """Return how many runs are neither over nor in flight, if that is known."""
        return self._scheduler.runs_left()

    def has_next(self) -> bool:
        has_next = self._scheduler.has_next()
        while self._scheduler.newly_reused:
            self._soundness.check(self._scheduler.newly_reused.pop(0))
        return has_next and not self.why_hopeless

    def next_run(self, capacity: Capacity, *, has_free_cards: bool) -> RunId | None:
        return self._scheduler.pop() if has_free_cards and self.has_next() else None

    def put_back(self, run_id: RunId) -> None:
        self._scheduler.put_back(run_id)

    def begin(self, run_id: RunId, order: RunOrder) -> tuple[RunRecord, RunOrder]:
        config = self.tasks[order.task.label].config_class.model_validate(order.params)
        command = order.task.command
        run = replace(
            self._record_of(run_id),
            status="running",
            ended=None,
            metrics={},
            reading=command.reading if command else {},
            data_files={name: str(path) for name, path in data_paths(config).items()},
        )
        run = self._ledger.save_run(self._from_a_shorter_run(run))
        return run, self._take_off(run, order)

    def _record_of(self, run_id: RunId) -> RunRecord:
        """Return a run's stored record or a new one, with the step at which it is to pause."""
        key, seed = run_id
        stored = self._ledger.runs[key].get(seed)
        run = RunRecord(key, seed, purpose=self._scheduler.purpose_of(run_id))
        if stored:
            run = stored if stored.stages else begun_again(stored)
        return replace(run, until_step=self._scheduler.pruner.pause_step(run_id))

    def _take_off(self, run: RunRecord, order: RunOrder) -> RunOrder:
        """Count a run as in flight, and return its order with what the sweep asks of every run."""
        spec, pruner = self.history.spec, self._scheduler.pruner
        self._in_flight[run.uid] = run, Recording(self._ledger.store)
        self._view.started(run)
        return replace(
            order,
            required_metrics=tuple(self.history.required_curves(run.purpose)),
            needed_finals=tuple(self.history.needed_finals()),
            unchecked=tuple(spec.unchecked),
            until_step=run.until_step,
            counts_reports=pruner.counts_reports,
            timeout_seconds=spec.timeout_minutes and 60 * spec.timeout_minutes,
            checkpoint_seconds=spec.checkpoint_seconds,
            report_seconds=0 if pruner.watches_curves else min(1, spec.checkpoint_seconds),
        )

    def _from_a_shorter_run(self, run: RunRecord) -> RunRecord:
        config, cache = self._ledger.configs[run.key], self._scheduler.cache
        for value, key in self._scheduler.ladders.below(config):
            shorter = self._ledger.runs.get(key, {}).get(run.seed)
            if not (shorter and shorter.status == "finished" and self._still_holds(shorter)):
                params = config.params | {str(self.history.spec.continues): value}
                loan = (
                    cache.find(replace(config, key=key, params=params), run.seed) if cache else None
                )
                shorter = cache.accept(loan) if cache and loan else None
            if shorter:
                return self._continued(run, shorter, value)
        return run

    def _still_holds(self, run: RunRecord) -> bool:
        ledger, config = self._ledger, self._ledger.configs[run.key]
        validity = Validity(ledger.sweep, ledger.vouches, self.salt)
        task, setup = self.tasks[config.task], config.setup
        return validity.of(task, run, setup, setup, values_of(config)).holds

    def _continued(self, run: Record, shorter: RunRecord, value: float) -> Record:
        """Give a run or a stage the files of a shorter one, unless it has begun."""
        store = self._ledger.store
        if store.files(run).exists():
            return run
        try:
            copy_shorter_run(store.files(shorter), store.points(shorter), store.files(run))
        except OSError as error:
            raise unusable(store.folder, error) from None
        return replace(run, continued_from=value, reads=shorter.reads, lendable=shorter.lendable)

    def record(self, run: RunRecord, progress: Progress) -> bool:
        self._view.heard(run, progress.points)
        if progress.outcome:
            self._inspect(run, progress.outcome)
        return self._store_or_stop(run, progress)

    def _store_or_stop(self, run: RunRecord, progress: Progress) -> bool:
        """Do as `_store`, and then raise GensweepError if the run's numbers could be wrong."""
        goes_on, outcome = self._store(run, progress), progress.outcome
        if outcome and outcome.unread == "doubtful":
            raise GensweepError(f"{outcome.cause}\nThe sweep has stopped; finished runs are safe.")
        return goes_on

    def silent(self, run: RunRecord, seconds: float) -> bool:
        self._view.silent(run, seconds)
        return self._store(run, Progress(run.step, run.steps, []))

    def interrupted(self, run: RunRecord) -> None:
        if self._ledger.runs[run.key][run.seed].status == "running":  # or its result is stored
            self._ledger.save_run(replace(run, status="killed"))
        self._in_flight.pop(run.uid, None)
        self._view.left(run)

    def _inspect(self, run: RunRecord, outcome: Outcome, prefix: str = "") -> None:
        """Check what the run read, and stop if its first reports lack what the sweep needs."""
        config = self.history.configs[run.key]
        self._inspection.check(self.tasks[config.task], outcome, self.history.files(run))
        note_defaults(self._ledger, outcome.defaults)
        if outcome.sources is not None and not (self._any_scored or prefix in self._heard):
            self._heard.add(prefix)
            needed, others = (
                self.history.required_curves(run.purpose),
                {*TIME_METRICS, *config.params},
            )
            why = self._inspection.hear(outcome.sources, needed, others, prefix)
            self._why_hopeless = why or self._why_hopeless

    def _store(self, run: RunRecord, progress: Progress) -> bool:
        recording = self._in_flight[run.uid][1]
        run.step, run.steps = progress.step, progress.steps
        if not (recording.is_due(progress) or self._scheduler.is_stopped(run, [])):
            return True
        with self._ledger.store.transaction():
            recording.save(run, progress)
            is_stopped = self._scheduler.is_stopped(run, progress.points)
            if progress.outcome:
                run = concluded(run, progress.outcome, self.history.spec.commit)
            elif is_stopped:
                run = replace(run, status="stopped", ended=time.time())
            run = self._ledger.save_run(run)
        if run.status != "running":
            del self._in_flight[run.uid]
            self._ledger.store.drop_checkpoint_if_over(run)
            self._after_end(run)
            self._view.ended(run)
            self._count_failure(run)
        return run.status == "running"

    def _after_end(self, run: RunRecord) -> None:
        log.info("%s: %s", self.history.describe_run(run), run.status)
        if run.status == "finished":
            self._soundness.check(run)
        self._scheduler.run_ended(run.key)
        spec = self.history.spec
        if run.status == "finished" and not self._any_scored and len(spec.tasks) == 1:
            self._why_hopeless = why_underivable(spec.derive, [run]) or self._why_hopeless
        self._any_scored |= run.status in ("finished", "paused") and not self.history.problem(run)

    def _count_failure(self, run: RunRecord) -> None:
        problem = self.history.problem(run)
        if problem and not self._any_scored:
            self._first_errors.setdefault(problem, set()).add(run.key)
            if len(self._first_errors) == 1 and len(self._first_errors[problem]) >= _ALIKE_CONFIGS:
                self._why_hopeless = "The first runs all failed alike, so the sweep stopped."
