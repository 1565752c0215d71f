"""Means and differences over seeds, with their intervals.

The interval is Student's, cut to the metric's range. A metric with a range also gets a cautious
one, which allows for seeds that fail outright, or succeed, where those seen so far have not.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from gensweep.analysis.text import ALL_EQUAL, are_all_equal

Floats = NDArray[np.float64]
Bounds = tuple[float, float]  # the least and the greatest value that a metric can take

TAIL = 0.025  # the chance that the truth lies beyond one end of an interval
FLAT = 1e-9  # a spread this small, relative to the values, is rounding
_ACCURACY = re.compile(r"(^|[/_ .-])(acc|accuracy)(@?\d+)?$", re.IGNORECASE)
_LOSS = re.compile(r"(^|[/_ .-])(loss|err|error)$", re.IGNORECASE)
_TIME = re.compile(r"(^|[/_ .-])((run)?time|seconds|duration|latency)($|[/_ .-])", re.IGNORECASE)
_FEWEST_FOR_ARMS = 3


class Estimate(NamedTuple):
    """NaN stands for what the data cannot give, and `reason` then says why."""

    estimate: float
    low: float
    high: float
    n: int
    reason: str = ""
    cautious_low: float = math.nan
    cautious_high: float = math.nan

    def for_a_verdict(self) -> "Estimate":
        """Return it with the cautious interval, if equal seeds have left it with no other."""
        if not are_all_equal(self) or math.isnan(self.cautious_low):
            return self
        return self._replace(low=self.cautious_low, high=self.cautious_high, reason="")

    def at_least(self, least: float) -> "Estimate":
        """Return it with no end below a value that the quantity cannot go under."""
        return self._replace(low=least) if self.low < least <= self.estimate else self


@dataclass(frozen=True)
class IntervalRule:
    """Which interval an Estimate has as its `low` and `high`."""

    is_cautious: bool = False
    tail: float = TAIL

    @property
    def level(self) -> str:
        return f"{100 * (1 - 2 * self.tail):.3g}%"

    def __str__(self) -> str:
        kind = "cautious" if self.is_cautious else "Student's"
        return f"{kind} {self.level} intervals"


STUDENT = IntervalRule()


def undefined(reason: str, n: int = 0, estimate: float = math.nan) -> Estimate:
    return Estimate(estimate, math.nan, math.nan, n, reason)


def is_accuracy(name: str) -> bool:
    return bool(_ACCURACY.search(name))


def usual_direction(name: str) -> str | None:
    """Return `max` for an accuracy and `min` for a loss. No other name says which way is better."""
    if is_accuracy(name):
        return "max"
    return "min" if _LOSS.search(name) else None


def is_a_time(name: str) -> bool:
    return bool(_TIME.search(name))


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


@dataclass(frozen=True)
class SeedValues:
    """A value from each seed, or two that are to be subtracted."""

    sides: Floats
    """[side, seed]"""
    bounds: Bounds | None
    """The range of each side."""

    @classmethod
    def of(cls, *sides: ArrayLike, bounds: Bounds | None = None) -> Self:
        """Return the seeds that have a value on every side."""
        table = np.array(sides, np.float64)
        return cls(table[:, ~np.isnan(table).any(axis=0)], bounds)

    @property
    def values(self) -> Floats:
        values: Floats = self.sides[0] - self.sides[1:].sum(axis=0)
        return values

    def side_means(self, count: int | None = None) -> Floats:
        """Return each side's mean, over the first so many seeds."""
        means: Floats = self.sides[:, :count].mean(axis=1)
        return means

    def estimate(self, rule: IntervalRule = STUDENT, as_if: int | None = None) -> Estimate:
        """Return their mean. With `as_if`, its interval is what so many such seeds would give."""
        values, bounds = self.values, self.bounds
        count, size = as_if or len(values), np.abs(self.sides).max(initial=0)
        found = _students(values, count, rule.tail, size)
        if bounds is None or len(values) < 2:
            return found
        slack = FLAT * (bounds[1] - bounds[0])
        if self.sides.min() < bounds[0] - slack or self.sides.max() > bounds[1] + slack:
            reason = f"a value lies outside the declared range, {bounds[0]:g} to {bounds[1]:g}"
            return undefined(reason, found.n, found.estimate)
        least, most = bounds if len(self.sides) == 1 else (-np.ptp(bounds), np.ptp(bounds))
        lows, highs = [least], [most]
        if len(self.sides) == 2 and count >= _FEWEST_FOR_ARMS:
            # With fewer seeds, it cannot be ruled out that both sides turn at once.
            first, second = self.sides.mean(axis=1)
            lows = [bounds[0] - second, first - bounds[1]]
            highs = [bounds[1] - second, first - bounds[0]]
        cautious = (
            min(found.estimate, _quantile(values, count, lows, rule.tail)),
            max(found.estimate, _quantile(values, count, highs, 1 - rule.tail)),
        )
        return chosen(found, (least, most), cautious, rule)


def chosen(found: Estimate, bounds: Bounds, cautious: Bounds, rule: IntervalRule) -> Estimate:
    """Return Student's estimate cut to a range, with the interval that the rule asks for."""
    found = found._replace(cautious_low=cautious[0], cautious_high=cautious[1])
    if rule.is_cautious:
        return found._replace(low=cautious[0], high=cautious[1], reason="")
    if found.reason:
        return found
    return found._replace(
        low=float(max(found.low, bounds[0])), high=float(min(found.high, bounds[1]))
    )


def mean_interval(
    by_seed: ArrayLike, bounds: Bounds | None = None, rule: IntervalRule = STUDENT
) -> Estimate:
    """Return the mean of one value from each seed. NaNs are left out."""
    return SeedValues.of(by_seed, bounds=bounds).estimate(rule)


def two_groups(metric: str, by_seed: ArrayLike, bounds: Bounds | None) -> str:
    """Return how many seeds lie in the upper of two clear groups, in words; or else nothing."""
    values = np.sort(SeedValues.of(by_seed).values)
    if len(values) < (3 if bounds else 6):
        return ""
    split = int(np.diff(values).argmax()) + 1
    lower, upper = values[:split], values[split:]
    gap, spread = upper[0] - lower[-1], max(np.ptp(lower), np.ptp(upper))
    # Without a range, only the groups' own spread can say what a wide gap is.
    least_gap = max(0.3 * (bounds[1] - bounds[0]), spread) if bounds else 5 * spread
    if gap <= least_gap or (not bounds and min(len(lower), len(upper)) < 2):
        return ""
    return (
        f"{len(upper)} of {len(values)} seeds {'succeed, with' if is_accuracy(metric) else 'give'} "
        f"{upper[0]:.3g} or more, and the rest give {lower[-1]:.3g} or less"
    )


def _students(values: Floats, count: int, tail: float, size: float) -> Estimate:
    """Return Student's interval for `count` seeds. Rounding is judged against `size`."""
    if not (n := len(values)):
        return undefined("no finished run has a value")
    scale = max(size, float(np.abs(values).max())) or 1.0
    scale = math.ldexp(0.5, math.frexp(scale)[1])  # exact, and keeps squares from overflowing
    scaled = values / scale
    mean = float(scaled.mean()) * scale
    if n < 2:
        return undefined("one seed is too few to tell", n, mean)
    if np.ptp(scaled) <= 1e-14:
        return undefined(ALL_EQUAL, n, mean)
    reach = float(special.stdtrit(count - 1, 1 - tail) * scaled.std(ddof=1)) / count**0.5 * scale
    if not math.isfinite(abs(mean) + reach):
        return undefined("the interval is too wide for a float", n, mean)
    return Estimate(mean, mean - reach, mean + reach, n)


def _quantile(values: Floats, count: int, imagined: list[float], level: float) -> float:
    """Return a quantile of the mean, by a Bayesian bootstrap that has some imagined seeds too.

    It comes from the Beta distribution with the same mean and variance. For a mean of zeros and
    ones that is exact, and gives Clopper and Pearson's interval.
    """
    points = np.concatenate([values, imagined])
    weights = np.array([count / len(values)] * len(values) + [1] * len(imagined))
    least, width = float(points.min()), float(np.ptp(points))
    if width <= FLAT * abs(least):
        return least
    places = (points - least) / width
    mean = weights @ places / weights.sum()
    variance = weights @ (places - mean) ** 2 / weights.sum() / (weights.sum() + 1)
    total = mean * (1 - mean) / variance - 1
    return least + width * float(special.betaincinv(mean * total, (1 - mean) * total, level))
