"""Retraining the best configs on seeds that the search never saw."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Any

from gensweep.data.errors import GensweepError, InputError
from gensweep.search import spec as specs
from gensweep.search.ledger import Ledger, Summary, shared_metrics
from gensweep.search.records import FAILURES
from gensweep.search.scheduler import RunQueue
from gensweep.search.session import drive, driving
from gensweep.search.spec import MAX_SEEDS, TaskSection
from gensweep.search.store import Store
from gensweep.search.task_plan import TaskPlan
from gensweep.search.view import View
from gensweep.trainables.loading import find_task

_FIRST_FRESH_SEED = 1_000_000


def confirm_best(
    name: str,
    folder: Path,
    top: int,
    seeds: int,
    view: View,
    tasks: Mapping[str, TaskPlan] | None = None,
) -> list[dict[str, Any]]:
    """A row for each of the `top` configs of each task, and each `test/` metric and objective."""
    if top < 1 or not 2 <= seeds <= MAX_SEEDS:
        raise InputError(
            f"top is {top} and seeds is {seeds}. Give at least 1, and 2 to {MAX_SEEDS}."
        )
    with Store(folder) as store, driving(store, store.sweep(name).name):
        ledger = Ledger(store, store.sweep(name))
        ranked = ledger.ranked(ledger.summaries())
        chosen = [
            summary
            for label in ledger.sweep.spec["tasks"]
            for summary in [s for s in ranked if s.config.task == label][:top]
        ]
        if not chosen:
            raise GensweepError(
                f"The sweep {name!r} has no best config. It needs an objective, and a config that "
                "finished every seed and meets the constraints."
            )
        labels = {summary.config.task for summary in chosen}
        tasks = tasks or {label: _stored_task(ledger, label) for label in labels}
        for summary in chosen:
            _check_unchanged(tasks[summary.config.task], summary)
            if summary.config.stopped_at is not None:  # it lagged only at its very last point
                ledger.save_config(replace(summary.config, stopped_at=None))
        used = {run.seed for run in ledger.all_runs() if not run.confirms} | {*ledger.seeds}
        fresh = list(islice((seed for seed in count(_FIRST_FRESH_SEED) if seed not in used), seeds))
        for run in ledger.all_runs():
            if run.confirms and run.status in FAILURES:
                ledger.forget_run(run)
        queue = RunQueue(ledger, reuse=True, confirms=True)
        queue.extend((summary.config.key, seed) for seed in fresh for summary in chosen)
        keys = ("name", "resources", "checkpoint_seconds", "retries")
        spec = specs.validate({"task": "", **{key: ledger.sweep.spec[key] for key in keys}})
        drive(spec, tasks, queue, view)
        return [row for summary in chosen for row in _rows(ledger, summary, fresh)]


def _stored_task(ledger: Ledger, label: str) -> TaskPlan:
    stored = ledger.sweep.spec["tasks"][label]
    if stored["reference"] is None:
        raise InputError(f"The task {label} is in no file. Call confirm() on the Sweep, in Python.")
    section = TaskSection(preset=stored["preset"])
    return TaskPlan(find_task(stored["reference"], Path.cwd()), section, Path.cwd(), "")


def _check_unchanged(task: TaskPlan, summary: Summary) -> None:
    config = task.config_class.model_validate(summary.config.params)
    if task.key_of(config)[0] != summary.config.key:
        raise InputError(
            f"The code or data of {task.label} has changed since the sweep ran, so new runs would "
            "not confirm the old ones. Undo the change, or run the sweep again with --restart."
        )


def _rows(ledger: Ledger, summary: Summary, seeds: list[int]) -> list[dict[str, Any]]:
    from gensweep.analysis.intervals import mean_interval  # scipy is slow to import

    config = summary.config
    runs = [run for seed in seeds if (run := ledger.runs[config.key].get(seed))]
    finished = [run for run in runs if run.status == "finished"]
    whole = len(finished) == len(seeds)
    fresh = shared_metrics(finished) if whole else {}
    tests = (
        ["test/accuracy"]
        if "test/accuracy" in fresh
        else [n for n in fresh if n.startswith("test/")]
    )
    rows = []
    goals = [name for name in dict.fromkeys(ledger.goals) if name not in config.params]
    for metric in goals + tests:
        mean = low = high = None
        if metric in fresh:
            mean, low, high, *_ = mean_interval([run.metrics[metric] for run in finished])
        rows.append(
            {
                "config": config.number,
                "description": ledger.describe(config.key),
                "metric": metric,
                "search": summary.value(metric) if metric in goals else None,
                "mean": mean,
                "low": low,
                "high": high,
                "n": len(finished),
                "status": "finished" if whole else "failed",
            }
        )
    return rows
