"""What the report says about one task of a sweep: the finding, its evidence, the detail."""

from gensweep.analysis.report.blocks import Block, Section
from gensweep.analysis.report.report_data import Blocks, ReportData
from gensweep.analysis.report.sections import (
    claims,
    effects,
    findings,
    mechanism,
    methods,
    search,
    soundness,
)


def chapter(subject: ReportData) -> tuple[list[Block], list[Section]]:
    """The blocks for the first screen, and the sections that follow."""
    parts: dict[str, Blocks]
    finding: Blocks
    closing: dict[str, Blocks] = {"Failures": soundness.failures, "Methods": methods.paragraph}
    if subject.question.finding:
        finding = subject.question.finding
        parts = {**subject.question.sections, "Fit": soundness.fit, **closing}
    elif not subject.metrics or not subject.ranked:
        finding, parts = findings.nothing_yet, closing
    else:
        finding = search.finding if subject.search.asks_for_the_best else findings.effect
        parts = {
            "Claims": claims.evidence,
            "Configs": effects.configs,
            "The search": search.evidence,
            "Effects": effects.evidence,
            "Measurements": effects.measurements,
            "Fit": soundness.fit,
            "Failures": soundness.failures,
            "Learning curves": soundness.curves,
            "Mechanism": mechanism.evidence,
            "Methods": methods.paragraph,
        }
    sections = (Section(title, list(part(subject))) for title, part in parts.items())
    opening = [*finding(subject), *claims.tally(subject), *soundness.cautions(subject)]
    return opening, [section for section in sections if section.blocks]
