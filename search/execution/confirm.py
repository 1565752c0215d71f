"""Retraining the best configs on seeds that the search never saw."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Any

from gensweep.analysis.conditions import Constraint
from gensweep.data.errors import GensweepError, InputError
from gensweep.search.definition import spec as specs
from gensweep.search.definition.sections import MAX_SEEDS
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.execution.loop import Loop, Setting
from gensweep.search.store.database import Store
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.lending import Lender
from gensweep.search.store.records import FAILURES, ConfigRecord
from gensweep.search.store.scores import Summary, shared_metrics
from gensweep.search.store.stored_tasks import stored_task, unchanged_config
from gensweep.search.strategy.all_seeds import AllSeeds
from gensweep.search.strategy.strategy import Strategy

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
        by_task = {config.task: [c for c in chosen if c.task == config.task] for config in chosen}
        tasks = tasks or {label: stored_task(ledger, own) for label, own in by_task.items()}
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


def _make_ready(ledger: Ledger, task: TaskPlan, stored: ConfigRecord) -> str:
    """Check that new runs would be of the same config, and return its key."""
    config = unchanged_config(
        task,
        stored,
        "new runs would not confirm the old ones. Undo the change, or run the sweep again with "
        "--restart. If a script set values that the task uses, call confirm() on the Sweep in that "
        "script.",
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
        return all(rule.holds(value) for rule in rules)

    is_certain = all(end is not None and meets(end) == meets(mean) for end in ends)
    verdict = "met" if meets(mean) else "not met"
    return verdict if is_certain else f"{verdict}, but not beyond doubt"
