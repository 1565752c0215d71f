"""When runs first met a condition, allowing for those that never did."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gensweep.analysis.censoring import Crossings
from gensweep.analysis.report.blocks import (
    Block,
    FigureBlock,
    Note,
    TableBlock,
    interval_text,
    number_text,
)
from gensweep.analysis.report.canvas import Canvas
from gensweep.analysis.report.report_data import ReportData
from gensweep.analysis.report.sections.effects import beside
from gensweep.analysis.report.style import COLORS, GREY, use_log_axis, wrapped

_LOG_RATIO = 20


def leads(subject: ReportData) -> bool:
    """Return whether a first crossing is what the sweep is mainly about."""
    claimed = (judged.claim.metric for judged in subject.judgements)
    first = next(iter([*subject.search.objective, *claimed, *subject.crossings]), None)
    return first in subject.crossings and bool(subject.runs.crossings(str(first)))


def finding(subject: ReportData) -> Iterator[Block]:
    metric, condition = next(iter(subject.crossings.items()))
    found = subject.runs.crossings(metric)
    order = sorted(found, key=lambda config: found[config].steps_per_crossing)
    sentences = (
        f"With {subject.name(config)}, {found[config].count_text}{_median_words(found[config])}."
        for config in dict.fromkeys([*order[:1], *order[-1:]])
    )
    yield Note(f"When do runs first reach {condition}? {' '.join(sentences)}", "finding")
    yield _figure(subject, metric)


def _median_words(crossings: Crossings) -> str:
    found = crossings.median_estimate
    if crossings.median is None:
        return ""
    low, high = number_text(found.low), number_text(found.high) or "beyond the last step"
    interval = f"95% interval {low} to {high}" if low else "an interval takes six runs"
    return f", at a median of step {number_text(found.estimate)} ({interval})"


def evidence(subject: ReportData) -> Iterator[Block]:
    for place, (metric, condition) in enumerate(subject.crossings.items()):
        if not (found := subject.runs.crossings(metric)):
            continue
        is_on_first_screen = not (
            place or subject.question.finding or subject.search.asks_for_the_best
        )
        if not (is_on_first_screen and leads(subject)):
            yield _figure(subject, metric)
        data = pd.DataFrame(
            [(c.reached, c.median_estimate.n, *c.median_estimate[:3]) for c in found.values()],
            pd.Index(list(found), name="config"),
            ["reached", "runs", "median", "low", "high"],
        )
        columns = {
            "runs": pd.Series({config: c.count_text for config, c in found.items()}),
            "median step": pd.Series(
                {k: interval_text(c.median_estimate) if c.median else "" for k, c in found.items()}
            ),
        }
        yield TableBlock(
            f"emergence-{metric}-by-config",
            f"The first step with {condition}. The median is Kaplan and Meier's, which allows for "
            "the runs that never got there. It is empty where fewer than half did. Its 95% "
            "interval is the sign test's, and takes six runs.",
            subject.runs.labelled(data).reset_index(),
            beside(subject, subject.runs.configs.loc[data.index], columns),
            {"metric": metric},
        )


def _figure(subject: ReportData, metric: str) -> FigureBlock:
    found, condition = subject.runs.crossings(metric), subject.crossings[metric]
    caption = (
        f"The share of seeds that have reached {condition} by each step. A tick marks where a run "
        "ended without having reached it."
    )
    if len(found) > len(COLORS):
        order = sorted(found, key=lambda config: found[config].steps_per_crossing)
        caption += f" These are {len(COLORS)} of {len(found)} configs, evenly from first to last."
        picks = np.linspace(0, len(order) - 1, len(COLORS)).round().astype(int)
        found = {order[pick]: found[order[pick]] for pick in picks}
    named = {subject.short_name(config): crossings for config, crossings in found.items()}
    return FigureBlock(f"emergence-{metric}", caption, partial(_shares, named, condition))


def _shares(found: Mapping[str, Crossings], condition: str, canvas: Canvas) -> Figure:
    figure, (axes,) = canvas.panels(1)
    steps = [step for one in found.values() for step in (*one.steps, *one.censored)]
    is_log = 0 < _LOG_RATIO * min(steps) <= max(steps)
    start, end, legend = (min(steps) / 1.5 if is_log else 0.0), max(steps), {}
    axes.axhline(0.5, color=GREY, lw=0.6, ls=":")
    for place, (color, (name, one)) in enumerate(zip(COLORS, found.items(), strict=False)):
        shares = {start: 0.0} | {step: float(share) for step, share in one.shares().items()}
        x = [*shares, max([*one.steps, *one.censored]) if one.censored else end]
        y = np.array([*shares.values(), max(shares.values())]) + (place - len(found) / 2) * 0.006
        legend[f"{name} ({one.reached} of {one.reached + len(one.censored)})"] = axes.step(
            x, y, where="post", color=color, lw=1.3
        )[0]
        ticks = y[np.searchsorted(x, one.censored, "right") - 1]
        axes.plot(one.censored, ticks, "|", color=color, ms=6)
    if is_log:
        use_log_axis(axes, "x", (start, 1.1 * end))
    axes.set(
        xlabel="training step", ylabel=wrapped(f"share of seeds that have reached {condition}")
    )
    axes.set_ylim(-0.05, 1.05)
    canvas.legend(figure, legend)
    return figure
