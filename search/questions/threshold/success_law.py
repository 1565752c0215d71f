"""How a threshold scales: a posterior over power laws that may bend, and where to test next.

A run at the value x of the parameter and the size s succeeds with the chance
logistic((ln x − middle(s)) / spread), or its mirror image. With v the distance of ln s from the
centre of the sizes, middle = level + exponent × v + bend × (|v| − its mean) / 2. So the bend is how
much the exponent differs between the smaller sizes and the larger, and is 0 in a true power law.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from gensweep.analysis.intervals import Floats
from gensweep.search.questions.threshold.curve import explained_shares, quantiles

Point = tuple[float, float]  # a value of the parameter, and a size

_LAPSE = 0.005  # the chance of the unexpected outcome, however far from the threshold
_DRAWS, _MOST_ROUNDS, _FREEDOM = 2048, 12, 6
_ENOUGH_DRAWS, _FEWEST_DRAWS = 0.25 * _DRAWS, 0.08 * _DRAWS  # effective ones
_DRAWS_TO_CHOOSE = 400
LEAST_BEND = 0.1
_WEIGHT_OF_BENDS = 2.0  # beside the exponent's, in choosing a run
_DOUBTFUL = 1.7  # standard deviations of a bend from none


@cache
def _draws() -> tuple[Floats, Floats]:
    """Return fixed draws from a t distribution in four dimensions, and their log densities."""
    rng = np.random.default_rng(0)
    half = rng.normal(size=(_DRAWS // 2, 4)) / np.sqrt(
        rng.chisquare(_FREEDOM, (_DRAWS // 2, 1)) / _FREEDOM
    )
    draws = np.concatenate([half, -half])
    return draws, -(_FREEDOM + 4) / 2 * np.log1p((draws**2).sum(1) / _FREEDOM)


def _normalised(log_weights: Floats) -> Floats:
    weights: Floats = special.softmax(log_weights)
    return weights


def _effective(log_weights: Floats) -> float:
    return float(1 / (_normalised(log_weights) ** 2).sum())


class SuccessLaw:
    """Weighted draws of level, exponent, bend and log spread, given some runs."""

    def __init__(
        self,
        values: tuple[float, float],
        sizes: Sequence[float],
        trials: Sequence[tuple[Point, bool]],
        worth: float = 1,
    ) -> None:
        """`values` are the ends of the parameter's range. `worth` is how much a run counts."""
        span, size_span = math.log(values[1] / values[0]), math.log(max(sizes) / min(sizes))
        self._centre, self._reach = math.log(min(sizes) * max(sizes)) / 2, size_span / 2
        self._trials, self._worth = sorted(trials), worth
        # The prior is wide: the threshold may lie anywhere in the range, at any of the sizes.
        self._mean = np.array([math.log(values[0]) + span / 2, 0, 0, math.log(0.06 * span)])
        self._deviation = np.array([0.35 * span, 0.6 * span / size_span, span / size_span, 0.9])
        laws, log_weights = zip(self._sample(1), self._sample(-1), strict=True)
        self._laws, self._signs = np.concatenate(laws), np.repeat([1, -1], _DRAWS)
        self._weights = _normalised(np.concatenate(log_weights))

    def _sample(self, sign: int) -> tuple[Floats, Floats]:
        """Return draws and their log weights, by adaptive importance sampling."""
        (draws, densities), mean, root = _draws(), self._mean, np.diag(self._deviation)
        points = [point for point, _ in self._trials]
        won = np.array([won for _, won in self._trials], bool)
        for _ in range(_MOST_ROUNDS):
            laws = mean + draws @ root.T
            chances = self._chances(laws, sign, points)
            likelihood = np.log(np.where(won, chances, 1 - chances)).sum(1, dtype=np.float64)
            prior = -(((laws - self._mean) / self._deviation) ** 2).sum(1) / 2
            proposal = densities - np.log(np.diag(root)).sum()
            eased = log_weights = self._worth * likelihood + prior - proposal
            if _effective(log_weights) >= _ENOUGH_DRAWS:
                break
            while _effective(eased) < _FEWEST_DRAWS:
                eased = 0.7 * eased
            mean = _normalised(eased) @ laws
            root = np.linalg.cholesky(np.cov(laws.T, aweights=_normalised(eased)))
        return laws, log_weights

    def _middles(self, laws: Floats, sizes: ArrayLike) -> Floats:
        v = np.log(np.asarray(sizes, float)) - self._centre
        middles: Floats = laws[:, :3] @ np.array(
            [np.ones_like(v), v, (abs(v) - self._reach / 2) / 2]
        )
        return middles

    def _chances(self, laws: Floats, signs: ArrayLike, points: Sequence[Point]) -> Floats:
        """Return the chance of success as [law, point]."""
        values, sizes = np.reshape(points, (-1, 2)).T
        slopes = np.asarray(signs) * np.exp(-laws[:, 3].clip(-12, 12))
        above = (np.log(values) - self._middles(laws, sizes)) * slopes[:, None]
        chances: Floats = 0.5 + (0.5 - _LAPSE) * np.tanh(above.astype(np.float32) / 2)
        return chances

    def _summary(self, values: Floats) -> tuple[float, float, float]:
        low, high = quantiles(values, self._weights, [0.025, 0.975])
        return float(self._weights @ values), float(low), float(high)

    @property
    def rises(self) -> bool:
        return bool(self._weights @ self._signs > 0)

    def exponent(self) -> tuple[float, float, float]:
        """Return the exponent and the ends of its 95% interval."""
        return self._summary(self._laws[:, 1])

    def threshold(self, size: float, share: float) -> tuple[float, float, float]:
        """Return the value at which that share succeeds, and the ends of its 95% interval."""
        beyond = self._signs * np.exp(self._laws[:, 3].clip(-12, 3)) * special.logit(share)
        estimate, low, high = np.exp(
            self._summary(self._middles(self._laws, [size])[:, 0] + beyond)
        )
        return float(estimate), float(low), float(high)

    def chances(self, points: Sequence[Point]) -> Floats:
        """Return the expected chance of success at each point."""
        chances: Floats = self._chances(*self._few(), points).mean(0)
        return chances

    def certainty_of_bend(self) -> float:
        """Return how sure the bend's direction is; 0 if the bend is too small to matter."""
        bends = self._laws[:, 2]
        upward = float(self._weights[bends > 0].sum())
        return max(upward, 1 - upward) if abs(self._weights @ bends) >= LEAST_BEND else 0.0

    def _few(self) -> tuple[Floats, Floats]:
        """Return some draws of equal weight, with their signs."""
        levels = (np.arange(_DRAWS_TO_CHOOSE) + 0.5) / _DRAWS_TO_CHOOSE
        kept = np.searchsorted(np.cumsum(self._weights), levels)
        return self._laws[kept], self._signs[kept].astype(float)

    def gains(self, points: Sequence[Point], pending: Sequence[Point]) -> Floats:
        """Return what share of the doubt about the law a run at each point should remove."""
        laws, signs = self._few()
        chances = self._chances(laws, signs, [*pending, *points]).astype(np.float64)
        noise = (chances * (1 - chances)).mean(0)
        shares = explained_shares(laws[:, :3], chances, noise, len(pending))
        # A bend deserves runs while it is in doubt, and few once it is plain or plainly absent.
        deviations = abs(laws[:, 2].mean()) / max(laws[:, 2].std(), 1e-12)
        doubt = math.exp(-((deviations - _DOUBTFUL) ** 2))
        gains: Floats = np.array([0.1, 1, 0.5 + _WEIGHT_OF_BENDS * doubt]) @ shares
        return gains
