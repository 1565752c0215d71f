"""Going on with the values that a sweep was stored with, after a default or recipe changed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gensweep.analysis.text import format_params
from gensweep.data.errors import InputError
from gensweep.search.definition import space as spaces
from gensweep.search.definition.stored_spec import StoredTask
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.planning.files.overrides import with_settings
from gensweep.search.planning.plan import Plan
from gensweep.search.planning.reconcile import StartOptions, reconcile
from gensweep.search.questions.registry import StoredHistory
from gensweep.search.store.database import Store
from gensweep.search.store.ledger import Ledger
from gensweep.trainables.loading.command_line import CommandLine
from gensweep.trainables.runtime.readers.patterns import FORMAT_2_NUMBER, MARK


def plan_for_store(plan: Plan, folder: Path, options: StartOptions) -> Plan:
    """Return the plan that extends the stored sweep of its name, or raise InputError.

    It is `plan` itself, unless gensweep's own defaults or the bundled recipe have changed since.
    The store is not changed.
    """
    if options.restart or not Store.exists(folder):
        return plan
    with Store(folder) as store:
        if (sweep := store.find_sweep(plan.spec.name)) is None:
            return plan
        ledger = Ledger(store, sweep)
    plan = plan if plan.is_for_store else _as_stored(plan, ledger, options)
    plan.recall(sweep.spec)
    return plan


def _as_stored(plan: Plan, ledger: Ledger, options: StartOptions) -> Plan:
    if as_stored := _with_stored_command(plan, ledger):
        return as_stored
    try:
        current = _with_stored_defaults(plan, plan.keys, ledger)
        if (
            reconcile(current, ledger, keep_runs=options.keep_runs).kept
            or not ledger.configs
            or plan.recipe_settings is None
        ):
            return current
        return _with_stored_recipe(plan, ledger) or current
    except InputError:
        if plan.recipe_settings is not None and (as_stored := _with_stored_recipe(plan, ledger)):
            return as_stored
        raise


def _with_stored_command(plan: Plan, ledger: Ledger) -> Plan | None:
    """Return a plan that reads the sweep file as format 2 did, if the store has it that way."""
    (task, *_), keys = plan.tasks.values(), plan.keys_of_format_2
    stored, today = ledger.sweep.spec.tasks.get(task.label), task.source.reference
    if not (stored and isinstance(today, dict)) or stored.reference == today:
        return None
    patterns = {n: text.replace(MARK, FORMAT_2_NUMBER) for n, text in plan.spec.metrics.items()}
    words = list(CommandLine.parse(keys["command"]).words)
    if stored.reference != {**today, "command": words, "metrics": patterns}:
        return None
    as_stored = _replanned(plan, {**keys, "metrics": patterns}, {})
    if words != today["command"]:
        as_stored.warnings.append(
            "this sweep goes on with the command that it was stored with, which passes nested "
            "parameters flat and quotes text for Hydra. `wandb agent` does neither. If your "
            "script relies on that, its results are wrong: add --restart."
        )
    return as_stored


def _with_stored_recipe(plan: Plan, ledger: Ledger) -> Plan | None:
    """Return a plan from the stored keys and the same `--set`, or None if that cannot go on."""
    stored = ledger.sweep.spec
    if stored.tasks.keys() != plan.tasks.keys() or stored.question != plan.question.name:
        return None
    sections = {
        label: task.model_dump(include={"preset", "fixed", "space"})
        for label, task in stored.tasks.items()
    }
    (label, section), *_ = sections.items()
    keys = {"tasks": sections} if plan.spec.tasks else {"task": label, **section}
    keys |= stored.as_written() | StoredHistory(ledger).question.as_written()
    try:
        keys = with_settings(keys, plan.recipe_settings or ())
        as_stored = _with_stored_defaults(_replanned(plan, keys, {}), keys, ledger)
        if not reconcile(as_stored, ledger).kept:
            return None
    except InputError:
        return None
    as_stored.warnings.append(
        f"the stored sweep {stored.name} has another recipe than the bundled one has today, and "
        "goes on with its own; `gensweep status` shows it. For today's recipe, add --restart."
    )
    return as_stored


def _with_stored_defaults(plan: Plan, keys: Mapping[str, Any], ledger: Ledger) -> Plan:
    stored = ledger.sweep.spec.tasks
    kept = {
        label: values
        for label, task in plan.tasks.items()
        if label in stored and (values := _changed_defaults(task, stored[label], ledger))
    }
    if not kept:
        return plan
    as_stored = _replanned(plan, keys, kept)
    as_stored.warnings += [
        f"defaults of {label} have changed since this sweep was stored, so it goes on with "
        f"{format_params(values)}. For today's defaults, add --restart."
        for label, values in kept.items()
        if values != stored[label].kept
    ]
    return as_stored


def _replanned(plan: Plan, keys: Mapping[str, Any], kept: Mapping[str, Mapping[str, Any]]) -> Plan:
    again = Plan(keys, plan.folder, plan.measured, kept)
    again.commit, again.is_for_store = plan.commit, True
    return again


def _changed_defaults(task: TaskPlan, stored: StoredTask, ledger: Ledger) -> dict[str, Any]:
    """Return the stored values that nobody set, and that the preset would not give today."""
    if task.section.preset != stored.preset or not task.runnable.is_typed:
        return {}
    changed: dict[str, Any] = {}
    for config in ledger.configs.values():
        if config.task != task.label or config.dropped:
            continue
        names = config.params.keys() & {*stored.fixed, *config.varied}
        given = {name: config.params[name] for name in names}
        try:
            today = task.config_class.build(stored.preset, **given).parameters()
        except InputError:
            continue
        # A parameter that the task has gained since had no effect then, as at its plain default.
        as_stored = task.stored_config(config.params)
        for name, value in (as_stored.parameters() if as_stored else {}).items():
            if name not in given and spaces.label(today.get(name, value)) != spaces.label(value):
                changed[name] = value
    return {name: value for name, value in changed.items() if name not in task.fixed}
