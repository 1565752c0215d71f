"""Figures of thresholds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from gensweep.analysis.intervals import Floats
from gensweep.analysis.report import style
from gensweep.analysis.report.blocks import number_text
from gensweep.analysis.report.canvas import Canvas
from gensweep.analysis.report.style import COLORS, GREY, MARKERS, Scale
from gensweep.search.questions.threshold.estimates import ThresholdRuns
from gensweep.search.questions.threshold.scaling import Scaling

MOST_PANELS = 12


def curves(groups: Sequence[ThresholdRuns], canvas: Canvas) -> Figure:
    """Return a panel for each threshold, with its runs and its fitted chance of success."""
    fits = groups[:MOST_PANELS]
    figure, panels = canvas.panels(len(fits))
    for axes, fit in zip(panels, fits, strict=True):
        _draw_fit(axes, fit, canvas)
    legend = {
        "run": Line2D([], [], color=COLORS[0], marker="o", ms=3.5, ls="", alpha=0.6),
        "fitted mean" if fits[0].settings.reaches else "fitted chance": Line2D(
            [], [], color=COLORS[0]
        ),
        "threshold, 95% interval": Patch(color=COLORS[1], alpha=0.3),
    }
    canvas.legend(figure, legend)
    return figure


def _draw_fit(axes: Axes, fit: ThresholdRuns, canvas: Canvas) -> None:
    estimate = fit.values()[0]
    axes.axhline(fit.settings.level, color=GREY, lw=0.8, ls=":")
    if estimate is not None:
        axes.axvspan(*interval_ends(fit), color=COLORS[1], alpha=0.2, lw=0)
        if not fit.is_bracketed:
            axes.axvline(estimate, color=COLORS[1], lw=1.2)
    if fit.trials:
        values = [fit.axis.value(place) for place, _ in fit.trials]
        axes.scatter(values, _heights(fit), 12, COLORS[0], alpha=0.6, linewidths=0, clip_on=False)
        places = [k / 100 for k in range(101)]
        axes.plot(
            [*map(fit.axis.value, places)], fit.posterior.curve(places), color=COLORS[0], lw=1.5
        )
    _label_parameter(axes, "x", fit, canvas)
    if fit.settings.reaches:
        axes.set_ylabel(canvas.axis_label(fit.settings.rule.name))
    else:
        axes.set(ylim=(-0.14, 1.14), yticks=[0, 0.25, 0.5, 0.75, 1])
        axes.set_ylabel("share of seeds that succeed")
    status = fit.found.status.replace("_", " ") if fit.evidence else "no result"
    found = fit.where().partition(" (")[0] or status
    setting = canvas.label.setting(fit.others)
    axes.set_title(style.wrapped("; ".join(filter(None, (setting, f"threshold {found}"))), 34))


def _heights(fit: ThresholdRuns) -> Floats:
    if fit.settings.reaches:
        return np.array([score.value for score in fit.scores])
    apart = np.random.default_rng(0).uniform(0.02, 0.1, len(fit.trials))  # or repeats would hide
    return np.where([won for _, won in fit.trials], 1 + apart, -apart)


def exponent_text(fit: ThresholdRuns, other: str, laws: Sequence[Scaling]) -> str:
    """Return the exponent of the law in `other` that a threshold belongs to, if there is one."""
    for law in laws:
        if law.size == other and any(fit is group for group in law.groups):
            if law.exponent()[0] is None:
                return "the law bends" if law.status == "bends" else ""
            exponent, low, high = (number_text(value or 0, 2) for value in law.exponent())
            name = "mean exponent" if law.status == "bends" else "exponent"
            return f"{name} {exponent} [{low}, {high}]"
    return ""


def against(
    groups: Sequence[ThresholdRuns], other: str, laws: Sequence[Scaling], canvas: Canvas
) -> Figure:
    """Return a figure of the thresholds against another parameter."""
    fits = [fit for fit in groups if other in fit.others]
    levels = pd.Series([_level(fit.others[other]) for fit in fits], dtype=object)
    figure, (axes,) = canvas.panels(1)
    scale, series = Scale(levels), dict[str, list[tuple[float, ThresholdRuns]]]()
    is_a_law = any(law.size == other for law in laws)  # which is a straight line on two log axes
    scale.log |= is_a_law
    for fit, place in zip(fits, scale.place(levels), strict=True):
        rest = canvas.label.setting({n: value for n, value in fit.others.items() if n != other})
        if fit.values()[0] is not None:
            series.setdefault(rest, []).append((place, fit))
    legend = {}
    for number, (rest, points) in enumerate(list(series.items())[: len(COLORS)]):
        points.sort(key=lambda point: point[0])
        x = np.array([place for place, _ in points]) + (number - (len(series) - 1) / 2) * 0.02
        lows, highs = zip(*(interval_ends(fit) for _, fit in points), strict=True)
        axes.vlines(x, lows, highs, COLORS[number], lw=1.2)
        look: dict[str, Any] = {
            "color": COLORS[number],
            "marker": MARKERS[number],
            "ls": "-" if scale.numeric else "",
        }
        (line,) = axes.plot(
            x, np.array([fit.values()[0] for _, fit in points]), ms=4.5, lw=1.3, **look
        )
        name = "; ".join(filter(None, (rest, exponent_text(points[0][1], other, laws))))
        if name:
            legend[name] = line
    scale.label(axes, canvas.label(other))
    _label_parameter(axes, "y", groups[0], canvas)
    if is_a_law and series:
        ends = [end for own in series.values() for _, fit in own for end in interval_ends(fit)]
        style.use_log_axis(axes, "y", (min(ends) / 1.3, max(ends) * 1.3))
    axes.set_ylabel(style.wrapped(f"threshold of {canvas.label(groups[0].settings.parameter)}"))
    canvas.legend(figure, legend)
    return figure


def _level(value: object) -> object:
    return value if isinstance(value, int | float | str) else str(value)


def interval_ends(fit: ThresholdRuns) -> Sequence[float]:
    (least, most), (_, low, high) = fit.axis.ends, fit.values()
    return least if low is None else low, most if high is None else high


def _label_parameter(axes: Axes, which: str, fit: ThresholdRuns, canvas: Canvas) -> None:
    if fit.axis.is_log:
        style.use_log_axis(axes, which, fit.axis.ends)
    axes.set(
        **{f"{which}lim": fit.axis.ends, f"{which}label": canvas.axis_label(fit.settings.parameter)}
    )
