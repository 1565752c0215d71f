"""One sweep's records in memory, and what they add up to: each config's status, means and rank."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from gensweep.analysis.text import describe, show
from gensweep.data.errors import last_line
from gensweep.search.records import FAILURES, ConfigRecord, RunRecord, SweepRecord
from gensweep.search.spec import Constraint, parse_constraint
from gensweep.search.store import Store

ConfigStatus = Literal[
    "finished", "unscored", "failed", "diverged", "stopped", "incomplete", "dropped"
]


def mean_and_sem(values: Sequence[float]) -> tuple[float, float | None]:
    mean = math.fsum(values) / len(values)
    if len(values) < 2:
        return mean, None
    variance = math.fsum((value - mean) * (value - mean) for value in values) / (len(values) - 1)
    return mean, math.sqrt(variance / len(values))


def shared_metrics(runs: Sequence[RunRecord]) -> dict[str, tuple[float, float | None]]:
    """Mean and standard error of the metrics that all of `runs` have."""
    return {
        name: mean_and_sem([run.metrics[name] for run in runs])
        for name in (runs[0].metrics if runs else ())
        if all(name in run.metrics for run in runs)
    }


def telling_metrics(runs: Iterable[RunRecord]) -> list[str]:
    """What to show where no metric was asked for. A glance at `test/` would spoil the test."""
    names = dict.fromkeys(name for run in runs for name in run.metrics)
    return [name for name in names if not name.startswith(("time/", "test/"))]


@dataclass(frozen=True)
class Summary:
    """A config over the sweep's seeds."""

    config: ConfigRecord
    status: ConfigStatus
    finished: list[RunRecord]

    @cached_property
    def metrics(self) -> dict[str, tuple[float, float | None]]:
        """Empty if a seed failed: the mean of the survivors would flatter the config."""
        return {} if self.status in FAILURES else shared_metrics(self.finished)

    def value(self, name: str) -> float | None:
        """A metric's mean, or a numeric parameter."""
        if name in self.metrics:
            return self.metrics[name][0]
        value = self.config.params.get(name)
        return value if isinstance(value, int | float) else None


class Ledger:
    def __init__(self, store: Store, sweep: SweepRecord) -> None:
        self.store = store
        self.sweep = sweep
        self.configs: dict[str, ConfigRecord] = {}
        self.runs: defaultdict[str, dict[int, RunRecord]] = defaultdict(dict)
        self.revision = 0
        self.refresh()

    @classmethod
    def read(cls, store: Store, name: str) -> "Ledger":
        """For readers: what a dead driver left as running is reported as killed."""
        live = store.is_live(name)
        with store.transaction(write=False):
            ledger = cls(store, store.sweep(name))
        for run in ledger.all_runs():
            if run.status == "running" and not live:
                run.status = "killed"
        return ledger

    def refresh(self) -> set[str]:
        """Read what has changed in the store, and return those configs' keys."""
        store, uid = self.store, self.sweep.uid
        with store.transaction(write=False):
            configs, runs = store.configs(uid, self.revision), store.runs(uid, self.revision)
            self.revision = store.revision(uid)
        self.configs.update((config.key, config) for config in configs)
        for run in runs:
            self.runs[run.key][run.seed] = run
        return {record.key for record in configs} | {record.key for record in runs}

    def save_config(self, config: ConfigRecord) -> None:
        self.store.save_config(self.sweep.uid, config)
        self.configs[config.key] = config

    def save_run(self, run: RunRecord) -> None:
        self.store.save_run(self.sweep.uid, run)
        self.runs[run.key][run.seed] = run

    def forget_run(self, run: RunRecord) -> None:
        self.store.forget_run(self.sweep.uid, run)
        del self.runs[run.key][run.seed]

    def all_runs(self) -> list[RunRecord]:
        return [run for key in self.configs for _, run in sorted(self.runs[key].items())]

    def own_runs(self) -> list[RunRecord]:
        """Without those of `confirm`."""
        return [run for run in self.all_runs() if not run.confirms or run.seed in self.seeds]

    @property
    def seeds(self) -> list[int]:
        seeds: list[int] = self.sweep.spec["seeds"]
        return seeds

    @property
    def objective(self) -> dict[str, str]:
        objective: dict[str, str] = self.sweep.spec["objective"]
        return objective

    @property
    def constraints(self) -> list[Constraint]:
        return [parse_constraint(text) for text in self.sweep.spec["constraints"]]

    @property
    def goals(self) -> list[str]:
        return [*self.objective, *(rule.name for rule in self.constraints)]

    def summary(self, key: str) -> Summary:
        config = self.configs[key]
        runs = [self.runs[key][seed] for seed in self.seeds if seed in self.runs[key]]
        finished = [run for run in runs if run.status == "finished"]
        statuses = {run.status for run in runs}
        status: ConfigStatus = "finished"
        if statuses & {*FAILURES}:
            status = "failed" if "failed" in statuses else "diverged"
        elif config.dropped:
            status = "dropped"
        elif len(finished) < len(self.seeds):
            status = "incomplete" if config.stopped_at is None else "stopped"
        elif any(self.lacking(run) for run in finished):
            status = "unscored"
        return Summary(config, status, finished)

    def lacking(self, run: RunRecord) -> list[str]:
        """The objectives and constraints that a finished run has no value for."""
        params = self.configs[run.key].params
        numeric = {name for name, value in params.items() if isinstance(value, int | float)}
        return [name for name in self.goals if name not in run.metrics and name not in numeric]

    def problem(self, run: RunRecord) -> str | None:
        """One line on why a run that has ended gives its config no score."""
        if run.status in FAILURES:
            return last_line(run.error or run.status)
        for name in self.lacking(run) if run.status == "finished" else ():
            reason = run.missing.get(name) or f"the task reported {', '.join(run.metrics)}"
            return f"no value for {name}: {reason}"
        return None

    def summaries(self) -> list[Summary]:
        return [self.summary(key) for key in self.configs]

    def feasible(self, summary: Summary) -> bool:
        values = ((rule, summary.value(rule.name)) for rule in self.constraints)
        return all(value is not None and rule.shortfall(value) <= 0 for rule, value in values)

    def costs(self, summary: Summary) -> tuple[float, ...]:
        """A finished config's objectives, turned so that less is better."""
        signs = {name: -1 if way == "max" else 1 for name, way in self.objective.items()}
        return tuple(sign * (summary.value(name) or 0.0) for name, sign in signs.items())

    def ranked(self, summaries: Iterable[Summary]) -> list[Summary]:
        """Best first, of those that finished every seed and meet the constraints."""
        if not self.objective:
            return []
        eligible = [s for s in summaries if s.status == "finished" and self.feasible(s)]
        return sorted(eligible, key=lambda s: (self.costs(s), s.config.number))

    def front(self, summaries: Iterable[Summary]) -> list[Summary]:
        """The configs that no other config of their task beats on every objective."""
        front: list[tuple[tuple[float, ...], Summary]] = []
        for summary in self.ranked(summaries):
            own = self.costs(summary)
            rivals = (costs for costs, s in front if s.config.task == summary.config.task)
            if not any(
                c != own and all(a <= b for a, b in zip(c, own, strict=True)) for c in rivals
            ):
                front.append((own, summary))
        return [summary for _, summary in front]

    def describe(self, key: str) -> str:
        """A config's name for people: its task if there are several, and what was varied."""
        config = self.configs[key]
        varied = describe({n: config.params[n] for n in config.varied if n in config.params})
        with_task = len(self.sweep.spec["tasks"]) > 1 or not varied
        return f"{config.task} {varied}".rstrip() if with_task else varied

    def scores(self, summary: Summary) -> str:
        names = (name for name in self.objective if name in summary.metrics)
        return ", ".join(f"{name} {show(summary.value(name))}" for name in names) or "feasible"

    def describe_run(self, run: RunRecord) -> str:
        return f"{self.describe(run.key)} seed={run.seed}"
