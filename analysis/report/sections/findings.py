"""The first screen of a sweep that asks for an effect: one sentence, and its figure."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from gensweep.analysis import statistics
from gensweep.analysis.claims import Claim
from gensweep.analysis.intervals import Estimate
from gensweep.analysis.report import effect_figures
from gensweep.analysis.report.blocks import (
    Block,
    FigureBlock,
    Note,
    interval_words,
    listed,
    number_text,
)
from gensweep.analysis.report.report_data import ReportData
from gensweep.analysis.report.sections.peaks import Peak, peak_along
from gensweep.analysis.runs import is_number, levels, names_datasets, same
from gensweep.analysis.text import format_value
from gensweep.analysis.verdicts import Judgement, judge

_MOST_LEVELS = 12


class _Contrast(NamedTuple):
    """Two settings, compared on the main metric."""

    judged: Judgement
    is_claimed: bool


def nothing_yet(subject: ReportData) -> Iterator[Block]:
    yield Note("No config has a result yet.", "finding")


def effect(subject: ReportData) -> Iterator[Block]:
    metric, label = subject.main_metric, subject.label
    contrasts = [c for c in _contrasts(subject) if not math.isnan(c.judged.found.estimate)]
    claimed = next((contrast for contrast in contrasts if contrast.is_claimed), None)
    chosen = claimed or max(contrasts, key=lambda c: abs(c.judged.found.estimate), default=None)
    peak = None if claimed else _clearest_peak(subject, chosen)
    remarks = [label.meaning(metric)]
    if peak:
        yield peak.note
        remarks.insert(0, "The intervals are widened to allow for having picked the best value.")
    else:
        yield _sentence(subject, chosen) if chosen else _range(subject)
    if claimed:
        remarks.insert(0, claimed.judged.reason)
    elif chosen and not peak and len(contrasts) > 1:
        remarks.append(f"That is the largest of {len(contrasts)} comparisons.")
    for name in sorted({*subject.runs.varied} - {*_compared(subject)}):
        remarks.append(f"For a table of each {label(name)}, add `across: {name}` to the sweep.")
    if picked := subject.question.chosen:
        remarks.append(f"Each config has its own best {listed([*map(label, picked)])}.")
    remarks.append(subject.question.remark)
    if len(subject.ranked) > 2 and (way := subject.direction(metric)):
        best = subject.ranked[-1 if way == "max" else 0]
        mean = number_text(subject.runs.means(metric)[best])
        remarks.append(f"The best mean is {mean}, at {subject.name(best)}.")
    yield " ".join(filter(None, remarks))
    varied, changed = (
        subject.runs.varied,
        [peak.name] if peak else chosen and chosen.judged.claim.of,
    )
    along = next((name for name in (*(changed or ()), *varied) if name in varied), None)
    yield FigureBlock(
        "finding",
        effect_figures.effect_caption(subject, along, [metric]),
        partial(effect_figures.effect, subject, along, [metric]),
    )


def _compared(subject: ReportData) -> list[str]:
    """Return the parameters whose effect may be the finding. That datasets differ is none."""
    varied = subject.runs.varied
    return [name for name in varied if not names_datasets(name)] or varied


def _clearest_peak(subject: ReportData, chosen: _Contrast | None) -> Peak | None:
    """Return the largest peak or dip inside a range, if it is larger than that contrast."""
    peaks = filter(None, (peak_along(subject, name) for name in _compared(subject)))
    peak = max(peaks, key=lambda peak: peak.height, default=None)
    return (
        peak
        if peak and peak.height > (abs(chosen.judged.found.estimate) if chosen else 0)
        else None
    )


def _contrasts(subject: ReportData) -> Iterator[_Contrast]:
    """Those that are claimed; then each number from end to end, and each choice with the first."""
    runs, metric = subject.runs, subject.main_metric
    yield from (_Contrast(j, True) for j in subject.judgements if j.claim.difference == metric)
    for name in _compared(subject):
        values = levels(runs.configs[name])
        base = subject.baseline.get(name, values[0])
        compared = [values[0], values[-1]] if all(map(is_number, values)) else values[:_MOST_LEVELS]
        for value in compared:
            if not same(value, base):
                implied = Claim(difference=metric, of={name: value}, minus={name: base}, above=0)
                yield _Contrast(judge(runs, implied), False)


def _sentence(subject: ReportData, contrast: _Contrast) -> Note:
    claim, found, label = contrast.judged.claim, contrast.judged.found, subject.label
    of, minus, runs = claim.of or {}, claim.minus or {}, subject.runs.where(claim.where)
    metric = subject.main_metric
    # A verdict may rest on the first seeds alone.
    sample = statistics.difference(runs, metric, of, minus).sample()
    after, before = map(number_text, sample.side_means(found.n))
    changes = (
        f"{label(name)} from {format_value(minus[name])} to {format_value(of[name])}" for name in of
    )
    scope = f" at {label.setting(claim.where)}" if claim.where else ""
    if others := [label(name) for name in runs.varied if name not in of]:
        scope += f", averaged over {listed(others)},"
    if contrast.is_claimed:
        verdict = contrast.judged.verdict
        ending = f"so the claim {f'“{claim.says}” ' if claim.says else ''}is {verdict}"
    else:
        verdict = _judge(found)
        ending = f"which is {verdict}"
    return Note(
        f"Changing {listed(list(changes))}{scope} takes {label(metric)} from {before} to {after}: "
        f"a difference of {interval_words(found, contrast.judged.level)}, {ending}.",
        "finding",
        verdict,
    )


def _judge(found: Estimate) -> str:
    if math.isnan(found.low):
        return "from one seed, and so may be chance" if found.n < 2 else "the same in every seed"
    if found.low <= 0 <= found.high:
        return "within what chance could give"
    return "a clear rise" if found.low > 0 else "a clear fall"


def _range(subject: ReportData) -> Note:
    """Where no two configs differ in one thing only."""
    metric, ends = subject.main_metric, dict.fromkeys((subject.ranked[0], subject.ranked[-1]))
    means = {row.Index: row for row in statistics.config_means(subject.runs, metric).itertuples()}
    parts = [f"{interval_words(means[config])} at {subject.name(config)}" for config in ends]
    verb = "is" if len(parts) == 1 else "runs from"
    return Note(f"The {subject.label(metric)} {verb} {' to '.join(parts)}.", "finding")
