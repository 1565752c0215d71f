"""The coverage of the main table's intervals, on simulated datasets with skewed scores."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from statistics import fmean

import numpy as np
import pandas as pd
from scipy import stats

from gensweep.analysis.intervals import Floats
from gensweep.analysis.main_table import IQM, MEAN, RANK, MainTable
from gensweep.analysis.runs import Runs

SEEDS, METHODS, RESAMPLES = 3, 3, 1000


class Benchmark:
    """Three methods on some datasets. Each score is log-normal, with a log spread of 0.1 to 0.5."""

    def __init__(self, number: int, datasets: int) -> None:
        self.rng = np.random.default_rng([10, number, datasets])
        difficulty = self.rng.normal(0, 0.5, datasets)
        self._levels = difficulty + self.rng.normal(0, 0.3, (METHODS, datasets))
        self._spreads = self.rng.uniform(0.1, 0.5, (METHODS, datasets))

    def draw(self, seeds: int) -> Floats:
        """Return scores as [method, dataset, seed]."""
        return self._scores(self.rng.normal(size=(*self._levels.shape, seeds)))

    def population(self) -> Floats:
        """Return evenly spaced quantiles of the scores, in the same shape."""
        return self._scores(stats.norm.ppf((np.arange(2000) + 0.5) / 2000))

    def _scores(self, noise: Floats) -> Floats:
        scores: Floats = np.exp(self._levels[..., None] + self._spreads[..., None] * noise)
        return scores


# Each takes [..., method, dataset, seed], and speaks of the first method.
STATISTICS: dict[str, Callable[[Floats], Floats]] = {
    MEAN: lambda s: s[..., 0, :, :].mean(axis=(-2, -1)),
    IQM: lambda s: stats.trim_mean(s[..., 0, :, :].reshape(*s.shape[:-3], -1), 0.25, axis=-1),
    RANK: lambda s: stats.rankdata(-s.mean(axis=-1), axis=-2)[..., 0, :].mean(axis=-1),
    "unpaired difference": lambda s: (s[..., 0, :, :] - s[..., 1, :, :]).mean(axis=(-2, -1)),
}


def _table(scores: Floats, *, is_paired: bool) -> MainTable:
    cells = pd.MultiIndex.from_product(map(range, scores.shape), names=["method", "data", "seed"])
    frame = pd.DataFrame({"score": scores.ravel()}, cells).reset_index()
    runs = Runs.of(frame if is_paired else frame.drop(columns="seed"), ["method", "data"])
    return MainTable(runs, "score", ["method"], "data", "max")


def _our_intervals(scores: Floats) -> dict[str, tuple[float, float]]:
    columns = _table(scores, is_paired=True).columns[-3:]
    found = {name: cells[0].found for name, cells in columns if cells[0]}
    unpaired = _table(scores, is_paired=False)
    found["unpaired difference"] = unpaired.difference(0, 1, range(scores.shape[1]))
    return {name: (own.low, own.high) for name, own in found.items()}


def aggregates(numbers: range) -> Iterator[str]:
    for datasets in (4, 26):
        ours, theirs = defaultdict[str, list[bool]](list), defaultdict[str, list[bool]](list)
        for problem in (Benchmark(number, datasets) for number in numbers):
            scores, population = problem.draw(SEEDS), problem.population()
            picks = problem.rng.integers(SEEDS, size=(RESAMPLES, *scores.shape))
            resampled = np.take_along_axis(scores[None], picks, axis=-1)
            for name, (low, high) in _our_intervals(scores).items():
                truth = STATISTICS[name](population)
                ours[name].append(bool(low - 1e-9 <= truth <= high + 1e-9))
                ends = np.quantile(STATISTICS[name](resampled), [0.025, 0.975])
                theirs[name].append(bool(ends[0] - 1e-9 <= truth <= ends[1] + 1e-9))
        for name in STATISTICS:
            yield (
                f"{name}, {datasets} datasets, {len(numbers)} problems: coverage "
                f"{fmean(ours[name]):.1%}; percentile bootstrap {fmean(theirs[name]):.1%}"
            )
