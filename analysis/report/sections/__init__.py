"""What the report says about one task of a sweep: the finding, its evidence, the detail."""

from gensweep.analysis.report.blocks import Block, Section
from gensweep.analysis.report.report_data import Blocks, ReportData
from gensweep.analysis.report.sections import (
    across,
    claims,
    effects,
    emergence,
    findings,
    mechanism,
    methods,
    search,
    soundness,
)


def chapter(subject: ReportData) -> tuple[list[Block], list[Section]]:
    """Return the blocks for the first screen, and the sections that follow."""
    has_means = bool(subject.ranked) and subject.compares_configs
    parts: dict[str, Blocks | None] = {
        "Claims": claims.evidence,
        **({"Differences": across.differences} if subject.main_table else {}),
        **subject.question.sections,
        "Emergence": emergence.evidence if has_means else None,
        "Configs": effects.configs if has_means else None,
        "The search": search.evidence if has_means and not subject.main_table else None,
        "Effects": effects.evidence if has_means else None,
        "Measurements": effects.measurements if has_means else None,
        "Fit": soundness.fit if subject.ranked else None,
        "Failures": soundness.failures,
        "Learning curves": soundness.curves if subject.ranked else None,
        "Mechanism": mechanism.evidence if has_means else None,
        "Methods": methods.paragraph,
    }
    sections = (
        Section(title, [*filter(None, part(subject))]) for title, part in parts.items() if part
    )
    opening = [*_finding(subject)(subject), *claims.tally(subject), *soundness.cautions(subject)]
    return opening, [section for section in sections if section.blocks]


def _finding(subject: ReportData) -> Blocks:
    if subject.question.finding:
        return subject.question.finding
    if not subject.ranked:
        return findings.nothing_yet
    if subject.main_table:
        return across.finding
    if subject.search.asks_for_the_best:
        return search.finding
    return emergence.finding if emergence.leads(subject) else findings.effect
