"""Which of a sweep's stored stages an edit has outdated, and carrying on without them.

Nothing is refused: the other stages stay, and the outdated results are kept under a numbered name.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from gensweep.data.errors import InputError, first_few
from gensweep.search.definition.candidate import Candidate
from gensweep.search.definition.stage_plan import StageIdentity
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.planning.plan import Plan
from gensweep.search.planning.vouching import Vouching
from gensweep.search.store import rereading
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import RunRecord, StageRecord
from gensweep.search.store.stage_runs import under_way
from gensweep.search.store.superseding import give_up
from gensweep.search.store.validity import values_of
from gensweep.trainables.entry.stages_task import Stage


@dataclass
class StageEdits:
    """What must change in a sweep's records before its stages can run."""

    runs: list[tuple[RunRecord, dict[str, StageRecord]]] = field(default_factory=list)
    """Each outdated run, with those of its stages that still hold."""
    outdated: dict[str, StageRecord] = field(default_factory=dict)
    """The stages that the sweep can no longer use, by key."""
    redone: list[StageRecord] = field(default_factory=list)
    """Those among them that --redo replaces."""
    renamed: dict[str, StageIdentity] = field(default_factory=dict)
    """The identity for which a stage stands today, by its stored key, if that is another."""
    to_read: dict[str, StageRecord] = field(default_factory=dict)
    """The stages whose output must be read again, by key. Each has the name that it has today."""
    reasons: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """Why a stage runs again, by its name."""
    diff: str = ""

    @property
    def loses_results(self) -> bool:
        is_finished = any(stage.status == "finished" for stage in self.outdated.values())
        return is_finished or any(run.measurements for run, _ in self.runs)

    def sentences(self, names: list[str]) -> Iterator[str]:
        """Yield which stages run again, and why. `names` are all the stages, in order."""
        for position, name in enumerate(names):
            if name in self.reasons:
                why = first_few(list(dict.fromkeys(self.reasons[name])))
                later = names[position + 1 :]
                after = f" So must {' and '.join(later)}, after it." if later else ""
                yield f"The stage {name} must run anew, since {why}.{after}"
        if self.reasons and self.diff:
            yield self.diff.rstrip("\n")


class StageCheck:
    """Compares a sweep's stored stages with those that its runs would need today."""

    def __init__(self, task: TaskPlan, ledger: Ledger, vouching: Vouching) -> None:
        self._task, self._ledger, self._vouching = task, ledger, vouching
        self._found, self._redone_keys = StageEdits(), set[str]()
        self._objections: dict[tuple[str, str], list[str]] = {}  # by the stored and the wanted key

    def of(self, kept: Mapping[str, Candidate]) -> StageEdits:
        """Return the edits. `kept` are the configs that the space holds, by their stored keys."""
        ledger, found = self._ledger, self._found
        trained = (run for run in ledger.all_runs() if not run.brought_from)
        runs = [run for run in trained if ledger.configs[run.key].task == self._task.label]
        if self._vouching.condition:
            self._find_the_redone([run for run in runs if run.key in kept], kept)
        chains = {run.uid: self._chain(kept[run.key], run) for run in runs if run.key in kept}
        judged = {stored for stored, _ in self._objections}
        for stage in ledger.stages.values():
            if stage.key not in judged and self._against(stage, stage.identity, stage.params):
                found.outdated[stage.key] = stage
        in_use, left = set[str](), dict[str, StageRecord]()
        for run in runs:
            had = ledger.stages_of(run)
            holding = chains[run.uid] if run.key in kept else self._rest(had)
            uids = {name: stage.storage_uid for name, stage in holding.items()}
            lacks_a_stage = run.key in kept and len(run.stages) < len(self._task.stages)
            is_unfinished = run.status == "finished" and lacks_a_stage
            if is_unfinished or not run.stages.items() <= uids.items():
                found.runs.append((run, holding))
                left |= {stage.storage_uid: stage for stage in had.values()}
            in_use.update(uids.values())
        found.outdated |= {stage.key: stage for uid, stage in left.items() if uid not in in_use}
        found.diff = self._vouching.edits.diff()
        return found

    def _find_the_redone(self, runs: list[RunRecord], kept: Mapping[str, Candidate]) -> None:
        """Pick the edited stages of the configs that meet --redo, or with no edit all their own."""
        vouching, by_name = self._vouching, {stage.name: stage for stage in self._task.stages}
        meant: dict[str, tuple[StageRecord, bool]] = {}  # each with whether it was edited
        spared: set[str] = set()
        for run in runs:
            config, values = kept[run.key], values_of(kept[run.key])
            for name, record in self._ledger.stages_of(run).items():
                if name not in by_name:
                    continue
                wanted = StageIdentity.of(self._task, by_name[name], config.params, run.seed, None)
                stored = record.identity.setup
                standing = vouching.standing(self._task, record, stored, wanted.setup, values)
                if vouching.is_to_redo(values, standing):
                    meant[record.key] = record, standing.is_edited
                else:
                    spared.add(record.key)
        own = [
            (record, is_edited) for key, (record, is_edited) in meant.items() if key not in spared
        ]
        shared = [
            record for key, (record, is_edited) in meant.items() if is_edited and key in spared
        ]
        edited = [record for record, is_edited in own if is_edited]
        if (shared and not edited) or (meant and not own):
            stage = (shared or [record for record, _ in meant.values()])[0]
            takes = f"its own parameters ({', '.join(stage.params)})" if stage.params else ""
            raise InputError(
                f"--redo: the configs with {vouching.condition} share the stage {stage.name} with "
                f"others, so it cannot run anew for them alone. Leave --redo out"
                + (f", or name only {takes}." if takes else ".")
            )
        self._found.redone = edited or [record for record, _ in own]
        self._redone_keys = {record.key for record in self._found.redone}

    def _against(
        self, stage: StageRecord, wanted: StageIdentity, values: Mapping[str, Any]
    ) -> list[str]:
        """Return why a stored stage cannot stand for the wanted one."""
        if (stage.key, wanted.key) not in self._objections:
            stored, vouching = stage.identity.setup, self._vouching
            if stage.key in self._redone_keys:
                lines = ["--redo asks for that"]
            elif (stage.base, stage.identity.seed) != (wanted.base, wanted.seed):
                is_reseeded = stage.base == wanted.base
                lines = [
                    "its command was edited" if is_reseeded else "those before it have changed"
                ]
            else:
                standing = vouching.standing(self._task, stage, stored, wanted.setup, values)
                lines = vouching.objections(self._task, stored, standing)
            self._objections[stage.key, wanted.key] = lines
        return self._objections[stage.key, wanted.key]

    def _rest(self, stages: Mapping[str, StageRecord]) -> dict[str, StageRecord]:
        """Return the stages of a run that has left the space, up to the first outdated one."""
        holding = {}
        for name, stage in stages.items():
            if stage.key in self._found.outdated:
                break
            holding[name] = stage
        return holding

    def _chain(self, config: Candidate, run: RunRecord) -> dict[str, StageRecord]:
        """Return the stored stages that a run would have today, and note why there are no more."""
        found, had = self._found, self._ledger.stages_of(run)
        chain: dict[str, StageRecord] = {}
        base = None
        for stage in self._task.stages:
            wanted = StageIdentity.of(self._task, stage, config.params, run.seed, base)
            record = self._ledger.stages.get(wanted.key) or had.get(stage.name)
            lines = self._against(record, wanted, values_of(config)) if record else ["it is new"]
            if record is None or lines:
                if record and record.key == wanted.key:
                    found.outdated[record.key] = record
                if stage.name in had or run.status == "finished":
                    found.reasons[stage.name] += lines
                break
            self._keep(record, wanted, stage)
            chain[stage.name], base = record, record.layer
            if record.status != "finished":
                break
        return chain

    def _keep(self, record: StageRecord, wanted: StageIdentity, stage: Stage) -> None:
        found = self._found
        if record.key != wanted.key:
            found.renamed[record.key] = wanted
        if rereading.is_due(record, stage.task.command):
            found.to_read[record.key] = replace(record, name=stage.name)


def apply(edits: StageEdits, plan: Plan, ledger: Ledger, kept: Mapping[str, Candidate]) -> None:
    """Give up the outdated stages, and leave their runs as if they had been interrupted."""
    for key in edits.outdated:
        give_up(ledger, ledger.stages[key])
    for key, identity in edits.renamed.items():
        stored = ledger.stages[key]
        ledger.forget_stage(stored)
        ledger.save_stage(stored.under(identity))
    for outdated, stages in edits.runs:
        key, seed, purpose = outdated.key, outdated.seed, outdated.purpose
        give_up(ledger, outdated)
        if key in kept and purpose in plan.question.purposes:
            run = under_way(RunRecord(key, seed, purpose=purpose), stages)
            ledger.save_run(replace(run, status="killed"))
        if ledger.configs[key].stopped_at is not None:  # that was decided by the earlier curves
            ledger.save_config(replace(ledger.configs[key], stopped_at=None))
