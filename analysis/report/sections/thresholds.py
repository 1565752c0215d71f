"""A sweep that asks how much is enough."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from gensweep.analysis.report import threshold_figures
from gensweep.analysis.report.blocks import Block, FigureBlock, Note, TableBlock
from gensweep.analysis.report.subject import Subject, ThresholdFit, Thresholds
from gensweep.analysis.text import rounded, show

_MOST_SENTENCES = 4


def finding(subject: Subject) -> Iterator[Block]:
    thresholds, label = subject.thresholds, subject.label
    assert thresholds
    rule, fits = thresholds.success, thresholds.fits
    question = (
        f"At what value of “{label(thresholds.parameter)}” do {thresholds.share:.0%} of seeds "
        f"reach {label(rule.name)} {rule.operator} {rule.bound:g}?"
    )
    answers = [_answer(subject, thresholds, fit) for fit in fits[:_MOST_SENTENCES]]
    yield Note(" ".join([question, *answers]), "finding", see="thresholds")
    yield label.meaning(rule.name)
    caption = (
        "Each dot is a run on a seed of its own, at the top if it succeeded. The line is the "
        "fitted chance of success, and the band the threshold's 95% interval. Runs crowd where "
        "they taught most."
    )
    if len(fits) > threshold_figures.MOST_PANELS:
        caption += f" These are the first {threshold_figures.MOST_PANELS} of {len(fits)}."
    yield FigureBlock("thresholds", caption, partial(threshold_figures.curves, thresholds))


def _answer(subject: Subject, thresholds: Thresholds, fit: ThresholdFit) -> str:
    setting, found = subject.label.setting(fit.others), ""
    if fit.estimate is not None:
        least, most = map(rounded, thresholds.ends)
        low, high = rounded(fit.low) or f"below {least}", rounded(fit.high) or f"above {most}"
        found = (
            f"{rounded(fit.estimate)} (95% interval {low} to {high}), from {len(fit.runs)} runs."
        )
    lead = f"With {setting}:" if setting else "At" if found else ""
    return " ".join(filter(None, (lead, found, fit.note)))


def evidence(subject: Subject) -> Iterator[Block]:
    thresholds, label = subject.thresholds, subject.label
    assert thresholds
    fits = thresholds.fits
    table = pd.DataFrame([fit.row for fit in fits]).drop(columns="task")
    unset = table.isna()
    shown = table.astype(object).map(show).mask(unset, "")
    for column in ("estimate", "low", "high"):
        shown[column] = [rounded(fit.row[column]) for fit in fits]
    shown = shown.loc[:, (shown != "").any()].rename(columns=lambda name: label(str(name)))
    caption = f"Thresholds of {label(thresholds.parameter)}, with 95% intervals."
    about = {"threshold of": thresholds.parameter, "metric": str(thresholds.success)}
    yield TableBlock("thresholds", caption, table, shown, about)
    others = pd.DataFrame([fit.others for fit in fits])
    for other in map(str, others):
        if others[other].astype(str).nunique() > 1 and any(fit.estimate for fit in fits):
            caption = (
                f"The threshold against {label(other)}, with 95% intervals. One that was not found "
                "is left out, and a bar that reaches the range's end is open there."
            )
            draw = partial(threshold_figures.against, thresholds, other)
            yield FigureBlock(f"threshold-{other}", caption, draw)
