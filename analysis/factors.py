"""The input that the geometry metrics share: vectors, and the factor values behind each."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


class UndefinedMetricError(ValueError):
    """The input is well formed, but the metric has no value on it. The message says why."""


def as_codes(labels: ArrayLike) -> NDArray[np.int64]:
    """One integer for each distinct label, or for each distinct row of labels."""
    array = np.asarray(labels)
    if array.ndim == 1:
        return np.unique(array, return_inverse=True)[1].astype(np.int64)
    codes = np.zeros(len(array), np.int64)
    for column in array.T:
        codes = as_codes(codes * len(array) + as_codes(column))
    return codes


def check_samples(
    vectors: ArrayLike, factors: ArrayLike
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Vectors [sample, dimension] and integer factors [sample, factor], or a clear error."""
    points, labels = np.asarray(vectors, np.float32), np.asarray(factors)
    if points.ndim != 2 or labels.ndim != 2 or len(points) != len(labels):
        raise ValueError(
            f"vectors has shape {points.shape} and factors {labels.shape}. "
            "Give both as 2-D arrays with one row for each sample."
        )
    if labels.shape[1] < 2:
        raise ValueError(f"factors has {labels.shape[1]} column(s). Give at least 2.")
    if not len(points):
        raise UndefinedMetricError("there are no samples")
    if not np.isfinite(points).all():
        raise UndefinedMetricError("some vectors are not finite")
    return points, np.stack([as_codes(column) for column in labels.T], axis=1)
