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
    paired = "Differences are paired by seed, and not corrected for the number of comparisons."
    if not subject.runs.ranges.get(subject.main_metric):
        return f"Intervals are Student's 95% intervals over seeds. {paired}"
    return (
        f"The 95% intervals of {subject.label(subject.main_metric)} come from a Bayesian bootstrap "
        "over seeds that allows for a seed at either end of its range, as where a model only "
        f"sometimes generalizes; more seeds narrow them. {paired}"
    )
