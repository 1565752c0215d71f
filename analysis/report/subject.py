"""What the report is told about one task of a sweep."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from gensweep.analysis import statistics
from gensweep.analysis.claims import Claim, Published
from gensweep.analysis.runs import Runs, is_number, same


def _nothing(config: int) -> pd.DataFrame:
    return pd.DataFrame()


@dataclass(frozen=True)
class Search:
    """What the sweep made of its objectives."""

    objective: Mapping[str, str] = field(default_factory=dict)
    adaptive: bool = False
    ranked: Sequence[int] = ()
    """The configs that finished every seed and meet the constraints, the best first."""
    front: Sequence[int] = ()
    recommendation: str = ""
    """In words, where it is not simply the config with the best mean."""


@dataclass(frozen=True)
class ThresholdFit:
    """One threshold, with the runs and the curve that it comes from."""

    others: Mapping[str, Any]
    """The setting of the other parameters."""
    row: Mapping[str, Any]
    sentence: str
    status: str
    estimate: float | None
    low: float | None
    high: float | None
    runs: Sequence[tuple[float, bool]]
    """Each run's value of the parameter, and whether it succeeded."""
    curve: Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Thresholds:
    """The question that a sweep asked, and its answers."""

    parameter: str
    success: str
    share: float
    ends: tuple[float, float]
    is_log: bool
    fits: Sequence[ThresholdFit]


@dataclass(frozen=True)
class Tuned:
    """The parameters that were searched anew for each config."""

    names: Sequence[str]
    how: str


@dataclass(frozen=True)
class Subject:
    """One task of one sweep: a chapter of the report."""

    title: str
    runs: Runs
    metrics: Sequence[str]
    """Those to plot. The last is the one that is compared and explained."""
    description: str = ""
    preset: str = ""
    facts: Mapping[str, str] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    baseline: Mapping[str, Any] = field(default_factory=dict)
    claims: Sequence[Claim] = ()
    published: Published | None = None
    search: Search = field(default_factory=Search)
    thresholds: Thresholds | None = None
    tuned: Tuned | None = None
    curves: Callable[[int], pd.DataFrame] = _nothing
    """For a config: `seed`, `step` and metrics."""
    representations: Callable[[int], pd.DataFrame] = _nothing
    """For a config: `context`, `value`, `held_out`, and a vector's columns."""

    @property
    def main_metric(self) -> str:
        return self.metrics[-1]

    @cached_property
    def ranked(self) -> list[int]:
        """The configs that have the main metric, from its lowest mean to its highest."""
        return list(self.runs.means(self.main_metric).dropna().sort_values().index)

    @cached_property
    def differences(self) -> tuple[int, pd.DataFrame] | None:
        """The baseline config, and the others less it."""
        known = self.baseline.keys() <= {*self.runs.table}
        baseline = statistics.find_baseline(self.runs, self.baseline) if known else None
        if baseline is None or len(self.runs.configs) < 2:
            return None
        return baseline, statistics.less_baseline(self.runs, self.main_metric, baseline)

    def published_values(self, metric: str) -> "pd.Series[float]":
        """By config, the published figure whose parameters it has, varied or fixed."""
        rows = self.published.values if self.published else []
        found = {}
        for _, run in self.runs.table.drop_duplicates("config").iterrows():
            for row in rows:
                parameters = (name for name in row if name not in self.metrics and "/" not in name)
                if is_number(row.get(metric)) and all(same(run.get(n), row[n]) for n in parameters):
                    found[run["config"]] = row[metric]
        return pd.Series(found, dtype=float)
