"""How the threshold of a mean scales: a line through the draws of each size's own threshold."""

from collections.abc import Mapping

import numpy as np

from gensweep.analysis.intervals import TAIL, Floats
from gensweep.search.questions.threshold.success_law import LEAST_BEND


class ScoreLaw:
    """Its exponent is the least-squares slope on log axes, which a bent law has too."""

    def __init__(self, thresholds: Mapping[float, Floats]) -> None:
        """`thresholds` has equally likely values for each of three or more sizes."""
        rng, sizes = np.random.default_rng(0), np.log(list(thresholds))
        draws = np.log([rng.permutation(own) for own in thresholds.values()])
        distances = sizes - (sizes.min() + sizes.max()) / 2
        terms = np.column_stack([np.ones(len(sizes)), distances, np.abs(distances) / 2])
        self._exponents = np.linalg.lstsq(terms[:, :2], draws)[0][1]
        self._bends = np.linalg.lstsq(terms, draws)[0][2]

    def exponent(self) -> tuple[float, float, float]:
        """Return the exponent and the ends of its 95% interval."""
        middle, low, high = np.quantile(self._exponents, [0.5, TAIL, 1 - TAIL])
        return float(middle), float(low), float(high)

    def certainty_of_bend(self) -> float:
        """Return how sure it is that there is a bend; 0 if the bend is too small to matter."""
        upward = float(np.mean(self._bends > 0))
        return abs(2 * upward - 1) if abs(np.median(self._bends)) >= LEAST_BEND else 0.0
