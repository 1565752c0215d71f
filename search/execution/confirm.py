"""Retraining the best configs on seeds that the search never saw."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Any

from gensweep.data.errors import GensweepError, InputError
from gensweep.search.definition import spec as specs
from gensweep.search.definition.identity import same_data
from gensweep.search.definition.sections import MAX_SEEDS, Constraint, TaskSection
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.execution.loop import Loop, Setting
from gensweep.search.store.database import Store
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.lending import Lender
from gensweep.search.store.records import FAILURES, ConfigRecord
from gensweep.search.store.scores import Summary, shared_metrics
from gensweep.search.strategy.all_seeds import AllSeeds
from gensweep.search.strategy.strategy import Strategy
from gensweep.trainables.loading.kinds import find_task

_FIRST_FRESH_SEED = 1_000_000
_KEYS_FOR_RUNS = ("name", "resources", "checkpoint_seconds", "retries", "timeout_minutes")


def confirm_best(
    name: str,
    folder: Path,
    top: int,
    seeds: int,
    setting: Setting,
    tasks: Mapping[str, TaskPlan] | None = None,
) -> list[dict[str, Any]]:
    """A row for each of the `top` configs of each task, and each `test/` metric and objective."""
    if top < 1 or not 2 <= seeds <= MAX_SEEDS:
        raise InputError(
            f"top is {top} and seeds is {seeds}. Give at least 1, and 2 to {MAX_SEEDS}."
        )
    # A missing store is refused here, and not created.
    with Store(folder, write=Store.exists(folder)) as store, store.driving(store.sweep(name).name):
        ledger = Ledger(store, store.sweep(name))
        ranked = ledger.ranked()
        chosen = [
            s.config for label in ledger.sweep.spec["tasks"] for s in ranked.get(label, [])[:top]
        ]
        if not chosen:
            raise GensweepError(
                f"The sweep {name!r} has no best config. It needs an objective, and a config that "
                "finished every seed and meets the constraints."
            )
        tasks = tasks or {config.task: _stored_task(ledger, config) for config in chosen}
        keys = [_make_ready(ledger, tasks[config.task], config) for config in chosen]
        fresh = _fresh_seeds(ledger, seeds)
        strategy = Strategy(ledger, None, [AllSeeds(fresh)], Lender(store, tasks), "confirm")
        strategy.begin(keys)
        spec = specs.validate(
            {"task": "", **{key: ledger.sweep.spec[key] for key in _KEYS_FOR_RUNS}}
        )
        Loop(spec, tasks, strategy, setting).run()
        return [row for key in keys for row in _rows(ledger, ledger.summary(key), fresh)]


def _fresh_seeds(ledger: Ledger, how_many: int) -> list[int]:
    used = {run.seed for run in ledger.all_runs() if run.purpose != "confirm"} | {*ledger.seeds}
    return list(islice((seed for seed in count(_FIRST_FRESH_SEED) if seed not in used), how_many))


def _stored_task(ledger: Ledger, config: ConfigRecord) -> TaskPlan:
    stored = ledger.sweep.spec["tasks"][config.task]
    if stored["reference"] is None:
        raise InputError(
            f"The task {config.task} is in no file. Call confirm() on the Sweep, in Python."
        )
    section, folder = TaskSection(preset=stored["preset"]), Path(stored["folder"] or Path.cwd())
    task = TaskPlan(find_task(stored["reference"], folder), section, folder)
    if task.version.matches(config.version, config.aliases):
        return task
    # A script knew it as an object, with the values that it refers to.
    return TaskPlan(find_task(task.source.load_object(), folder), section, folder)


def _make_ready(ledger: Ledger, task: TaskPlan, stored: ConfigRecord) -> str:
    """Check that new runs would be of the same config, and return its key."""
    config = task.stored_config(stored.params)
    sealed = config and task.seal(config)
    is_same_data = same_data(stored.data, sealed.digest if sealed else None)
    if not (config and is_same_data and task.version.matches(stored.version, stored.aliases)):
        raise InputError(
            f"The code or data of {task.label} has changed since the sweep ran, so new runs would "
            "not confirm the old ones. Undo the change, or run the sweep again with --restart. If "
            "a script set values that the task uses, call confirm() on the Sweep in that script."
        )
    for run in list(ledger.runs[stored.key].values()):
        if run.purpose == "confirm" and run.status in FAILURES:
            ledger.forget_run(run)
        elif run.status == "running":
            ledger.save_run(replace(run, status="killed"))
    # A best config that is marked as stopped lagged only at its very last point.
    version, key = task.version, task.key_of(config, stored.data)
    updated = replace(stored, stopped_at=None, version=version.text, aliases=[*version.aliases])
    if updated != stored:
        ledger.save_config(updated)
    if key in ledger.configs:
        return stored.key
    ledger.change_key(stored.key, key)
    return key


def _rows(ledger: Ledger, summary: Summary, seeds: list[int]) -> list[dict[str, Any]]:
    from gensweep.analysis.intervals import mean_interval, metric_range  # scipy is slow to import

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
    goals = [name for name in dict.fromkeys(ledger.goals.names) if name not in config.params]
    for metric in goals + tests:
        rules = [rule for rule in ledger.goals.constraints if rule.name == metric]
        mean = low = high = None
        if metric in fresh:
            values = [run.metrics[metric] for run in finished]
            seen = [run.metrics[metric] for run in ledger.all_runs() if metric in run.metrics]
            found = mean_interval(
                values, metric_range(metric, seen, ledger.metric_ranges(config.task))
            )
            mean, low, high = (None if math.isnan(value) else value for value in found[:3])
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
                "constraints": _verdict(rules, mean, low, high),
            }
        )
    return rows


def _verdict(rules: Sequence[Constraint], mean: float | None, *ends: float | None) -> str | None:
    """Whether the fresh mean meets the constraints on its metric, and whether that is certain."""
    if not rules or mean is None:
        return None

    def meets(value: float) -> bool:
        return all(rule.shortfall(value) <= 0 for rule in rules)

    is_certain = all(end is not None and meets(end) == meets(mean) for end in ends)
    verdict = "met" if meets(mean) else "not met"
    return verdict if is_certain else f"{verdict}, but not beyond doubt"
