"""What configs truly score, judged from noisy runs of them and of their neighbours.

It is a Gaussian process over the parameters, with one noise term for each run and one that all
runs of a seed share. Without the latter, a config would look worse for having met a bad seed.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize

from gensweep.analysis.magnitude import clamp_huge

Floats = NDArray[np.float64]

# The logarithms of the settings have normal priors. Scores are standardised first.
_USUAL_LENGTH = 0.6  # as a part of a parameter's range
_USUAL_VARIANCES = (1.0, 0.15, 0.02)  # of the configs, of a run, of a seed
_SPREADS = (1.0, 1.5, 1.5)


@dataclass(frozen=True)
class Belief:
    """A normal distribution over the configs' true costs."""

    means: Floats
    covariance: Floats

    def among(self, places: Sequence[int]) -> "Belief":
        return Belief(self.means[list(places)], self.covariance[np.ix_(places, places)])

    def chances_of_being_best(self, draws: int = 2000) -> Floats:
        variances, axes = np.linalg.eigh(self.covariance)
        noise = np.random.default_rng(0).normal(size=(draws, len(self.means)))
        worlds = self.means + (noise * np.sqrt(variances.clip(min=0))) @ axes.T
        return np.bincount(worlds.argmin(axis=1), minlength=len(self.means)) / draws


def fit_gp(configs: Sequence[Mapping[str, Any]], costs: Sequence[Mapping[int, float]]) -> Belief:
    """`configs` are parameter values, and `costs` each one's results by seed. Less is better."""
    owners = np.array([place for place, by_seed in enumerate(costs) for _ in by_seed])
    seeds = np.array([seed for by_seed in costs for seed in by_seed])
    values = np.array([cost for by_seed in costs for cost in by_seed.values()])
    size = np.abs(values).max() or 1.0
    centre, spread = (values / size).mean(), (values / size).std() or 1.0
    model = _Model(_distances(configs), owners, seeds, (values / size - centre) / spread)
    found = optimize.minimize(
        model.loss, model.usual, jac=True, method="L-BFGS-B", bounds=model.bounds, tol=1e-4
    )
    means, covariance = model.predict(found.x)
    unit = clamp_huge(size * spread)
    return Belief((means + centre / spread) * unit, covariance * unit**2)


def _distances(configs: Sequence[Mapping[str, Any]]) -> Floats:
    """Squared, as [parameter, config, config]. Numbers count by rank; other values just differ."""
    tables = []
    for name in dict.fromkeys(name for config in configs for name in config):
        values = [config.get(name) for config in configs]
        if all(type(value) in (int, float) for value in values):
            ranks = np.unique(np.array(values, np.float64), return_inverse=True)[1]
            tables.append((np.subtract.outer(ranks, ranks) / max(ranks.max(), 1)) ** 2)
        else:
            labels = np.array([json.dumps(value, sort_keys=True) for value in values])
            tables.append(0.5 * (labels[:, None] != labels))
    return np.array(tables).reshape(len(tables), len(configs), len(configs))


class _Model:
    """The process, with a Matérn 5/2 kernel. Settings are logarithms of lengths and variances."""

    def __init__(
        self, distances: Floats, owners: NDArray[np.int64], seeds: NDArray[np.int64], y: Floats
    ) -> None:
        self._distances, self._owners, self._y = distances, owners, y
        self._same_seed = (seeds[:, None] == seeds).astype(np.float64)
        self.usual = np.log([*[_USUAL_LENGTH] * len(distances), *_USUAL_VARIANCES])
        self._spreads = np.array([*[1.0] * len(distances), *_SPREADS])
        self.bounds = [(usual - 7, usual + 4) for usual in self.usual]

    def _kernels(self, settings: Floats) -> tuple[Floats, Floats]:
        """Between configs: the covariance, and its derivative by each length's logarithm."""
        scaled = self._distances / np.exp(2 * settings[:-3])[:, None, None]
        r = np.sqrt(5 * scaled.sum(axis=0))
        decay = np.exp(settings[-3] - r)
        return (1 + r + r**2 / 3) * decay, 5 / 3 * (1 + r) * decay * scaled

    def _of_runs(self, between_configs: Floats, settings: Floats) -> tuple[Floats, Floats, Floats]:
        """The three parts of the covariance between runs."""
        by_config = between_configs[np.ix_(self._owners, self._owners)]
        by_run, by_seed = np.exp(settings[-2:])
        return by_config, by_run * np.eye(len(self._y)), by_seed * self._same_seed

    def loss(self, settings: Floats) -> tuple[float, Floats]:
        """The negative log posterior, and its gradient."""
        kernel, by_length = self._kernels(settings)
        parts = self._of_runs(kernel, settings)
        factor = linalg.cho_factor(np.sum(parts, axis=0))
        inverse = linalg.cho_solve(factor, np.eye(len(self._y)))
        fitted, surprise = inverse @ self._y, (settings - self.usual) / self._spreads
        loss = self._y @ fitted / 2 + np.log(factor[0].diagonal()).sum() + surprise @ surprise / 2
        pull = (inverse - np.outer(fitted, fitted)) / 2
        owned = np.eye(len(kernel))[self._owners]
        gradient = [
            *(by_length * (owned.T @ pull @ owned)).sum(axis=(1, 2)),
            *((pull * part).sum() for part in parts),
        ]
        return float(loss), np.array(gradient) + surprise / self._spreads

    def predict(self, settings: Floats) -> tuple[Floats, Floats]:
        kernel, _ = self._kernels(settings)
        factor = linalg.cho_factor(np.sum(self._of_runs(kernel, settings), axis=0))
        gain = linalg.cho_solve(factor, kernel[self._owners]).T
        return gain @ self._y, kernel - gain @ kernel[self._owners]
