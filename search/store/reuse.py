"""Taking over the runs and stages that other sweeps in the store have finished."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.store.database import Store
from gensweep.search.store.measurements import without_measurements
from gensweep.search.store.records import ConfigRecord, RunRecord, StageRecord, SweepRecord, new_uid
from gensweep.trainables.project.layers import damage_to


class RunCache:
    """Finds a finished run of the same task, version, data, parameters and seed.

    All that the run read must still be as it was. The same goes for a stage.
    """

    def __init__(
        self,
        store: Store,
        tasks: Mapping[str, TaskPlan],
        sweep: SweepRecord | None,
        continues: str | None,
    ) -> None:
        """`sweep` is the one that would take the runs, if it is stored already."""
        self._store, self._tasks, self._continues = store, tasks, continues
        self._name = sweep.name if sweep else None
        self._oldest = sweep.created if sweep and sweep.restarted else 0.0
        self.outdated: dict[str, list[str]] = {}
        """For the key of a stage that could not be taken, what it read that has changed."""

    def find(self, task: str, key: str, seed: int, purpose: str = "sweep") -> RunRecord | None:
        """Return a new record that shares the curve and files of such a run. Nothing is saved."""
        for sweep, made in self._store.finished_runs(key, seed):
            if self._may_take(made) and not self._tasks[task].changed_reads(made.reads):
                # Another sweep's measurements may come from other code than this one's.
                made = without_measurements(made, made.measurements)
                copy = replace(made, key=key, uid=new_uid(), purpose=purpose, copy_of=None)
                return replace(copy, source=made.storage_uid, reused_from=made.reused_from or sweep)
        return None

    def find_stage(self, task: str, key: str) -> StageRecord | None:
        """Do as `find`, for a stage."""
        for sweep, made in self._store.stages_like(key, "finished"):
            if not self._may_take(made):
                continue
            changed = self._tasks[task].changed_reads(made.reads)
            if changed:
                self.outdated[key] = changed
            elif damage_to(self._store.files(made)) is None:
                origin = made.reused_from or sweep
                return replace(made, uid=new_uid(), source=made.storage_uid, reused_from=origin)
        return None

    def sweep_at_work_on(self, key: str) -> str | None:
        """Return the name of another sweep that is running this stage right now."""
        for sweep, made in self._store.stages_like(key, "running"):
            if sweep != self._name and self._may_take(made) and self._store.is_live(sweep):
                return sweep
        return None

    def configs(self) -> Iterator[ConfigRecord]:
        """Yield the configs of every sweep."""
        for sweep in self._store.sweeps():
            yield from self._store.configs(sweep.uid)

    def stages(self) -> Iterator[StageRecord]:
        """Yield the stages of every sweep."""
        for sweep in self._store.sweeps():
            yield from self._store.stages(sweep.uid)

    def _may_take(self, made: RunRecord) -> bool:
        if made.continued_from is not None and not self._continues:
            return False
        return made.lendable and made.started >= self._oldest
