"""Means, differences, trends and correlations of grouped runs, with 95% intervals."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from gensweep.analysis.contrasts import Contrast
from gensweep.analysis.correlations import Method, correlation_interval, within_interval
from gensweep.analysis.intervals import (
    Bounds,
    Estimate,
    Floats,
    IntervalRule,
    mean_interval,
    undefined,
)
from gensweep.analysis.runs import Runs, is_number, levels
from gensweep.analysis.text import format_params

_TREND_LEVELS = 3


class NoEstimateError(ValueError):
    """The runs cannot give the quantity. The message says why."""


def config_means(runs: Runs, metric: str) -> pd.DataFrame:
    """An Estimate's fields for each config."""
    table, bounds, least = runs.by_seed(metric), runs.ranges.get(metric), runs.least(metric)
    rows = [
        _interval_of(row.tobytes(), bounds and (bounds[0], bounds[1]), runs.rule).at_least(least)
        for row in table.to_numpy(np.float64)
    ]
    return pd.DataFrame(rows, table.index, list(Estimate._fields))


def less_baseline(runs: Runs, metric: str, baseline: int) -> pd.DataFrame:
    """An Estimate's fields for each other config, paired by seed where that can be done."""
    table, bounds = runs.by_seed(metric), runs.ranges.get(metric)
    is_shared = runs.contrast(metric, pd.Series({baseline: 1.0})).is_shared
    others, base, rows = table.drop(baseline), table.loc[baseline].to_numpy(float), []
    for config, row in zip(others.index, others.to_numpy(float), strict=True):
        both = np.array([row, base])
        if np.isnan(both).all(axis=1).any():
            rows.append(undefined("no finished run has a value"))
        else:
            contrast = Contrast([config, baseline], both, np.eye(2), is_shared, bounds)
            rows.append(contrast.sample().estimate(runs.rule))
    return pd.DataFrame(rows, others.index, list(Estimate._fields))


def coefficients(runs: Runs, metric: str, against: str) -> pd.DataFrame:
    """An Estimate's fields for each way of correlating the two."""
    rows = {
        "Pearson": correlation(runs, metric, against),
        "Spearman": correlation(runs, metric, against, "spearman"),
        **{
            f"{name} held fixed": correlation(runs, metric, against, holding=name)
            for name in runs.varied
        },
        "within configs": _within_configs(runs, metric, against),
    }
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="coefficient"))


@lru_cache(maxsize=20_000)
def _interval_of(values: bytes, bounds: Bounds | None, rule: IntervalRule) -> Estimate:
    """A report asks for each config's in every figure and table."""
    return mean_interval(np.frombuffer(values), bounds, rule)


def find_baseline(runs: Runs, values: Mapping[str, Any]) -> int | None:
    matching = runs.where(values).configs.index
    return int(matching[0]) if len(matching) else None


def mean(runs: Runs, metric: str) -> Contrast:
    """Return the mean over the configs."""
    configs = runs.by_seed(metric).dropna(how="all").index
    return runs.contrast(metric, pd.Series(1 / max(len(configs), 1), configs))


def difference(
    runs: Runs, metric: str, of: Mapping[str, Any], minus: Mapping[str, Any]
) -> Contrast:
    """Return both sides, matched in the other parameters, and averaged over those."""
    scored, sides = runs.by_seed(metric).dropna(how="all").index, []
    peers = runs.peers(*of)
    for values in (of, minus):
        configs = runs.where(values).configs.index
        if configs.empty:
            raise NoEstimateError(f"no finished run has {format_params(values)}")
        sides.append(peers[configs.intersection(scored)])
    matched = set(sides[0]) & set(sides[1])
    if not matched:
        raise NoEstimateError(f"no two runs differ in nothing but {', '.join(of)}")
    sides = [side[side.isin(matched)] for side in sides]
    return runs.contrast(metric, *(1 / (s.map(s.value_counts()) * len(matched)) for s in sides))


def trend(runs: Runs, metric: str, along: str) -> Contrast:
    """Return the rise from the lowest value to the highest, of a line fitted on their ranks.

    There is a line for each setting of the other parameters, and their rises are averaged.
    """
    table, lines = runs.by_seed(metric).dropna(how="all"), []
    everyones = runs.table.drop_duplicates("config").set_index("config")[along]
    for _, group in table.groupby(runs.peers(along)):
        values = everyones[group.index]
        values = values[[is_number(value) for value in values]].sort_values()
        if values.nunique() >= _TREND_LEVELS:
            place = np.linspace(-0.5, 0.5, len(values))
            lines.append(pd.Series(place / (place @ place), values.index))
    if not lines:
        raise NoEstimateError(f"no {_TREND_LEVELS} finished configs differ in nothing but {along}")
    # A line's rise is a weighted sum over the upper half, less one over the lower half.
    weights = pd.concat(lines) / len(lines)
    return runs.contrast(metric, weights.clip(lower=0), (-weights).clip(lower=0))


def correlation(
    runs: Runs, metric: str, against: str, method: Method = "pearson", holding: str | None = None
) -> Estimate:
    x, y, held = _means_to_correlate(runs, metric, against, method, holding)
    return correlation_interval(x, y, method, held)


def residuals(
    runs: Runs, metric: str, against: str, method: Method, holding: str
) -> tuple[Floats, Floats]:
    """Return what `holding` leaves unexplained of the configs' means of `against` and `metric`."""
    x, y, held = _means_to_correlate(runs, metric, against, method, holding)
    both = np.column_stack([x, y])
    if method == "spearman":
        both = stats.rankdata(both, axis=0)
    terms = np.column_stack([np.ones(len(x)), *([] if held is None else [held])])
    left = both - terms @ np.linalg.lstsq(terms, both)[0]
    return left[:, 0], left[:, 1]


def _means_to_correlate(
    runs: Runs, metric: str, against: str, method: Method, holding: str | None
) -> tuple[Floats, Floats, Floats | None]:
    x, y = paired_tables(runs, metric, against)
    held = None
    if holding in runs.parameters:
        held = _held_columns(runs.configs.loc[x.index, holding])
    elif holding is not None and runs.has(holding):
        third = runs.by_seed(holding).reindex_like(x).where(x.notna())
        x, y, third = (table.where(third.notna()).dropna(how="all") for table in (x, y, third))
        held = third.mean(axis=1).to_numpy()[:, None]
        if method == "spearman":
            held = stats.rankdata(held, axis=0)
    return x.mean(axis=1).to_numpy(), y.mean(axis=1).to_numpy(), held


def paired_tables(runs: Runs, metric: str, against: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`against` and `metric` as [config, seed], of the runs that have both."""
    x, y = runs.by_seed(against), runs.by_seed(metric)
    both = x.notna() & y.notna()
    return x[both].dropna(how="all"), y[both].dropna(how="all")


def _held_columns(values: "pd.Series[Any]") -> Floats:
    """A column for each value where configs share values; else a line on the values' ranks."""
    distinct = levels(values)
    codes = values.map({level: code for code, level in enumerate(distinct)}).to_numpy(np.int64)
    if 2 * len(distinct) <= len(values) or not all(map(is_number, distinct)):
        return np.eye(len(distinct))[codes]
    return stats.rankdata(codes)[:, None]


def _within_configs(runs: Runs, metric: str, against: str) -> Estimate:
    x, y = (table.dropna(axis=1) for table in paired_tables(runs, metric, against))
    return within_interval(x.to_numpy(), y.to_numpy())
