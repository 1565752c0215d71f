"""Finding a stored sweep's tasks again, and making sure that they are what its runs trained."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gensweep.data.errors import InputError, first_few
from gensweep.search.definition.settings import TaskSection
from gensweep.search.definition.setup import Setup
from gensweep.search.definition.spec import SweepSpec, validated
from gensweep.search.definition.stored_spec import StoredSpec
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.planning.plan import task_named
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import ConfigRecord, RunRecord
from gensweep.search.store.validity import DATA, VERSION, Validity, values_of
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
    if reference is None and spec.runs_from:
        raise InputError(
            "The sweep's runs were brought in, and it has no code to run. Add a `command`."
        )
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


def unchanged_config(
    ledger: Ledger,
    task: TaskPlan,
    stored: ConfigRecord,
    consequence: str,
    counts: Callable[[str], bool] = lambda name: True,
) -> TaskConfig:
    """Return the config, or raise InputError with the `consequence` if its runs are outdated.

    `counts` says which of the names that they read matter.
    """
    config = task.stored_config(stored.params)
    edited = InputError(
        f"The code or data of {task.label} has changed since the sweep ran, so {consequence}"
    )
    if config is None:
        raise edited
    validity = Validity(ledger.sweep, ledger.vouches, ledger.store.salt)
    today = Setup(task.version_of(stored.params).names, task.data_digest(config), stored.params)
    inputs = task.inputs.digest if task.inputs else None
    for run in ledger.runs[stored.key].values():
        if run.status != "finished" or run.brought_from:
            continue
        setups: list[tuple[RunRecord, Setup, Setup]] = [
            (stage, stage.identity.setup, replace(stage.identity.setup, data=inputs))
            for stage in ledger.stages_of(run).values()
        ]
        for record, then, now in setups or [(run, stored.setup, today)]:
            read = replace(record, reads={n: f for n, f in record.reads.items() if counts(n)})
            changes = validity.of(task, read, then, now, values_of(stored)).changes
            names = [change.name for change in changes if change.name in read.reads]
            if names:
                raise InputError(
                    f"{first_few(names)} changed since the sweep ran, so {consequence}"
                )
            if any(change.name.startswith((VERSION, DATA)) for change in changes):
                raise edited
    return config


def config_for_weights(ledger: Ledger, task: TaskPlan, stored: ConfigRecord) -> TaskConfig:
    """Return the config for rebuilding its runs' models, whose modules must be unchanged."""
    consequence = "its weights may no longer mean what they did. Undo the change."
    is_typed = task.runnable.is_typed
    return unchanged_config(
        ledger, task, stored, consequence, lambda name: is_typed and name.endswith(".py")
    )
