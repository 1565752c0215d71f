"""Bringing a stored sweep in line with the spec that it is run with now."""

import json
import logging
import shlex
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from gensweep.data.errors import InputError, first_few
from gensweep.data.files import digest
from gensweep.search.definition import space as spaces
from gensweep.search.definition.candidate import Candidate, ImpossibleError
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.planning import stage_edits
from gensweep.search.planning.edits import Edits
from gensweep.search.planning.plan import Plan
from gensweep.search.planning.stage_edits import StageCheck, StageEdits
from gensweep.search.store.database import Store
from gensweep.search.store.derived import why_underivable
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.names import set_aside
from gensweep.search.store.records import FAILURES, ConfigRecord, SweepRecord
from gensweep.search.terminal import say

log = logging.getLogger(__name__)

_UNSET = "(unset)"


@dataclass(frozen=True)
class StartOptions:
    """How one start of a sweep treats what the store holds."""

    reuse: bool = True
    """Take finished runs from other sweeps."""
    retry_failed: bool = False
    restart: bool = False
    """Set the sweep's own results aside, and take none from others."""
    keep_runs: bool = False
    """Let finished runs count although their code or data has changed."""

    @property
    def borrows(self) -> bool:
        return self.reuse and not self.restart


@dataclass(frozen=True)
class Comparison:
    """A stored sweep's configs against a plan, by their stored keys."""

    kept: dict[str, Candidate] = field(default_factory=dict)
    """Those that the new space still holds."""
    clashes: dict[str, list[str]] = field(default_factory=dict)
    """Those whose results could not be compared with new ones, and why."""
    overlooked: dict[str, list[str]] = field(default_factory=dict)
    """Those that are kept only by --keep-runs, and what has changed for each."""
    stages: StageEdits = field(default_factory=StageEdits)
    """For a sweep of stages, which redoes what an edit has outdated, and so has no clashes."""


def reconcile(plan: Plan, ledger: Ledger, *, keep_runs: bool = False) -> Comparison:
    """Return which stored configs the plan keeps. Raises InputError if it would mix unlike runs."""
    comparison, edits, taken = Comparison(), Edits(ledger), set(ledger.configs)
    settings: dict[str, Any] = {}  # the values with which the stored configs would go on
    for key, config in ledger.configs.items():
        if (task := plan.tasks.get(config.task)) is None:
            continue
        candidate, differences = _replay(task, config, plan.spec.continues)
        changed = [] if task.stages else _changes(plan, ledger, edits, config, candidate)
        if (differences and not task.stages) or (changed and not keep_runs):
            lines = [f"{task.label}.{n}: {old} -> {new}" for n, (old, new) in differences.items()]
            comparison.clashes[key] = lines + changed
            settings |= {f"{task.prefix}fixed.{n}": old for n, (old, _) in differences.items()}
        elif candidate and plan.question.role_of(config, candidate):
            is_twin = candidate.key != key and candidate.key in taken
            if not is_twin:  # a pull can bring one config under an old and a new key
                comparison.kept[key] = candidate
                taken.add(candidate.key)
                if changed:
                    comparison.overlooked[key] = changed
    for task in plan.tasks.values():
        if task.stages:
            found = StageCheck(plan, ledger, keep_runs=keep_runs).of(task, comparison.kept)
            comparison = replace(comparison, stages=found, overlooked=found.overlooked)
    at_stake = [
        line
        for key, lines in comparison.clashes.items()
        if any(run.status == "finished" for run in ledger.runs[key].values())
        for line in lines
    ]
    if at_stake:
        listed = "\n".join(f"  {line}" for line in list(dict.fromkeys(at_stake))[:12])
        raise InputError(
            f"The sweep {plan.spec.name!r} has results that new runs could not be compared with:\n"
            f"{listed}\n{edits.diff()}Undo the change, give the sweep another name (--set "
            f"name=...), or add --restart to set the old results aside under a numbered "
            f"name.{_way_to_go_on(settings)}"
        )
    outdated = {run.uid for run, _ in comparison.stages.runs}
    counted = (r for r in ledger.all_runs() if r.key in comparison.kept and r.uid not in outdated)
    finished = [run for run in counted if run.status == "finished"]
    if len(plan.tasks) == 1 and (why := why_underivable(plan.spec.derive, finished)):
        raise InputError(why)
    return comparison


def _changes(
    plan: Plan, ledger: Ledger, edits: Edits, config: ConfigRecord, candidate: Candidate | None
) -> list[str]:
    lines = edits.since(plan.tasks[config.task], config, candidate)
    is_continued = any(r.continued_from is not None for r in ledger.runs[config.key].values())
    if candidate and is_continued and not plan.spec.continues:
        lines.append(
            f"{config.task}: runs were continued from shorter ones, and `continues` is gone"
        )
    return lines


def _way_to_go_on(settings: Mapping[str, Any]) -> str:
    if not settings:
        return " If the change cannot affect results, add --keep-runs."
    if _UNSET in settings.values():
        return ""
    words = (shlex.quote(f"{name}={json.dumps(value)}") for name, value in settings.items())
    return f" To go on with the stored values, add --set {' --set '.join(words)}"


def _replay(
    task: TaskPlan, config: ConfigRecord, continues: str | None
) -> tuple[Candidate | None, dict[str, tuple[Any, Any]]]:
    """Return what a stored config's values give in the new space, and the values that differ."""
    # A parameter that the task has gained since is taken to have been at its default.
    stored = task.stored_config(config.params)
    params = {**(stored.parameters() if stored else {}), **config.params}

    pick = partial(spaces.nearest, {**params, **config.picked})
    try:
        candidate = task.candidate(task.space.walk(pick))
    except ImpossibleError:
        return None, {}
    same_values = stored and task.key_of(stored, candidate.data) == candidate.key
    pairs = {
        name: (params.get(name, _UNSET), candidate.params.get(name, _UNSET))
        for name in {**params, **candidate.params}
    }
    # As JSON, in which 1, 1.0 and true differ.
    changes = {n: (a, b) for n, (a, b) in pairs.items() if spaces.label(a) != spaces.label(b)}
    if same_values or not changes:
        return candidate, {}
    # A config that differs in something varied, then or now, has merely left the space.
    if changes.keys() & {*config.varied, *candidate.point.params, continues}:
        return None, {}
    return (candidate if task.stages else None), changes


def check_against_store(plan: Plan, folder: Path, options: StartOptions) -> None:
    """Let the plan recall the stored sweep of its name, or raise InputError if it cannot extend it.

    The store is not changed.
    """
    if options.restart or not Store.exists(folder):
        return
    with Store(folder) as store:
        sweep = store.find_sweep(plan.spec.name)
        if sweep is None:
            return
        reconcile(plan, Ledger(store, sweep), keep_runs=options.keep_runs)
    plan.recall(sweep.spec)


def open_sweep(store: Store, plan: Plan, options: StartOptions) -> tuple[Ledger, list[Candidate]]:
    """Return the sweep's ledger, ready to be run, and its configs that the space holds."""
    name, written = plan.spec.name, plan.for_the_store()
    with store.transaction():
        sweep = store.find_sweep(name)
        if sweep and options.restart:
            set_aside(store, sweep)
            sweep = None
        if sweep is None:
            sweep = SweepRecord(name, written, restarted=options.restart)
            store.save_sweep(sweep)
        ledger = Ledger(store, sweep)
        comparison = reconcile(plan, ledger, keep_runs=options.keep_runs)
        remarks = list(comparison.stages.sentences(plan.stage_names))
        if comparison.stages.loses_results:
            ledger, earlier = stage_edits.keep_earlier_results(ledger)
            sweep = ledger.sweep
            remarks.append(f"The earlier results stay in the store, as the sweep {earlier}.")
        stage_edits.apply(comparison.stages, plan, ledger, comparison.kept)
        _overlook(plan, ledger, comparison.overlooked)
        for task in plan.tasks.values():
            for text in task.public_code_files().values():
                store.keep_code(digest(text), text)
        log.info(
            "%s: %d of %d stored configs kept", name, len(comparison.kept), len(ledger.configs)
        )
        for key in comparison.clashes:  # none of them has a finished run
            for run in list(ledger.runs[key].values()):
                ledger.forget_run(run)
            ledger.forget_config(key)
        for key in list(ledger.configs):
            candidate = comparison.kept.get(key)
            _reopen_runs(ledger, key, retry_failed=options.retry_failed and candidate is not None)
            _update_config(ledger, key, candidate, plan)
        if sweep.spec != written:
            for claims, since in ((sweep.spec.claims, 0.0), (written.claims, time.time())):
                sweep.claims_stated = {c.identity: since for c in claims} | sweep.claims_stated
            sweep.spec = written
            store.save_sweep(sweep)
        for stage in list(ledger.stages.values()):
            if stage.status == "running":
                ledger.save_stage(replace(stage, status="killed"))
        ledger.derive_anew()
    for remark in remarks:
        say(remark)
    return ledger, list(comparison.kept.values())


def _overlook(plan: Plan, ledger: Ledger, changes: Mapping[str, list[str]]) -> None:
    """Let these configs' runs count from now on, in this sweep alone, and put that on record."""
    kept = 0
    for key in changes:
        task = plan.tasks[ledger.configs[key].task]
        for run in list(ledger.runs[key].values()):
            reads = task.current.renewed(run.reads) if task.current else run.reads
            ledger.save_run(replace(run, reads=reads, lendable=False))
            kept += run.status == "finished"
    if kept:
        what = first_few(list(dict.fromkeys(line for lines in changes.values() for line in lines)))
        sentence = f"On {date.today()}, {kept} earlier run(s) were kept despite a change ({what})."
        ledger.sweep.kept_despite.append(sentence)
        ledger.store.save_sweep(ledger.sweep)


def _reopen_runs(ledger: Ledger, key: str, *, retry_failed: bool) -> None:
    for run in list(ledger.runs[key].values()):
        if retry_failed and run.status in FAILURES:
            ledger.forget_failure(run)
        elif run.status == "running":
            ledger.save_run(replace(run, status="killed"))


def _update_config(ledger: Ledger, key: str, candidate: Candidate | None, plan: Plan) -> None:
    config, spec = ledger.configs[key], plan.spec
    updated = replace(config, dropped=candidate is None)
    if not (spec.early_stopping and spec.early_stopping.method == "median"):
        updated.stopped_at = None
    if candidate:
        updated.version, updated.aliases = candidate.version.text, list(candidate.version.aliases)
        updated.params, updated.picked = candidate.params, candidate.point.values
        updated.data, updated.role = (
            candidate.data,
            plan.question.role_of(config, candidate) or "config",
        )
        updated.varied, updated.axes = list(candidate.point.params), candidate.axes
    if updated != config:
        ledger.save_config(updated)
    if candidate and candidate.key != key:
        ledger.change_key(key, candidate.key)
