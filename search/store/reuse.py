"""Taking over the runs that other sweeps in the store have finished."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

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
        holders = [(None, key), *self._in_format_1.get(key, ())]
        for holder, stored_key in holders:
            for sweep, made in self._store.finished_runs(stored_key, seed, holder):
                is_usable = made.lendable and made.started >= self._oldest
                if is_usable and not self._tasks[task].changed_reads(made.reads):
                    # Another sweep's measurements may come from other code than this one's.
                    made = without_measurements(made, made.measurements)
                    copy = replace(made, key=key, uid=new_uid(), purpose=purpose)
                    return replace(
                        copy, source=made.storage_uid, reused_from=made.reused_from or sweep
                    )
        return None

    @cached_property
    def _in_format_1(self) -> dict[str, list[tuple[str, str]]]:
        """By today's key, the sweeps that still have the config under an old one, and that key."""
        found = defaultdict(list)
        for task in self._tasks.values():
            for sweep, stored in self._store.configs_known_as(task.label, task.version.in_format_1):
                config = task.stored_config(stored.params)
                if config and config._identity() == stored.params:
                    found[task.key_of(config, stored.data)].append((sweep, stored.key))
        return found
