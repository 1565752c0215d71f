"""Which of a sweep's stored stages an edit has outdated, and carrying on without them.

Nothing is refused: the other stages stay, and the outdated results are kept under a numbered name.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from gensweep.analysis.text import format_value
from gensweep.data.errors import first_few
from gensweep.search.definition.candidate import Candidate
from gensweep.search.definition.space import label
from gensweep.search.definition.stage_plan import StageIdentity
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.planning.edits import Edits
from gensweep.search.planning.plan import Plan
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.names import numbered_name
from gensweep.search.store.records import OVER, RunRecord, StageRecord, new_uid
from gensweep.search.store.stage_runs import under_way


@dataclass
class StageEdits:
    """What must change in a sweep's records before its stages can run."""

    runs: list[tuple[RunRecord, dict[str, StageRecord]]] = field(default_factory=list)
    """Each outdated run, with those of its stages that still hold."""
    outdated: dict[str, StageRecord] = field(default_factory=dict)
    """The stages that the sweep can no longer use, by key."""
    vouched: dict[str, StageRecord] = field(default_factory=dict)
    """The stages that count only by --keep-runs, as they are now, by their stored keys."""
    overlooked: dict[str, list[str]] = field(default_factory=dict)
    """What has changed for the configs of those, by key."""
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

    def __init__(self, plan: Plan, ledger: Ledger, *, keep_runs: bool) -> None:
        self._plan, self._ledger, self._keep_runs = plan, ledger, keep_runs
        self._edits, self._found = Edits(ledger), StageEdits()
        self._changes: dict[str, list[str]] = {}  # by a stage's stored key

    def of(self, task: TaskPlan, kept: Mapping[str, Candidate]) -> StageEdits:
        """Return the edits. `kept` are the configs that the space holds, by their stored keys."""
        ledger, found = self._ledger, self._found
        for stage in ledger.stages.values():
            self._check_stage(task, stage)
        in_use, left = set[str](), dict[str, StageRecord]()
        for run in ledger.all_runs():
            had = ledger.stages_of(run)
            if ledger.configs[run.key].task != task.label:
                continue
            holding = self._chain(task, kept[run.key], run) if run.key in kept else self._rest(had)
            uids = {name: stage.storage_uid for name, stage in holding.items()}
            lacks_a_stage = run.key in kept and len(run.stages) < len(task.stages)
            if not run.stages.items() <= uids.items() or (
                run.status == "finished" and lacks_a_stage
            ):
                found.runs.append((run, holding))
                left |= {stage.storage_uid: stage for stage in had.values()}
            in_use.update(uids.values())
        found.outdated |= {stage.key: stage for uid, stage in left.items() if uid not in in_use}
        found.diff = self._edits.diff()
        return found

    def _check_stage(self, task: TaskPlan, stage: StageRecord) -> None:
        assert task.current
        lines = self._edits.of_reads(task.current, stage)
        if stage.continued_from is not None and not self._plan.spec.continues:
            lines.append("it was continued from a shorter run, and `continues` is gone")
        self._changes[stage.key] = lines
        if lines and self._keep_runs:
            reads = task.current.renewed(stage.reads)
            self._found.vouched[stage.key] = replace(stage, reads=reads, lendable=False)
        elif lines:
            self._found.outdated[stage.key] = stage

    def _rest(self, stages: Mapping[str, StageRecord]) -> dict[str, StageRecord]:
        """Return the stages that still hold, of a run whose config has left the space."""
        holding = {}
        for name, stage in stages.items():
            if stage.key in self._found.outdated:
                break
            holding[name] = stage
        return holding

    def _chain(self, task: TaskPlan, config: Candidate, run: RunRecord) -> dict[str, StageRecord]:
        """Return the stored stages that a run would have today, and note why there are no more."""
        found, had = self._found, self._ledger.stages_of(run)
        chain: dict[str, StageRecord] = {}
        base = None
        for stage in task.stages:
            wanted = StageIdentity.of(task, stage, config.params, run.seed, base)
            record, before = self._ledger.stages.get(wanted.key), had.get(stage.name)
            lines = self._changes[record.key] if record else _differences(before, wanted)
            if record is None and before and self._keep_runs and _has_same_values(before, wanted):
                record = before
                renewed = found.vouched.get(before.key, before)
                found.vouched[before.key] = replace(
                    renewed, key=wanted.key, recipe=wanted.recipe, lendable=False
                )
            if record is None or record.key in found.outdated:
                if before or run.status == "finished":
                    found.reasons[stage.name] += lines
                break
            if lines:
                found.overlooked.setdefault(run.key, []).extend(f"{stage.name}: {n}" for n in lines)
            chain[stage.name], base = record, record.layer
            if record.status != "finished":
                break
        return chain


def _has_same_values(stored: StageRecord, wanted: StageIdentity) -> bool:
    return replace(wanted, recipe=stored.recipe).key == stored.identity.key


def _differences(stored: StageRecord | None, wanted: StageIdentity) -> list[str]:
    """Return why a run's stored stage is not the one that it needs."""
    if stored is None:
        return ["it is new"]
    lines = []
    if stored.base != wanted.base:
        lines.append("the stages before it have changed")
    command, _, inputs = wanted.recipe.partition(" ")
    if stored.recipe.partition(" ")[0] != command:
        lines.append("its command or its metrics were edited")
    if stored.recipe.partition(" ")[2] != inputs:
        lines.append("the content of the sweep's `inputs` changed")
    for name in {**stored.params, **wanted.params}:
        if name not in stored.params or name not in wanted.params:
            lines.append(f"it {'now' if name in wanted.params else 'no longer'} gets {name}")
        elif label(stored.params[name]) != label(wanted.params[name]):
            then, now = (format_value(params[name]) for params in (stored.params, wanted.params))
            lines.append(f"{name} was {then}, and is {now}")
    return lines


def keep_earlier_results(ledger: Ledger) -> tuple[Ledger, str]:
    """Give a sweep a numbered name. Return a sweep with its name and records, and that name."""
    store, earlier = ledger.store, ledger.sweep
    name = numbered_name(store, earlier.name)
    store.save_sweep(replace(earlier, name=name))
    store.save_sweep(sweep := replace(earlier, uid=new_uid()))
    successor = Ledger(store, sweep)
    for config in ledger.configs.values():
        successor.save_config(config)
    for stage in list(ledger.stages.values()):
        successor.save_stage(replace(stage, uid=new_uid(), source=stage.storage_uid))
        if stage.status not in OVER:  # only one sweep may train it on
            ledger.forget_stage(stage)
    for run in ledger.all_runs():
        successor.save_run(replace(run, uid=new_uid(), source=run.storage_uid))
        if run.status not in OVER:
            ledger.forget_run(run)
    return successor, name


def apply(edits: StageEdits, plan: Plan, ledger: Ledger, kept: Mapping[str, Candidate]) -> None:
    """Forget the outdated stages, and leave their runs as if they had been interrupted."""
    for key in edits.outdated:
        ledger.forget_stage(ledger.stages[key])
    for key, renewed in edits.vouched.items():
        stored = ledger.stages.get(key)
        if stored:
            ledger.forget_stage(stored)
            ledger.save_stage(replace(renewed, uid=stored.uid, source=stored.source))
    for outdated, stages in edits.runs:
        key, seed, purpose = outdated.key, outdated.seed, outdated.purpose
        ledger.forget_run(ledger.runs[key][seed])
        if key in kept and purpose in plan.question.purposes:
            run = under_way(RunRecord(key, seed, purpose=purpose), stages)
            ledger.save_run(replace(run, status="killed"))
        if ledger.configs[key].stopped_at is not None:  # that was decided by the earlier curves
            ledger.save_config(replace(ledger.configs[key], stopped_at=None))
