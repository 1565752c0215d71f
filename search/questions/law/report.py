"""The report's chapter for a sweep that fits a law of a loss."""

from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd

from gensweep.analysis.report.blocks import Block, FigureBlock, Note, TableBlock
from gensweep.analysis.report.report_data import QuestionReport, ReportData
from gensweep.analysis.text import format_estimate, format_value
from gensweep.search.questions.answer import Row
from gensweep.search.questions.law.estimates import LawRuns
from gensweep.search.questions.law.figure import law_figure

_MOST_ON_THE_FIRST_SCREEN, _MOST_FIGURES = 4, 12


def chapter(groups: Sequence[LawRuns]) -> QuestionReport:
    return QuestionReport(
        method="The law minimises a Huber loss of the runs' log residuals, from several starts. "
        "Its 95% intervals are profile-likelihood intervals.",
        finding=partial(_finding, groups),
        sections={"The law": partial(_evidence, groups)},
    )


def _led(subject: ReportData, group: LawRuns, sentence: str) -> str:
    setting = subject.label.setting(group.others)
    return f"With {setting}: {sentence}" if setting else sentence


def _figures(groups: Sequence[LawRuns], subject: ReportData) -> list[FigureBlock]:
    blocks = []
    for number, group in enumerate([group for group in groups if group.law][:_MOST_FIGURES], 1):
        caption = "Each dot is a run. The lines are the fitted law, with its 95% band."
        if group.settings.predict:
            caption += " Diamonds are its predictions."
        name = "law" if number == 1 else f"law-{number}"
        blocks.append(FigureBlock(name, _led(subject, group, caption), partial(law_figure, group)))
    return blocks


def _finding(groups: Sequence[LawRuns], subject: ReportData) -> Iterator[Block]:
    for group in groups[:_MOST_ON_THE_FIRST_SCREEN]:
        yield Note(_led(subject, group, group.headline()), "finding", see="law-terms")
    yield from _figures(groups, subject)[:1]


def _evidence(groups: Sequence[LawRuns], subject: ReportData) -> Iterator[Block]:
    terms = [row for group in groups for row in group.term_rows()]
    yield _table("law-terms", "The terms of floor + Σ scale × value^−exponent.", terms)
    predictions = [row for group in groups for row in group.prediction_rows()]
    if predictions:
        yield _table("law-predictions", "What the law predicts.", predictions)
    for group in groups[:_MOST_FIGURES]:
        yield _led(subject, group, " ".join(group.details()) or group.headline())
    yield from _figures(groups, subject)[1:]


def _table(name: str, caption: str, rows: list[Row]) -> TableBlock:
    table = pd.DataFrame(rows).drop(columns="task")
    shown = table.astype(object).map(format_value).mask(table.isna(), "")
    for column in ("estimate", "low", "high"):
        shown[column] = [format_estimate(row[column]) for row in rows]
    shown["status"] = shown["status"].str.replace("_", " ")
    caption += " “low” and “high” end each 95% interval."
    return TableBlock(name, caption, table, shown, {"interval": "95% profile likelihood"})
