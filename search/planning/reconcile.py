"""Comparing a stored sweep with the plan that it is run with now. The store is not changed."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gensweep.data.errors import InputError, first_few
from gensweep.search.definition.candidate import Candidate
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.planning.plan import Plan
from gensweep.search.planning.replay import Replay
from gensweep.search.planning.selecting import check_selects_some
from gensweep.search.planning.stage_edits import StageCheck, StageEdits
from gensweep.search.planning.start_options import StartOptions
from gensweep.search.planning.vouching import Vouching
from gensweep.search.store import rereading
from gensweep.search.store.database import Store
from gensweep.search.store.derived import why_underivable
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import ConfigRecord, RunRecord, SweepRecord
from gensweep.search.store.validity import UNSET, values_of

_MOST_LINES = 12


@dataclass
class Comparison:
    """What a start would make of a stored sweep. Configs are named by their stored keys."""

    kept: dict[str, Candidate] = field(default_factory=dict)
    """The configs that the new space still holds."""
    clashing: list[str] = field(default_factory=list)
    """Those whose fixed values have changed. None of them has a finished run."""
    stale: list[RunRecord] = field(default_factory=list)
    """The runs without a result that an edit has outdated."""
    redone: list[RunRecord] = field(default_factory=list)
    """Those that --redo replaces."""
    to_read: list[RunRecord] = field(default_factory=list)
    """The runs and stages whose output must be read again."""
    stages: StageEdits = field(default_factory=StageEdits)
    """For a sweep of stages, which redoes what an edit has outdated, and so is never refused."""
    new_options: list[str] = field(default_factory=list)
    """The parameters for whose sake configs have left the space, since their runs had no value."""

    @property
    def leaving(self) -> list[RunRecord]:
        """The runs and stages whose results would no longer count."""
        outdated = [run for run, _ in self.stages.runs]
        return [*self.stale, *self.redone, *outdated, *self.stages.outdated.values()]


class Reconciliation:
    """Building one raises InputError if the start would mix unlike runs."""

    def __init__(self, plan: Plan, ledger: Ledger, options: StartOptions) -> None:
        self._plan, self._ledger, self._options = plan, ledger, options
        self.vouching, self.found = Vouching(plan, ledger, options), Comparison()
        self._objections: dict[str, RunRecord] = {}  # each with a run that it is raised against
        self._settings: dict[str, Any] = {}  # the values with which the stored configs would go on
        self._taken, self._lacking = set(ledger.configs), set[str]()
        configs = [config for config in ledger.configs.values() if config.task in plan.tasks]
        if plan.spec.trains_nothing:
            self._keep_the_listed(configs)
            return
        for config in configs:
            self._find_todays_config(plan.tasks[config.task], config)
        if self.vouching.condition:
            kept = map(values_of, self.found.kept.values())
            check_selects_some("--redo", self.vouching.condition, kept)
        for task in plan.tasks.values():
            if task.stages:
                self.found.stages = StageCheck(task, ledger, self.vouching).of(self.found.kept)
                self.found.to_read += self.found.stages.to_read.values()
        for config in configs:
            if not (plan.tasks[config.task].stages or config.key in self.found.clashing):
                self._judge_runs(plan.tasks[config.task], config)
        if self._objections:
            raise InputError(self._refusal())
        self.vouching.check_was_is_used()
        self._check_derivations()

    def _keep_the_listed(self, configs: list[ConfigRecord]) -> None:
        if self._options.vouches:
            raise InputError("The sweep trains nothing, so it has no runs to keep or to redo.")
        cells = {cell.key: cell for cell in self._plan.design.cells}
        self.found.kept = {c.key: cells[c.key] for c in configs if c.key in cells}

    def _find_todays_config(self, task: TaskPlan, config: ConfigRecord) -> None:
        trained = (run for run in self._ledger.runs[config.key].values() if not run.brought_from)
        finished = [run for run in trained if run.status == "finished"]
        validity, witnesses = self.vouching.validity, finished
        if task.stages:  # the defaults that matter are those of the stage that takes `{*flags}`
            names = [stage.name for stage in task.stages if stage.takes_the_rest]
            had = [self._ledger.stages_of(run) for run in finished]
            witnesses = [own[name] for own in had for name in names if name in own] or finished
        left_out = [validity.left_out(task, run, config.setup) for run in witnesses]
        candidate, differences = Replay(task, config, left_out).in_todays_space(
            self._plan.spec.continues
        )
        if differences and not task.stages:
            self.found.clashing.append(config.key)
            for name, (old, new) in differences.items() if finished else ():
                self._objections.setdefault(f"{task.label}.{name}: {old} -> {new}", finished[0])
                self._settings[f"{task.prefix}fixed.{name}"] = old
        elif candidate and self._plan.question.role_of(config, candidate):
            # A pull can bring one config under an old and a new key.
            is_twin = candidate.key != config.key and candidate.key in self._taken
            if not is_twin:
                self.found.kept[config.key] = candidate
                self._taken.add(candidate.key)
        if left_out and not config.dropped and (differences or candidate is None):
            given = task.example().params.keys() & task.parameter_names()
            new = [n for n in sorted(given - config.params.keys()) if left_out[0].get(n) == UNSET]
            if new:
                self._lacking.add(config.key)
                self.found.new_options = list(dict.fromkeys([*self.found.new_options, *new]))

    def _judge_runs(self, task: TaskPlan, config: ConfigRecord) -> None:
        candidate, vouching = self.found.kept.get(config.key), self.vouching
        versions = task.version_of(config.params).names
        wanted = candidate.setup if candidate else replace(config.setup, versions=versions)
        values = values_of(candidate or config)
        # One that only lacks a new option's value would count if the user were asked for that.
        is_wanted = candidate is not None or config.key in self._lacking
        if candidate is None and task.source.is_command and not task.command_of(config.params):
            return  # its setting is gone, and with it its command
        for run in self._ledger.runs[config.key].values():
            if run.brought_from:
                continue
            has_output = run.status == "finished" or run.is_unread
            judged = run if has_output and is_wanted else replace(run, reads={})
            standing = vouching.standing(task, judged, config.setup, wanted, values)
            if vouching.is_to_redo(values, standing):
                self.found.redone.append(run)
                continue
            lines = vouching.objections(task, config.setup, standing)
            if lines and run.status != "finished":
                self.found.stale.append(run)
            elif lines:
                for line in lines:
                    self._objections.setdefault(f"{task.label}: {line}", run)
            elif rereading.is_due(run, task.command_of(config.params)):
                self.found.to_read.append(run)

    def _refusal(self) -> str:
        listed = "".join(f"  {line}\n" for line in list(self._objections)[:_MOST_LINES])
        commits = (run.environment.get("commit") for run in self._objections.values())
        made_at = first_few(list(dict.fromkeys(filter(None, commits))), 3)
        return (
            f"The sweep {self._plan.spec.name!r} has results that new runs could not be compared "
            f"with:\n{listed}{self.vouching.edits.diff()}"
            + (f"Those runs were made at commit {made_at}.\n" if made_at else "")
            + "".join(f"{line}\n" for line in self._ways_on())
            + "Or undo the change, give the sweep another name (--set name=...), or add --restart "
            "to set the old results aside under a numbered name."
        )

    def _ways_on(self) -> list[str]:
        was = " ".join(f"--was {name}=VALUE" for name in self.found.new_options)
        lines = [f"If the stored runs had a value of the new option, add {was}."] if was else []
        if self._settings:
            return [*lines, *_with_the_stored_values(self._settings)]
        if self._options.keep_runs or self._options.redo:
            return lines
        return [
            f"To see which results it changes, run `gensweep verify {self._plan.spec.name}`.",
            'If it changes none, add --keep-runs --why "REASON".',
            'If it changes only some, add --redo "CONDITION", such as --redo "wd > 0".',
            *lines,
        ]

    def _check_derivations(self) -> None:
        found, plan = self.found, self._plan
        unsettled = {run.uid for run in found.leaving}
        counted = (r for r in self._ledger.all_runs() if r.key in found.kept)
        finished = [r for r in counted if r.status == "finished" and r.uid not in unsettled]
        if len(plan.tasks) == 1 and not found.to_read:
            why = why_underivable(plan.spec.derive, finished)
            if why:
                raise InputError(why)


def _with_the_stored_values(settings: Mapping[str, Any]) -> list[str]:
    if UNSET in settings.values():
        return []
    words = (shlex.quote(f"{name}={json.dumps(value)}") for name, value in settings.items())
    return [f"To go on with the stored values, add --set {' --set '.join(words)}"]


def ledger_for(store: Store, plan: Plan, options: StartOptions) -> Ledger:
    """Return the ledger that a start would build on. That of a new sweep is not saved yet."""
    stored = None if options.restart else store.find_sweep(plan.spec.name)
    new = SweepRecord(plan.spec.name, plan.for_the_store(), restarted=options.restart)
    return Ledger(store, stored or new)


def check_against_store(plan: Plan, folder: Path, options: StartOptions) -> None:
    """Let the plan recall the stored sweep of its name, or raise InputError if it cannot extend it.

    The store is not changed.
    """
    condition = options.condition()
    if condition and not Store.exists(folder):
        check_selects_some("--redo", condition, [])
    if options.restart or not Store.exists(folder):
        return
    with Store(folder) as store:
        sweep = store.find_sweep(plan.spec.name)
        if sweep or condition:
            Reconciliation(plan, ledger_for(store, plan, options), options)
    if sweep:
        plan.recall(sweep.spec)
