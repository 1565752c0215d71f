"""The parallelism score (Bernardi et al. 2020, as used by del Rio et al. 2025)."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gensweep.analysis.factors import UndefinedMetricError, as_codes, check_samples

_CHUNK = 2048


def p_score(
    vectors: ArrayLike,
    factors: ArrayLike,
    factor: int,
    *,
    quadruples: int = 3500,
    draws: int = 20,
    seed: int = 0,
) -> float:
    """Does changing one factor move a vector the same way in every context? From −1 to 1.

    `vectors` is [sample, dimension] and `factors` [sample, factor]. A quadruple is two values
    a, b of column `factor` and two contexts c, d (the other columns) in which all four occur. The
    score is the mean cosine of r(b,c) − r(a,c) and r(b,d) − r(a,d), over `quadruples` drawn
    uniformly and `draws` choices of the four samples for each.

    Raises UndefinedMetricError if there is no quadruple, or every difference is zero.
    """
    points, labels = check_samples(vectors, factors)
    if not 0 <= factor < labels.shape[1]:
        raise ValueError(
            f"factor={factor} is no column of factors. Give 0 to {labels.shape[1] - 1}."
        )
    if min(quadruples, draws) < 1:
        raise ValueError(f"quadruples={quadruples} and draws={draws} must both be at least 1.")
    rng = np.random.default_rng(seed)
    values, contexts = labels[:, factor], as_codes(np.delete(labels, factor, axis=1))
    shape = (int(values.max()) + 1, int(contexts.max()) + 1)
    cell_of = values * shape[1] + contexts
    sizes = np.bincount(cell_of, minlength=shape[0] * shape[1])
    by_cell, starts = np.argsort(cell_of, kind="stable"), sizes.cumsum() - sizes

    a, b, c, d = _draw_quadruples(sizes.reshape(shape) > 0, quadruples, rng)
    cells = np.repeat(np.stack([a, b, a, b]) * shape[1] + np.stack([c, c, d, d]), draws, axis=1)
    samples = by_cell[starts[cells] + (rng.random(cells.shape) * sizes[cells]).astype(np.int64)]
    total, count = 0.0, 0
    for start in range(0, samples.shape[1], _CHUNK):
        ac, bc, ad, bd = points[samples[:, start : start + _CHUNK]]
        first, second = bc - ac, bd - ad
        lengths = np.sqrt(np.vecdot(first, first)) * np.sqrt(np.vecdot(second, second))
        moved = lengths > 0
        total += float((np.vecdot(first, second)[moved] / lengths[moved]).sum())
        count += int(moved.sum())
    if not count:
        raise UndefinedMetricError("the vectors do not change with the factor")
    return min(max(total / count, -1.0), 1.0)


def _draw_quadruples(
    occurs: NDArray[np.bool_], count: int, rng: np.random.Generator
) -> tuple[NDArray[np.int64], ...]:
    """Uniform draws of (a, b, c, d) from a [value, context] table, without listing them all."""
    if occurs.shape[0] > occurs.shape[1]:  # the table of pairs should be the smaller one
        c, d, a, b = _draw_quadruples(occurs.T, count, rng)
        return a, b, c, d
    table = occurs.astype(np.float64)
    shared = np.triu(table @ table.T, k=1)
    weights = (shared * (shared - 1)).ravel()
    if not weights.any():
        raise UndefinedMetricError("no two values of the factor occur in the same two contexts")
    a, b = np.divmod(rng.choice(len(weights), count, p=weights / weights.sum()), len(occurs))
    ranks = (occurs[a] & occurs[b]).cumsum(1, dtype=np.int32)
    first = rng.integers(0, ranks[:, -1])
    second = (first + rng.integers(1, ranks[:, -1])) % ranks[:, -1]
    return a, b, (ranks > first[:, None]).argmax(1), (ranks > second[:, None]).argmax(1)
