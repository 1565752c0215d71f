"""The report's chapter for a sweep that asks how much is enough."""

from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd

from gensweep.analysis.report.blocks import Block, FigureBlock, Note, TableBlock
from gensweep.analysis.report.report_data import QuestionReport, ReportData
from gensweep.analysis.text import format_estimate, format_value
from gensweep.search.questions.threshold import figures
from gensweep.search.questions.threshold.estimates import ThresholdRuns

_MOST_SENTENCES = 4


def chapter(fits: Sequence[ThresholdRuns]) -> QuestionReport:
    return QuestionReport(
        "a sequential search for a threshold",
        is_sampled=True,
        seeds="a fresh seed for each run",
        intervals="Each threshold and its 95% interval come from a Bayesian fit to the runs' "
        "successes.",
        finding=partial(_finding, fits),
        sections={"Thresholds": partial(_evidence, fits)},
    )


def _finding(fits: Sequence[ThresholdRuns], subject: ReportData) -> Iterator[Block]:
    asked, label = fits[0].settings, subject.label
    rule = asked.rule
    question = (
        f"At what value of “{label(asked.parameter)}” do {asked.share:.0%} of seeds "
        f"reach {label(rule.name)} {rule.operator} {rule.bound:g}?"
    )
    answers = [_answer(subject, fit) for fit in fits[:_MOST_SENTENCES]]
    yield Note(" ".join([question, *answers]), "finding", see="thresholds")
    yield label.meaning(rule.name)
    caption = (
        "Each dot is a run on a seed of its own, at the top if it succeeded. The line is the "
        "fitted chance of success, and the band the threshold's 95% interval. Runs crowd where "
        "they taught most."
    )
    if len(fits) > figures.MOST_PANELS:
        caption += f" These are the first {figures.MOST_PANELS} of {len(fits)}."
    yield FigureBlock("thresholds", caption, partial(figures.curves, fits))


def _answer(subject: ReportData, fit: ThresholdRuns) -> str:
    setting, found = subject.label.setting(fit.others), fit.in_words()
    lead = f"With {setting}:" if setting else "At" if found else ""
    return " ".join(filter(None, (lead, found, fit.note())))


def _evidence(fits: Sequence[ThresholdRuns], subject: ReportData) -> Iterator[Block]:
    asked, label, rows = fits[0].settings, subject.label, [fit.row() for fit in fits]
    table = pd.DataFrame(rows).drop(columns="task")
    unset = table.isna()
    shown = table.astype(object).map(format_value).mask(unset, "")
    for column in ("estimate", "low", "high", "at_25", "at_75"):
        shown[column] = [format_estimate(row[column]) for row in rows]
    shown = shown.loc[:, (shown != "").any()].rename(columns=lambda name: label(str(name)))
    caption = f"Thresholds of {label(asked.parameter)}, with 95% intervals."
    about = {"threshold of": asked.parameter, "metric": str(asked.rule)}
    yield TableBlock("thresholds", caption, table, shown, about)
    others = pd.DataFrame([fit.others for fit in fits])
    for other in map(str, others):
        if others[other].astype(str).nunique() > 1 and any(row["estimate"] for row in rows):
            caption = (
                f"The threshold against {label(other)}, with 95% intervals. One that was not found "
                "is left out, and a bar that reaches the range's end is open there."
            )
            draw = partial(figures.against, fits, other)
            yield FigureBlock(f"threshold-{other}", caption, draw)
