"""DCI: disentanglement, completeness and informativeness (Eastwood and Williams 2018)."""

import warnings
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gensweep.analysis.factors import UndefinedMetricError, check_samples

ImportanceModel = Literal["forest", "boosting"]
_HELD_OUT = 0.2
_MIN_SAMPLES = 10


class DCI(NamedTuple):
    """Each from 0 to 1."""

    disentanglement: float
    completeness: float
    informativeness: float


def dci(
    vectors: ArrayLike, factors: ArrayLike, *, model: ImportanceModel = "forest", seed: int = 0
) -> DCI:
    """Fit a classifier for each column of `factors` [sample, factor] on `vectors` [sample, dim].

    Their feature importances give disentanglement and completeness; their mean accuracy on a
    held-out fifth of the samples is informativeness. `model` is a small random forest, or
    scikit-learn's default gradient boosting, which fits a hundred trees for every class.

    Raises UndefinedMetricError with fewer than 10 samples, a constant factor or constant vectors.
    """
    if model not in ("forest", "boosting"):
        raise ValueError(f"model={model!r} is unknown. Choose 'forest' or 'boosting'.")
    points, labels = check_samples(vectors, factors)
    if len(points) < _MIN_SAMPLES:
        raise UndefinedMetricError(f"there are fewer than {_MIN_SAMPLES} samples")
    order = np.random.default_rng(seed).permutation(len(points))
    held_out, fitted = np.split(order, [round(_HELD_OUT * len(order))])
    importances, accuracies = [], []
    for column, values in enumerate(labels.T):
        if len(np.unique(values[fitted])) < 2:
            raise UndefinedMetricError(f"factor {column} takes a single value")
        with warnings.catch_warnings():
            # With many colours there are few samples a class, which scikit-learn finds suspicious.
            warnings.filterwarnings("ignore", "The number of unique classes")
            classifier = _classifier(model, seed).fit(points[fitted], values[fitted])
        importances.append(np.nan_to_num(classifier.feature_importances_))
        accuracies.append(np.mean(classifier.predict(points[held_out]) == values[held_out]))
    return DCI(*dci_from_importance(np.stack(importances, axis=1)), float(np.mean(accuracies)))


def dci_from_importance(importance: ArrayLike) -> tuple[float, float]:
    """Disentanglement and completeness of a [dimension, factor] matrix of importances.

    Raises UndefinedMetricError if it is all zero, or has a single row or column.
    """
    matrix = np.abs(np.asarray(importance, np.float64))
    if matrix.ndim != 2 or not np.isfinite(matrix).all():
        raise ValueError(
            f"importance has shape {matrix.shape}. Give a 2-D array of finite numbers."
        )
    if min(matrix.shape) < 2:
        raise UndefinedMetricError("it takes at least two dimensions and two factors")
    if not matrix.any():
        raise UndefinedMetricError("no dimension matters to any factor")
    return _concentration(matrix), _concentration(matrix.T)


def _concentration(matrix: NDArray[np.float64]) -> float:
    """1 − each row's normalised entropy, weighted by the row's share of the total."""
    rows = matrix[matrix.any(1)]
    shares = rows / rows.sum(1, keepdims=True)
    entropy = -(shares * np.log(np.where(shares > 0, shares, 1))).sum(1) / np.log(rows.shape[1])
    return max(float(np.average(1 - entropy, weights=rows.sum(1))), 0.0)


def _classifier(model: ImportanceModel, seed: int) -> Any:
    from sklearn import ensemble  # slow to import

    if model == "boosting":
        return ensemble.GradientBoostingClassifier(random_state=seed)
    return ensemble.RandomForestClassifier(
        12, max_features=0.25, min_samples_leaf=3, random_state=seed
    )
