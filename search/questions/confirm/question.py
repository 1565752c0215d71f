"""Retraining the best configs on seeds that the search never saw."""

import math
from collections.abc import Sequence
from itertools import count, islice

from gensweep.analysis.conditions import Constraint
from gensweep.data.errors import GensweepError, InputError
from gensweep.search.definition.settings import MAX_SEEDS
from gensweep.search.questions.answer import Row
from gensweep.search.questions.follow_up import FollowUp
from gensweep.search.questions.history import History
from gensweep.search.questions.scores import Summary, shared_metrics, without_copies
from gensweep.search.store.records import ConfigRecord

_FIRST_FRESH_SEED = 1_000_000


class Confirm(FollowUp):
    """Gives a row for each objective and test metric of the `top` configs of each task."""

    name = "confirm"
    if_changed = (
        "new runs would not confirm the old ones. Undo the change, or run the sweep again with "
        "--restart. If a script set values that the task uses, call confirm() on the Sweep in that "
        "script."
    )

    def __init__(self, top: int, seeds: int) -> None:
        if top < 1 or not 2 <= seeds <= MAX_SEEDS:
            raise InputError(
                f"top is {top} and seeds is {seeds}. Give at least 1, and 2 to {MAX_SEEDS}."
            )
        self._top, self._seeds = top, seeds

    def configs(self, history: History) -> list[ConfigRecord]:
        rankings = (own for task in history.spec.tasks for own in history.rankings_of(task))
        best = [summary.config for ranked in rankings for summary in ranked[: self._top]]
        if not best:
            raise GensweepError(
                f"The sweep {history.sweep.name!r} has no best config. It needs an objective, and "
                "a config that finished every seed and meets the constraints."
            )
        return best

    def seeds(self, history: History) -> list[int]:
        used = {run.seed for run in history.all_runs() if run.purpose != self.name}
        used.update(history.seeds)
        fresh = (seed for seed in count(_FIRST_FRESH_SEED) if seed not in used)
        return list(islice(fresh, self._seeds))

    def rows(self, history: History, keys: Sequence[str]) -> list[Row]:
        seeds = self.seeds(history)
        return [row for key in keys for row in _rows(history, history.summary(key), seeds)]


def _rows(history: History, summary: Summary, seeds: list[int]) -> list[Row]:
    config = summary.config
    runs = [run for seed in seeds if (run := history.runs[config.key].get(seed))]
    finished = [run for run in runs if run.status == "finished"]
    whole = len(finished) == len(seeds)
    fresh = shared_metrics(finished) if whole else {}
    tests = (
        ["test/accuracy"]
        if "test/accuracy" in fresh
        else [n for n in fresh if n.startswith("test/")]
    )
    distinct, intervals = without_copies(finished), f"{history.interval_rule} over seeds"
    if len(distinct) < len(finished):
        intervals += ", among which copies of one run count once"
    rows = []
    goals = [name for name in dict.fromkeys(history.goals.names) if name not in config.params]
    for metric in goals + tests:
        rules = [rule for rule in history.goals.constraints if rule.name == metric]
        mean = low = high = None
        if metric in fresh:
            found = history.estimate(config.task, distinct, metric)
            mean, low, high = (None if math.isnan(value) else value for value in found[:3])
        rows.append(
            {
                "config": config.number,
                "description": history.describe(config.key),
                "metric": metric,
                "search": summary.value(metric) if metric in goals else None,
                "mean": mean,
                "low": low,
                "high": high,
                "n": len(finished),
                "status": "finished" if whole else "failed",
                "constraints": _verdict(rules, mean, low, high),
                "intervals": intervals,
            }
        )
    return rows


def _verdict(rules: Sequence[Constraint], mean: float | None, *ends: float | None) -> str | None:
    """Return whether the fresh mean meets the constraints on its metric, and how surely."""
    if not rules or mean is None:
        return None

    def meets(value: float) -> bool:
        return all(rule.holds(value) for rule in rules)

    is_certain = all(end is not None and meets(end) == meets(mean) for end in ends)
    verdict = "met" if meets(mean) else "not met"
    return verdict if is_certain else f"{verdict}, but not beyond doubt"
