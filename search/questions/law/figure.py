"""The figure of a law: the runs, the fit and its band, on log axes."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from gensweep.analysis.report import style
from gensweep.analysis.report.blocks import number_text
from gensweep.analysis.report.canvas import Canvas
from gensweep.analysis.text import format_estimate, format_value
from gensweep.search.questions.law.estimates import LawRuns

_MOST_LINES = 5


def law_figure(group: LawRuns, canvas: Canvas) -> Figure:
    """Return a panel along each parameter. With two, a line holds the other fixed."""
    figure, panels = canvas.panels(len(group.settings.of), height=2.6)
    for along, axes in enumerate(panels):
        _draw(axes, group, along, canvas)
    return figure


def _draw(axes: Axes, group: LawRuns, along: int, canvas: Canvas) -> None:
    asked, law = group.settings, group.law
    assert law
    points = np.array([group.point_of(run) for run in group.runs])
    values = np.array([run.metrics[asked.metric] for run in group.runs])
    beyond = np.array([[own[name] for name in asked.of] for own in asked.predict])
    beyond = beyond.reshape(-1, len(asked.of))
    every, other = np.concatenate([points, beyond]), len(asked.of) - 1 - along
    x = np.geomspace(every[:, along].min() / 1.15, every[:, along].max() * 1.15, 40)
    shade = LogNorm(every[:, other].min(), every[:, other].max() * 1.3)

    def color(value: float) -> Any:
        return (
            matplotlib.colormaps["viridis"](0.9 * shade(value))
            if other != along
            else style.COLORS[0]
        )

    levels = np.unique(points[:, other])
    picks = np.unique(np.linspace(0, len(levels) - 1, _MOST_LINES).round().astype(int))
    held = np.union1d(levels[picks], beyond[:2, other]) if other != along else levels[:1]
    heights = [*values]
    for level in held:
        line = np.full((len(x), len(asked.of)), level)
        line[:, along] = x
        best, low, high = law.band(line)
        axes.fill_between(x, low, high, color=color(level), alpha=0.2, lw=0)
        dashes = "-" if level in levels else "--"
        axes.plot(x, best, dashes, color=color(level), lw=1, label=format_value(float(level)))
        heights += [*best]
    axes.scatter(points[:, along], values, 9, [*map(color, points[:, other])], lw=0, zorder=3)
    for point in beyond:
        best, low, high = law.at(point)
        axes.vlines(point[along], low, high, "black", lw=0.8, zorder=4)
        axes.plot(point[along], best, "D", ms=3.5, mfc="white", mec="black", mew=0.8, zorder=5)
        heights += [max(low, best / 3), high]
    margin = (max(heights) / min(heights)) ** 0.05 * 1.001
    style.use_log_axis(axes, "x", (x[0], x[-1]))
    style.use_log_axis(axes, "y", (min(heights) / margin, max(heights) * margin))
    axes.set(xlabel=canvas.axis_label(asked.of[along]), ylabel=canvas.axis_label(asked.metric))
    exponent, low, high = group.terms()[f"{asked.of[along]}/exponent"]
    title = (
        f"exponent {format_estimate(exponent)} [{number_text(low)}, {number_text(high) or 'open'}]"
    )
    axes.set_title(title if law.fits else "the law does not fit")
    if other != along:
        name = style.short(canvas.label(asked.of[other]), 18)
        axes.legend(title=name, loc="upper left", bbox_to_anchor=(1, 1), handlelength=1.2)
