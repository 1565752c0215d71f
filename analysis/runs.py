"""The input that the statistics share: a table of runs, grouped into configs."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from gensweep.analysis.censoring import CENSORED_AT, Crossings, restricted
from gensweep.analysis.contrasts import Contrast
from gensweep.analysis.intervals import (
    STUDENT,
    Bounds,
    IntervalRule,
    is_a_time,
    is_accuracy,
    metric_range,
)
from gensweep.analysis.magnitude import LARGEST_DRAWN
from gensweep.analysis.text import PARAMETER_PREFIX, column_of

UNSET = "unset"
UNSEEDED = -(10**12)  # a run that shares its seed with no other has one from here down
_MANY_SEEDS = 20
_DATASET = re.compile(r"(.*[._])?(data_?set|benchmark|env|environment|game|task)([._]name)?", re.I)
_UNUSABLE = ("failed", "diverged", "stopped", "paused")


@dataclass(frozen=True)
class Runs:
    """The finished runs of one task, and their configs."""

    table: pd.DataFrame
    """The finished runs. `config` and `seed` tell them apart."""
    configs: pd.DataFrame
    """The varied parameters of each config, by its number."""
    ranges: Mapping[str, Bounds | None] = field(default_factory=dict)
    """By metric: those that were declared, and those of accuracies."""
    rule: IntervalRule = STUDENT
    failed: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The runs that failed or diverged, for which their configs are left out."""
    across: str | None = None
    """A parameter whose values are compared within, and never with each other."""

    @classmethod
    def of(
        cls,
        runs: pd.DataFrame,
        parameters: Sequence[str],
        declared: Mapping[str, Bounds | None] | None = None,
        rule: IntervalRule = STUDENT,
    ) -> Self:
        """A config with a failed or stopped seed is left out whole: the rest would flatter it."""
        names = as_names(parameters)
        for name in names:
            require_column(runs, name)
        table = runs.reset_index(drop=True)
        for name in names:
            if not pd.api.types.is_numeric_dtype(table[name]) or table[name].isna().any():
                table[name] = pd.Series([_level(value) for value in table[name]], dtype=object)
        groups = table.groupby(names or np.zeros(len(table)), sort=False).ngroup() + 1
        table["seed"] = _seeds(table, groups)
        if table.assign(config=groups).duplicated(["config", "seed"]).any():
            raise ValueError(
                f"Some runs have the same seed and the same values of {names}. Give every "
                "parameter that varies, and the runs of one task."
            )
        if "config" not in table or (groups.groupby(table["config"]).nunique() > 1).any():
            table["config"] = groups
        failed = table[:0]
        if "status" in table:
            failed = table[table["status"].isin(("failed", "diverged"))]
            unusable = table["config"][table["status"].isin(_UNUSABLE)]
            table = table[(table["status"] == "finished") & ~table["config"].isin(unusable)]
        configs = table.drop_duplicates("config").set_index("config")[names].sort_index()
        declared = declared or {}
        ranges = {
            str(name): metric_range(str(name), _numbers(table[name]), declared)
            for name in table
            if name in declared or is_accuracy(str(name))
        }
        return cls(table, configs, ranges, rule, failed)

    @property
    def parameters(self) -> list[str]:
        return list(self.configs.columns)

    @property
    def varied(self) -> list[str]:
        """The parameters that have taken more than one value so far."""
        return [name for name in self.parameters if self.configs[name].nunique() > 1]

    def has(self, name: str) -> bool:
        return name in self.table and bool(_numbers(self.table[name]).notna().any())

    def least(self, metric: str) -> float:
        """Return 0 for a time or for the step of a first crossing, which cannot be negative."""
        return 0.0 if is_a_time(metric) or metric + CENSORED_AT in self.table else -math.inf

    def intervals_of(self, metrics: Sequence[str]) -> str:
        """Return the kind of these metrics' intervals. Only a range allows a cautious one."""
        rules = (self.rule if self.ranges.get(metric) else STUDENT for metric in metrics)
        return " or ".join(dict.fromkeys(map(str, rules)))

    def by_seed(self, name: str) -> pd.DataFrame:
        """Return a metric, or a numeric parameter, as [config, seed]; NaN where there is no value.

        A config with a censored run has none at all, since its other runs would flatter it.
        """
        require_column(self.table, name)
        if name not in self._by_seed:
            index = pd.MultiIndex.from_frame(self.table[["config", "seed"]])
            censored = self.table["config"][self.censored_at(name).notna()]
            values = _numbers(self.table[name]).mask(self.table["config"].isin(censored))
            self._by_seed[name] = values.set_axis(index).unstack()
        return self._by_seed[name].copy(deep=False)

    @cached_property
    def _by_seed(self) -> dict[str, pd.DataFrame]:
        return {}

    @property
    def has_shared_seeds(self) -> bool:
        return any(map(_is_shared, self.table["seed"].unique()))

    def contrast(self, name: str, *sides: "pd.Series[float]") -> Contrast:
        """Return a weighted sum of configs' means, or two to subtract. Weights are by config."""
        configs = list(dict.fromkeys(config for side in sides for config in side.index))
        table = self.by_seed(name).loc[configs]
        weights = np.array([side.reindex(configs, fill_value=0.0) for side in sides], float)
        is_shared = np.array([_is_shared(seed) for seed in table.columns], bool)
        return Contrast(configs, table.to_numpy(float), weights, is_shared, self.ranges.get(name))

    def censored_at(self, name: str) -> "pd.Series[float]":
        """Return the last step of each run that never got to a value, and NaN for the others."""
        return _numbers(self.table.get(name + CENSORED_AT, pd.Series(math.nan, self.table.index)))

    def crossings(self, name: str) -> dict[int, Crossings]:
        """Return each config's first crossings."""
        table = pd.DataFrame({"step": _numbers(self.table[name]), "end": self.censored_at(name)})
        return {
            config: Crossings(own["step"].dropna().tolist(), own["end"].dropna().tolist())
            for config in self.configs.index
            if (own := table[self.table["config"] == config]).notna().any(axis=None)
        }

    def restricted(self, name: str) -> Self:
        """Return the runs with a censored metric cut off at the step up to which all are known."""
        steps = restricted(
            np.array(_numbers(self.table[name]), float), np.array(self.censored_at(name), float)
        )
        table = self.table.drop(columns=name + CENSORED_AT).assign(**{name: steps})
        return replace(self, table=table)

    def means(self, name: str) -> "pd.Series[float]":
        return self.by_seed(name).mean(axis=1)

    def where(self, values: Mapping[str, Any]) -> Self:
        """The configs that have these values, of varied or fixed parameters."""
        table, failed = _matching(self.table, values), _matching(self.failed, values)
        configs = self.configs[self.configs.index.isin(table["config"])]
        return replace(self, table=table, configs=configs, failed=failed)

    def peers(self, *free: str) -> "pd.Series[int]":
        """A number for each config, shared by those that differ in nothing but `free`."""
        others = [name for name in self.parameters if name not in free]
        return self.configs.groupby(others or np.zeros(len(self.configs)), sort=False).ngroup()

    def values(self, config: int, *, without: Sequence[str] = ()) -> dict[str, Any]:
        return {n: self.configs.at[config, n] for n in self.parameters if n not in without}

    def labelled(self, statistics: pd.DataFrame) -> pd.DataFrame:
        """Statistics by config, behind the parameters. One with a column's name gets `param/`."""
        columns = {name: column_of(name, statistics) for name in self.parameters}
        return self.configs.rename(columns=columns).join(statistics, how="inner")


def names_datasets(parameter: str) -> bool:
    """Return whether a parameter is called as those are whose values are tasks to do well on."""
    return bool(_DATASET.fullmatch(parameter.removeprefix(PARAMETER_PREFIX)))


def as_names(given: Sequence[str]) -> list[str]:
    """A lone name is a Sequence[str] too, but not of names."""
    return [given] if isinstance(given, str) else list(given)


def _is_shared(seed: Any) -> bool:
    return not is_number(seed) or bool(seed > UNSEEDED)


def _seeds(table: pd.DataFrame, configs: "pd.Series[int]") -> "pd.Series[Any]":
    """Return the runs' seeds, with a stand-in where there is none or hardly any is shared."""
    seeds = table["seed"] if "seed" in table else pd.Series(math.nan, table.index)
    if len(table) and seeds.nunique() > max(_MANY_SEEDS, 2 * configs.value_counts().max()):
        seeds = pd.Series(math.nan, table.index)
    lacking = seeds.isna()
    if not lacking.any():
        return seeds
    numbers = pd.Series(pd.factorize(seeds, sort=True)[0], table.index)
    return numbers.mask(lacking, UNSEEDED - lacking.groupby(configs).cumsum())


def _matching(table: pd.DataFrame, values: Mapping[str, Any]) -> pd.DataFrame:
    for name, wanted in values.items():
        require_column(table, name)
        column = table[name]
        if column.dtype == object:
            column = column.map(_level)
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        table = table.loc[np.array([same(value, wanted) for value in distinct], bool)[codes]]
    return table


def require_column(table: pd.DataFrame, name: str) -> None:
    if name not in table:
        raise ValueError(f"The runs have no column {name!r}. They have {list(table.columns)}.")


def is_number(value: object) -> bool:
    return isinstance(value, int | float | np.number) and not isinstance(value, bool)


def same(value: Any, wanted: Any) -> bool:
    value, wanted = _level(value), _level(wanted)
    both_numbers = is_number(value) and is_number(wanted)
    return math.isclose(value, wanted) if both_numbers else bool(value == wanted)


def levels(values: "pd.Series[Any]") -> list[Any]:
    """The distinct values: numbers in rising order, then the others as they come."""
    distinct = list(dict.fromkeys(values))
    return sorted(filter(is_number, distinct)) + [v for v in distinct if not is_number(v)]


def _level(value: Any) -> Any:
    if isinstance(value, list | tuple | dict):
        return str(value)
    return UNSET if pd.isna(value) else value


def _numbers(column: "pd.Series[Any]") -> "pd.Series[float]":
    numbers = pd.to_numeric(column, errors="coerce").astype(float)
    return numbers.where(numbers.abs() < LARGEST_DRAWN)
