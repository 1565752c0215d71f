"""Training as work: runs come from a scheduler, and their curves and results go to the store."""

import difflib
import logging
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from gensweep.data.errors import GensweepError, first_few
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.execution.consistency import Consistency
from gensweep.search.execution.progress import ProgressView
from gensweep.search.execution.soundness import Soundness
from gensweep.search.execution.work import Work
from gensweep.search.questions.question import Tasks
from gensweep.search.scheduling.pruner import RunId
from gensweep.search.scheduling.scheduler import Scheduler
from gensweep.search.store.derived import why_underivable
from gensweep.search.store.records import RunRecord, RunStatus
from gensweep.trainables.entry.data_files import data_paths
from gensweep.trainables.observing.fingerprints import Reads, is_code, is_of_content
from gensweep.trainables.observing.notes import PYTHON, TRACER
from gensweep.trainables.project import run_files
from gensweep.trainables.run.records import Outcome, Progress, RunOrder
from gensweep.trainables.task import TIME_METRICS

log = logging.getLogger(__name__)

_ALIKE_CONFIGS = 5  # if this many fail in one way before any run succeeds, the rest would too
_STEP_SAVE_SECONDS = 10.0
_INCOMPLETE = "No other sweep reuses them. List under `inputs` what else they read."
_NOT_TRACED = (
    "Runs are not traced, so only Python's own reads and writes are seen, and not those of native "
    f"code or other programs. {_INCOMPLETE}"
)
_STATUSES: Mapping[str, RunStatus] = {s: s for s in ("finished", "paused", "diverged")}


@dataclass
class _Saved:
    """A running run, how many of its points the store has, and when it last got any."""

    run: RunRecord
    points: int = 0
    time: float = field(default_factory=time.monotonic)


class Training(Work):
    """Records each run as it goes, so that a kill loses no more than the last few seconds."""

    def __init__(self, scheduler: Scheduler, tasks: Tasks, view: ProgressView) -> None:
        super().__init__(scheduler.history, tasks, scheduler.ledger.store.salt)
        self._scheduler, self._ledger, self._view = scheduler, scheduler.ledger, view
        self._saved: dict[str, _Saved] = {}
        finished = (run for run in self.history.all_runs() if run.status == "finished")
        self._any_scored = any(not self.history.lacking(run) for run in finished)
        self._first_errors: dict[str, set[str]] = {}
        self._why_hopeless = ""
        self._has_heard = self._any_scored
        self._said = set[str]()
        self._kept_code = set[str]()
        self._consistency = defaultdict[str, Consistency](Consistency)  # by task
        self._soundness = Soundness(self._ledger, self.history, tasks)
        scheduler.newly_reused.clear()
        for run in self.history.all_runs():
            config = self.history.configs[run.key]
            if run.status == "finished" and not config.dropped:
                self._consistency[config.task].add(run.reads)
                self._soundness.check(run)

    @property
    def why_hopeless(self) -> str:
        return self._why_hopeless or self._soundness.why_unsound

    def running(self) -> list[RunRecord]:
        return [saved.run for saved in self._saved.values()]

    def has_next(self) -> bool:
        has_next = self._scheduler.has_next()
        while self._scheduler.newly_reused:
            self._soundness.check(self._scheduler.newly_reused.pop(0))
        return has_next and not self.why_hopeless

    def pop(self) -> RunId:
        return self._scheduler.pop()

    def put_back(self, run_id: RunId) -> None:
        self._scheduler.put_back(run_id)

    def begin(self, run_id: RunId, order: RunOrder) -> tuple[RunRecord, RunOrder]:
        (key, seed), spec, pruner = run_id, self.history.spec, self._scheduler.pruner
        config = self.tasks[order.task.label].config_class.model_validate(order.params)
        run = replace(
            self._ledger.runs[key].get(seed)
            or RunRecord(key, seed, purpose=self._scheduler.purpose_of(run_id)),
            status="running",
            ended=None,
            metrics={},
            until_step=pruner.pause_step(run_id),
            data_files={name: str(path) for name, path in data_paths(config).items()},
        )
        self._ledger.save_run(run)
        self._saved[run.uid] = _Saved(run)
        self._view.started(run)
        return run, replace(
            order,
            required_metrics=tuple(self._required_curves(run)),
            needed_finals=tuple(self.history.needed_finals()),
            unchecked=tuple(spec.unchecked),
            until_step=run.until_step,
            counts_reports=pruner.counts_reports,
            timeout_seconds=spec.timeout_minutes and 60 * spec.timeout_minutes,
            checkpoint_seconds=spec.checkpoint_seconds,
            report_seconds=0 if pruner.watches_curves else min(1, spec.checkpoint_seconds),
        )

    def _required_curves(self, run: RunRecord) -> list[str]:
        """Return what a run must report: the required metrics, or what they are derived from."""
        derive, names = self.history.spec.derive, self.history.required_metrics(run.purpose)
        return [curve for n in names for curve in (derive[n].curves if n in derive else [n])]

    def record(self, run: RunRecord, progress: Progress) -> bool:
        self._view.heard(run, progress.points)
        if progress.outcome:
            self._inspect(run, progress.outcome)
        return self._store(run, progress)

    def silent(self, run: RunRecord, seconds: float) -> bool:
        self._view.silent(run, seconds)
        return self._store(run, Progress(run.step, run.steps, []))

    def interrupted(self, run: RunRecord) -> None:
        if self._ledger.runs[run.key][run.seed].status == "running":  # or its result is stored
            self._ledger.save_run(replace(run, status="killed"))
        self._saved.pop(run.uid, None)
        self._view.left(run)

    def _inspect(self, run: RunRecord, outcome: Outcome) -> None:
        """Check what the run read, keep its code for later diffs, and say what it reported."""
        task = self.tasks[self.history.configs[run.key].task]
        if outcome.status == "finished":
            try:
                self._consistency[task.label].check(outcome)
            except GensweepError:
                # Its checkpoint rests on the change.
                run_files.start_afresh(self.history.files(run))
                raise
            self._keep_code(task, outcome.reads)
        self._tell_of_observer(outcome.environment.get("observer"))
        if outcome.sources is not None and not self._has_heard:
            self._tell_of_sources(run, outcome.sources)

    def _keep_code(self, task: TaskPlan, reads: Reads) -> None:
        for name in reads.keys() - self._kept_code:
            self._kept_code.add(name)
            if task.current and is_code(name) and is_of_content(reads[name]):
                text = task.current.text_of(name)
                if text and task.current.fingerprint(name) == reads[name]:
                    self._ledger.store.keep_code(reads[name], text)

    def _tell_of_observer(self, observer: str | None) -> None:
        if observer is None or observer in self._said:
            return
        self._said.add(observer)
        if observer == TRACER:
            self._view.tell(["Runs are traced, so all that they read and write is seen."])
        elif observer == PYTHON:
            self._view.tell([_NOT_TRACED])
        else:
            self._view.tell([f"Runs are observed by the {observer}. {_INCOMPLETE}"])

    def _tell_of_sources(self, run: RunRecord, sources: Mapping[str, list[str]]) -> None:
        """Say what a script's first run has reported, and stop if the sweep needs more."""
        self._has_heard = True
        heard = [name for names in sources.values() for name in names]
        self._view.tell(
            f"Heard from {source}: {first_few(names, 20)}." for source, names in sources.items()
        )
        known = {*heard, *TIME_METRICS, *self.history.configs[run.key].params}
        lacking = [n for n in self._required_curves(run) if n not in known]
        if not heard:
            self._why_hopeless = "The first run reported no metric, so the sweep stopped."
        elif lacking and f"mean/{lacking[0]}" in heard:
            self._why_hopeless = (
                f"The script logs {lacking[0]} to several runs of its own, as a loop over folds "
                f"does, so the sweep stopped. Use mean/{lacking[0]} for their mean, or one of "
                f"them, such as run1/{lacking[0]}, and run the sweep again."
            )
        elif lacking:
            nearest = difflib.get_close_matches(lacking[0], heard, 5, 0)
            self._why_hopeless = (
                f"The first run did not report {lacking[0]}, so the sweep stopped. The nearest "
                f"names are {', '.join(nearest)}. Use one of them, and run the sweep again."
            )

    def _store(self, run: RunRecord, progress: Progress) -> bool:
        store, saved, outcome = self._ledger.store, self._saved[run.uid], progress.outcome
        run.step, run.steps = progress.step, progress.steps
        saved.points -= progress.taken_back
        is_stale = time.monotonic() - saved.time > _STEP_SAVE_SECONDS
        if not (progress.points or outcome or is_stale or self._scheduler.is_stopped(run, [])):
            return True
        with store.transaction():
            store.save_points(run, saved.points, progress.points)
            saved.points, saved.time = saved.points + len(progress.points), time.monotonic()
            is_stopped = self._scheduler.is_stopped(run, progress.points)
            if outcome:
                if outcome.status != "lost":  # a lost attempt may not have repeated its curve
                    store.cut_points(run, saved.points)
                run = self._concluded(run, outcome)
            elif is_stopped:
                run = replace(run, status="stopped", ended=time.time())
            run = self._ledger.save_run(run)
        if run.status != "running":
            self._after_end(run)
        return run.status == "running"

    def _concluded(self, run: RunRecord, outcome: Outcome) -> RunRecord:
        commit = self.history.spec.commit
        return replace(
            run,
            status=_STATUSES.get(outcome.status, "failed"),
            ended=time.time(),
            out_of_memory=outcome.status == "out_of_memory",
            metrics=outcome.metrics,
            missing=outcome.missing,
            cause=outcome.cause,
            error=outcome.error,
            environment={**outcome.environment, **({"commit": commit} if commit else {})},
            reads=outcome.reads,
            lendable=run.lendable and outcome.environment.get("observer", TRACER) == TRACER,
            remarks=list(outcome.remarks),
            doubts=outcome.doubts,
            earlier_steps=outcome.earlier_steps,
            defaults=outcome.defaults,
            unseen_parameters=list(outcome.unseen_parameters),
            dtype=outcome.dtype,
            micro_batch=outcome.micro_batch,
        )

    def _after_end(self, run: RunRecord) -> None:
        log.info("%s: %s", self.history.describe_run(run), run.status)
        del self._saved[run.uid]
        self._ledger.store.drop_checkpoint_if_over(run)
        if run.status == "finished":
            self._soundness.check(run)
        self._scheduler.run_ended(run.key)
        self._view.ended(run)
        spec, problem = self.history.spec, self.history.problem(run)
        if run.status == "finished" and not self._any_scored and len(spec.tasks) == 1:
            self._why_hopeless = why_underivable(spec.derive, [run]) or self._why_hopeless
        self._any_scored |= run.status in ("finished", "paused") and problem is None
        if problem and not self._any_scored:
            self._first_errors.setdefault(problem, set()).add(run.key)
            if len(self._first_errors) == 1 and len(self._first_errors[problem]) >= _ALIKE_CONFIGS:
                self._why_hopeless = "The first runs all failed alike, so the sweep stopped."
