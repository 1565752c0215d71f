"""Figures of how a search went."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gensweep.analysis.intervals import Floats
from gensweep.analysis.report import style
from gensweep.analysis.report.canvas import Canvas
from gensweep.analysis.report.report_data import Search
from gensweep.analysis.report.style import COLORS, GREY, Scale

_UNRANKED = "infeasible or unfinished"
_BETTER = {"max": " (higher is better)", "min": " (lower is better)"}


def progress(scores: pd.DataFrame, search: Search, canvas: Canvas) -> Figure:
    """`scores` is [config, objective]."""
    figure, panels = canvas.panels(len(search.objective))
    legend = {}
    for axes, (name, way) in zip(panels, search.objective.items(), strict=True):
        eligible = scores[name].where(scores.index.isin(search.ranked))
        best = (eligible.cummax() if way == "max" else eligible.cummin()).ffill()
        legend["config"] = axes.plot(eligible, "o", color=COLORS[0], ms=3)[0]
        legend["best so far"] = axes.step(best.index, best, where="post", color=COLORS[1])[0]
        if len(others := scores[name][eligible.isna()].dropna()):
            legend[_UNRANKED] = axes.plot(others, "x", color=GREY, ms=3.5)[0]
        for config in search.ranked[:1]:
            legend[f"recommended: config {config}"] = axes.plot(
                config, scores[name][config], "*", color=COLORS[1], ms=9
            )[0]
        canvas.metric_axis(axes, name, scores[name].to_numpy())
        axes.set_xlabel("config, in the order proposed")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    canvas.legend(figure, legend)
    return figure


def parallel_coordinates(
    configs: pd.DataFrame, score: "pd.Series[float]", name: str, canvas: Canvas
) -> Figure:
    """Each parameter has a line across, so that many of them fit a narrow column."""
    score = score.dropna().sort_values()
    columns = [column for _, column in configs.loc[score.index].items()] + [score]
    scales = [Scale(column) for column in columns]
    heights = np.array([s.place(column) for s, column in zip(scales, columns, strict=True)]).T
    figure, (axes,) = canvas.panels(1, height=0.3 + 0.6 * len(columns))
    paths = [np.column_stack([row, np.arange(len(row))]) for row in heights]
    shades = ListedColormap(colormaps["magma"](np.linspace(0.1, 0.78)))  # none faint on white
    lines = LineCollection(paths, array=score.to_numpy(), cmap=shades, lw=0.8, alpha=0.8)
    axes.add_collection(lines)
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.5, "alpha": 0.85}
    for row, scale in enumerate(scales):
        axes.hlines(row, 0, 1, "black", lw=0.7)
        for place, text in zip(*scale.ticks(), strict=True):
            axes.text(place, row + 0.08, text, ha="center", va="top", size="small", bbox=backing)
    names = [style.wrapped(canvas.label(str(column)), 16) for column in (*configs, name)]
    axes.set_yticks(range(len(columns)), names)
    axes.tick_params(length=0)
    axes.set(ylim=(len(columns) - 0.6, -0.2), xlim=(-0.08, 1.08), xticks=[])
    axes.spines[:].set_visible(False)
    return figure


def importance_bars(shares: "pd.Series[float]", metric: str, canvas: Canvas) -> Figure:
    figure, (axes,) = canvas.panels(1, height=0.8 + 0.3 * len(shares))
    shares = shares.sort_values()
    axes.barh(range(len(shares)), shares, 0.6, color=COLORS[0])
    axes.set_yticks(range(len(shares)), [style.wrapped(canvas.label(n), 18) for n in shares.index])
    axes.set(xlim=(0, 1), xlabel=style.wrapped(f"importance for {canvas.label(metric)}"))
    return figure


def pareto(
    scores: pd.DataFrame, search: Search, pairs: Sequence[tuple[str, str]], canvas: Canvas
) -> Figure:
    figure, panels = canvas.panels(len(pairs), height=2.6)
    front, legend = scores.loc[list(search.front)], {}
    others = scores.loc[list(search.ranked)].drop(front.index)
    unranked = scores.drop(list(search.ranked))
    for axes, (x, y) in zip(panels, pairs, strict=True):
        legend["Pareto front"] = axes.plot(front[x], front[y], "s", color=COLORS[1], ms=3.5)[0]
        if len(others):
            legend["beaten"] = style.dots(axes, others[x], others[y], 3, COLORS[0], zorder=1)
        if len(unranked):
            legend[_UNRANKED] = axes.plot(
                unranked[x], unranked[y], "x", color=GREY, ms=3, mew=0.7, zorder=1
            )[0]
        for config in search.ranked[:1]:
            legend[f"recommended: config {config}"] = axes.plot(
                scores[x][config],
                scores[y][config],
                "*",
                color=COLORS[1],
                mec="black",
                mew=0.5,
                ms=11,
            )[0]
        axes.margins(0.1)
        _number_points(axes, front[x], front[y], (search.objective[x], search.objective[y]))
        axes.set_xlabel(canvas.axis_label(x, _BETTER[search.objective[x]]))
        axes.set_ylabel(canvas.axis_label(y, _BETTER[search.objective[y]]))
    canvas.legend(figure, legend)
    return figure


def _number_points(
    axes: Axes, x: "pd.Series[float]", y: "pd.Series[float]", ways: tuple[str, str]
) -> None:
    """On the better side, where no config is. A number that would cover another is left out."""
    right, up = (way == "max" for way in ways)
    spans, taken = np.ptp([axes.get_xlim(), axes.get_ylim()], axis=1), list[Floats]()
    for config in x.index:
        place = np.array([x[config], y[config]]) / spans
        if not any((np.abs(place - other) < (0.075, 0.06)).all() for other in taken):
            taken.append(place)
            axes.annotate(
                str(config),
                (x[config], y[config]),
                (2 if right else -2, 2 if up else -2),
                textcoords="offset points",
                ha="left" if right else "right",
                va="bottom" if up else "top",
                size="small",
            )
