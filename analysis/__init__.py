"""Geometry metrics on plain arrays, for use on any model's representations."""

from gensweep.analysis.disentanglement import DCI, dci, dci_from_importance
from gensweep.analysis.factors import UndefinedMetricError
from gensweep.analysis.information import nmi
from gensweep.analysis.parallelism import p_score

__all__ = ["DCI", "UndefinedMetricError", "dci", "dci_from_importance", "nmi", "p_score"]
