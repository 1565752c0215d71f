"""What runs add up to: a config's means, and how configs rank."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from gensweep.analysis.censoring import Crossings
from gensweep.analysis.conditions import Constraint
from gensweep.analysis.intervals import is_accuracy
from gensweep.search.definition.settings import COST_SIGN
from gensweep.search.store.records import FAILURES, ConfigRecord, RunRecord

ConfigStatus = Literal[
    "finished", "unscored", "failed", "diverged", "stopped", "paused", "incomplete", "dropped"
]


def mean_and_sem(values: Sequence[float]) -> tuple[float, float | None]:
    # Scaled by a power of two, which loses nothing, so that no sum or square overflows.
    exponent = math.frexp(max(map(abs, values)))[1]
    scaled, count = [math.ldexp(value, -exponent) for value in values], len(values)
    mean = math.fsum(scaled) / count
    if count < 2:
        return math.ldexp(mean, exponent), None
    variance = math.fsum((value - mean) * (value - mean) for value in scaled) / (count - 1)
    return math.ldexp(mean, exponent), math.ldexp(math.sqrt(variance / count), exponent)


def without_copies(runs: Iterable[RunRecord]) -> list[RunRecord]:
    """Return the runs with just one of those that are copies of each other."""
    kept: dict[tuple[str, int], RunRecord] = {}
    for run in runs:
        kept.setdefault((run.key, run.seed if run.copy_of is None else run.copy_of), run)
    return list(kept.values())


def shared_metrics(runs: Sequence[RunRecord]) -> dict[str, tuple[float, float | None]]:
    """Mean and standard error of the metrics that all of `runs` have."""
    return {
        name: mean_and_sem([run.metrics[name] for run in runs])
        for name in (runs[0].metrics if runs else ())
        if all(name in run.metrics for run in runs)
    }


def crossings_of(runs: Sequence[RunRecord], name: str) -> Crossings | None:
    """Return when these runs first met a condition; None unless each did or is censored."""
    if not runs or not all(name in run.metrics or name in run.censored for run in runs):
        return None
    steps = [run.metrics[name] for run in runs if name in run.metrics]
    return Crossings(steps, [run.censored[name] for run in runs if name in run.censored])


def default_display_metrics(runs: Iterable[RunRecord]) -> list[str]:
    """Return what to show if no metric was asked for. A test with an `ood/` twin is not."""
    names = dict.fromkeys(name for run in runs for name in (*run.derived, *run.metrics))
    unseen = {f"test/{name.removeprefix('ood/')}" for name in names if name.startswith("ood/")}
    shown = [name for name in names if not name.startswith("time/") and name not in unseen]
    return sorted(shown, key=_interest)


def _interest(metric: str) -> tuple[bool, bool]:
    """Return a key that puts a held-out accuracy first, and a metric of the training data last."""
    words = re.split("[^a-z]+", metric.lower())
    is_held_out = not {"val", "valid", "validation", "dev", "eval", "ood"}.isdisjoint(words)
    return "train" in words, not (is_held_out and is_accuracy(metric))


@dataclass(frozen=True)
class Summary:
    """A config over the sweep's seeds."""

    config: ConfigRecord
    status: ConfigStatus
    finished: list[RunRecord]

    @property
    def scored(self) -> list[RunRecord]:
        """The runs behind its means. It has none if a seed failed: the rest would flatter it."""
        return [] if self.status in FAILURES else self.finished

    @cached_property
    def metrics(self) -> dict[str, tuple[float, float | None]]:
        return shared_metrics(self.scored)

    def value(self, name: str) -> float | None:
        """Return a metric's mean or a numeric parameter; if censored, the steps per crossing."""
        if name in self.metrics:
            return self.metrics[name][0]
        if crossings := crossings_of(self.scored, name):
            return crossings.steps_per_crossing
        value = self.config.params.get(name)
        return value if isinstance(value, int | float) else None


@dataclass(frozen=True)
class Goals:
    """A sweep's objectives and constraints, by which its configs are ranked."""

    objective: Mapping[str, str]
    constraints: Sequence[Constraint]
    across: str | None = None

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.objective, *(rule.name for rule in self.constraints)]))

    def feasible(self, summary: Summary) -> bool:
        return all(rule.holds(summary.value(rule.name)) for rule in self.constraints)

    def shortfalls(self, summary: Summary) -> dict[str, float]:
        """By constraint; at most 0 where it is met."""
        return {str(r): r.shortfall(summary.value(r.name) or 0.0) for r in self.constraints}

    def costs(self, summary: Summary) -> tuple[float, ...]:
        """A finished config's objectives, turned so that less is better."""
        ways = self.objective.items()
        return tuple(COST_SIGN[way] * (summary.value(name) or 0.0) for name, way in ways)

    def ranked(self, summaries: Iterable[Summary]) -> dict[str, list[Summary]]:
        """For each task, best first, those that finished every seed and meet the constraints.

        Scores of different tasks are not comparable, so there is no ranking over all of them. The
        same holds for the values of `across`, each of which gets a key such as `train.py, cogs`.
        """
        by_task: dict[str, list[Summary]] = {}
        for summary in summaries if self.objective else ():
            if summary.status == "finished" and self.feasible(summary):
                name = summary.config.task
                if self.across:
                    name += f", {summary.config.setting.get(self.across)}"
                by_task.setdefault(name, []).append(summary)
        return {
            task: sorted(own, key=lambda s: (self.costs(s), s.config.number))
            for task, own in by_task.items()
        }

    def best(self, summaries: Iterable[Summary]) -> dict[str, Summary]:
        return {task: ranked[0] for task, ranked in self.ranked(summaries).items()}

    def front(self, summaries: Iterable[Summary]) -> list[Summary]:
        """The configs that no other config of their task beats on every objective."""
        front = []
        for ranked in self.ranked(summaries).values():
            unbeaten: list[tuple[float, ...]] = []
            for summary in ranked:
                own = self.costs(summary)
                if not any(_beats(rival, own) for rival in unbeaten):
                    unbeaten.append(own)
                    front.append(summary)
        return front


def _beats(costs: tuple[float, ...], others: tuple[float, ...]) -> bool:
    return costs != others and all(a <= b for a, b in zip(costs, others, strict=True))
