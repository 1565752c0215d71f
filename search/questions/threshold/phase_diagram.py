"""The phase diagram: where runs succeed, over the threshold's parameter and another."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.contour import QuadContourSet
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, NullLocator

from gensweep.analysis.intervals import Floats
from gensweep.analysis.report import style
from gensweep.analysis.report.canvas import Canvas
from gensweep.analysis.report.style import Scale
from gensweep.analysis.text import format_estimate, format_value
from gensweep.search.definition.ranges import Choice
from gensweep.search.questions.threshold.estimates import ThresholdRuns
from gensweep.search.questions.threshold.figures import MOST_PANELS, exponent_text, interval_ends
from gensweep.search.questions.threshold.scaling import Scaling

_SHADES = LinearSegmentedColormap.from_list("chance", ["#f2b684", "#fbf7ef", "#7db7dd"])
_WON: dict[str, Any] = {"marker": "o", "ms": 3.2, "color": "#003f66", "mew": 0, "ls": ""}
_LOST: dict[str, Any] = {"marker": "x", "ms": 3.2, "color": "#8a3200", "mew": 0.8, "ls": ""}
_MARGIN, _DODGE = 0.09, 0.022  # of an axis


def phase_diagram(
    panels: Sequence[Sequence[ThresholdRuns]], other: str, laws: Sequence[Scaling], canvas: Canvas
) -> Figure:
    """Return a panel for each list of thresholds, which differ in nothing but `other`."""
    shown, asked = panels[:MOST_PANELS], panels[0][0].settings
    figure, all_axes = canvas.panels(len(shown), height=2.7 if canvas.is_narrow else 3.1)
    levels = _levels([fit for fits in shown for fit in fits])
    for axes, fits in zip(all_axes, shown, strict=True):
        shading = _draw(axes, fits, other, levels, canvas)
        rest = {name: value for name, value in fits[0].others.items() if name != other}
        title = filter(None, (canvas.label.setting(rest), exponent_text(fits[0], other, laws)))
        axes.set_title(style.wrapped("; ".join(title), 38))
    name = (
        f"fitted {canvas.label(asked.rule.name)}" if asked.reaches else "fitted chance of success"
    )
    ticks, words = levels[::10].tolist(), FuncFormatter(lambda value, _: format_estimate(value))
    figure.colorbar(shading, ax=all_axes, ticks=ticks, format=words, label=name, aspect=30)
    legend = {
        "met the bound" if asked.reaches else "succeeded": Line2D([], [], **_WON),
        "did not": Line2D([], [], **_LOST),
        "threshold": Line2D([], [], color="black", lw=1.2),
        "95% interval": Patch(color="black", alpha=0.2, lw=0),
    }
    canvas.legend(figure, legend)
    return figure


def _levels(fits: Sequence[ThresholdRuns]) -> Floats:
    """Return the heights at which the shade changes. The palest shade is in their middle."""
    asked = fits[0].settings
    if not asked.reaches:
        return np.linspace(0, 1, 21)
    margins = [score.value - asked.level for fit in fits for score in fit.scores]
    below, above = -min(margins, default=0), max(margins, default=0)
    least = 0.05 * max(below, above) or 1
    steps = np.linspace(0, 1, 11)
    return asked.level + np.concatenate(
        [-max(below, least) * steps[:0:-1], max(above, least) * steps]
    )


def _draw(
    axes: Axes, fits: Sequence[ThresholdRuns], other: str, levels: Floats, canvas: Canvas
) -> QuadContourSet:
    axis, sizes = fits[0].axis, [fit.others[other] for fit in fits]
    is_law = other == fits[0].settings.scales_with  # which is a straight line on two log axes
    scale = Scale(pd.Series(sizes))
    scale.log |= is_law
    x, tried = scale.place(sizes), [place for fit in fits for place, _ in fit.trials]
    bands = np.array([interval_ends(fit) if fit.values()[0] else (np.nan, np.nan) for fit in fits])
    seen = [*tried, *(axis.place(end) for end in bands.ravel() if not np.isnan(end))]
    least, most = (min(seen), max(seen)) if np.ptp(seen or [0]) else (0, 1)
    places = np.linspace(max(least - 0.03, 0), min(most + 0.03, 1), 60)
    y = np.array([axis.value(place) for place in places])
    chances = np.array([fit.posterior.curve([*places]) for fit in fits])
    across, grid = _between(x, chances, places)
    asked = fits[0].settings
    shades = _SHADES.reversed() if asked.reaches and "<" in asked.rule.operator else _SHADES
    heights = grid.T.clip(levels[0], levels[-1])
    shading = axes.contourf(across, y, heights, levels, colors=shades(np.linspace(0, 1, 20)))
    axes.fill_between(x, *bands.T, color="black", alpha=0.2, lw=0)
    axes.vlines(x, *bands.T, color="black", lw=0.6)
    estimates = [None if fit.is_bracketed else fit.values()[0] for fit in fits]
    axes.plot(x, np.array(estimates, float), color="black", lw=1.2, marker="_")
    for at, fit in zip(x, fits, strict=True):
        _draw_runs(axes, at, fit, most - least, min(np.diff(x)))
    scale.label(axes, canvas.label(other))
    axes.set(xlim=(-_MARGIN, 1 + _MARGIN), ylim=(y[0], y[-1]))
    if axis.is_log or is_law:
        style.use_log_axis(axes, "y", (y[0], y[-1]))
    if isinstance(axis.allowed, Choice) and len(values := sorted(axis.allowed.values)) <= 12:
        inside = [value for value in values if y[0] * 0.999 <= value <= y[-1] * 1.001]
        axes.set_yticks(inside, [format_value(value) for value in inside])
        axes.yaxis.set_minor_locator(NullLocator())
    suffix = " (log scale)" if axis.is_log or is_law else ""
    axes.set_ylabel(canvas.axis_label(fits[0].settings.parameter, suffix))
    return shading


def _between(x: Floats, chances: Floats, places: Floats) -> tuple[Floats, Floats]:
    """Return the chances on a finer grid. A curve slides from one size to the next."""
    across = np.linspace(-_MARGIN, 1 + _MARGIN, 60)
    slopes = np.abs(np.gradient(chances, axis=1)) + 1e-9
    centres, grid = slopes @ places / slopes.sum(1), []
    for at in across:
        weights = np.array([np.interp(at, x, row) for row in np.eye(len(x))])
        shifts = centres - weights @ centres
        grid.append(
            weights
            @ [np.interp(places + s, places, c) for s, c in zip(shifts, chances, strict=True)]
        )
    return across, np.array(grid)


def _draw_runs(axes: Axes, at: float, fit: ThresholdRuns, height: float, room: float) -> None:
    """Draw runs that would cover each other side by side."""
    rows = [round(place / height / _DODGE) for place, _ in sorted(fit.trials)]
    counts, drawn = Counter(rows), Counter[int]()
    for row, (place, won) in zip(rows, sorted(fit.trials), strict=True):
        step = min(_DODGE, min(0.8 * room, 1.8 * _MARGIN) / counts[row])
        x = at + (drawn[row] - (counts[row] - 1) / 2) * step
        drawn[row] += 1
        axes.plot(x, fit.axis.value(place), clip_on=False, **(_WON if won else _LOST))
