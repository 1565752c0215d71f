"""The report's statistics, figure and page, on a DataFrame with a row for each run."""

from gensweep.analysis.report.frames import (
    check_claims,
    correlations,
    effects,
    paired_differences,
    plot_effect,
    write_report,
)

__all__ = [
    "check_claims",
    "correlations",
    "effects",
    "paired_differences",
    "plot_effect",
    "write_report",
]
