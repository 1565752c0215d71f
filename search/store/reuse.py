"""Taking over the runs that other sweeps in the store have finished."""

from collections.abc import Mapping
from dataclasses import replace

from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.store.database import Store
from gensweep.search.store.measurements import without_measurements
from gensweep.search.store.records import RunRecord, SweepRecord, new_uid


class RunCache:
    """Finds a finished run of the same task, version, data, parameters and seed.

    All that the run read must still be as it was.
    """

    def __init__(
        self, store: Store, tasks: Mapping[str, TaskPlan], sweep: SweepRecord | None
    ) -> None:
        """`sweep` is the one that would take the runs, if it is stored already."""
        self._store, self._tasks = store, tasks
        self._oldest = sweep.created if sweep and sweep.restarted else 0.0

    def find(self, task: str, key: str, seed: int, purpose: str = "sweep") -> RunRecord | None:
        """Return a new record that shares the curve and files of such a run. Nothing is saved."""
        for sweep, made in self._store.finished_runs(key, seed):
            is_usable = made.lendable and made.started >= self._oldest
            if is_usable and not self._tasks[task].changed_reads(made.reads):
                # Another sweep's measurements may come from other code than this one's.
                made = without_measurements(made, made.measurements)
                copy = replace(made, key=key, uid=new_uid(), purpose=purpose, copy_of=None)
                return replace(copy, source=made.storage_uid, reused_from=made.reused_from or sweep)
        return None
