"""Bringing a stored sweep in line with the spec that it is run with now."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gensweep.data.errors import InputError
from gensweep.search import space as spaces
from gensweep.search.ledger import Ledger
from gensweep.search.plan import Plan
from gensweep.search.ranges import Range
from gensweep.search.records import FAILURES, ConfigRecord, SweepRecord
from gensweep.search.store import DATABASE, Store
from gensweep.search.task_plan import Candidate, ImpossibleError, TaskPlan

_UNSET = "(unset)"


@dataclass(frozen=True)
class Comparison:
    kept: dict[str, Candidate]
    """The stored configs that the new space still holds, by key."""
    clashes: dict[str, list[str]]
    """Those whose results could not be compared with new ones, and why."""


def compare(plan: Plan, ledger: Ledger) -> Comparison:
    """Raises InputError, showing the difference, if it would mix unlike results."""
    comparison = Comparison({}, {})
    cells = {cell.key for cell in plan.cells}
    for key, config in ledger.configs.items():
        if task := plan.tasks.get(config.task):
            candidate, differences = _replay(task, config)
            if differences:
                comparison.clashes[key] = differences
            elif candidate and (plan.sampler != "grid" or key in cells):
                comparison.kept[key] = candidate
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
            f"{listed}\nUndo the change, give the sweep another name (--set name=...), or add "
            "--restart to set the old results aside under a numbered name."
        )
    return comparison


def check_extendable(plan: Plan, folder: Path) -> None:
    """Raise what `open_sweep` would, without changing the store."""
    if (folder / DATABASE).exists():
        with Store(folder) as store:
            if sweep := store.find_sweep(plan.spec.name):
                compare(plan, Ledger(store, sweep))


def _replay(task: TaskPlan, config: ConfigRecord) -> tuple[Candidate | None, list[str]]:
    """Walk the new space with a stored config's values, and see what comes out."""
    if config.version != task.version:
        edited = config.version.split()[0] == task.version.split()[0]
        change = "its code was edited" if edited else f"version {config.version} -> {task.version}"
        return None, [f"{task.label}: {change}"]

    def pick(name: str, allowed: Range) -> Any:
        value = config.picked.get(name, config.params.get(name))
        return value if spaces.contains(allowed, value) else spaces.nth(allowed, 0)

    try:
        candidate = task.candidate(task.space.walk(pick))
    except ImpossibleError:
        return None, []
    if candidate.key == config.key:
        return candidate, []
    # A config that differs in something varied, then or now, has merely left the space.
    changed = [
        name
        for name in {**config.params, **candidate.params}
        if config.params.get(name, _UNSET) != candidate.params.get(name, _UNSET)
    ]
    varied = {*config.varied, *candidate.point.params}
    if varied.intersection(changed):
        return None, []
    lines = [
        f"{task.label}.{n}: {config.params.get(n, _UNSET)} -> {candidate.params.get(n, _UNSET)}"
        for n in changed
    ]
    return None, lines or [f"{task.label}: the content of its data files changed"]


def open_sweep(
    store: Store, plan: Plan, *, restart: bool, retry_failed: bool
) -> tuple[Ledger, dict[str, Candidate]]:
    """The sweep's ledger, ready to be run, and its configs that the space holds."""
    name, written = plan.spec.name, plan.as_written()
    with store.transaction():
        sweep = store.find_sweep(name)
        if sweep and restart:
            set_aside(store, sweep)
            sweep = None
        if sweep is None:
            sweep = SweepRecord(name, written)
            store.save_sweep(sweep)
        ledger = Ledger(store, sweep)
        comparison = compare(plan, ledger)
        for key, config in list(ledger.configs.items()):
            for run in list(ledger.runs[key].values()):
                if key in comparison.clashes or (
                    retry_failed and run.status in FAILURES and key in comparison.kept
                ):
                    ledger.forget_run(run)
                elif run.status == "running":
                    ledger.save_run(replace(run, status="killed"))
            if key in comparison.clashes:
                store.forget_config(sweep.uid, key)
                del ledger.configs[key]
                continue
            updated = replace(config, dropped=key not in comparison.kept)
            if candidate := comparison.kept.get(key):
                updated.params, updated.picked = candidate.params, candidate.point.values
                updated.varied = list(candidate.point.params)
            if not plan.spec.early_stopping:
                updated.stopped_at = None
            if updated != config:
                ledger.save_config(updated)
        if sweep.spec != written:
            sweep.spec = written
            store.save_sweep(sweep)
    return ledger, comparison.kept


def set_aside(store: Store, sweep: SweepRecord) -> str:
    """Free a sweep's name. Its results stay, as NAME.1, NAME.2 and so on."""
    number = 1
    while store.find_sweep(f"{sweep.name}.{number}"):
        number += 1
    store.save_sweep(replace(sweep, name=f"{sweep.name}.{number}"))
    return f"{sweep.name}.{number}"
