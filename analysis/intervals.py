"""Estimates with 95% intervals, on arrays."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

Floats = NDArray[np.float64]
Method = Literal["pearson", "spearman"]

_TAILS = (0.025, 0.975)
_RESAMPLES = 2000
_CHUNK = 200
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
    reach = float(stats.t.ppf(_TAILS[1], n - 1) * values.std(ddof=1) / math.sqrt(n))
    return Estimate(mean, mean - reach, mean + reach, n)


def correlation_interval(x: Floats, y: Floats, method: Method, held: Floats | None) -> Estimate:
    """One x and y for each config. `held` is [config, column]: what to regress out of both."""
    n = len(x)
    design = np.column_stack([np.ones(n), *([] if held is None else held.T)])
    freedom = n - int(np.linalg.matrix_rank(design)) if n else 0
    if freedom < 2:
        return undefined("too few configs", n)

    def coefficient(picks: NDArray[np.int64]) -> Floats:
        pair = np.stack([x[picks], y[picks]], axis=-1)  # [resample, config, 2]
        if method == "spearman":
            pair = stats.rankdata(pair, axis=1)
        columns = design[picks]
        return _cosine(pair - columns @ (np.linalg.pinv(columns, rtol=_FLAT) @ pair), pair)

    # Ranks agree perfectly by chance, so their interval starts half a step short of that.
    most = 1 - 6 / (n**3 - n) if method == "spearman" else 1.0
    return _resample(coefficient, n, freedom, most)


def within_interval(x: Floats, y: Floats) -> Estimate:
    """Pearson's r of two [config, seed] tables, each less its configs' and its seeds' means."""
    n, seeds = x.shape
    freedom = max(n - 1, 0) * max(seeds - 1, 0)
    if freedom < 2:
        return undefined("too few seeds or configs", n)
    both = np.stack([x, y], axis=-1)

    def coefficient(picks: NDArray[np.int64]) -> Floats:
        pair = both[picks]  # [resample, config, seed, 2]
        rest = pair - pair.mean(1, keepdims=True)
        rest -= rest.mean(2, keepdims=True)
        return _cosine(rest.reshape(len(picks), -1, 2), pair.reshape(len(picks), -1, 2))

    return _resample(coefficient, n, freedom, 1.0)


def _cosine(residuals: Floats, values: Floats) -> Floats:
    """Of the two columns of each [sample, 2] table; NaN where one of them does not vary."""
    lengths = np.linalg.norm(residuals, axis=1)
    lengths[lengths <= _FLAT * np.linalg.norm(values, axis=1)] = np.nan
    cosines: Floats = np.clip(residuals.prod(2).sum(1) / lengths.prod(1), -1, 1)
    return cosines


def _resample(
    coefficient: Callable[[NDArray[np.int64]], Floats], n: int, freedom: int, most: float
) -> Estimate:
    """A bootstrap over configs, never narrower than Fisher's interval.

    With few configs a bootstrap alone is too sure, and Fisher's alone assumes normal data.
    """
    r = float(coefficient(np.arange(n)[None])[0])
    if math.isnan(r):
        return undefined("one of the two does not vary", n)
    if freedom < 3:
        return undefined("too few configs to tell", n, r)
    rng = np.random.default_rng(0)
    draws = [coefficient(rng.integers(n, size=(_CHUNK, n))) for _ in range(_RESAMPLES // _CHUNK)]
    low, high = np.nanquantile(np.concatenate(draws), _TAILS)
    limit = most - _FLAT
    z = np.arctanh(np.clip(r, -limit, limit)) + stats.norm.ppf(_TAILS) / math.sqrt(freedom - 2)
    return Estimate(r, float(min(low, np.tanh(z[0]), r)), float(max(high, np.tanh(z[1]), r)), n)
