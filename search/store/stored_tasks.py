"""Finding a stored sweep's tasks again, and making sure that they are what its runs trained."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gensweep.data.errors import InputError
from gensweep.search.definition import spec as specs
from gensweep.search.definition.identity import same_data
from gensweep.search.definition.plan import task_named
from gensweep.search.definition.sections import TaskSection
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import ConfigRecord
from gensweep.trainables.config import TaskConfig
from gensweep.trainables.loading.kinds import find_code, find_task


def stored_task(ledger: Ledger, configs: Sequence[ConfigRecord]) -> TaskPlan:
    """The one task of `configs`, as its files are today; see `unchanged_config`."""
    spec, config = ledger.sweep.spec, configs[0]
    if (stored := spec["tasks"].get(config.task)) is None:
        raise InputError(
            f"The sweep no longer has the task {config.task}. Add it, and run it again."
        )
    if (reference := stored["reference"]) is None:
        raise InputError(
            f"The task {config.task} is in no file. Put it in one, or call confirm() on the Sweep, "
            "in Python."
        )
    if isinstance(reference, dict):
        reference = task_named(
            specs.validate({"name": "s", "inputs": spec["inputs"], **reference}), None
        )
    section, folder = TaskSection(preset=stored["preset"]), Path(stored["folder"] or Path.cwd())
    more: dict[str, Any] = {
        "inputs": {n: p if Path(p).exists() else n for n, p in stored.get("inputs", {}).items()},
        "parts": {
            (parameter, value): find_code(parameter, place, Path(root or folder))
            for parameter, value, place, root in stored.get("parts", ())
            if any(other.params.get(parameter) == value for other in configs)
        },
    }
    task = TaskPlan(replace(find_task(reference, folder), **more), section, folder)
    if task.version.matches(config.version, config.aliases) or not isinstance(reference, str):
        return task
    # A script knew it as an object, with the values that it refers to.
    return TaskPlan(replace(find_task(task.source.load_object(), folder), **more), section, folder)


def unchanged_config(task: TaskPlan, stored: ConfigRecord, consequence: str) -> TaskConfig:
    """Raises InputError, with the `consequence`, unless code and data are as the runs had them."""
    config = task.stored_config(stored.params)
    is_same_code = task.version.matches(stored.version, stored.aliases)
    if not (config and is_same_code and same_data(stored.data, task.data_digest(config))):
        raise InputError(
            f"The code or data of {task.label} has changed since the sweep ran, so {consequence}"
        )
    return config


def config_for_weights(task: TaskPlan, stored: ConfigRecord) -> TaskConfig:
    consequence = "its weights may no longer mean what they did. Undo the change."
    return unchanged_config(task, stored, consequence)
