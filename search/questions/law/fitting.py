"""Fitting floor + Σ scale × value^−exponent to runs, by a Huber loss of the log residuals.

A law is an array: the floor, and then each parameter's scale and exponent.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product

import numpy as np
from scipy import optimize, special

from gensweep.analysis.intervals import Floats

EXPONENTS = 0.005, 4.0  # the least and the greatest that are considered
LEAST_NOISE = 1e-6
_START_EXPONENTS = (0.03, 0.1, 0.2, 0.35, 0.6, 1.0, 2.0)
_ROUNDS = 6


def predict(laws: Floats, points: Floats) -> Floats:
    """Return the metric as [..., point]. `laws` is [..., term], `points` [point, parameter]."""
    scales, exponents = laws[..., None, 1::2], laws[..., None, 2::2]
    values: Floats = laws[..., :1] + (scales * points**-exponents).sum(-1)
    return values


def slopes(law: Floats, points: Floats) -> Floats:
    """Return how the log of the metric changes with each term, as [point, term]."""
    powers = points ** -law[2::2]
    columns = np.ones((len(points), len(law)))
    columns[:, 1::2], columns[:, 2::2] = powers, -law[1::2] * powers * np.log(points)
    relative: Floats = columns / predict(law, points)[:, None]
    return relative


@dataclass(frozen=True)
class Fit:
    """The best law for some runs. Points and values should be scaled to lie around 1."""

    points: Floats
    values: Floats
    law: Floats
    cutoff: float
    """The log residual beyond which a run pulls no harder."""

    @cached_property
    def residuals(self) -> Floats:
        residuals: Floats = np.log(self.values / predict(self.law, self.points))
        return residuals

    @cached_property
    def tamed(self) -> Floats:
        """Huber's pseudo-residuals, to which the formulas of least squares apply."""
        inside = max(float(np.mean(np.abs(self.residuals) <= self.cutoff)), 0.5)
        tamed: Floats = self.residuals.clip(-self.cutoff, self.cutoff) / inside
        return tamed

    def without(self, run: int) -> "Fit":
        points, values = np.delete(self.points, run, 0), np.delete(self.values, run)
        return Fit(points, values, _solve(self.law, points, values, self.cutoff).x, self.cutoff)


def fit(points: Floats, values: Floats) -> Fit:
    """Return the best law from many starts. It needs more runs than a law has terms."""
    solved = (_solve(start, points, values, None) for start in _starts(points, values))
    law = min(solved, key=lambda result: float(result.cost)).x
    spare, cutoff = len(values) - len(law), math.inf
    # A run pulls no harder beyond two standard deviations, or more while those are uncertain.
    deviations = float(special.stdtrit(spare / 2, 0.975))
    for _ in range(_ROUNDS):
        # A fit can pass through as many runs as it has terms, so the closest say little of noise.
        sizes = np.sort(np.abs(np.log(values / predict(law, points))))
        noise = max(1.4826 * float(np.median(sizes[-spare:])), LEAST_NOISE)
        if deviations * noise > 0.9 * cutoff:
            break
        cutoff = deviations * noise
        if sizes[-1] > cutoff:
            law = _solve(law, points, values, cutoff).x
    return Fit(points, values, law, cutoff)


def _starts(points: Floats, values: Floats) -> list[Floats]:
    """Return the few best laws on a grid of exponents, no two of which are neighbours."""
    found = {}
    for cell in product(range(len(_START_EXPONENTS)), repeat=points.shape[1]):
        exponents = np.take(_START_EXPONENTS, cell)
        columns = np.column_stack([np.ones(len(values)), points**-exponents]) / values[:, None]
        linear, misfit = optimize.nnls(columns, np.ones(len(values)))
        law = np.empty(1 + 2 * len(cell))
        law[0], law[1::2], law[2::2] = linear[0], linear[1:], exponents
        found[cell] = misfit, law
    kept: list[tuple[int, ...]] = []
    for cell in sorted(found, key=lambda cell: found[cell][0]):
        if all(math.dist(cell, other) > 1.5 for other in kept):
            kept.append(cell)
    return [found[cell][1] for cell in kept[:4]]


def _solve(
    start: Floats, points: Floats, values: Floats, cutoff: float | None
) -> optimize.OptimizeResult:
    least, most = np.zeros(len(start)), np.full(len(start), np.inf)
    least[1::2], least[2::2], most[2::2] = 1e-12, *EXPONENTS

    def misses(law: Floats) -> Floats:
        logs: Floats = np.log(predict(law, points) / values)
        return logs

    return optimize.least_squares(
        misses,
        start.clip(least + 1e-9, most - 1e-9),
        partial(slopes, points=points),
        bounds=(least, most),
        x_scale="jac",
        loss="linear" if cutoff is None else "huber",
        f_scale=cutoff or 1.0,
        gtol=1e-12,
        max_nfev=300,
    )
