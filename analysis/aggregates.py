"""The interquartile mean and the mean rank of methods over datasets, with their intervals.

The intervals hold for these datasets, and say nothing about others.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special, stats

from gensweep.analysis.intervals import TAIL, Bounds, Estimate, Floats, undefined
from gensweep.analysis.text import ALL_EQUAL

_MOST_FOLDS = 20
_MOST_RANKED = 300  # with more methods, ranks get no interval


def interquartile_mean(table: Floats) -> float:
    """Return the mean of the middle half of all runs, as in Agarwal et al. 2021.

    `table` is [dataset, seed], with NaN where there is no run. Each dataset weighs the same.
    """
    present = ~np.isnan(table)
    weights = (present / present.sum(axis=1, keepdims=True))[present] * present.sum() / len(table)
    order = np.argsort(table[present])
    ends = np.concatenate([[0], np.cumsum(weights[order])])
    cut = len(order) // 4
    kept = np.diff(ends.clip(cut, len(order) - cut))
    return float(kept @ table[present][order] / kept.sum())


def interquartile_interval(tables: Sequence[Floats], bounds: Bounds | None) -> Estimate:
    """Return one method's interquartile mean, or that of the first less the second's.

    The interval is Student's, on a jackknife that leaves out each seed in turn.
    """

    def of(own: Sequence[Floats]) -> float:
        first, *others = map(interquartile_mean, own)
        return first - sum(others)

    seeds = np.flatnonzero(np.any([~np.isnan(table).all(axis=0) for table in tables], axis=0))
    folds = [seeds[start::_MOST_FOLDS] for start in range(min(len(seeds), _MOST_FOLDS))]
    estimate, fewest = of(tables), min(int((~np.isnan(t)).sum(axis=1).min()) for t in tables)
    replicates = []
    for fold in folds:
        rest = [np.delete(table, fold, axis=1) for table in tables]
        if any(np.isnan(table).all(axis=1).any() for table in rest):
            return undefined("a dataset has too few seeds", fewest, estimate)
        replicates.append(of(rest))
    error = float(np.std(replicates)) * math.sqrt(len(folds) - 1)
    if error <= 1e-14 * abs(estimate):
        return undefined(ALL_EQUAL, fewest, estimate)
    reach = float(special.stdtrit(len(folds) - 1, 1 - TAIL)) * error
    least, most = bounds if bounds and len(tables) == 1 else (-math.inf, math.inf)
    return Estimate(estimate, max(least, estimate - reach), min(most, estimate + reach), fewest)


def mean_ranks(costs: Floats) -> list[Estimate]:
    """Return each method's mean rank, where 1 is best. `costs` is [method, dataset, seed].

    The interval runs from the rank with every comparison that Welch's test leaves open decided for
    the method, to that with all of them decided against it.
    """
    means, sizes = np.nanmean(costs, axis=2), (~np.isnan(costs)).sum(axis=2)
    ranks, fewest = stats.rankdata(means, axis=0).mean(axis=1), sizes.min(axis=1)
    if sizes.min() < 2 or len(costs) > _MOST_RANKED:
        why = "a dataset has too few seeds" if sizes.min() < 2 else "there are too many methods"
        return [undefined(why, int(n), float(r)) for n, r in zip(fewest, ranks, strict=True)]
    parts = np.nanvar(costs, axis=2, ddof=1) / sizes
    variances, squares = parts[:, None] + parts, parts**2 / (sizes - 1)
    freedom = np.maximum(variances**2 / np.maximum(squares[:, None] + squares, 1e-300), 1)
    reach = special.stdtrit(freedom, 1 - TAIL) * np.sqrt(variances)
    is_beaten = means[:, None] - means > reach  # [method, rival, dataset]
    lows = 1 + is_beaten.sum(axis=1).mean(axis=1)
    highs = len(costs) - is_beaten.sum(axis=0).mean(axis=1)
    return [
        Estimate(float(rank), float(low), float(high), int(n))
        for rank, low, high, n in zip(ranks, lows, highs, fewest, strict=True)
    ]
