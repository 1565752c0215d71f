"""Correlations over configs, with 95% intervals, on arrays."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from gensweep.analysis.intervals import FLAT, TAIL, Estimate, Floats, undefined

Method = Literal["pearson", "spearman"]

_MOST_RESAMPLES = 100


def correlation_interval(x: Floats, y: Floats, method: Method, held: Floats | None) -> Estimate:
    """One x and y for each config. `held` is [config, column]: what to regress out of both."""
    n, both = len(x), np.column_stack([x, y])
    columns = [] if held is None or not n else [_standardised(column) for column in held.T]
    design = np.column_stack([np.ones(n), *columns])
    groups = _groups_in(held)
    if groups is not None:
        freedom = n - len(np.unique(groups))
    else:
        freedom = n - int(np.linalg.matrix_rank(design)) if n else 0

    def coefficient(kept: NDArray[np.bool_]) -> float:
        pair = stats.rankdata(both[kept], axis=0) if method == "spearman" else both[kept]
        if groups is not None:  # the same as least squares, which is slow with hundreds of groups
            return _cosine(pair - _group_means(pair, groups[kept]), pair)
        return _cosine(pair - design[kept] @ np.linalg.lstsq(design[kept], pair)[0], pair)

    return _jackknife(coefficient, n, freedom, ranks=method == "spearman")


def _groups_in(held: Floats | None) -> NDArray[np.int64] | None:
    """Each row's group, if `held` has a column of zeros and ones for each."""
    if (
        held is None
        or not held.size
        or not np.array_equal(held, np.eye(held.shape[1])[held.argmax(1)])
    ):
        return None
    groups: NDArray[np.int64] = held.argmax(1)
    return groups


def _group_means(values: Floats, groups: NDArray[np.int64]) -> Floats:
    """For each row of `values`, the mean of its group's rows."""
    sizes = np.bincount(groups)[groups]
    return np.column_stack([np.bincount(groups, column / sizes)[groups] for column in values.T])


def _standardised(column: Floats) -> Floats:
    """Or least squares would drop a column that is tiny beside the constant, or dwarfs it."""
    scaled = column / (np.abs(column).max() or 1)
    spread = np.ptp(scaled)
    return (scaled - scaled.mean()) / spread if spread > FLAT else np.zeros_like(scaled)


def within_interval(x: Floats, y: Floats) -> Estimate:
    """Pearson's r of two [config, seed] tables, each less its configs' and its seeds' means."""
    (n, seeds), both = x.shape, np.stack([x, y], axis=-1)

    def coefficient(kept: NDArray[np.bool_]) -> float:
        rest = both[kept] - both[kept].mean(0)
        rest -= rest.mean(1, keepdims=True)
        return _cosine(rest.reshape(-1, 2), both[kept].reshape(-1, 2))

    return _jackknife(coefficient, n, max(n - 1, 0) * max(seeds - 1, 0), ranks=False)


def _cosine(residuals: Floats, values: Floats) -> float:
    """Of the two columns; NaN if one of them does not vary."""
    sizes = np.abs(values).max(axis=0, initial=1e-300)  # so that no square overflows
    residuals, values = residuals / sizes, values / sizes
    lengths = np.linalg.norm(residuals, axis=0)
    if (lengths <= FLAT * np.linalg.norm(values, axis=0)).any():
        return math.nan
    return float(np.clip(residuals.prod(1).sum() / lengths.prod(), -1, 1))


def _jackknife(
    coefficient: Callable[[NDArray[np.bool_]], float], n: int, freedom: int, *, ranks: bool
) -> Estimate:
    """Leave out one config at a time, and take Student's interval on Fisher's scale.

    A sweep may have only five configs, and with so few a bootstrap misses 95% by far more.
    """
    if freedom < 2:
        return undefined("too few configs or seeds", n)
    r = coefficient(np.ones(n, np.bool_))
    if math.isnan(r):
        return undefined("one of the two does not vary", n)
    groups = min(n, _MOST_RESAMPLES)
    others = np.array([coefficient(np.arange(n) % groups != group) for group in range(groups)])
    if freedom < 3 or np.isnan(others).any():
        return undefined("too few configs to tell", n, r)
    # Ranks can agree perfectly by chance, in every resample too. So they count as half a step
    # short of that, and their interval is never narrower than Fisher's own.
    limit = 1 - (6 / (n**3 - n) if ranks else FLAT)
    least = stats.norm.ppf(1 - TAIL) / math.sqrt(freedom - 2) if ranks else 0.0
    inside = min(max(r, -limit), limit)
    error = math.sqrt((groups - 1) * others.var()) / (1 - inside**2)  # on Fisher's scale
    z, reach = math.atanh(inside), max(least, stats.t.ppf(1 - TAIL, groups - 1) * error)
    return Estimate(r, min(r, math.tanh(z - reach)), max(r, math.tanh(z + reach)), n)
