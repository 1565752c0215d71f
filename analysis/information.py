"""How much one attribute of the data gives away about another."""

import numpy as np
from numpy.typing import ArrayLike

from gensweep.analysis.factors import UndefinedMetricError


def nmi(first: ArrayLike, second: ArrayLike) -> float:
    """Mutual information of two label arrays over the mean of their entropies, from 0 to 1.

    Raises UndefinedMetricError if either takes fewer than two values.
    """
    from sklearn.metrics import normalized_mutual_info_score  # slow to import

    a, b = np.asarray(first), np.asarray(second)
    if a.ndim != 1 or a.shape != b.shape:
        raise ValueError(f"The labels have shapes {a.shape} and {b.shape}. Give two equal 1-D.")
    if min(len(np.unique(a)), len(np.unique(b))) < 2:
        raise UndefinedMetricError("an attribute takes fewer than two values")
    return float(normalized_mutual_info_score(a, b, average_method="arithmetic"))
