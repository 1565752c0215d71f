"""What the report is told about one task of a sweep."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from gensweep.analysis import statistics
from gensweep.analysis.claims import Published
from gensweep.analysis.conditions import Constraint, FitRule
from gensweep.analysis.intervals import usual_direction
from gensweep.analysis.main_table import MainTable
from gensweep.analysis.report.blocks import Block
from gensweep.analysis.report.labels import Labels
from gensweep.analysis.runs import Runs, is_number, same
from gensweep.analysis.text import parameter_in
from gensweep.analysis.verdicts import Judgement

_SHORT = 38


def _nothing(config: int) -> pd.DataFrame:
    return pd.DataFrame()


@dataclass(frozen=True)
class Search:
    """What the sweep made of its objectives."""

    objective: Mapping[str, str] = field(default_factory=dict)
    constraints: Sequence[Constraint] = ()
    sampled: bool = False
    """Its configs were drawn, not listed."""
    adaptive: bool = False
    ranked: Sequence[int] = ()
    """The configs that finished every seed and meet the constraints, the best first."""
    front: Sequence[int] = ()
    infeasible: Collection[int] = ()

    @property
    def asks_for_the_best(self) -> bool:
        """Rather than for an effect."""
        is_plain = not (
            self.sampled or self.adaptive or self.constraints or len(self.objective) > 1
        )
        return bool(self.objective) and not is_plain


@dataclass(frozen=True)
class Fit:
    """When a run has fitted its training data. The runs' `fitted` column says which have."""

    rule: FitRule
    advice: str
    still_improving: Sequence[int] = ()
    """Configs."""


@dataclass(frozen=True)
class Failure:
    """The configs that one cause kept from a result."""

    cause: str
    configs: Mapping[int, str]
    """Each one's description, by its number."""


Blocks = Callable[["ReportData"], Iterator[Block]]


@dataclass(frozen=True)
class QuestionReport:
    """What the sweep's question adds to a chapter."""

    design: str = ""
    """How the configs were picked, as in "a grid", for the Methods paragraph."""
    is_sampled: bool = False
    """Whether its configs were drawn, and not listed."""
    is_adaptive: bool = False
    seeds: str = ""
    """How the seeds were given out, if not all of them to each config."""
    method: str = ""
    """Sentences for the Methods paragraph and for the table of configs."""
    intervals: str = ""
    """Sentences on its own intervals, in place of the usual ones."""
    remark: str = ""
    """A sentence for the first screen."""
    warnings: Sequence[str] = ()
    chosen: Mapping[str, str] = field(default_factory=dict)
    """The parameters that it chose for each config, each with a word for how."""
    finding: Blocks | None = None
    """A first screen of its own. If the configs were drawn, none of their means is shown."""
    sections: Mapping[str, Blocks] = field(default_factory=dict)

    def joined(self, other: "QuestionReport") -> "QuestionReport":
        """Return it with the method, the first screen and the sections of a second question."""
        findings = [finding for finding in (self.finding, other.finding) if finding]

        def both(subject: "ReportData") -> Iterator[Block]:
            for finding in findings:
                yield from finding(subject)

        return replace(
            self,
            method=f"{self.method} {other.method}".strip(),
            finding=both if findings else None,
            sections={**self.sections, **other.sections},
        )


@dataclass(frozen=True)
class ReportData:
    """One task of one sweep: a chapter of the report."""

    title: str
    runs: Runs
    metrics: Sequence[str]
    """Those to plot. The last is the one that is compared and explained."""
    description: str = ""
    preset: str = ""
    sweep: str = ""
    """Its name in the store."""
    label: Labels = field(default_factory=Labels)
    methods: str = ""
    """The design, seeds, versions and compute, in sentences."""
    warnings: Sequence[str] = ()
    failures: Sequence[Failure] = ()
    fit: Fit | None = None
    measured: Sequence[str] = ()
    """Metrics that were added after training."""
    crossings: Mapping[str, str] = field(default_factory=dict)
    """The metrics that are the first step to meet a condition, each with that condition."""
    baseline: Mapping[str, Any] = field(default_factory=dict)
    judgements: Sequence[Judgement] = ()
    published: Published | None = None
    search: Search = field(default_factory=Search)
    question: QuestionReport = field(default_factory=QuestionReport)
    main_table: MainTable | None = None
    """Its methods by datasets, if it compares within the values of a parameter."""
    curves: Callable[[int], pd.DataFrame] = _nothing
    """For a config: `seed`, `step` and metrics."""
    representations: Callable[[int], pd.DataFrame] = _nothing
    """For a config: `context`, `value`, `held_out`, and a vector's columns."""

    @property
    def compares_configs(self) -> bool:
        """Whether configs' means are its result."""
        return self.question.finding is None or not self.question.is_sampled

    @property
    def main_metric(self) -> str:
        return self.metrics[-1]

    @cached_property
    def ranked(self) -> list[int]:
        """The configs that have the main metric, from its lowest mean to its highest."""
        return (
            list(self.runs.means(self.main_metric).dropna().sort_values().index)
            if self.metrics
            else []
        )

    @cached_property
    def differences(self) -> tuple[int, pd.DataFrame] | None:
        """The baseline config, and the others less it."""
        if self.search.sampled and not self.baseline:  # its first config is a matter of chance
            return None
        known = self.baseline.keys() <= {*self.runs.table}
        baseline = statistics.find_baseline(self.runs, self.baseline) if known else None
        if baseline is None or len(self.runs.configs) < 2:
            return None
        return baseline, statistics.less_baseline(self.runs, self.main_metric, baseline)

    def direction(self, metric: str) -> str | None:
        """`max` or `min`, if it is known which is better."""
        return self.search.objective.get(metric) or usual_direction(metric)

    def name(self, config: int) -> str:
        return self.label.setting(self.runs.values(config)) or f"config {config}"

    def short_name(self, config: int) -> str:
        """For a figure. The table of configs says what a number stands for."""
        return name if len(name := self.name(config)) <= _SHORT else f"config {config}"

    @property
    def citation(self) -> str:
        """For a caption."""
        if not self.published:
            return ""
        measured = self.preset and f" Measured: preset {self.preset}."
        return f" Published: {self.published.source}.{measured}"

    def published_values(self, metric: str) -> "pd.Series[float]":
        """By config, the published figure whose parameters it has, varied or fixed."""
        if not (rows := self.published.values if self.published else []):
            return pd.Series(dtype=float)
        found = {}
        for run in self.runs.table.drop_duplicates("config").to_dict("records"):
            for row in rows:
                parameters = (name for name in row if name not in self.metrics and "/" not in name)
                is_its = all(same(parameter_in(run, name), row[name]) for name in parameters)
                if is_its and is_number(row.get(metric)):
                    found[run["config"]] = row[metric]
        return pd.Series(found, dtype=float)
