"""Training stored runs again with today's code, in a store of their own that is then removed."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from gensweep.data.cache import CACHE_VARIABLE, cache_folder
from gensweep.data.errors import InputError
from gensweep.search.execution.loop import Loop
from gensweep.search.execution.options import ExecutionOptions
from gensweep.search.planning.replay import Replay
from gensweep.search.questions.design import Tasks
from gensweep.search.questions.question import RunRequest
from gensweep.search.questions.registry import StoredHistory
from gensweep.search.scheduling.ladders import Ladders
from gensweep.search.scheduling.scheduler import Scheduler
from gensweep.search.store.cleaning import REPLAYS_FOLDER
from gensweep.search.store.database import Store
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import ConfigRecord, RunRecord, SweepRecord
from gensweep.search.verifying.curves import Curves, by_metric
from gensweep.trainables.run import process


@dataclass(frozen=True)
class Replayed:
    """What today's code made of a stored run."""

    run: RunRecord
    curves: Curves


class Replays:
    """Makes the runs. Those of one instance share their stages."""

    def __init__(
        self,
        stored: Ledger,
        store: Store,
        tasks: Tasks,
        execution: ExecutionOptions,
        was: Mapping[str, Any],
    ) -> None:
        self._stored, self._tasks, self._execution, self._was = stored, tasks, execution, was
        sweep = SweepRecord(stored.sweep.name, stored.sweep.spec, in_mlflow=False)
        store.save_sweep(sweep)
        self._ledger = Ledger(store, sweep)
        self._ladders = Ladders(sweep.spec.continues)
        for config in stored.configs.values():
            self._ladders.add(config)

    def of(self, runs: Sequence[RunRecord]) -> list[Replayed]:
        """Return the replay of each of the stored runs."""
        needed = [pair for run in runs for pair in self._with_shorter_runs(run)]
        keys = {key: self._add(self._stored.configs[key]) for key, _ in needed}
        scheduler = Scheduler(self._ledger, StoredHistory(self._ledger), None)
        scheduler.take([RunRequest(keys[key], seed) for key, seed in needed])
        Loop(scheduler, self._tasks, self._execution).run()
        made = [self._ledger.runs[keys[run.key]][run.seed] for run in runs]
        return [Replayed(run, by_metric(self._ledger.store.points(run))) for run in made]

    def _with_shorter_runs(self, run: RunRecord) -> Iterator[tuple[str, int]]:
        """Yield the key and seed of a run, after those of the runs that it went on from."""
        for value, key in self._ladders.below(self._stored.configs[run.key]):
            shorter = self._stored.runs[key].get(run.seed)
            if shorter and value == run.continued_from:
                yield from self._with_shorter_runs(shorter)
        yield run.key, run.seed

    def _add(self, stored: ConfigRecord) -> str:
        """Record a stored config as today's code takes it, and return its key."""
        task, params = self._tasks[stored.task], {**self._was, **stored.params}
        if task.path_parameters:  # its data may lie elsewhere now
            today = Replay(task, stored, []).in_todays_space(None)[0]
            params |= {
                n: v
                for n, v in (today.params if today else {}).items()
                if n in task.path_parameters
            }
        config = task.stored_config(params)
        if config is None:
            raise InputError(
                f"{task.label} no longer takes the values of config {stored.number}, so its runs "
                "cannot be replayed. Leave it out with --where."
            )
        data = task.data_digest(config)
        key = task.key_of(config, data)
        self._ledger.save_config(
            replace(
                stored,
                key=key,
                version=task.version_of(params).text,
                data=data,
                params=config.parameters(),
                stopped_at=None,
            )
        )
        return key


@contextmanager
def replays(
    stored: Ledger, name: str, tasks: Tasks, execution: ExecutionOptions, was: Mapping[str, Any]
) -> Iterator[Replays]:
    """Yield a maker of replays, whose files are gone afterwards. `name` tells two of them apart."""
    folder = stored.store.folder / REPLAYS_FOLDER / f"{stored.sweep.uid}-{name}"
    shutil.rmtree(folder, ignore_errors=True)
    try:
        with process.left_as_found(), Store(folder, write=True) as store:
            os.environ[CACHE_VARIABLE] = str(cache_folder(stored.store.folder))
            yield Replays(stored, store, tasks, execution, was)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
