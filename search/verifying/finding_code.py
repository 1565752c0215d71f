"""Finding today's code for a stored sweep."""

from collections.abc import Sequence
from pathlib import Path

from gensweep.search.definition.stored_spec import StoredTask
from gensweep.search.planning.files.sweep_files import load_plan
from gensweep.search.planning.plan import Plan
from gensweep.search.planning.stored_tasks import stored_tasks
from gensweep.search.questions.design import Tasks
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import ConfigRecord
from gensweep.trainables.observing.fingerprints import is_code, is_of_content


def plan_from(started_with: Sequence[str]) -> Plan | None:
    """Return today's plan of the file that a sweep was started with, if that is still there."""
    if not (started_with and Path(started_with[0]).is_file()):
        return None
    return load_plan(started_with[0], started_with[1:], lambda name: None)


def todays_tasks(ledger: Ledger, configs: Sequence[ConfigRecord]) -> Tasks:
    """Return the tasks as the sweep's file has them now, or else as the store describes them."""
    plan = plan_from(ledger.sweep.started_with)
    if plan and all(config.task in plan.tasks for config in configs):
        return plan.tasks
    spec = ledger.sweep.spec
    tasks = {label: _where_it_is_now(ledger, task) for label, task in spec.tasks.items()}
    return stored_tasks(spec.model_copy(update={"tasks": tasks}), configs)


def _where_it_is_now(ledger: Ledger, task: StoredTask) -> StoredTask:
    """Return a task that has moved, or is a co-author's, as one of the working directory."""
    here = Path.cwd()
    place, _, name = str(task.reference).rpartition(":")
    home = Path(place).parent if place.endswith(".py") else Path(task.folder or here)
    if home.is_dir() and not ledger.sweep.is_imported:
        return task
    if place.endswith(".py"):
        file = here / Path(place).name
        return task.model_copy(update={"reference": f"{file}:{name}"}) if file.exists() else task
    reads = (pair for run in ledger.all_runs()[:1] for pair in run.reads.items())
    code = [name for name, then in reads if is_code(name) and is_of_content(then)]
    if code and not any((here / name).exists() for name in code if not name.startswith("/")):
        return task
    inputs = {name: name for name in task.inputs}
    return task.model_copy(update={"folder": str(here), "inputs": inputs})
