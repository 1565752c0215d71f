"""Which parameters a score depends on, where configs were not chosen in a balanced way."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.inspection import permutation_importance

from gensweep.analysis.factors import UndefinedMetricError
from gensweep.analysis.runs import levels

_FEWEST_CONFIGS = 8


class Importance(NamedTuple):
    """How much each parameter matters, and how far that can be trusted."""

    shares: "pd.Series[float]"
    """By parameter; they sum to 1."""
    explained: float
    """The forest's R² on configs that it did not see."""


def importance(configs: pd.DataFrame, score: "pd.Series[float]") -> Importance:
    """How much a random forest's fit suffers when each parameter is shuffled."""
    score = score.dropna()
    if len(score) < _FEWEST_CONFIGS or score.nunique() < 2:
        raise UndefinedMetricError(f"it takes {_FEWEST_CONFIGS} configs, whose scores differ")
    ranks = np.column_stack(
        [
            pd.Categorical(column, levels(column)).codes
            for _, column in configs.loc[score.index].items()
        ]
    )
    score = score / score.abs().max()  # the forest squares it
    forest = RandomForestRegressor(100, oob_score=True, random_state=0).fit(ranks, score)
    losses = permutation_importance(forest, ranks, score, random_state=0).importances_mean.clip(0)
    return Importance(pd.Series(losses / (losses.sum() or 1), configs.columns), forest.oob_score_)
