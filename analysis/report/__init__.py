"""The report's statistics, figure and page, on a DataFrame with a row for each run."""

from gensweep.analysis.report.effect_figures import plot_effect
from gensweep.analysis.report.page import write_report
from gensweep.analysis.statistics import correlations, effects, paired_differences
from gensweep.analysis.verdicts import check_claims

__all__ = [
    "check_claims",
    "correlations",
    "effects",
    "paired_differences",
    "plot_effect",
    "write_report",
]
