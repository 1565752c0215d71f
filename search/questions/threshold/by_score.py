"""Where the mean of a metric reaches a bound: a posterior over curves of the scores themselves.

A curve is offset + scale × shape(place). The shapes are logistic, of any middle and width, which
includes straight lines and the tails that a power law has on a log axis; and humps. Two accounts of
the runs compete, weighed by their evidence. In one, the scores scatter around the curve. In the
other, each seed lands in one of two groups, and the shape is the chance of the upper one.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations, product
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gensweep.analysis.conditions import Constraint
from gensweep.analysis.intervals import Floats
from gensweep.search.questions.threshold.curve import (
    PLACES,
    Status,
    ThresholdEstimate,
    explained_shares,
)

_STATUSES: tuple[Status, ...] = get_args(Status)
_FOUND, _BELOW, _ABOVE, _NOT_MONOTONE = range(4)
_GRID = np.linspace(0, 1, PLACES)
_DRAWS = 1200
_TAIL = 0.0125  # under 2.5%, which keeps the coverage at 95% for curves outside the family too
# Each width of a shape, as a part of the range, with its prior as a smooth curve and as a chance.
_WIDTHS = {
    0.006: (0.02, 0.06),
    0.012: (0.03, 0.1),
    0.025: (0.07, 0.18),
    0.04: (0.1, 0.2),
    0.06: (0.13, 0.2),
    0.09: (0.15, 0.14),
    0.13: (0.15, 0.08),
    0.2: (0.15, 0.04),
    0.3: (0.1, 0),
    0.5: (0.06, 0),
    1.2: (0.04, 0),
}
_HUMP_PRIOR, _TWO_GROUPS_PRIOR, _LAPSE = 0.03, 0.4, 0.005
# Scores are measured from the bound, in units of the farthest one.
_NOISES = np.geomspace(3e-4, 0.6, 14)
_SLACKS = np.array([0.02, 0.06, 0.2])  # a shape's misfit, as a part of the distance from the bound
_OFFSET_SPREAD, _SCALE_SPREAD = 1.0, 2.0
_POOLING = 4  # a place's own scatter is blended with so many runs' worth of the common one


class Score(NamedTuple):
    """One run's result. A negative seed is shared with no other run."""

    place: float
    value: float
    seed: int


class _Shapes(NamedTuple):
    chances: Floats
    """[shape, place]"""
    heights: Floats
    """The same, stretched to run from -1/2 to 1/2."""
    smooth_prior: Floats
    chance_prior: Floats


@cache
def _shapes() -> _Shapes:
    rows, priors = [], []
    for width, prior in _WIDTHS.items():
        reach = min(3 * width, 1.5)
        middles = np.linspace(-reach, 1 + reach, math.ceil(1.6 * (1 + 2 * reach) / width) + 4)
        rows += [special.expit((_GRID - middle) / width) for middle in middles]
        priors += [np.array(prior) * (1 - _HUMP_PRIOR) / len(middles)] * len(middles)
    edges = [(a, b) for a, b in combinations(np.linspace(0.05, 0.95, 16), 2) if b - a > 0.14]
    for (start, end), width in product(edges, (0.02, 0.05, 0.1)):
        rows.append(special.expit((_GRID - start) / width) - special.expit((_GRID - end) / width))
        priors.append(np.full(2, _HUMP_PRIOR / 3 / len(edges)))
    chances = np.array(rows)
    heights = (chances - chances.min(1, keepdims=True)) / np.ptp(chances, axis=1)[:, None] - 0.5
    return _Shapes(chances, heights, *np.array(priors).T)


def _at(curves: Floats, places: Sequence[float] | Floats) -> Floats:
    """Return curves on the grid as [curve, place]."""
    steps = np.clip(places, 0, 1) * (PLACES - 1)
    left = np.minimum(steps.astype(int), PLACES - 2)
    values: Floats = curves[:, left] + (curves[:, left + 1] - curves[:, left]) * (steps - left)
    return values


@dataclass(frozen=True)
class _Tally:
    """The runs, gathered by place. A margin is above 0 where the condition is met."""

    places: Floats
    margins: Floats
    """Each run's."""
    members: NDArray[np.intp]
    """Each run's index among the places."""

    @cached_property
    def counts(self) -> Floats:
        return np.bincount(self.members).astype(float)

    @cached_property
    def means(self) -> Floats:
        return np.bincount(self.members, self.margins) / self.counts


class _Draws(NamedTuple):
    """Equally likely mean curves, and the variance of one run about each, as [draw, place]."""

    curves: Floats
    noise: Floats


def _pick(log_weights: Floats, count: int) -> NDArray[np.intp]:
    shares = np.cumsum(special.softmax(log_weights.ravel()))
    levels: Floats = shares[-1] * (np.arange(count) + 0.5) / max(count, 1)
    return np.searchsorted(shares, levels)


class _Smooth:
    """The account in which scores scatter around the curve. Offset and scale integrate out."""

    def __init__(self, tally: _Tally) -> None:
        counts, means, shapes = tally.counts, tally.means, _shapes()
        self._noise, self._slack = np.array(list(product(_NOISES, _SLACKS))).T[:, :, None]
        squares = np.bincount(tally.members, (tally.margins - means[tally.members]) ** 2)
        prior, freedom = _POOLING * self._noise**2, _POOLING + counts - 1
        within = (
            special.gammaln(freedom / 2)
            - special.gammaln(_POOLING / 2)
            + (_POOLING * np.log(prior) - freedom * np.log(prior + squares)) / 2
            - ((counts - 1) * math.log(math.pi) + np.log(counts)) / 2
        )
        weights = 1 / ((prior + squares) / freedom / counts + (self._slack * means) ** 2)
        heights = _at(shapes.heights, tally.places).T
        # All that follows is [noise and slack, shape].
        self._total = weights.sum(1, keepdims=True) + _OFFSET_SPREAD**-2
        self._level = (weights @ means)[:, None] / self._total
        self._centre = weights @ heights / self._total
        self._spread = weights @ heights**2 - self._total * self._centre**2 + _SCALE_SPREAD**-2
        cross = (weights * means) @ heights - self._total * self._centre * self._level
        self._scale = cross / self._spread
        misfit = (weights @ means**2)[:, None] - self._total * self._level**2 - cross * self._scale
        volume = np.log(self._total * self._spread * (_OFFSET_SPREAD * _SCALE_SPREAD) ** 2)
        constant = (within + np.log(weights / math.tau) / 2).sum(1, keepdims=True)
        priors = np.log(shapes.smooth_prior / len(weights))
        self._log_weights = constant - (misfit + volume) / 2 + priors
        self.evidence = float(special.logsumexp(self._log_weights))

    def draw(self, count: int, rng: np.random.Generator) -> _Draws:
        row, shape = np.unravel_index(_pick(self._log_weights, count), self._log_weights.shape)
        scale = rng.normal(self._scale[row, shape], self._spread[row, shape] ** -0.5)
        level = rng.normal(self._level[row], self._total[row] ** -0.5)
        heights = _shapes().heights[shape] - self._centre[row, shape][:, None]
        curves = level + scale[:, None] * heights
        return _Draws(curves, self._noise[row] ** 2 + (self._slack[row] * curves) ** 2)


class _Group:
    """Scores that share one mean, with an unknown spread."""

    def __init__(self, margins: Floats) -> None:
        self._count, self._mean = len(margins), margins.mean()
        variances = _OFFSET_SPREAD**2 + _NOISES**2 / self._count
        self._log_weights = -0.5 * (
            (self._count - 1) * np.log(math.tau * _NOISES**2)
            + self._count * margins.var() / _NOISES**2
            + np.log(math.tau * variances * self._count)
            + self._mean**2 / variances
        )
        self.evidence = float(special.logsumexp(self._log_weights)) - math.log(len(_NOISES))

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return draws of its mean and of its variance, as columns."""
        noise = rng.permutation(_NOISES[_pick(self._log_weights, count)])[:, None]
        return rng.normal(self._mean, noise / math.sqrt(self._count)), noise**2


class _TwoGroups:
    """The account in which a seed lands on one side or the other of the widest gap."""

    def __init__(self, tally: _Tally) -> None:
        ordered, shapes = np.sort(tally.margins), _shapes()
        is_upper = tally.margins > ordered[np.diff(ordered).argmax()]
        self._groups = _Group(tally.margins[~is_upper]), _Group(tally.margins[is_upper])
        usable = shapes.chance_prior > 0
        chances = _LAPSE + (1 - 2 * _LAPSE) * shapes.chances[usable]
        self._chances = np.concatenate([chances, 1 - chances])
        there, upper = _at(self._chances, tally.places), np.bincount(tally.members, is_upper)
        self._log_weights = np.log(there) @ upper + np.log1p(-there) @ (tally.counts - upper)
        self._log_weights += np.log(np.tile(shapes.chance_prior[usable], 2) / 2)
        self.evidence = float(special.logsumexp(self._log_weights))
        self.evidence += sum(group.evidence for group in self._groups)

    def draw(self, count: int, rng: np.random.Generator) -> _Draws:
        chances = self._chances[_pick(self._log_weights, count)]
        (lower, below), (upper, above) = (group.draw(count, rng) for group in self._groups)
        within = below + (above - below) * chances
        between = chances * (1 - chances) * (upper - lower) ** 2
        return _Draws(lower + (upper - lower) * chances, within + between)


class MeanCurve:
    """How likely each curve of the mean is, given some runs. Their order does not matter."""

    def __init__(self, rule: Constraint, scores: Sequence[Score]) -> None:
        self._scores, self._bound = sorted(scores), rule.bound
        values = np.array([score.value for score in self._scores]) - rule.bound
        self._unit = float(np.abs(values).max(initial=0)) or 1.0
        if "<" in rule.operator:
            self._unit = -self._unit
        # Runs that are nearly at one place are gathered, so that thousands cost no more than a few.
        exact = np.array([score.place for score in self._scores])
        members = np.unique((exact * 4 * PLACES).round(), return_inverse=True)[1]
        places = np.bincount(members, exact) / np.bincount(members)
        self._tally = _Tally(places, values / self._unit, members)
        self.chance_of_two_groups = 0.0
        self._draws = self._draw() if len(places) else _Draws(*np.zeros((2, 1, PLACES)))

    def _draw(self) -> _Draws:
        rng, smooth = np.random.default_rng(0), _Smooth(self._tally)
        parts = []
        if np.ptp(self._tally.margins) > 0:
            split = _TwoGroups(self._tally)
            odds = split.evidence - smooth.evidence + special.logit(_TWO_GROUPS_PRIOR)
            self.chance_of_two_groups = float(special.expit(odds))
            parts.append(split.draw(round(_DRAWS * self.chance_of_two_groups), rng))
        parts.append(smooth.draw(_DRAWS - sum(len(part.curves) for part in parts), rng))
        curves, noise = map(np.concatenate, zip(*parts, strict=True))
        return _Draws(curves + self._luck_of_the_seeds(rng), noise)

    def _luck_of_the_seeds(self, rng: np.random.Generator) -> Floats | float:
        """Return draws of a shift that seeds on a grid have at every place near the bound."""
        tally, by_seed = self._tally, defaultdict[int, dict[int, float]](dict)
        for score, member, margin in zip(self._scores, tally.members, tally.margins, strict=True):
            if score.seed >= 0:
                by_seed[score.seed][member] = margin
        nearest = np.argsort(np.abs(tally.means))[:3]
        rows = [[own[m] for m in nearest] for own in by_seed.values() if own.keys() >= {*nearest}]
        if len(rows) < 2 or len(nearest) < 2:
            return 0.0
        shared = np.cov(np.array(rows).T)[np.triu_indices(len(nearest), 1)].mean()
        error = math.sqrt(max(shared, 0) / len(rows))
        return error * rng.standard_t(len(rows) - 1, (_DRAWS, 1))

    @cached_property
    def _outcomes(self) -> tuple[NDArray[np.intp], Floats, bool]:
        """Return each draw's status and crossing, and whether most rise.

        A draw that does not cross has its crossing at infinity, on the side where it would be.
        """
        curves = self._draws.curves
        is_met = curves >= 0
        changes = is_met[:, 1:] != is_met[:, :-1]
        count, step, rows = changes.sum(1), changes.argmax(1), np.arange(len(curves))
        status = np.select(
            [count > 1, count == 1, is_met[:, 0]], [_NOT_MONOTONE, _FOUND, _BELOW], _ABOVE
        )
        rises = bool(np.mean(curves[:, -1] >= curves[:, 0]) >= 0.5)
        left, right = curves[rows, step], curves[rows, step + 1]
        inside = (step + left / np.where(count > 0, left - right, 1)) / (PLACES - 1)
        outside = np.where(is_met[:, 0] == rises, -np.inf, np.inf)
        if not rises:  # a hump's falling edge is its last
            last = PLACES - 1.5 - changes[:, ::-1].argmax(1)
            inside = np.where(count > 1, last / (PLACES - 1), inside)
        return status, np.where(count > 0, inside, outside), rises

    @property
    def crossings(self) -> Floats:
        """Equally likely places of the threshold."""
        return self._outcomes[1]

    def threshold(self) -> ThresholdEstimate:
        statuses, crossings, rises = self._outcomes
        shares = np.bincount(statuses, minlength=len(_STATUSES)) / len(statuses)
        status, certainty = _STATUSES[int(shares.argmax())], float(shares.max())
        if len(self._tally.places) < 2:
            certainty = 0.0
        if status != "found":
            return ThresholdEstimate(status, certainty, None, None, None, rises)
        ends = np.quantile(crossings, [_TAIL, 1 - _TAIL], method="nearest")
        low, high = (float(end) if math.isfinite(end) else None for end in ends)
        inner = np.quantile(crossings.clip(0, 1), np.linspace(0.2, 0.8, 13))
        return ThresholdEstimate(status, certainty, float(inner.mean()), low, high, rises)

    def curve(self, places: Sequence[float]) -> Floats:
        return self._bound + self._unit * np.median(_at(self._draws.curves, places), axis=0)

    def gains(self, places: Sequence[float], pending: Sequence[float] = ()) -> Floats:
        if len(self._tally.places) < 2:  # the first runs are spread out
            taken = [-0.3, 1.3, *self._tally.places, *pending]
            distances: Floats = np.abs(np.subtract.outer(places, taken)).min(1)
            return distances
        statuses, crossings, _ = self._outcomes
        ranks = np.searchsorted(np.sort(crossings), crossings).astype(float)
        targets = np.column_stack([ranks, crossings.clip(-0.1, 1.1), statuses == _FOUND])
        every = [*pending, *places]
        noise = _at(self._draws.noise.mean(0, keepdims=True), every)[0]
        shares = explained_shares(targets, _at(self._draws.curves, every), noise, len(pending))
        doubt = 4 * targets[:, 2].var()
        gains: Floats = np.array([1, 1, doubt]) @ shares
        return gains
