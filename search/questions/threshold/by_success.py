"""Where a share of runs starts to succeed: a posterior over success curves, and where to test next.

The method is that of adaptive psychophysics (Watson and Pelli 1983; Prins 2013). A place is a
parameter's value on a scale from 0 to 1. Every curve of a fixed family is weighed by how well it
explains the runs so far, and the next run goes where it should say most about the threshold.
"""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import combinations, product
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from gensweep.analysis.intervals import Floats
from gensweep.search.questions.threshold.curve import PLACES, Status, ThresholdEstimate, quantiles

Observation = tuple[float, bool]  # a run's place, and whether it succeeded

_STATUSES: tuple[Status, ...] = get_args(Status)
_FOUND, _BELOW, _ABOVE, _NOT_MONOTONE = range(4)

# Each width and each pair of levels has two prior weights. The usual one gives the estimate. The
# cautious one expects shallow and capped curves: it gives the interval and the status, and picks
# the runs, so that they must show a curve to be steep before the interval narrows.
_WIDTHS = {  # of a logistic curve, as parts of the range
    0.004: (0.05, 0.02),
    0.012: (0.09, 0.03),
    0.025: (0.17, 0.05),
    0.04: (0.2, 0.07),
    0.06: (0.17, 0.08),
    0.09: (0.12, 0.1),
    0.15: (0.08, 0.15),
    0.25: (0.05, 0.17),
    0.4: (0.04, 0.17),
    0.7: (0.03, 0.16),
}
_LEVELS = {  # the shares of successes far on either side
    (0.005, 0.995): (0.72, 0.46),
    (0.005, 0.9): (0.08, 0.07),
    (0.005, 0.75): (0.05, 0.08),
    (0.005, 0.6): (0.03, 0.08),
    (0.005, 0.3): (0.02, 0.02),
    (0.1, 0.995): (0.04, 0.04),
    (0.28, 0.995): (0.02, 0.03),
}
_NEAR_MISS = 0.86  # two more curves level off this close to the share, and never cross it
_TAIL = 0.0175  # a little under 2.5%, which keeps the coverage at 95% on shallow curves too
_SURE_OF_A_LEVEL = 0.8  # the probability that the curve reaches it in the range
_BEYOND = 0.4  # how far outside the range a curve's middle may lie
_NOT_MONOTONE_PRIOR = 0.08
_IMAGINED_FUTURES = 4
_NEIGHBOURS = 6  # runs on either side of a place, which must show a level there


class _Family:
    """The curves that are considered, sorted by the bin that their threshold falls in."""

    def __init__(self, share: float) -> None:
        slopes, bends = _slopes(share), _humps_and_dips()
        slopes[:, -2:] *= (1 - _NOT_MONOTONE_PRIOR) / slopes[:, -2:].sum(axis=0)
        bends[:, -2:] *= _NOT_MONOTONE_PRIOR / bends[:, -2:].sum(axis=0)
        table = np.concatenate([slopes, bends])
        crossing = _crossing(table, share)
        is_inside = (crossing >= 0) & (crossing <= 1)
        # Success all over the range reads as "less is enough", whichever way the curve would go.
        status = np.select(
            [np.isfinite(table[:, 1]), is_inside, _chance(table, 0.5) >= share],
            [_NOT_MONOTONE, _FOUND, _BELOW],
            _ABOVE,
        )
        place_bins = np.round(np.where(is_inside, crossing, 0) * (PLACES - 1) / 2)
        bins = np.where(status == _FOUND, place_bins, PLACES + status)
        order = np.argsort(bins, kind="stable")
        self.table, self.crossing = table[order], crossing[order]
        self.status, self.bins = status[order], bins[order]


def _slopes(share: float) -> Floats:
    """Return a row for each curve: start, end, width, the chance before and inside, and priors."""
    outside, rows = np.linspace(0, _BEYOND, 11)[1:], []
    misses = {
        (0.005, _NEAR_MISS * share): (0.03, 0.19),
        (1 - _NEAR_MISS * (1 - share), 0.995): (0.01, 0.03),
    }
    for width, by_width in _WIDTHS.items():
        count = PLACES if width < 0.05 else 65 if width < 0.2 else 33
        middles = dict.fromkeys(np.linspace(0, 1, count), 1 / count)
        middles |= dict.fromkeys([*-outside, *(1 + outside)], 0.015)
        rows += [
            (middle, math.inf, width, *levels, *(by_middle * np.multiply(by_width, by_level)))
            for (floor, ceiling), by_level in (_LEVELS | misses).items()
            for middle, by_middle in middles.items()
            for levels in ((floor, ceiling), (ceiling, floor))
        ]
    return np.array(rows)


def _humps_and_dips() -> Floats:
    edges = [(a, b) for a, b in combinations(np.linspace(0.05, 0.95, 28), 2) if b - a > 0.14]
    kinds = ((0.005, 0.98, 2, 2), (0.98, 0.005, 1, 1))  # a hump is the likelier
    return np.array([(*e, width, *kind) for e, width, kind in product(edges, (0.012, 0.04), kinds)])


def _crossing(table: Floats, share: float) -> Floats:
    """Return where each curve first has that chance of success; NaN if it never has."""
    start, _, width, before, inside = table.T[:5]
    with np.errstate(divide="ignore", invalid="ignore"):
        places: Floats = start + width * np.log((share - before) / (inside - share))
    return places


def _chance(table: Floats, place: float) -> Floats:
    """Return each curve's chance of success at one place."""
    start, end, width, before, inside = table.T[:5]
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
    return np.array([_chances(share, place) for place in places], np.float32).T.copy()


class Posterior:
    """How likely each success curve is, given some runs. Their order does not matter."""

    def __init__(self, share: float, trials: Sequence[Observation], worth: float = 1) -> None:
        """`worth` is how much a run counts: less than 1 if runs share their luck."""
        self._share, self._family, self._trials = share, _family(share), trials
        likelihood = np.ones(len(self._family.table))
        for place, succeeded in sorted(trials):
            chances = _chances(share, place)
            likelihood *= chances if succeeded else 1 - chances
            likelihood /= likelihood.max()
        both = likelihood**worth * self._family.table[:, -2:].T
        self._usual: Floats = both[0] / both[0].sum()
        self._weights: Floats = both[1] / both[1].sum()

    def threshold(self) -> ThresholdEstimate:
        family, weights = self._family, self._weights
        by_status = np.bincount(family.status, weights, len(_STATUSES))
        status = _STATUSES[int(by_status.argmax())]
        is_slope, is_rising = np.isinf(family.table[:, 1]), family.table[:, 4] > family.table[:, 3]
        rises = bool(weights[is_slope & is_rising].sum() >= weights[is_slope & ~is_rising].sum())
        certainty = float(by_status.max())
        rise = self._reaches(0.25, rises), self._reaches(0.75, rises)
        if status != "found":
            return ThresholdEstimate(status, certainty, None, None, None, rises, rise)
        low, high = map(float, quantiles(family.crossing, weights, [_TAIL, 1 - _TAIL]))
        gap = gap_between(self._trials, rises)
        if gap:  # a sheer step could lie anywhere in it
            low, high = min(low, gap[0]), max(high, gap[1])
        middle = self._middle(family.crossing)
        ends = low if low >= 0 else None, high if high <= 1 else None
        return ThresholdEstimate(status, certainty, middle, *ends, rises, rise)

    def _middle(self, crossing: Floats) -> float:
        """Return the trimmed mean of where the curves cross, kept inside the range."""
        inner = quantiles(crossing, self._usual, np.linspace(0.1, 0.9, 17))
        return float(np.clip(inner.mean(), 0, 1))

    def _reaches(self, share: float, rises: bool) -> float | None:
        crossing = _crossing(self._family.table, share)
        is_inside = (crossing >= 0) & (crossing <= 1) & np.isinf(self._family.table[:, 1])
        if self._weights[is_inside].sum() < _SURE_OF_A_LEVEL:
            return None
        place = self._middle(crossing)
        return place if is_in_the_transition(self._trials, place, rises) else None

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
        kept = np.flatnonzero(weights > 1e-4 * weights.max())
        weights = weights[kept] / weights[kept].sum()
        starts = np.flatnonzero(np.diff(self._family.bins[kept], prepend=-1))
        totals = np.add.reduceat(weights, starts)
        successes = np.add.reduceat(table[kept] * weights[:, None].astype(np.float32), starts).T
        statuses = np.eye(len(_STATUSES))[self._family.status[kept[starts]]]
        return information(successes, totals) + information(successes @ statuses, totals @ statuses)


def _edges(trials: Sequence[Observation], rises: bool) -> tuple[float, float] | None:
    """Return the last place with the outcome of the low end, and the first with the other."""
    before = [place for place, succeeded in trials if succeeded != rises]
    after = [place for place, succeeded in trials if succeeded == rises]
    return (max(before), min(after)) if before and after else None


def gap_between(trials: Sequence[Observation], rises: bool) -> tuple[float, float] | None:
    """Return the stretch between the successes and the failures, if they do not overlap."""
    edges = _edges(trials, rises)
    return edges if edges and edges[0] < edges[1] else None


def is_in_the_transition(trials: Sequence[Observation], place: float, rises: bool) -> bool:
    """Return whether successes and failures mingle around a place."""
    below = sorted(at for at, _ in trials if at <= place)[-_NEIGHBOURS:]
    above = sorted(at for at, _ in trials if at > place)[:_NEIGHBOURS]
    first, last = min(below, default=place), max(above, default=place)
    near, whole = _edges([t for t in trials if first <= t[0] <= last], rises), _edges(trials, rises)
    if near is None or whole is None or near[0] < near[1]:
        return False
    return whole[1] - 1 / PLACES <= place <= whole[0] + 1 / PLACES


def information(successes: NDArray[np.floating], totals: Floats) -> Floats:
    """Return what a run at each place says about the bin. `successes` is [place, bin]."""
    given_bin = _entropy(successes / np.maximum(totals, 1e-30))
    gains: Floats = _entropy(successes.sum(axis=1)) - given_bin @ totals
    return gains


def _entropy(chance: NDArray[np.floating]) -> Floats:
    p = np.clip(chance.astype(np.float64), 1e-12, 1 - 1e-12)
    entropy: Floats = -p * np.log(p) - (1 - p) * np.log1p(-p)
    return entropy
