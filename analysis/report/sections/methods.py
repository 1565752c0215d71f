"""A paragraph for a paper's section on methods."""

from collections.abc import Iterator

from gensweep.analysis.report.blocks import Block
from gensweep.analysis.report.report_data import ReportData


def paragraph(subject: ReportData) -> Iterator[Block]:
    yield f"{subject.methods} {_intervals(subject)}".strip()


def _intervals(subject: ReportData) -> str:
    if subject.question.intervals:
        return subject.question.intervals
    if not subject.metrics:
        return ""
    runs, metric = subject.runs, subject.main_metric
    how = "paired by seed" if runs.has_shared_seeds else "unpaired, with Welch's intervals"
    paired = f"Differences are {how}, and not corrected for the number of comparisons."
    if runs.has_shared_seeds and runs.by_seed(metric).isna().any(axis=None):
        paired += " Where configs share few of their seeds, they are unpaired, by Welch's method."
    if not runs.ranges.get(metric):
        return f"Intervals are Student's 95% intervals over seeds. {paired}"
    cautious = (
        "a Bayesian bootstrap over seeds that allows for a seed at either end of the range, as "
        "where a model only sometimes generalizes"
    )
    if runs.rule.is_cautious:
        return f"The 95% intervals of {subject.label(metric)} come from {cautious}. {paired}"
    return (
        "Intervals are Student's 95% intervals over seeds, cut to the metric's range. A verdict "
        f"is called robust by {cautious}. That also judges seeds that are all equal. {paired}"
    )
