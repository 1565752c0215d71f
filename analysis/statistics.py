"""Means, differences, trends and correlations of grouped runs, with 95% intervals."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from gensweep.analysis.correlations import Method, correlation_interval, within_interval
from gensweep.analysis.intervals import (
    Bounds,
    Estimate,
    Floats,
    IntervalRule,
    SeedValues,
    difference_interval,
    mean_interval,
)
from gensweep.analysis.runs import Runs, is_number, levels
from gensweep.analysis.text import format_params

_TREND_LEVELS = 3


class NoEstimateError(ValueError):
    """The runs cannot give the quantity. The message says why."""


def config_means(runs: Runs, metric: str) -> pd.DataFrame:
    """An Estimate's fields for each config."""
    return row_intervals(runs.by_seed(metric), runs.ranges.get(metric), runs.rule)


def less_baseline(runs: Runs, metric: str, baseline: int) -> pd.DataFrame:
    """An Estimate's fields for each other config, paired by seed."""
    table = runs.by_seed(metric)
    others, base = table.drop(baseline), table.loc[baseline].to_numpy()
    bounds = runs.ranges.get(metric)
    rows = [difference_interval(row, base, bounds, runs.rule) for row in others.to_numpy()]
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


def row_intervals(by_seed: pd.DataFrame, bounds: Bounds | None, rule: IntervalRule) -> pd.DataFrame:
    rows = [
        _interval_of(row.tobytes(), bounds and (bounds[0], bounds[1]), rule)
        for row in by_seed.to_numpy(np.float64)
    ]
    return pd.DataFrame(rows, by_seed.index, list(Estimate._fields))


@lru_cache(maxsize=20_000)
def _interval_of(values: bytes, bounds: Bounds | None, rule: IntervalRule) -> Estimate:
    """A report asks for each config's in every figure and table."""
    return mean_interval(np.frombuffer(values), bounds, rule)


def find_baseline(runs: Runs, values: Mapping[str, Any]) -> int | None:
    matching = runs.where(values).configs.index
    return int(matching[0]) if len(matching) else None


def mean(runs: Runs, metric: str) -> SeedValues:
    """Return the mean over the configs, for each seed that all of them have."""
    by_seed = runs.by_seed(metric).dropna(how="all").mean(skipna=False)
    return SeedValues.of(by_seed, bounds=runs.ranges.get(metric))


def difference(
    runs: Runs, metric: str, of: Mapping[str, Any], minus: Mapping[str, Any]
) -> SeedValues:
    """Return both sides, paired by seed and by the other parameters, and averaged over those."""
    peers, table, sides = runs.peers(*of), runs.by_seed(metric), []
    for values in (of, minus):
        if (configs := runs.where(values).configs.index).empty:
            raise NoEstimateError(f"no finished run has {format_params(values)}")
        sides.append(table.loc[configs].groupby(peers).mean())
    paired = (sides[0] - sides[1]).dropna(how="all").index
    means = (side.loc[paired].mean(skipna=False) for side in sides)
    found = SeedValues.of(*means, bounds=runs.ranges.get(metric))
    if not len(found.values):
        raise NoEstimateError(f"no two runs differ in nothing but {', '.join(of)}")
    return found


def trend(runs: Runs, metric: str, along: str) -> SeedValues:
    """Return the rise from the lowest value to the highest, of a line fitted on their ranks.

    Each seed has its own line, averaged over the other parameters.
    """
    table, halves, sizes = runs.by_seed(metric).dropna(how="all"), [], []
    for _, group in table.groupby(runs.peers(along)):
        values = runs.table.drop_duplicates("config").set_index("config")[along][group.index]
        values = values[[is_number(value) for value in values]].sort_values()
        if values.nunique() >= _TREND_LEVELS:
            place = np.linspace(-0.5, 0.5, len(values))
            # A line's rise is a weighted sum over the upper half, less one over the lower half.
            weights = np.array([place, -place]).clip(min=0) / (place @ place)
            halves.append(weights @ group.loc[values.index].to_numpy())
            sizes.append(weights[0].sum())
    if not halves:
        raise NoEstimateError(f"no {_TREND_LEVELS} finished configs differ in nothing but {along}")
    upper, lower = np.mean(halves, axis=0)
    bounds, size = runs.ranges.get(metric), float(np.mean(sizes))
    return SeedValues.of(upper, lower, bounds=bounds and (size * bounds[0], size * bounds[1]))


def correlation(
    runs: Runs, metric: str, against: str, method: Method = "pearson", holding: str | None = None
) -> Estimate:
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
    return correlation_interval(x.mean(axis=1).to_numpy(), y.mean(axis=1).to_numpy(), method, held)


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
