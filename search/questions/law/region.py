"""The laws that fit the runs nearly as well as the best does.

A quantity's range over them is its profile-likelihood interval. That follows the long, bent valley
in which a floor trades off against an exponent, and it holds where the true floor is 0. For given
exponents the law is linear, so the region is an ellipsoid for each point of a grid of exponents.
"""

import math
from functools import cache
from itertools import product

import numpy as np
from scipy import special

from gensweep.analysis.intervals import Floats
from gensweep.search.questions.law.fitting import EXPONENTS, LEAST_NOISE, Fit, predict, slopes

_GRID = {1: 241, 2: 31}  # points along each exponent, by the number of parameters
_ZOOMS = 8
_TAIL = 0.019  # under 2.5%, since a finite sample of the edge falls a little short of it
_CLEAR_MISFIT = 0.05  # the p-value below which configs scatter by more than their seeds explain


@cache
def _directions(count: int) -> Floats:
    """Return unit vectors that are spread evenly in 1, 2 or 3 dimensions."""
    if count == 1:
        return np.array([[-1.0], [1.0]])
    if count == 2:
        angles = np.linspace(0, math.tau, 32, endpoint=False)
        return np.column_stack([np.cos(angles), np.sin(angles)])
    heights, angles = np.linspace(-0.99, 0.99, 100), np.arange(100) * math.pi * (3 - 5**0.5)
    radii = np.sqrt(1 - heights**2)
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles), heights])


class Region:
    """`laws` has those on the edge of the 95% region, as [law, term]."""

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self._points, members = np.unique(fit.points, axis=0, return_inverse=True)
        self._counts = np.bincount(members.ravel())
        self._means = np.bincount(members.ravel(), fit.tamed) / self._counts
        self._within = float(((fit.tamed - self._means[members.ravel()]) ** 2).sum())
        self.noise, self.freedom = self._noise()
        """The standard deviation of the log of a run's value, and its degrees of freedom."""
        self.quantile = float(special.stdtrit(self.freedom, 1 - _TAIL))
        self.laws = self._edge()

    @property
    def chance_of_the_misfit(self) -> float:
        """The p-value of the configs' scatter about the law, given that of their seeds."""
        between = float(self._counts @ self._means**2)
        spare, repeats = len(self._points) - len(self._fit.law), int((self._counts - 1).sum())
        if spare < 1 or repeats < 1:
            return 1.0
        ratio = between / spare / max(self._within / repeats, LEAST_NOISE**2)
        return float(special.fdtrc(spare, repeats, ratio))

    def _noise(self) -> tuple[float, int]:
        squares, terms = float(self._counts @ self._means**2), len(self._fit.law)
        if self.chance_of_the_misfit < _CLEAR_MISFIT:  # then more seeds do not make it surer
            freedom = len(self._points) - terms
        else:
            squares, freedom = squares + self._within, len(self._fit.values) - terms
        return max(math.sqrt(squares / freedom), LEAST_NOISE), freedom

    def _edge(self) -> Floats:
        best, room = self._fit.law, (self.quantile * self.noise) ** 2
        limit = float(self._counts @ self._means**2) + room
        jacobian = slopes(best, self._fit.points)
        reach = 1.5 * np.sqrt(room * np.diag(np.linalg.pinv(jacobian.T @ jacobian))[2::2]) + 1e-9
        low, high = (best[2::2] - reach).clip(*EXPONENTS), (best[2::2] + reach).clip(*EXPONENTS)
        laws = best[None]
        for _ in range(_ZOOMS):
            count = _GRID[len(low)]
            grid = np.array(list(product(*np.geomspace(low, high, count).T)))
            slices = (self._slices(grid, limit, has_floor=has) for has in (True, False))
            laws = np.concatenate([best[None], *slices])
            least, most = laws[:, 2::2].min(0), laws[:, 2::2].max(0)
            step, span = (high / low) ** (1 / (count - 1)), high / low
            wanted_low = np.where(least <= low * 1.000001, low / span**2, least / step)
            wanted_high = np.where(most >= high / 1.000001, high * span**2, most * step)
            wanted_low, wanted_high = wanted_low.clip(*EXPONENTS), wanted_high.clip(*EXPONENTS)
            is_held = (wanted_low >= low / 1.000001) & (wanted_high <= high * 1.000001)
            if is_held.all() and (wanted_high / wanted_low >= span**0.6).all():
                break
            low, high = wanted_low, wanted_high
        return laws

    def _slices(self, exponents: Floats, limit: float, *, has_floor: bool) -> Floats:
        """Return laws on the edge for each row of exponents. No floor or scale is negative."""
        roots, fitted = np.sqrt(self._counts), predict(self._fit.law, self._points)
        powers = self._points ** -exponents[:, None]
        if has_floor:
            powers = np.concatenate([np.ones_like(powers[..., :1]), powers], axis=-1)
        target = roots * (1 + self._means)
        left, sizes, right = np.linalg.svd(powers * (roots / fitted)[:, None], full_matrices=False)
        projected = np.einsum("gpk,p->gk", left, target)
        room = limit - ((target - np.einsum("gpk,gk->gp", left, projected)) ** 2).sum(1)
        kept = room > 0
        around = np.sqrt(room[kept])[:, None, None] * _directions(powers.shape[-1])
        linear = (projected[kept, None] + around) / sizes[kept, None].clip(1e-12) @ right[kept]
        laws = np.zeros((*linear.shape[:2], len(self._fit.law)))
        laws[..., 0] = linear[..., 0] if has_floor else 0
        laws[..., 1::2], laws[..., 2::2] = linear[..., -exponents.shape[1] :], exponents[kept, None]
        possible: Floats = laws[(linear >= 0).all(-1)]
        return possible
