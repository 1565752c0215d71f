"""A paragraph for a paper's section on methods."""

from collections.abc import Iterator

from gensweep.analysis.report.blocks import Block
from gensweep.analysis.report.subject import Subject


def paragraph(subject: Subject) -> Iterator[Block]:
    yield f"{subject.methods} {_intervals(subject)}".strip()


def _intervals(subject: Subject) -> str:
    if subject.thresholds:
        return (
            "Each threshold and its 95% interval come from a Bayesian fit to the runs' successes."
        )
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
