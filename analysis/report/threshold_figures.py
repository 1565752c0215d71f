"""The report's figures and table of thresholds."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, NullFormatter

from gensweep.analysis.report import style
from gensweep.analysis.report.blocks import Block, FigureBlock, TableBlock
from gensweep.analysis.report.style import COLORS, GREY, MARKERS, Scale
from gensweep.analysis.report.subject import ThresholdFit, Thresholds
from gensweep.analysis.text import describe, rounded, show

_MOST_PANELS = 12


def blocks(thresholds: Thresholds) -> Iterator[Block]:
    fits, name = thresholds.fits, thresholds.parameter
    yield f"At which value of {name} do {thresholds.share:.0%} of seeds reach {thresholds.success}?"
    yield from (fit.sentence for fit in fits[:_MOST_PANELS])
    caption = (
        "Each dot is a run on a seed of its own, at the top if it succeeded. The line is the "
        "fitted chance of success, and the band the threshold's 95% interval. Runs crowd where "
        "they taught most."
    )
    if len(fits) > _MOST_PANELS:
        caption += f" These are the first {_MOST_PANELS} of {len(fits)}."
    yield FigureBlock("thresholds", caption, curves(thresholds))
    others = pd.DataFrame([fit.others for fit in fits])
    for other in others:
        if others[other].astype(str).nunique() > 1 and any(fit.estimate for fit in fits):
            caption = (
                f"The threshold against {other}, with 95% intervals. One that was not found is "
                "left out, and a bar that reaches the range's end is open there."
            )
            yield FigureBlock(f"threshold-{other}", caption, against(thresholds, str(other)))
    table = pd.DataFrame([fit.row for fit in fits]).drop(columns="task")
    shown = table.astype(object).map(lambda value: "" if _is_unset(value) else show(value))
    for column in ("estimate", "low", "high"):
        shown[column] = [rounded(fit.row[column]) for fit in fits]
    caption = f"Thresholds of {name} for {thresholds.success}, with 95% intervals."
    yield TableBlock("thresholds", caption, table, shown.loc[:, (shown != "").any()])


def _is_unset(value: object) -> bool:
    return value is None or (isinstance(value, float) and np.isnan(value))


def curves(thresholds: Thresholds) -> Figure:
    fits = thresholds.fits[:_MOST_PANELS]
    figure, panels = style.panels(len(fits))
    for axes, fit in zip(panels, fits, strict=True):
        _draw_fit(axes, fit, thresholds)
    legend = {
        "run": Line2D([], [], color=COLORS[0], marker="o", ms=3.5, ls="", alpha=0.6),
        "fitted chance": Line2D([], [], color=COLORS[0]),
        "threshold, 95% interval": Patch(color=COLORS[1], alpha=0.3),
    }
    style.add_legend(figure, legend)
    return figure


def _draw_fit(axes: Axes, fit: ThresholdFit, thresholds: Thresholds) -> None:
    axes.axhline(thresholds.share, color=GREY, lw=0.8, ls=":")
    if fit.estimate is not None:
        axes.axvspan(*_interval(fit, thresholds), color=COLORS[1], alpha=0.2, lw=0)
        axes.axvline(fit.estimate, color=COLORS[1], lw=1.2)
    if fit.runs:
        values, successes = np.array(fit.runs, float).T
        apart = np.random.default_rng(0).uniform(0.02, 0.1, len(values))  # or repeats would hide
        heights = np.where(successes, 1 + apart, -apart)
        axes.scatter(values, heights, 12, COLORS[0], alpha=0.6, linewidths=0, clip_on=False)
        axes.plot(*np.array(fit.curve).T, color=COLORS[0], lw=1.5)
    _label_parameter(axes, "x", thresholds)
    axes.set_ylim(-0.14, 1.14)
    axes.set_yticks([0, 0.25, 0.5, 0.75, 1])
    axes.set_ylabel(style.wrapped(f"share of seeds with {thresholds.success}", 30))
    found = fit.status.replace("_", " ") if fit.estimate is None else rounded(fit.estimate)
    axes.set_title(style.short(": ".join(filter(None, (describe(fit.others), found)))))


def against(thresholds: Thresholds, other: str) -> Figure:
    fits = [fit for fit in thresholds.fits if other in fit.others]
    levels = pd.Series([_level(fit.others[other]) for fit in fits], dtype=object)
    figure, (axes,) = style.panels(1)
    scale, series = Scale(levels), dict[str, list[tuple[float, ThresholdFit]]]()
    for fit, place in zip(fits, scale.place(levels), strict=True):
        rest = describe({name: value for name, value in fit.others.items() if name != other})
        if fit.estimate is not None:
            series.setdefault(rest, []).append((place, fit))
    legend = {}
    for number, (rest, points) in enumerate(list(series.items())[: len(COLORS)]):
        points.sort(key=lambda point: point[0])
        x = np.array([place for place, _ in points]) + (number - (len(series) - 1) / 2) * 0.02
        lows, highs = zip(*(_interval(fit, thresholds) for _, fit in points), strict=True)
        axes.vlines(x, lows, highs, COLORS[number], lw=1.2)
        look: dict[str, Any] = {
            "color": COLORS[number],
            "marker": MARKERS[number],
            "ls": "-" if scale.numeric else "",
        }
        (line,) = axes.plot(
            x, np.array([fit.estimate for _, fit in points]), ms=4.5, lw=1.3, **look
        )
        if rest:
            legend[rest] = line
    scale.label(axes, other)
    _label_parameter(axes, "y", thresholds)
    axes.set_ylabel(style.wrapped(f"threshold of {thresholds.parameter}"))
    style.add_legend(figure, legend)
    return figure


def _level(value: object) -> object:
    return value if isinstance(value, int | float | str) else str(value)


def _interval(fit: ThresholdFit, thresholds: Thresholds) -> Sequence[float]:
    least, most = thresholds.ends
    return least if fit.low is None else fit.low, most if fit.high is None else fit.high


def _label_parameter(axes: Axes, which: str, thresholds: Thresholds) -> None:
    axes.set(**{f"{which}scale": "log" if thresholds.is_log else "linear"})
    axes.set(
        **{f"{which}lim": thresholds.ends, f"{which}label": style.wrapped(thresholds.parameter)}
    )
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_major_formatter(FuncFormatter(lambda value, _: show(float(value))))
    if thresholds.ends[1] >= 30 * thresholds.ends[0]:  # else there may be no other ticks
        axis.set_minor_formatter(NullFormatter())
    elif thresholds.is_log:
        axis.set_minor_formatter(axis.get_major_formatter())
