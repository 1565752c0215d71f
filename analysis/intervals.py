"""Estimates with 95% intervals, on arrays."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special, stats

Floats = NDArray[np.float64]
Method = Literal["pearson", "spearman"]
Bounds = tuple[float, float]  # the least and the greatest value that a metric can take

_UPPER = 0.975
_MOST_RESAMPLES = 100
_FLAT = 1e-9  # a spread this small, relative to the values, is rounding
_ACCURACY = re.compile(r"(^|[/_ .-])(acc|accuracy)(@?\d+)?$", re.IGNORECASE)
_FEWEST_FOR_ARMS = 3


class Estimate(NamedTuple):
    """NaN stands for what the data cannot give, and `reason` then says why."""

    estimate: float
    low: float
    high: float
    n: int
    reason: str = ""


def undefined(reason: str, n: int = 0, estimate: float = math.nan) -> Estimate:
    return Estimate(estimate, math.nan, math.nan, n, reason)


def is_accuracy(name: str) -> bool:
    return bool(_ACCURACY.search(name))


def metric_range(
    name: str, values: ArrayLike, declared: Mapping[str, Bounds | None]
) -> Bounds | None:
    """As declared; else, for an accuracy, 0 to 1 or 0 to 100, whichever holds its `values`."""
    if name in declared:
        return declared[name]
    seen = np.asarray(values, np.float64)
    if not is_accuracy(name) or (seen < 0).any():
        return None
    return next(((0.0, top) for top in (1.0, 100.0) if not (seen > top).any()), None)


def mean_interval(by_seed: ArrayLike, bounds: Bounds | None = None) -> Estimate:
    """For the mean of one value from each seed. NaNs are left out.

    Without `bounds` it is Student's interval. With them it stays inside them, and allows for the
    seed that fails outright, or succeeds, where those seen so far have not.
    """
    values = np.asarray(by_seed, np.float64)
    values = values[~np.isnan(values)]
    if bounds is None or len(values) < 2:
        return _students(values)
    if refusal := _outside(values, bounds, values):
        return refusal
    return _bounded(values, [bounds[0]], [bounds[1]])


def difference_interval(first: ArrayLike, second: ArrayLike, bounds: Bounds | None) -> Estimate:
    """For the mean of `first - second`, paired by seed. `bounds` are those of each side."""
    sides = np.array([first, second], np.float64)
    sides = sides[:, ~np.isnan(sides).any(axis=0)]
    differences = sides[0] - sides[1]
    if bounds is None or len(differences) < 2:
        return _students(differences, size=np.abs(sides).max(initial=0))
    if refusal := _outside(sides, bounds, differences):
        return refusal
    (least, most), (first_mean, second_mean) = bounds, sides.mean(axis=1)
    if len(differences) < _FEWEST_FOR_ARMS:  # too few to rule out that both sides turn at once
        return _bounded(differences, [least - most], [most - least])
    lows, highs = [least - second_mean, first_mean - most], [most - second_mean, first_mean - least]
    return _bounded(differences, lows, highs)


def _students(values: Floats, size: float = 0.0) -> Estimate:
    """`size` is that of the numbers that `values` are differences of, and so of their rounding."""
    if not (n := len(values)):
        return undefined("no finished run has a value")
    scale = max(size, float(np.abs(values).max())) or 1.0
    scale = math.ldexp(0.5, math.frexp(scale)[1])  # exact, and keeps squares from overflowing
    scaled = values / scale
    mean = float(scaled.mean()) * scale
    if n < 2:
        return undefined("one seed is too few to tell", n, mean)
    if np.ptp(scaled) <= 1e-14:
        return undefined("every seed gave the same value, so their spread is unknown", n, mean)
    reach = float(special.stdtrit(n - 1, _UPPER) * scaled.std(ddof=1)) / math.sqrt(n) * scale
    if not math.isfinite(abs(mean) + reach):
        return undefined("the interval is too wide for a float", n, mean)
    return Estimate(mean, mean - reach, mean + reach, n)


def _outside(seen: Floats, bounds: Bounds, values: Floats) -> Estimate | None:
    slack = _FLAT * (bounds[1] - bounds[0])
    if ((seen < bounds[0] - slack) | (seen > bounds[1] + slack)).any():
        reason = f"a value lies outside the declared range, {bounds[0]:g} to {bounds[1]:g}"
        return undefined(reason, len(values), float(values.mean()))
    return None


def _bounded(values: Floats, lows: list[float], highs: list[float]) -> Estimate:
    """Each end is a quantile of a Bayesian bootstrap with imagined seeds, at `lows` or `highs`.

    For a mean of zeros and ones that is Clopper and Pearson's interval.
    """
    mean = float(values.mean())
    low, high = _quantile(values, lows, 1 - _UPPER), _quantile(values, highs, _UPPER)
    return Estimate(mean, min(low, mean), max(high, mean), len(values))


def _quantile(values: Floats, imagined: list[float], level: float) -> float:
    """Of a mean with Dirichlet weights, by the Beta distribution with its mean and variance.

    That is exact if there are only two distinct values.
    """
    points = np.concatenate([values, imagined])
    least, width = float(points.min()), float(np.ptp(points))
    if width <= _FLAT * abs(least):
        return least
    places = (points - least) / width
    mean, variance = places.mean(), places.var() / (len(places) + 1)
    total = mean * (1 - mean) / variance - 1
    return least + width * float(special.betaincinv(mean * total, (1 - mean) * total, level))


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
    return (scaled - scaled.mean()) / spread if spread > _FLAT else np.zeros_like(scaled)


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
