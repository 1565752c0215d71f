"""A fitted law in the user's units: its terms, its predictions, and the checks of its form."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gensweep.analysis.intervals import TAIL, Floats
from gensweep.search.questions.law.fitting import EXPONENTS, LEAST_NOISE, fit, predict, slopes
from gensweep.search.questions.law.region import Region

Interval = tuple[float, float, float]  # the estimate, and the ends of its 95% interval
Observation = tuple[tuple[float, ...], float, int]  # a run's parameters, its value and its seed

_SURE_OF_A_MISFIT = 0.01  # the p-value, for each of three tests
_LEAST_MISFIT = 0.002  # of the metric; the form is good enough if it misses by less
_HELD_OUT = 0.15  # of the configs
_MOST_LAWS = 20_000


class Check(NamedTuple):
    """How well the law of the smaller runs foretells the largest."""

    runs: int
    error: float
    """How far those runs lie above the prediction, by their median, as a part of it."""
    is_clear_miss: bool


class Influence(NamedTuple):
    """A run that moves an exponent."""

    run: int
    residual: float
    """How far it lies above the law, as a part of it."""
    parameter: int
    exponent: float
    """That parameter's exponent without it."""


class LossLaw:
    """floor + Σ scale × value^−exponent, fitted to runs with positive values."""

    def __init__(self, runs: Sequence[Observation]) -> None:
        self._runs = runs
        points, values = np.array([run[0] for run in runs], float), np.array([r[1] for r in runs])
        self._centre, self._level = np.exp(np.log(points).mean(0)), np.exp(np.log(values).mean())
        self._fit = fit(points / self._centre, values / self._level)
        seeds = np.array([seed for *_, seed in runs])
        self._seeds = len(np.unique(seeds))
        self._luck, offsets = _luck_of(seeds, self._fit.tamed)
        if self._luck:
            self._fit = fit(self._fit.points, self._fit.values / np.exp(offsets))
        self._region = Region(self._fit)

    @cached_property
    def _laws(self) -> Floats:
        """The best law and then those on the region's edge, in the user's units."""
        laws = self._region.laws.copy()
        laws[:, 0] *= self._level
        laws[:, 1::2] *= self._level * self._centre ** laws[:, 2::2]
        return laws

    def _interval(self, values: Floats, *, is_a_level: bool) -> Interval:
        best, low, high = float(values[0]), float(values.min()), float(values.max())
        if is_a_level and best > 0 and self._luck:
            low = max(0.0, best - self._with_luck(best - low, best))
            high = best + self._with_luck(high - best, best)
        return best, low, high

    def _with_luck(self, reach: float, level: float) -> float:
        """Return an interval's reach with the seeds' luck added, as Welch adds two errors."""
        own, luck = (reach / self._region.quantile / level) ** 2, self._luck**2
        freedom = (own + luck) ** 2 / (own**2 / self._region.freedom + luck**2 / (self._seeds - 1))
        return level * math.sqrt(own + luck) * float(special.stdtrit(freedom, 1 - TAIL))

    def terms(self) -> list[Interval]:
        """Return the floor, and each parameter's scale and exponent. NaN is an open end."""
        floor, *others = (
            self._interval(values, is_a_level=place % 2 == 1 or place == 0)
            for place, values in enumerate(self._laws.T)
        )
        if floor[0] < 1e-6 * self._level:
            floor = 0.0, 0.0, floor[2]
        for place in range(1, len(others), 2):
            best, low, high = others[place]
            low = 0.0 if low <= 1.01 * EXPONENTS[0] else low
            others[place] = best, low, math.nan if high >= 0.99 * EXPONENTS[1] else high
        return [floor, *others]

    def at(self, point: Sequence[float]) -> Interval:
        """Return the typical value of a run with these parameters."""
        return self._interval(predict(self._laws, np.array([point], float))[:, 0], is_a_level=True)

    def band(self, points: Floats) -> Floats:
        """Return the same for many points as [3, point], from fewer laws."""
        values = predict(self._laws[:: 1 + len(self._laws) // _MOST_LAWS], points)
        return np.array([self._interval(own, is_a_level=True) for own in values.T]).T

    def split_exponent(self) -> Interval:
        """Return the power of the product of two parameters that the first should grow with."""
        first, second = self._laws[:, 2], self._laws[:, 4]
        return self._interval(second / (first + second), is_a_level=False)

    def best_split(self, product: float) -> tuple[Interval, Interval]:
        """Return the values of two parameters with that product at which the metric is least."""
        _, a, alpha, b, beta = self._laws.clip(1e-300).T
        logs = (np.log(alpha * a) - np.log(beta * b) + beta * math.log(product)) / (alpha + beta)
        first = np.exp(logs.clip(-200, 200))
        return (
            self._interval(first, is_a_level=False),
            self._interval(product / first, is_a_level=False),
        )

    @cached_property
    def flat_parameters(self) -> list[int]:
        """The parameters with which the metric may not fall at all, within the runs' range."""
        laws, points = self._region.laws, self._fit.points
        falls = laws[:, 1::2] * (points.min(0) ** -laws[:, 2::2] - points.max(0) ** -laws[:, 2::2])
        is_flat = falls[0] < np.maximum(np.ptp(falls, axis=0) / 2, 1e-5)
        return [int(place) for place in np.flatnonzero(is_flat)]

    @cached_property
    def check(self) -> Check | None:
        """None if too few runs would be left without the largest."""
        sizes = np.log(self._fit.points).sum(1).round(9)
        by_config = np.log(np.unique(self._fit.points, axis=0)).sum(1).round(9)
        is_large = sizes >= np.quantile(by_config, 1 - _HELD_OUT, method="higher")
        rest = [run for run, large in zip(self._runs, is_large, strict=True) if not large]
        points, terms = {point for point, *_ in rest}, len(self._fit.law)
        values = (len({point[k] for point in points}) for k in range(terms // 2))
        if len(points) < terms or len(rest) <= terms or min(values) < 3:
            return None
        smaller = LossLaw(rest)
        held = [run for run, large in zip(self._runs, is_large, strict=True) if large]
        places, counts = np.unique([point for point, *_ in held], axis=0, return_counts=True)
        foretold = np.log(predict(smaller._laws, places)) @ counts / len(held)
        points_held = np.array([point for point, *_ in held], float)
        gaps = np.log([value for _, value, _ in held] / predict(smaller._laws[0], points_held))
        gap = float(np.median(gaps))  # one bad run among them is no miss of the law
        region = smaller._region
        reach = foretold.max() - foretold[0] if gap > 0 else foretold[0] - foretold.min()
        error = math.hypot(reach / region.quantile, 1.2 * region.noise / math.sqrt(len(held)))
        is_clear = 2 * special.stdtr(region.freedom, -abs(gap) / error) < _SURE_OF_A_MISFIT
        return Check(len(held), math.expm1(gap), bool(is_clear and abs(gap) > _LEAST_MISFIT))

    @cached_property
    def misfit(self) -> float:
        """How far the worst config lies from the law, as a part of it."""
        members = np.unique(self._fit.points, axis=0, return_inverse=True)[1].ravel()
        means = np.bincount(members, self._fit.residuals) / np.bincount(members)
        return math.expm1(float(np.abs(means).max()))

    def _chance_of_the_pattern(self) -> float:
        """Return the p-value of what a smooth surface explains of the residuals."""
        logs, tamed = np.log(self._fit.points), self._fit.tamed
        own = slopes(self._fit.law, self._fit.points)
        more = [logs**power for power in (1, 2, 3, 4)]
        if logs.shape[1] == 2:
            more = [*more[:3], logs.prod(1, keepdims=True)]
        wider = np.column_stack([own, *more])
        left, sizes, _ = np.linalg.svd(wider / np.linalg.norm(wider, axis=0).clip(1e-300), False)
        rank = min(int((sizes > 1e-9 * sizes[0]).sum()), len(tamed) - 2)
        added, spare = rank - len(self._fit.law), len(tamed) - rank
        if added < 1:
            return 1.0
        explained = float(((left[:, :rank].T @ tamed) ** 2).sum())
        rest = max(float(tamed @ tamed) - explained, spare * LEAST_NOISE**2)
        return float(special.fdtrc(added, spare, explained / added / (rest / spare)))

    @cached_property
    def fits(self) -> bool:
        """Whether the runs give no clear sign that the metric follows another form."""
        if self.misfit <= _LEAST_MISFIT:
            return True
        chance = min(self._region.chance_of_the_misfit, self._chance_of_the_pattern())
        return chance >= _SURE_OF_A_MISFIT and not (self.check and self.check.is_clear_miss)

    def influences(self, count: int) -> list[Influence]:
        """Return the runs that move an exponent most, each checked by a fit without it."""
        whole = self._fit
        if len(whole.values) <= len(whole.law) + 1:
            return []
        jacobian = slopes(whole.law, whole.points)
        pulls = np.linalg.pinv(jacobian)
        leverages = np.einsum("rt,tr->r", jacobian, pulls).clip(max=0.99)
        moves = np.abs(pulls[2::2] * whole.tamed / (1 - leverages)) / whole.law[2::2, None]
        found = []
        for run in np.argsort(-moves.max(0))[:count]:
            exponents = whole.without(int(run)).law[2::2]
            changes = np.abs(exponents / whole.law[2::2] - 1)
            most = int(changes.argmax())
            residual = math.expm1(whole.residuals[run])
            found.append((changes[most], Influence(int(run), residual, most, exponents[most])))
        return [influence for _, influence in sorted(found, reverse=True)]

    def outliers(self) -> list[tuple[int, float]]:
        """Return the runs that lie far from the law, each with its `Influence.residual`."""
        residuals = self._fit.residuals
        far = np.flatnonzero(np.abs(residuals) > max(2 * self._fit.cutoff, _LEAST_MISFIT))
        return [
            (int(k), math.expm1(residuals[k]))
            for k in sorted(far, key=lambda k: -abs(residuals[k]))
        ]


def _luck_of(seeds: NDArray[np.int64], residuals: Floats) -> tuple[float, Floats]:
    """Return the standard error that lucky seeds give the log of a law, and each run's luck.

    A seed is lucky if it does better in every config. More configs do not average that away.
    """
    _, members, counts = np.unique(seeds, return_inverse=True, return_counts=True)
    means, spare = np.bincount(members, residuals) / counts, len(seeds) - len(counts)
    if len(counts) < 2 or counts.min() < 2 or seeds.min() < 0:
        return 0.0, np.zeros(len(seeds))
    between = counts.mean() * means.var(ddof=1)
    within = max(float(((residuals - means[members]) ** 2).sum()) / spare, LEAST_NOISE**2)
    if special.fdtrc(len(counts) - 1, spare, between / within) > 0.05:
        return 0.0, np.zeros(len(seeds))
    return math.sqrt((between - within) / len(seeds)), (means - means.mean())[members]


@lru_cache(maxsize=16)
def law_of(runs: tuple[Observation, ...]) -> LossLaw:
    """Return the law of these runs. The terminal, the page and MLflow each ask for it often."""
    return LossLaw(runs)
