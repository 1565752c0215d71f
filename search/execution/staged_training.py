"""Training a sweep of stages. What is in flight is one stage, on behalf of one of its runs."""

import time
from collections.abc import Iterable
from dataclasses import replace

from gensweep.data.errors import GensweepError, first_few
from gensweep.search.definition.samplers import GRID
from gensweep.search.definition.stage_plan import StageIdentity
from gensweep.search.execution.executor import Capacity
from gensweep.search.execution.placement import Request
from gensweep.search.execution.progress import ProgressView
from gensweep.search.execution.recording import begun_again, concluded
from gensweep.search.execution.stage_placement import StagePlacement
from gensweep.search.execution.training import Training
from gensweep.search.questions.design import Tasks
from gensweep.search.scheduling.pruner import RunId
from gensweep.search.scheduling.scheduler import Scheduler
from gensweep.search.scheduling.stage_queue import Job, OpenRun, StageQueue
from gensweep.search.scheduling.stored_stages import StoredStages
from gensweep.search.store.records import FAILURES, RunRecord, StageRecord
from gensweep.search.store.stage_runs import ended_with, of_stage, under_way, within_stage
from gensweep.trainables.config import TaskConfig
from gensweep.trainables.observing.notes import TRACER
from gensweep.trainables.run.records import Progress, RunOrder, StageOrder

_LOOK_AGAIN_SECONDS = 2.0  # at a stage that another sweep is running


class StagedTraining(Training):
    """Takes each run through its stages. A stage that is stored or queued is not run again.

    A run gets its record when a stage runs on its behalf, when it ends, or before the question is
    asked for more. Until then it is like a run in the scheduler's queue.
    """

    def __init__(self, scheduler: Scheduler, tasks: Tasks, view: ProgressView) -> None:
        super().__init__(scheduler, tasks, view)
        (self._task,) = tasks.values()
        self._stages = self._task.stages
        self._queue = StageQueue(len(self._stages))
        self._stored = StoredStages(scheduler, self._task)
        self._placement = StagePlacement(self._task, self.history.spec.resources)
        self._elsewhere: list[tuple[float, Job]] = []  # each with when it was last looked at
        self._said: set[str] = set()
        for stage in self._ledger.stages.values():
            if stage.status == "finished":
                self._inspection.add_stored(self._task, stage.reads)

    def runs_left(self) -> int | None:
        left = self._scheduler.runs_left()
        return None if left is None else left + len(self._queue) - len(self._in_flight)

    def has_next(self) -> bool:
        self._take_queued_runs()
        while not self._queue and self._ask_for_runs():
            self._take_queued_runs()
        return bool(self._queue) and not self.why_hopeless

    def next_run(self, capacity: Capacity, *, has_free_cards: bool) -> RunId | None:
        positions = self._placement.positions(capacity, has_free_cards=has_free_cards)
        while self._elsewhere and time.monotonic() - self._elsewhere[0][0] > _LOOK_AGAIN_SECONDS:
            self._queue.put_back(self._elsewhere.pop(0)[1])
        while True:
            self._take_queued_runs()
            if self.why_hopeless:
                return None
            job = self._queue.pop(positions)
            if job and self._claim(job):
                return job.runs[0].id
            is_full = len(self._queue) >= self._placement.most_runs(capacity)
            if job is None and (is_full or not self._ask_for_runs()):
                return None

    def put_back(self, run_id: RunId) -> None:
        self._queue.put_back(self._queue.job_of(run_id))

    def request_of(self, run_id: RunId, config: TaskConfig, capacity: Capacity) -> Request | None:
        return self._placement.requests(capacity)[self._queue.job_of(run_id).position]

    def describe(self, run: RunRecord) -> str:
        return f"{super().describe(run)}, stage {next(reversed(run.stages))}"

    # Taking runs from stage to stage

    def _take_queued_runs(self) -> None:
        if self.why_hopeless or not self._scheduler.has_queued():
            return
        with self._ledger.store.transaction():
            while not self.why_hopeless and self._scheduler.has_queued():
                run_id = self._scheduler.pop()
                if not self._queue.is_open(run_id):
                    self._advance(OpenRun(run_id))

    def _ask_for_runs(self) -> bool:
        for run_id in self._queue:  # the question must see which runs are under way
            stored = self._ledger.runs[run_id[0]].get(run_id[1])
            if stored is None or stored.status != "running":
                done = next(r.done for r in self._queue.job_of(run_id).runs if r.id == run_id)
                self._ledger.save_run(under_way(self._record_of(run_id), done))
        return not self.why_hopeless and self._scheduler.has_next()

    def _advance(self, run: OpenRun) -> None:
        """Take a run past its stored stages, and end it or queue the next."""
        key, seed = run.id
        params = self._ledger.configs[key].params
        for stage in self._stages[len(run.done) :]:
            base = next((done.layer for done in reversed(run.done.values())), None)
            identity = StageIdentity.of(self._task, stage, params, seed, base)
            stored = None if self._queue.has(identity) else self._stored.find(stage, identity, key)
            if stored and stored.status == "finished":
                run.done[stage.name] = stored
                self._show_to_the_pruner(run.id, stage.name, stored)
            elif stored and (stored.status in FAILURES or self._is_far_enough(run.id, stored)):
                self._end(run, {**run.done, stage.name: stored})
                return
            elif self._scheduler.is_given_up(run.id):
                self._give_up(run)
                return
            else:
                self._queue.add(run, identity)
                return
        self._end(run, run.done)

    def _is_far_enough(self, run_id: RunId, stage: StageRecord) -> bool:
        if stage.status != "paused" or stage.until_step is None:
            return False
        limit = self._scheduler.pruner.pause_step(run_id)
        return limit is not None and limit <= stage.until_step

    def _show_to_the_pruner(self, run_id: RunId, name: str, stage: StageRecord) -> None:
        if self._scheduler.pruner.watches_curves:
            points = of_stage(name, self._ledger.store.points(stage))
            self._scheduler.is_stopped(self._record_of(run_id), points)

    def _end(self, open_run: OpenRun, stages: dict[str, StageRecord]) -> None:
        led = self._ledger.runs[open_run.id[0]].get(open_run.id[1])
        run = self._ledger.save_run(ended_with(self._record_of(open_run.id), stages))
        self._after_end(run)
        if open_run.has_waited or run.status != "finished":
            self._view.ended(run)
        # A stage's failure counts once. Only a search could go on for ever meeting it again.
        has_run_it = led is not None and led.stages == run.stages
        if has_run_it or self.history.spec.sampler != GRID:
            self._count_failure(run)

    def _give_up(self, open_run: OpenRun) -> None:
        key, seed = open_run.id
        stored = self._ledger.runs[key].get(seed)
        if stored:
            run = self._ledger.save_run(replace(stored, status="stopped", ended=time.time()))
            self._view.ended(run)
        self._scheduler.run_ended(key)

    def _claim(self, job: Job) -> bool:
        """Return whether a job is to run now. If not, its runs have gone on, or wait."""
        name, ledger = self._stages[job.position].name, self._ledger
        while job.runs and self._scheduler.is_given_up(job.runs[0].id):
            self._give_up(self._queue.drop_first_run(job))
        stage = ledger.stages.get(job.identity.key)
        if job.runs and stage and stage.status == "running":  # it was claimed, and found no room
            return True
        with ledger.store.transaction():  # so that two sweeps cannot both claim it
            if job.runs:
                stage = self._stored.find(
                    self._stages[job.position], job.identity, job.runs[0].id[0]
                )
            if not job.runs or (stage and stage.status == "finished"):
                self._interrupt([stage] if stage else [])
                for run in self._queue.close(job):
                    self._advance(run)
                return False
            other = None if stage else self._stored.sweep_at_work_on(job.identity)
            if other is None:
                stage = stage or StageRecord.new(name, job.identity)
                ledger.save_stage(replace(stage, status="running", ended=None, metrics={}))
        if other:
            self._say_once(f"Waiting for the sweep {other!r}, which runs the same stage {name}.")
            self._elsewhere.append((time.monotonic(), job))
        changed = self._stored.changes_since_another_sweep(job.identity)
        if changed:
            self._say_once(f"The stage {name} is not reused, since {first_few(changed)} changed.")
        return other is None

    def _say_once(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            self._view.tell([line])

    # The stage in flight

    def begin(self, run_id: RunId, order: RunOrder) -> tuple[RunRecord, RunOrder]:
        job, run = self._queue.job_of(run_id), self._record_of(run_id)
        stage, done = self._stages[job.position], job.runs[0].done
        for name, earlier in done.items():
            self._check_whole(name, earlier)
        curves = self.history.required_curves(run.purpose)
        record = self._ledger.stages[job.identity.key]
        if record.step:
            record = begun_again(record)
        shorter = self._stored.shorter_than(stage, job.identity, run.key)
        if shorter:
            record = self._continued(record, *shorter)
        has_the_objective = bool(within_stage(stage.name, curves[:1]))
        until_step = run.until_step if has_the_objective else None
        record = replace(record, until_step=until_step, reading=stage.task.command.reading)
        with self._ledger.store.transaction():
            self._ledger.save_stage(record)
            run = self._ledger.save_run(under_way(run, {**done, stage.name: record}))
        order = self._take_off(run, order)
        required = within_stage(stage.name, curves)
        finals = within_stage(stage.name, order.needed_finals)
        return run, replace(
            order,
            task=order.task.for_stage(stage),
            params=job.identity.params,
            seed=job.identity.seed or 0,
            required_metrics=required,
            needed_finals=finals,
            until_step=record.until_step,
            stage=self._stage_order(job, is_needed=bool(required or finals)),
        )

    def _check_whole(self, name: str, stage: StageRecord) -> None:
        damaged = self._stored.damage_to(stage)
        if damaged:
            raise GensweepError(
                f"{damaged} is missing or has changed, so no stage can build on the stage {name}. "
                "Put it back, or add --restart to run every stage anew."
            )

    def _stage_order(self, job: Job, *, is_needed: bool) -> StageOrder:
        done, command = job.runs[0].done, self._stages[job.position].task.command
        has_readers = bool(command.patterns or command.metrics_file)
        is_last = job.position == len(self._stages) - 1
        is_last_chance = is_last and not any(stage.step for stage in done.values())
        observers = {stage.environment.get("observer") for stage in done.values()}
        return StageOrder(
            {name: str(self._ledger.store.files(stage)) for name, stage in done.items()},
            must_report=is_needed or has_readers or is_last_chance,
            copies_all=observers != {TRACER} or self.history.spec.observe != TRACER,
        )

    def record(self, run: RunRecord, progress: Progress) -> bool:
        name = next(reversed(run.stages))
        self._view.heard(run, of_stage(name, progress.points))
        if progress.outcome:
            self._inspect(run, progress.outcome, f"{name}/")
        return self._store_or_stop(run, progress)

    def _store(self, run: RunRecord, progress: Progress) -> bool:
        job, ledger = self._queue.job_of((run.key, run.seed)), self._ledger
        name, recording = self._stages[job.position].name, self._in_flight[run.uid][1]
        run.step = run.stage_steps[name] = progress.step
        if not (recording.is_due(progress) or self._is_unwanted(job)):
            return True
        with ledger.store.transaction():
            stage = replace(ledger.stages[job.identity.key], step=progress.step)
            recording.save(stage, progress)
            self._scheduler.is_stopped(run, of_stage(name, progress.points))
            if progress.outcome:
                stage = concluded(stage, progress.outcome, self.history.spec.commit)
            elif self._is_unwanted(job):
                stage = replace(stage, status="stopped", ended=time.time())
            ledger.save_stage(stage)
            ledger.save_run(run)
        if stage.status == "running":
            return True
        del self._in_flight[run.uid]
        ledger.store.drop_checkpoint_if_over(stage)
        self._view.stage_ended(run, stage)
        self._stored.add(stage)
        with ledger.store.transaction():
            for open_run in self._queue.close(job):
                self._advance(open_run)
        return False

    def _is_unwanted(self, job: Job) -> bool:
        return all(self._scheduler.is_given_up(run.id) for run in job.runs)

    def interrupted(self, run: RunRecord) -> None:
        super().interrupted(run)
        self._interrupt(self._ledger.stages_of(run).values())

    def close(self) -> None:
        with self._ledger.store.transaction():
            self._interrupt(list(self._ledger.stages.values()))
            for key, seed in self._queue:
                stored = self._ledger.runs[key].get(seed)
                if stored and stored.status == "running":
                    self._ledger.save_run(replace(stored, status="killed"))

    def _interrupt(self, stages: Iterable[StageRecord]) -> None:
        for stage in stages:
            if stage.status == "running":
                self._ledger.save_stage(replace(stage, status="killed"))
