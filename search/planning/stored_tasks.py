"""Finding a stored sweep's tasks again, and making sure that they are what its runs trained."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gensweep.data.errors import InputError
from gensweep.search.definition.settings import TaskSection
from gensweep.search.definition.spec import SweepSpec, validated
from gensweep.search.definition.stored_spec import StoredSpec
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.planning.plan import task_named
from gensweep.search.store.records import ConfigRecord, RunRecord
from gensweep.trainables.config import TaskConfig
from gensweep.trainables.entry.kinds import find_code, find_task


def stored_tasks(spec: StoredSpec, configs: Sequence[ConfigRecord]) -> dict[str, TaskPlan]:
    """Return the tasks of `configs`, as their files are today; see `unchanged_config`."""
    labels = dict.fromkeys(config.task for config in configs)
    return {label: _stored_task(spec, [c for c in configs if c.task == label]) for label in labels}


def _stored_task(spec: StoredSpec, configs: Sequence[ConfigRecord]) -> TaskPlan:
    config = configs[0]
    if (stored := spec.tasks.get(config.task)) is None:
        raise InputError(
            f"The sweep no longer has the task {config.task}. Add it, and run it again."
        )
    reference: object = stored.reference
    if reference is None:
        raise InputError(
            f"The task {config.task} is in no file. Put it in one, or use the methods of the Sweep "
            "object in Python."
        )
    if isinstance(reference, dict):
        reference = task_named(
            validated(
                SweepSpec, {"name": "s", "inputs": spec.inputs, "shared": spec.shared, **reference}
            ),
            None,
        )
    section, folder = TaskSection(preset=stored.preset), Path(stored.folder or Path.cwd())
    more: dict[str, Any] = {
        "inputs": {n: p if Path(p).exists() else n for n, p in stored.inputs.items()},
        "parts": {
            (parameter, value): find_code(parameter, place, Path(root or folder))
            for parameter, value, place, root in stored.parts
            if any(other.params.get(parameter) == value for other in configs)
        },
    }

    def planned(found: object) -> TaskPlan:
        source = replace(find_task(found, folder), **more)
        anchor = Path(stored.anchor) if stored.anchor and Path(stored.anchor).is_dir() else folder
        return TaskPlan(source, section, anchor, hidden=spec.hidden, shared=spec.shared)

    task = planned(reference)
    if task.version.matches(config.version, config.aliases) or not isinstance(reference, str):
        return task
    # A sweep that was started from a script knew its task by its pickle, so try that too.
    return planned(task.source.load_object())


def unchanged_config(task: TaskPlan, stored: ConfigRecord, consequence: str) -> TaskConfig:
    """Return the config, or raise InputError with the `consequence` if code or data changed."""
    config = task.stored_config(stored.params)
    is_same_code = task.version.matches(stored.version, stored.aliases)
    if not (config and is_same_code and stored.data == task.data_digest(config)):
        raise InputError(
            f"The code or data of {task.label} has changed since the sweep ran, so {consequence}"
        )
    return config


def config_for_weights(
    task: TaskPlan, stored: ConfigRecord, runs: Iterable[RunRecord]
) -> TaskConfig:
    """Return the config for rebuilding these runs' models, whose modules must be unchanged."""
    consequence = "its weights may no longer mean what they did. Undo the change."
    for run in runs if task.runnable.is_typed else ():
        modules = {name: then for name, then in run.reads.items() if name.endswith(".py")}
        changed = task.changed_reads(modules)
        if changed:
            raise InputError(f"{changed[0]} has changed since the sweep ran, so {consequence}")
    return unchanged_config(task, stored, consequence)
