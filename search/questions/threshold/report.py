"""The report's chapter for a sweep that asks how much is enough."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from gensweep.analysis.report.blocks import Block, FigureBlock, Note, TableBlock
from gensweep.analysis.report.report_data import QuestionReport, ReportData
from gensweep.analysis.text import format_estimate, format_value
from gensweep.search.definition.space import are_numbers
from gensweep.search.questions.answer import Row
from gensweep.search.questions.threshold import figures
from gensweep.search.questions.threshold.estimates import ThresholdRuns, advice_on_the_kind
from gensweep.search.questions.threshold.phase_diagram import phase_diagram
from gensweep.search.questions.threshold.scaling import Scaling, along
from gensweep.search.questions.threshold.settings import ThresholdSettings

_MOST_SENTENCES = 4


def chapter(
    fits: Sequence[ThresholdRuns], laws: Sequence[Scaling], *, is_grid: bool
) -> QuestionReport:
    method = "Each threshold and its 95% interval come from a Bayesian fit to the runs' successes."
    if fits and fits[0].settings.reaches:
        method = (
            "Each threshold and its 95% interval come from a Bayesian average over smooth curves "
            "of the runs' scores, which also allows for seeds that fall in two groups."
        )
        if laws:
            method += " The exponent is the least-squares slope of the thresholds on log axes."
    elif laws:
        method += (
            f" One logistic model of all runs made it a power of {laws[0].size}, with a term for a "
            "bend; where that term was clear, each threshold was fitted by itself."
        )
    return QuestionReport(
        "a grid" if is_grid else "a sequential search for a threshold",
        is_sampled=not is_grid,
        seeds="a fresh seed for each run",
        intervals=method
        + (" Means have intervals over seeds, as their captions say." if is_grid else ""),
        finding=partial(_finding, fits, laws),
        sections={"Thresholds": partial(_evidence, fits, laws)},
    )


def _numeric_others(fits: Sequence[ThresholdRuns]) -> list[str]:
    """Return the parameters that a phase diagram can go along, that of a law first."""
    names = dict.fromkeys([fits[0].settings.scales_with or "", *fits[0].others])
    return [
        name
        for name in names
        if are_numbers([fit.others.get(name) for fit in fits])
        and any(fit.trials for fit in fits)
        and all(len(own) > 1 for own in along(fits, name))
    ]


def _finding(
    fits: Sequence[ThresholdRuns], laws: Sequence[Scaling], subject: ReportData
) -> Iterator[Block]:
    asked, label = fits[0].settings, subject.label
    rule, others = asked.rule, _numeric_others(fits)
    question = f"What is the value of “{label(asked.parameter)}” at which {asked.aim(label)}?"
    if laws:
        answers = [_led(subject, law.others, law.in_words()) for law in laws[:_MOST_SENTENCES]]
    elif len(fits) == 1:
        answers = [_answer(subject, fits[0])]
    else:
        answers = [_summary(subject, fits, others[0] if others else None)]
    yield Note(" ".join([question, *answers]), "finding", see="thresholds")
    yield " ".join(filter(None, (label.meaning(rule.name), advice_on_the_kind(fits))))
    yield _phases(fits, others[0], subject, laws) if _leads_with_phases(fits) else _curves(fits)


def _leads_with_phases(fits: Sequence[ThresholdRuns]) -> bool:
    return any(len(along(fits, other)[0]) > 2 for other in _numeric_others(fits)[:1])


def _led(subject: ReportData, others: Mapping[str, Any], sentence: str) -> str:
    setting = subject.label.setting(others)
    return f"With {setting}: {sentence}" if setting else sentence


def _summary(subject: ReportData, fits: Sequence[ThresholdRuns], other: str | None) -> str:
    """Return which way the threshold moves, and where it lies at the two ends."""
    label, found = subject.label, [fit for fit in fits if fit.values()[0] is not None]
    if not found:
        return " ".join(dict.fromkeys(fit.note() for fit in fits))
    is_one_row = other is not None and len(along(fits, other)) == 1
    found.sort(key=lambda fit: fit.others[other] if other and is_one_row else fit.values()[0] or 0)
    ends = [found[0], *found[1:][-1:]]
    places = (f"{fit.where()} with {label.setting(fit.others) or fit.task}" for fit in ends)
    text = f"It is {' and '.join(places)}."
    if len(ends) == 2 and other and is_one_row:
        (low, high), (last_low, last_high) = map(figures.interval_ends, ends)
        way = (
            "rises" if high < last_low else "falls" if last_high < low else "does not clearly move"
        )
        text = f"The threshold {way} as {label(other)} grows. {text}"
    elif len(found) > 2:
        text += " The others lie between."
    if unclear := sum(not fit.is_settled or fit.found.status != "found" for fit in fits):
        text += f" {unclear} of {len(fits)} are unsettled, or lie outside the range."
    return text


def _phases(
    fits: Sequence[ThresholdRuns], other: str, subject: ReportData, laws: Sequence[Scaling]
) -> FigureBlock:
    panels = along(fits, other)
    caption = (
        f"Where runs reach {fits[0].settings.rule}. Each mark is a run, and runs that would cover "
        "each other stand side by side. The line is the threshold, and the band its 95% interval. "
        f"Between the values of {subject.label(other)} both are interpolated."
    )
    if len(panels) > figures.MOST_PANELS:
        caption += f" These are the first {figures.MOST_PANELS} of {len(panels)}."
    return FigureBlock(f"phase-{other}", caption, partial(phase_diagram, panels, other, laws))


def _curves(fits: Sequence[ThresholdRuns]) -> FigureBlock:
    caption = (
        "Each dot is a run, at the top if it succeeded. The line is the fitted chance of success, "
        "and the band the threshold's 95% interval."
    )
    if fits[0].settings.reaches:
        caption = (
            "Each dot is a run. The line is the fitted mean, and the band the threshold's 95% "
            "interval."
        )
    if len(fits) > figures.MOST_PANELS:
        caption += f" These are the first {figures.MOST_PANELS} of {len(fits)}."
    return FigureBlock("thresholds", caption, partial(figures.curves, fits))


def _answer(subject: ReportData, fit: ThresholdRuns) -> str:
    setting, found = subject.label.setting(fit.others), fit.in_words()
    lead = (
        f"With {setting}:" if setting else "It lies" if fit.is_bracketed else "At" if found else ""
    )
    return " ".join(filter(None, (lead, found, fit.note())))


def _evidence(
    fits: Sequence[ThresholdRuns], laws: Sequence[Scaling], subject: ReportData
) -> Iterator[Block]:
    if _leads_with_phases(fits):
        yield _curves(fits)
    for other in _numeric_others(fits)[_leads_with_phases(fits) :]:
        yield _phases(fits, other, subject, laws)
    if laws:
        caption = f"The power of {subject.label(laws[0].size)} that the threshold goes with."
        yield _table("scaling", caption, [law.row() for law in laws], fits[0].settings, subject)
    asked, label, rows = fits[0].settings, subject.label, [fit.row() for fit in fits]
    yield _table("thresholds", f"Thresholds of {label(asked.parameter)}.", rows, asked, subject)
    others = pd.DataFrame([fit.others for fit in fits])
    for other in map(str, others):
        if others[other].astype(str).nunique() > 1 and any(row["estimate"] for row in rows):
            caption = (
                f"The threshold against {label(other)}, with 95% intervals. One that was not found "
                "is left out, and a bar that reaches the range's end is open there."
            )
            draw = partial(figures.against, fits, other, laws)
            yield FigureBlock(f"threshold-{other}", caption, draw)


def _table(
    name: str, caption: str, rows: list[Row], asked: ThresholdSettings, subject: ReportData
) -> TableBlock:
    table = pd.DataFrame(rows).drop(columns="task")
    shown = table.astype(object).map(format_value).mask(table.isna(), "")
    for column in {"estimate", "exponent", "low", "high", "at_25", "at_75"} & {*table}:
        shown[column] = [format_estimate(row.get(column)) for row in rows]
    shown["status"] = shown["status"].str.replace("_", " ")
    if "settled" in shown:
        shown["settled"] = table["settled"].map({True: "yes", False: "no"})
    titles = {"at_25": "25% succeed at", "at_75": "75% succeed at"}
    shown = shown.loc[:, (shown != "").any()]
    shown = shown.rename(columns=lambda name: titles.get(name) or subject.label(str(name)))
    about = {"threshold of": asked.parameter, "metric": str(asked.rule), "interval": "Bayesian 95%"}
    return TableBlock(
        name, f"{caption} “low” and “high” end its 95% interval.", table, shown, about
    )
