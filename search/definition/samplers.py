"""The samplers that a sweep can name. To add one of Optuna's, add a line to SAMPLERS."""

from collections.abc import Callable
from dataclasses import dataclass

from optuna import samplers

GRID = "grid"


@dataclass(frozen=True)
class SamplerKind:
    """One way to choose a sweep's configs."""

    words: str
    """What the report's Methods paragraph calls it."""
    build: Callable[[int, int], samplers.BaseSampler] | None = None
    """Returns the sampler, given a seed and the number of results to wait for. A grid has none."""
    repeats: int = 0
    """How often a sampler that learns from results may propose known configs before a random one
    is taken. It is 0 for a sampler that ignores results."""

    @property
    def is_adaptive(self) -> bool:
        return self.repeats > 0


SAMPLERS = {
    GRID: SamplerKind("a grid"),
    "random": SamplerKind("a random search", lambda seed, _: samplers.RandomSampler(seed=seed)),
    "qmc": SamplerKind(
        "a quasi-random search", lambda seed, _: samplers.QMCSampler(seed=seed, scramble=True)
    ),
    "tpe": SamplerKind(
        "a search by tree-structured Parzen estimators",
        lambda seed, startup: samplers.TPESampler(seed=seed, n_startup_trials=startup),
        repeats=8,
    ),
    "gp": SamplerKind(
        "a search by a Gaussian process",
        lambda seed, startup: samplers.GPSampler(seed=seed, n_startup_trials=startup),
        repeats=2,
    ),
}
