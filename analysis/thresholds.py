"""Where a share of runs starts to succeed: a posterior over success curves, and where to test next.

The method is that of adaptive psychophysics (Watson and Pelli 1983; Prins 2013). A place is a
parameter's value on a scale from 0 to 1. Every curve of a fixed family is weighed by how well it
explains the runs so far, and the next run goes where it should say most about the threshold.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import combinations, product
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Status = Literal["found", "below_range", "above_range", "not_monotone"]
Observation = tuple[float, bool]  # a run's place, and whether it succeeded

PLACES = 129  # the threshold is resolved to one part in 128 of the range
_STATUSES: tuple[Status, ...] = get_args(Status)
_FOUND, _BELOW, _ABOVE, _NOT_MONOTONE = range(4)

# The prior. Widths are those of a logistic curve, as parts of the range.
_WIDTHS = {0.004: 0.06, 0.012: 0.1, 0.025: 0.2, 0.04: 0.24, 0.06: 0.2, 0.09: 0.13, 0.15: 0.07}
_LEVELS = {  # the shares of successes far on either side
    (0.005, 0.995): 0.74,
    (0.005, 0.9): 0.1,
    (0.005, 0.72): 0.06,
    (0.1, 0.995): 0.05,
    (0.28, 0.995): 0.03,
    (0.005, 0.35): 0.02,
}
_BEYOND = 0.4  # how far outside the range a curve's middle may lie
_NOT_MONOTONE_PRIOR = 0.08
_STATUS_WEIGHT = 3  # of knowing the status, beside knowing the place
_IMAGINED_FUTURES = 4


@dataclass(frozen=True)
class ThresholdEstimate:
    """What the runs say. Places are None where they would lie outside the range."""

    status: Status
    certainty: float
    """The probability of that status."""
    place: float | None
    low: float | None
    high: float | None
    rises: bool


class _Family:
    """The curves that are considered, sorted by the bin that their threshold falls in."""

    def __init__(self, share: float) -> None:
        slopes = _slopes()
        bends = _humps_and_dips()
        slopes[:, -1] *= (1 - _NOT_MONOTONE_PRIOR) / slopes[:, -1].sum()
        bends[:, -1] *= _NOT_MONOTONE_PRIOR / bends[:, -1].sum()
        table = np.concatenate([slopes, bends])
        start, end, width, before, inside, _ = table.T
        with np.errstate(divide="ignore", invalid="ignore"):
            crossing = start + width * np.log((share - before) / (inside - share))
        is_inside = (crossing >= 0) & (crossing <= 1)
        # Success all over the range reads as "less is enough", whichever way the curve would go.
        at_middle = _chance(table, 0.5)
        status = np.select(
            [np.isfinite(end), is_inside, at_middle >= share],
            [_NOT_MONOTONE, _FOUND, _BELOW],
            _ABOVE,
        )
        place_bins = np.round(np.where(is_inside, crossing, 0) * (PLACES - 1) / 2)
        bins = np.where(status == _FOUND, place_bins, PLACES + status)
        order = np.argsort(bins, kind="stable")
        self.table, self.crossing, self.status = table[order], crossing[order], status[order]
        self.log_prior = np.log(self.table[:, -1])
        self.bin_starts = np.flatnonzero(np.diff(bins[order], prepend=-1))
        self.bin_status = np.eye(len(_STATUSES))[self.status[self.bin_starts]]
        self.by_crossing = np.argsort(self.crossing)[: np.isfinite(self.crossing).sum()]


def _slopes() -> Floats:
    """A row for each curve: start, end, width, the chance before and inside, and its prior."""
    outside = np.linspace(0, _BEYOND, 11)[1:]
    middles = dict.fromkeys(np.linspace(0, 1, PLACES), 1 / PLACES)
    middles |= dict.fromkeys([*-outside, *(1 + outside)], 0.015)
    return np.array(
        [
            (middle, math.inf, width, *levels, by_middle * by_width * by_level)
            for middle, by_middle in middles.items()
            for width, by_width in _WIDTHS.items()
            for (floor, ceiling), by_level in _LEVELS.items()
            for levels in ((floor, ceiling), (ceiling, floor))
        ]
    )


def _humps_and_dips() -> Floats:
    edges = [(a, b) for a, b in combinations(np.linspace(0.05, 0.95, 28), 2) if b - a > 0.14]
    kinds = ((0.005, 0.98, 2), (0.98, 0.005, 1))  # a hump is the likelier
    return np.array([(*e, width, *kind) for e, width, kind in product(edges, (0.012, 0.04), kinds)])


def _chance(table: Floats, place: float) -> Floats:
    """Each curve's chance of success at one place."""
    start, end, width, before, inside, _ = table.T
    within = (np.tanh((place - start) / width / 2) - np.tanh((place - end) / width / 2)) / 2
    chance: Floats = before + (inside - before) * within
    return chance


@cache
def _family(share: float) -> _Family:
    return _Family(share)


@lru_cache(maxsize=1024)
def _chances(share: float, place: float) -> Floats:
    return _chance(_family(share).table, place)


@lru_cache(maxsize=4)
def _chance_table(share: float, places: tuple[float, ...]) -> NDArray[np.float32]:
    return np.array([_chances(share, place) for place in places], np.float32)


class Posterior:
    """How likely each success curve is, given some runs. Their order does not matter."""

    def __init__(self, share: float, trials: Sequence[Observation]) -> None:
        self._share, self._family, self._trials = share, _family(share), trials
        log_weights = self._family.log_prior.copy()
        for place, succeeded in sorted(trials):
            chances = _chances(share, place)
            log_weights += np.log(chances if succeeded else 1 - chances)
        weights = np.exp(log_weights - log_weights.max())
        self._weights: Floats = weights / weights.sum()

    def threshold(self) -> ThresholdEstimate:
        family, weights = self._family, self._weights
        by_status = np.bincount(family.status, weights, len(_STATUSES))
        status = _STATUSES[int(by_status.argmax())]
        is_slope, is_rising = np.isinf(family.table[:, 1]), family.table[:, 4] > family.table[:, 3]
        rises = bool(weights[is_slope & is_rising].sum() >= weights[is_slope & ~is_rising].sum())
        if status != "found":
            return ThresholdEstimate(status, float(by_status.max()), None, None, None, rises)
        shares = np.cumsum(weights[family.by_crossing])
        ranks = np.searchsorted(shares, shares[-1] * np.array([0.025, 0.5, 0.975]))
        low, middle, high = map(float, family.crossing[family.by_crossing[ranks]])
        if gap := self._gap(rises):  # a sheer step could lie anywhere in it
            low, high = min(low, gap[0]), max(high, gap[1])
        return ThresholdEstimate(
            status,
            float(by_status.max()),
            min(max(middle, 0), 1),
            low if low >= 0 else None,
            high if high <= 1 else None,
            rises,
        )

    def _gap(self, rises: bool) -> tuple[float, float] | None:
        """The stretch between the successes and the failures, if they do not overlap."""
        before = [place for place, succeeded in self._trials if succeeded != rises]
        after = [place for place, succeeded in self._trials if succeeded == rises]
        is_clean = before and after and max(before) < min(after)
        return (max(before), min(after)) if is_clean else None

    def curve(self, places: Sequence[float]) -> Floats:
        """The expected chance of success at each place."""
        return np.array([self._weights @ _chance(self._family.table, place) for place in places])

    def gains(self, places: Sequence[float], pending: Sequence[float] = ()) -> Floats:
        """What a run at each place is expected to teach, once the runs at `pending` are in."""
        table = _chance_table(self._share, tuple(places))
        if not pending:
            return self._gains(self._weights, table)
        rng, total = np.random.default_rng([len(self._trials), len(pending)]), np.zeros(len(places))
        for truth in rng.choice(len(self._weights), _IMAGINED_FUTURES, p=self._weights):
            weights = self._weights
            for place in sorted(pending):
                chances = _chances(self._share, place)
                weights = weights * (chances if rng.random() < chances[truth] else 1 - chances)
                weights /= weights.sum()
            total += self._gains(weights, table)
        return total / _IMAGINED_FUTURES

    def _gains(self, weights: Floats, table: NDArray[np.float32]) -> Floats:
        family = self._family
        weights = np.where(weights < 1e-20, 0, weights)  # denormal numbers are slow
        totals = np.add.reduceat(weights, family.bin_starts)
        successes = np.add.reduceat(table * weights.astype(np.float32), family.bin_starts, axis=1)
        about_status = _information(successes @ family.bin_status, totals @ family.bin_status)
        return _information(successes, totals) + _STATUS_WEIGHT * about_status


def _information(successes: NDArray[np.floating], totals: Floats) -> Floats:
    """Between a run's outcome and the bin. `successes` is [place, bin], and `totals` [bin]."""
    given_bin = _entropy(successes / np.maximum(totals, 1e-30))
    gains: Floats = _entropy(successes.sum(axis=1)) - given_bin @ totals
    return gains


def _entropy(chance: NDArray[np.floating]) -> Floats:
    p = np.clip(chance.astype(np.float64), 1e-12, 1 - 1e-12)
    entropy: Floats = -p * np.log(p) - (1 - p) * np.log1p(-p)
    return entropy
