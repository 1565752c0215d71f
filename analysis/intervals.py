"""Estimates with 95% intervals, on arrays."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

Floats = NDArray[np.float64]
Method = Literal["pearson", "spearman"]

_UPPER = 0.975
_MOST_RESAMPLES = 100
_FLAT = 1e-9  # a spread this small, relative to the values, is rounding


class Estimate(NamedTuple):
    """NaN stands for what the data cannot give, and `reason` then says why."""

    estimate: float
    low: float
    high: float
    n: int
    reason: str = ""


def undefined(reason: str, n: int = 0, estimate: float = math.nan) -> Estimate:
    return Estimate(estimate, math.nan, math.nan, n, reason)


def mean_interval(by_seed: ArrayLike) -> Estimate:
    """Student's interval for the mean of one value from each seed. NaNs are left out."""
    values = np.asarray(by_seed, np.float64)
    values = values[~np.isnan(values)]
    if not len(values):
        return undefined("no finished run has a value")
    mean, n = float(values.mean()), len(values)
    if n < 2:
        return undefined("one seed is too few to tell", n, mean)
    reach = float(stats.t.ppf(_UPPER, n - 1) * values.std(ddof=1) / math.sqrt(n))
    return Estimate(mean, mean - reach, mean + reach, n)


def correlation_interval(x: Floats, y: Floats, method: Method, held: Floats | None) -> Estimate:
    """One x and y for each config. `held` is [config, column]: what to regress out of both."""
    n, both = len(x), np.column_stack([x, y])
    design = np.column_stack([np.ones(n), *([] if held is None else held.T)])
    freedom = n - int(np.linalg.matrix_rank(design)) if n else 0

    def coefficient(kept: NDArray[np.bool_]) -> float:
        pair = stats.rankdata(both[kept], axis=0) if method == "spearman" else both[kept]
        return _cosine(pair - design[kept] @ np.linalg.lstsq(design[kept], pair)[0], pair)

    return _jackknife(coefficient, n, freedom, ranks=method == "spearman")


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
    lengths = np.linalg.norm(residuals, axis=0)
    if (lengths <= _FLAT * np.linalg.norm(values, axis=0)).any():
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
    limit = 1 - (6 / (n**3 - n) if ranks else _FLAT)
    least = stats.norm.ppf(_UPPER) / math.sqrt(freedom - 2) if ranks else 0.0
    inside = min(max(r, -limit), limit)
    error = math.sqrt((groups - 1) * others.var()) / (1 - inside**2)  # on Fisher's scale
    z, reach = math.atanh(inside), max(least, stats.t.ppf(_UPPER, groups - 1) * error)
    return Estimate(r, min(r, math.tanh(z - reach)), max(r, math.tanh(z + reach)), n)
