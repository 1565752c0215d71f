"""The first screen of a sweep that asks for an effect: one sentence, and its figure."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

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
from gensweep.analysis.runs import Runs, is_number, levels, same
from gensweep.analysis.text import format_value
from gensweep.analysis.verdicts import answer_claims

_MOST_LEVELS = 12


class _Contrast(NamedTuple):
    """Two settings, compared on the main metric."""

    of: Mapping[str, Any]
    minus: Mapping[str, Any]
    runs: Runs
    found: Estimate
    claim: Claim | None = None


def nothing_yet(subject: ReportData) -> Iterator[Block]:
    yield Note("No config has a result yet.", "finding")


def effect(subject: ReportData) -> Iterator[Block]:
    metric, label = subject.main_metric, subject.label
    contrasts = [c for c in _contrasts(subject) if not math.isnan(c.found.estimate)]
    claimed = next((contrast for contrast in contrasts if contrast.claim), None)
    chosen = claimed or max(contrasts, key=lambda c: abs(c.found.estimate), default=None)
    yield _sentence(subject, chosen) if chosen else _range(subject)
    remarks = [label.meaning(metric)]
    if chosen and not claimed and len(contrasts) > 1:
        remarks.append(f"That is the largest of {len(contrasts)} comparisons.")
    if picked := subject.question.chosen:
        remarks.append(f"Each config has its own best {listed([*map(label, picked)])}.")
    remarks.append(subject.question.remark)
    if len(subject.ranked) > 2 and (way := subject.direction(metric)):
        best = subject.ranked[-1 if way == "max" else 0]
        mean = number_text(subject.runs.means(metric)[best])
        remarks.append(f"The best mean is {mean}, at {subject.name(best)}.")
    yield " ".join(filter(None, remarks))
    varied = subject.runs.varied
    along = next(
        (name for name in (*(chosen.of if chosen else ()), *varied) if name in varied), None
    )
    yield FigureBlock(
        "finding",
        effect_figures.effect_caption(subject, along, [metric]),
        partial(effect_figures.effect, subject, along, [metric]),
    )


def _contrasts(subject: ReportData) -> Iterator[_Contrast]:
    """Those that are claimed; then each number from end to end, and each choice with the first."""
    runs, metric = subject.runs, subject.main_metric
    for claim in subject.claims:
        is_known = {*claim.where, *(claim.of or ())} <= {*runs.table}
        if claim.difference == metric and claim.of and claim.minus and is_known:
            within = runs.where(claim.where)
            found = statistics.difference(within, metric, claim.of, claim.minus)
            yield _Contrast(claim.of, claim.minus, within, found, claim)
    for name in runs.varied:
        values = levels(runs.configs[name])
        base = subject.baseline.get(name, values[0])
        compared = [values[0], values[-1]] if all(map(is_number, values)) else values[:_MOST_LEVELS]
        for value in compared:
            if not same(value, base):
                of, minus = {name: value}, {name: base}
                yield _Contrast(of, minus, runs, statistics.difference(runs, metric, of, minus))


def _sentence(subject: ReportData, contrast: _Contrast) -> Note:
    of, minus, runs, found, claim = contrast
    label, metric = subject.label, subject.main_metric
    after, before = map(number_text, statistics.paired_sides(runs, metric, of, minus).mean())
    changes = (
        f"{label(name)} from {format_value(minus[name])} to {format_value(of[name])}" for name in of
    )
    scope = f" at {label.setting(claim.where)}" if claim and claim.where else ""
    if others := [label(name) for name in runs.varied if name not in of]:
        scope += f", averaged over {listed(others)},"
    if claim:
        verdict = str(answer_claims(subject.runs, [claim])["verdict"][0])
        ending = f"so the claim {f'“{claim.says}” ' if claim.says else ''}is {verdict}"
    else:
        verdict = _judge(found)
        ending = f"which is {verdict}"
    return Note(
        f"Changing {listed(list(changes))}{scope} takes {label(metric)} from {before} to {after}: "
        f"a difference of {interval_words(found)}, {ending}.",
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
