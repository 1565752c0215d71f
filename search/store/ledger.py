"""One sweep's records in memory, kept in step with the store."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from gensweep.search.definition.candidate import Candidate
from gensweep.search.store.database import Store
from gensweep.search.store.derived import with_derived
from gensweep.search.store.records import (
    FAILURES,
    ConfigRecord,
    RunRecord,
    StageRecord,
    SweepRecord,
)


class Ledger:
    """A sweep's configs, runs and stages. Every change is written to the store at once."""

    def __init__(self, store: Store, sweep: SweepRecord) -> None:
        self.store = store
        self.sweep = sweep
        self.configs: dict[str, ConfigRecord] = {}
        self.runs: defaultdict[str, dict[int, RunRecord]] = defaultdict(dict)
        self.stages: dict[str, StageRecord] = {}
        """By key."""
        self._stage_keys: dict[str, str] = {}  # by storage uid
        self.vouches = store.vouches()
        """Those of the whole store, as they were when it was read."""
        self.revision = 0
        self.refresh()

    @classmethod
    def read(cls, store: Store, name: str) -> "Ledger":
        """Return a ledger for reading, in which a dead driver's runs count as killed."""
        live = store.is_live(name)
        with store.transaction(write=False):
            ledger = cls(store, store.sweep(name))
        for run in (*ledger.all_runs(), *ledger.stages.values()):
            if run.status == "running" and not live:
                run.status = "killed"
        return ledger

    def refresh(self) -> set[str]:
        """Read what has changed in the store, and return those configs' keys."""
        store, uid = self.store, self.sweep.uid
        with store.transaction(write=False):
            configs, runs = store.configs(uid, self.revision), store.runs(uid, self.revision)
            for stage in store.stages(uid, self.revision):
                self._note_stage(stage)
            self.revision = store.revision(uid)
        self.configs.update((config.key, config) for config in configs)
        for run in runs:
            self.runs[run.key][run.seed] = run
        return {record.key for record in configs} | {record.key for record in runs}

    def save_config(self, config: ConfigRecord) -> None:
        self.store.save_config(self.sweep.uid, config)
        self.configs[config.key] = config

    def add_config(self, candidate: Candidate, number: int) -> None:
        point = candidate.point
        self.save_config(
            ConfigRecord(
                key=candidate.key,
                uid=candidate.key,
                number=number,
                task=candidate.task,
                version=candidate.version.text,
                aliases=list(candidate.version.aliases),
                data=candidate.data,
                params=candidate.params,
                picked=point.values,
                varied=list(point.params),
                axes=candidate.axes,
                role=candidate.role,
            )
        )

    def change_key(self, old: str, new: str) -> None:
        """Give a config and its runs a new key."""
        config, runs = self.configs[old], self.runs[old].values()
        with self.store.transaction():
            self.forget_config(old)
            self.save_config(replace(config, key=new))
            for run in runs:
                self.save_run(replace(run, key=new))

    def forget_config(self, key: str) -> None:
        self.store.forget_config(self.sweep.uid, key)
        del self.configs[key]
        self.runs.pop(key, None)

    def save_run(self, run: RunRecord) -> RunRecord:
        """Store a run with the metrics that the sweep derives from its curve, and return it."""
        run = with_derived(run, self.sweep.spec.derive, partial(self.store.each_point, run))
        self.store.save_run(self.sweep.uid, run)
        self.runs[run.key][run.seed] = run
        return run

    def derive_anew(self) -> None:
        """Bring every run in line with the sweep's `derive`, after that may have changed."""
        wanted = {name: str(how) for name, how in self.sweep.spec.derive.items()}
        for run in self.all_runs():
            if run.status == "finished" and run.derived != wanted:
                renewed = with_derived(
                    run, self.sweep.spec.derive, partial(self.store.each_point, run)
                )
                if renewed is not run:
                    self.save_run(renewed)

    def forget_run(self, run: RunRecord) -> None:
        self.store.forget_run(self.sweep.uid, run)
        del self.runs[run.key][run.seed]

    def unlist_run(self, run: RunRecord) -> None:
        """Take a run out of the sweep. Its curve and files stay."""
        self.store.unlist_run(self.sweep.uid, run)
        del self.runs[run.key][run.seed]

    def forget_failure(self, run: RunRecord) -> None:
        """Forget a failed run, and its stage that failed, so that both are tried again."""
        for stage in self.stages_of(run).values():
            if stage.status in FAILURES:
                self.forget_stage(stage)
        self.forget_run(run)

    def save_stage(self, stage: StageRecord) -> StageRecord:
        self.store.save_stage(self.sweep.uid, stage)
        self._note_stage(stage)
        return stage

    def _note_stage(self, stage: StageRecord) -> None:
        self.stages[stage.key] = stage
        self._stage_keys[stage.storage_uid] = stage.key

    def forget_stage(self, stage: StageRecord) -> None:
        """Its curve and files stay, for `gc` to collect unless another sweep has it."""
        self.store.forget_stage(self.sweep.uid, stage)
        del self.stages[stage.key]

    def stages_of(self, run: RunRecord) -> dict[str, StageRecord]:
        """Return the stages that a run has come to, by name."""
        found = {}
        for name, uid in run.stages.items():
            stage = self.stages.get(self._stage_keys.get(uid, ""))
            if stage and stage.storage_uid == uid:
                found[name] = stage
        return found

    def all_runs(self) -> list[RunRecord]:
        return [run for c in self.configs_in_order() for _, run in sorted(self.runs[c.key].items())]

    def configs_in_order(self) -> list[ConfigRecord]:
        return sorted(self.configs.values(), key=lambda config: config.number)


@contextmanager
def locked_ledger(folder: Path, name: str) -> Iterator[Ledger]:
    """Yield a stored sweep's ledger, with the sweep locked. A missing store is refused."""
    with (
        Store(folder, write=Store.exists(folder)) as store,
        store.lock_sweep(store.sweep(name).name),
    ):
        yield Ledger(store, store.sweep(name))
