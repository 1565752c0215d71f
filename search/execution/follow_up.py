"""Running a follow-up question on a stored sweep."""

from dataclasses import replace
from pathlib import Path

from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.execution.loop import Loop
from gensweep.search.execution.options import ExecutionOptions
from gensweep.search.planning.stored_tasks import stored_tasks, unchanged_config
from gensweep.search.questions.answer import Row
from gensweep.search.questions.design import Tasks
from gensweep.search.questions.follow_up import FollowUp
from gensweep.search.questions.question import on_seeds
from gensweep.search.questions.registry import StoredHistory
from gensweep.search.scheduling.scheduler import Scheduler
from gensweep.search.store.ledger import Ledger, locked_ledger
from gensweep.search.store.records import FAILURES, ConfigRecord
from gensweep.search.store.reuse import RunCache


def run_follow_up(
    question: FollowUp,
    name: str,
    folder: Path,
    execution: ExecutionOptions,
    tasks: Tasks | None = None,
) -> list[Row]:
    """Train what the question asks for, and return its rows.

    Without `tasks`, they are found where the sweep last had them.
    """
    with locked_ledger(folder, name) as ledger:
        history = StoredHistory(ledger)
        chosen = question.configs(history)
        tasks = tasks or stored_tasks(history.spec, chosen)
        keys = [_make_ready(ledger, question, tasks[config.task], config) for config in chosen]
        cache = RunCache(ledger, tasks, history.needs)
        scheduler = Scheduler(ledger, history, cache)
        scheduler.take(on_seeds(keys, question.seeds(history), question.name))
        Loop(scheduler, tasks, execution).run()
        return question.rows(history, keys)


def _make_ready(ledger: Ledger, question: FollowUp, task: TaskPlan, stored: ConfigRecord) -> str:
    """Check that new runs would be of the same config, and return its key."""
    config = unchanged_config(ledger, task, stored, question.if_changed)
    for run in list(ledger.runs[stored.key].values()):
        if run.purpose == question.name and run.status in FAILURES:
            ledger.forget_failure(run)
        elif run.status == "running":
            ledger.save_run(replace(run, status="killed"))
    # A best config that is marked as stopped lagged only at its very last point.
    version, key = task.version_of(stored.params), task.key_of(config, task.data_digest(config))
    updated = replace(stored, stopped_at=None, version=version.text, aliases=[*version.aliases])
    updated.data = task.data_digest(config)
    if updated != stored:
        ledger.save_config(updated)
    if key in ledger.configs:
        return stored.key
    for run in list(ledger.runs[stored.key].values()):
        ledger.save_run(run if run.stages else run.moved(stored.setup, updated.setup))
    ledger.change_key(stored.key, key)
    return key
