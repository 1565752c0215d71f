"""Finding a stage among those that this sweep has stored, or that another can lend it."""

from dataclasses import replace

from gensweep.search.definition.stage_plan import StageIdentity
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.scheduling.scheduler import Scheduler
from gensweep.search.store.records import StageRecord
from gensweep.search.store.validity import values_of
from gensweep.trainables.entry.stages_task import Stage
from gensweep.trainables.project.layers import damage_to


class StoredStages:
    """Writes the stages that it takes from other sweeps to the ledger."""

    def __init__(self, scheduler: Scheduler, task: TaskPlan) -> None:
        self._scheduler, self._task = scheduler, task
        self._ledger, self._cache = scheduler.ledger, scheduler.cache
        self._whole: set[str] = set()
        if scheduler.history.spec.continues:
            for stage in (
                *self._ledger.stages.values(),
                *(self._cache.stages() if self._cache else ()),
            ):
                self.add(stage)

    def add(self, stage: StageRecord) -> None:
        """Take note of a stage that a longer one might continue."""
        self._scheduler.ladders.add(stage.identity)

    def find(self, stage: Stage, identity: StageIdentity, config: str) -> StageRecord | None:
        """Return the sweep's own record, in any state, or else a finished one of another sweep.

        `config` is the key of one that needs it.
        """
        own = self._ledger.stages.get(identity.key)
        if own or not self._cache:
            return own
        values = values_of(self._ledger.configs[config])
        with self._ledger.store.transaction():  # or `rm` could take it meanwhile
            loan = self._cache.find_stage(self._task, stage, identity, values)
            if loan is None:
                return None
            copy = self._ledger.save_stage(self._cache.accept(loan))
        self._scheduler.reused[str(copy.reused_from), stage.name, copy.day] += 1
        self._whole.add(copy.storage_uid)
        self.add(copy)
        return copy

    def shorter_than(
        self, stage: Stage, identity: StageIdentity, config: str
    ) -> tuple[StageRecord, float] | None:
        """Return the finished stage with the next smaller value of `continues`, and that value."""
        for value, key in self._scheduler.ladders.below(identity):
            shorter = self._ledger.stages.get(key)
            if shorter is None and self._cache:
                length = {str(self._ledger.sweep.spec.continues): value}
                values = values_of(self._ledger.configs[config]) | length
                wanted = replace(identity, params=identity.params | length)
                loan = self._cache.find_stage(self._task, stage, wanted, values)
                shorter = self._cache.accept(loan) if loan else None
            if shorter and shorter.status == "finished" and not self.damage_to(shorter):
                return shorter, value
        return None

    def sweep_at_work_on(self, identity: StageIdentity) -> str | None:
        return self._cache.sweep_at_work_on(identity.key) if self._cache else None

    def changes_since_another_sweep(self, identity: StageIdentity) -> list[str]:
        """Return what has changed of the things that another sweep's such stage read."""
        return self._cache.outdated.get(identity.key, []) if self._cache else []

    def damage_to(self, stage: StageRecord) -> str | None:
        """Return the path of one of its files that is missing or changed. It looks only once."""
        if stage.storage_uid in self._whole:
            return None
        damaged = damage_to(self._ledger.store.files(stage))
        if damaged is None:
            self._whole.add(stage.storage_uid)
        return damaged
