"""Figures of what goes with generalization."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from gensweep.analysis.claims import Claim
from gensweep.analysis.report import style
from gensweep.analysis.report.canvas import Canvas
from gensweep.analysis.report.style import COLORS
from gensweep.analysis.runs import Runs
from gensweep.analysis.statistics import paired_tables, residuals

_LABELS = ["context", "value", "held_out"]
_ARROWS: dict[bool, tuple[str, str, Literal["-", "--"]]] = {
    False: ("", COLORS[0], "-"),
    True: (", held out", COLORS[1], "--"),
}


def scatter(runs: Runs, metric: str, titles: Mapping[str, str], canvas: Canvas) -> Figure:
    """`metric` against each of the metrics that have a title."""
    figure, panels = canvas.panels(len(titles))
    legend = {}
    for axes, (name, title) in zip(panels, titles.items(), strict=True):
        x, y = paired_tables(runs, metric, name)
        legend["run"] = style.dots(axes, x, y, 3, COLORS[5])
        legend["config's mean"] = style.dots(
            axes, x.mean(axis=1), y.mean(axis=1), 4.5, COLORS[0], marker="s"
        )
        canvas.metric_axis(axes, metric, y.to_numpy())
        axes.set(xlabel=canvas.axis_label(name), title=title)
        axes.xaxis.set_major_locator(MaxNLocator(4))
    canvas.legend(figure, legend if y.shape[1] > 1 else {})
    return figure


def partial_scatter(runs: Runs, claim: Claim, canvas: Canvas) -> Figure:
    """Return the points whose correlation a claim with something held fixed is about."""
    against, holding, method = str(claim.against), str(claim.holding), claim.method or "pearson"
    x, y = residuals(runs, claim.metric, against, method, holding)
    figure, (axes,) = canvas.panels(1)
    axes.axhline(0, color=style.GREY, lw=0.6)
    axes.axvline(0, color=style.GREY, lw=0.6)
    style.dots(axes, x, y, 4.5, COLORS[0], marker="s")
    rest = f"{' rank' if method == 'spearman' else ''}, beyond {canvas.label(holding)}"
    axes.set(xlabel=canvas.axis_label(against, rest), ylabel=canvas.axis_label(claim.metric, rest))
    axes.xaxis.set_major_locator(MaxNLocator(4))
    return figure


def arrows(representations: Mapping[str, pd.DataFrame], canvas: Canvas) -> Figure:
    """For each model, an arrow in each context from the factor's first value to its second."""
    figure, panels = canvas.panels(len(representations), height=2.8)
    for axes, (title, table) in zip(panels, representations.items(), strict=True):
        cosine = _draw_arrows(axes, table)
        axes.set_title(f"{style.wrapped(title, 40)}\nmean cosine between arrows {cosine:.2f}")
    first, second = table["value"].iloc[:2]
    legend = {
        f"{first} → {second}{note}": Line2D([], [], color=color, ls=line)
        for novel, (note, color, line) in _ARROWS.items()
        if (table.groupby("context")["held_out"].any() == novel).any()
    }
    for name, fill in (("seen in training", "black"), ("held out", "white")):
        legend[name] = Line2D([], [], color="black", ls="", marker="o", ms=4, mfc=fill)
    canvas.legend(figure, legend)
    return figure


def _draw_arrows(axes: Axes, table: pd.DataFrame) -> float:
    """Returns the mean cosine between the arrows, before projection."""
    vectors = table.drop(columns=_LABELS).to_numpy(np.float64)
    centred = vectors - vectors.mean(0)
    _, spread, directions = np.linalg.svd(centred, full_matrices=False)
    points, held_out = centred @ directions[:2].T, table["held_out"].to_numpy(bool)
    for start in range(0, len(table), 2):
        _, color, line = _ARROWS[bool(held_out[start : start + 2].any())]
        look = {"arrowstyle": "-|>", "color": color, "ls": line}
        axes.annotate("", tuple(points[start + 1]), tuple(points[start]), arrowprops=look)
    fills = np.where(held_out, "white", "black")
    axes.scatter(points[:, 0], points[:, 1], 14, fills, edgecolors="black", zorder=3)
    shares = spread**2 / ((spread**2).sum() or 1)
    axes.set_xlabel(f"first principal component ({shares[0]:.0%})")
    axes.set_ylabel(f"second ({shares[1]:.0%})")
    axes.set_aspect("equal", adjustable="datalim")
    steps = vectors[1::2] - vectors[::2]
    steps /= np.linalg.norm(steps, axis=1, keepdims=True).clip(1e-12)
    return float((steps @ steps.T)[np.triu_indices(len(steps), 1)].mean())


def is_drawable(table: pd.DataFrame) -> bool:
    """Two or more contexts of two rows each, with finite vectors of two or more dimensions."""
    if list(table.columns[:3]) != _LABELS or len(table.columns) < 5 or len(table) < 4:
        return False
    vectors = table.drop(columns=_LABELS).apply(pd.to_numeric, errors="coerce")
    paired = table["context"].iloc[::2].tolist() == table["context"].iloc[1::2].tolist()
    return paired and bool(np.isfinite(vectors).all(axis=None))
