"""Figures of how a search went."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gensweep.analysis.report import style
from gensweep.analysis.report.style import COLORS, GREY, Scale
from gensweep.analysis.report.subject import Search


def progress(scores: pd.DataFrame, search: Search) -> Figure:
    """`scores` is [config, objective]."""
    figure, panels = style.panels(len(search.objective))
    legend = {}
    for axes, (name, way) in zip(panels, search.objective.items(), strict=True):
        eligible = scores[name].where(scores.index.isin(search.ranked))
        best = (eligible.cummax() if way == "max" else eligible.cummin()).ffill()
        legend["config"] = axes.plot(eligible, "o", color=COLORS[0], ms=4)[0]
        legend["best so far"] = axes.step(best.index, best, where="post", color=COLORS[1])[0]
        if len(others := scores[name][eligible.isna()].dropna()):
            legend["unfinished or infeasible"] = axes.plot(others, "x", color=GREY, ms=4)[0]
        style.label_metric(axes, name, scores[name].to_numpy())
        axes.set_xlabel("config, in the order proposed")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.add_legend(figure, legend)
    return figure


def parallel_coordinates(configs: pd.DataFrame, score: "pd.Series[float]", name: str) -> Figure:
    score = score.dropna().sort_values()
    columns = [column for _, column in configs.loc[score.index].items()] + [score]
    scales = [Scale(column) for column in columns]
    heights = np.array([s.place(column) for s, column in zip(scales, columns, strict=True)]).T
    figure, (axes,) = style.panels(1, width=1.5 + 1.4 * len(columns), height=3.4)
    paths = [np.column_stack([np.arange(len(row)), row]) for row in heights]
    lines = LineCollection(paths, array=score.to_numpy(), cmap=style.COLOR_MAP, lw=1.2, alpha=0.85)
    axes.add_collection(lines)
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.5, "alpha": 0.8}
    for place, scale in enumerate(scales):
        axes.axvline(place, color="black", lw=0.8)
        for height, text in zip(*scale.ticks(), strict=True):
            axes.text(place - 0.04, height, text, ha="right", va="center", size=7, bbox=backing)
    axes.set_xticks(range(len(columns)), [style.wrapped(n, 18) for n in (*configs, name)])
    axes.set(xlim=(-0.5, len(columns) - 0.9), ylim=(-0.05, 1.05), yticks=[])
    axes.spines[:].set_visible(False)
    figure.colorbar(lines, ax=axes, label=style.wrapped(name))
    return figure


def importance_bars(shares: "pd.Series[float]", metric: str) -> Figure:
    figure, (axes,) = style.panels(1, width=5, height=1.0 + 0.3 * len(shares))
    shares = shares.sort_values()
    axes.barh(range(len(shares)), shares, color=COLORS[0])
    axes.set_yticks(range(len(shares)), [style.short(name, 30) for name in shares.index])
    axes.set(xlim=(0, 1), xlabel=style.wrapped(f"importance for {metric}"), ylabel="parameter")
    return figure


def pareto(scores: pd.DataFrame, search: Search, pairs: Sequence[tuple[str, str]]) -> Figure:
    figure, panels = style.panels(len(pairs))
    front, legend = scores.index.isin(search.front), {}
    for axes, (x, y) in zip(panels, pairs, strict=True):
        legend["other configs"] = axes.scatter(scores[x][~front], scores[y][~front], 14, GREY)
        legend["Pareto front"] = axes.scatter(
            scores[x][front], scores[y][front], 26, COLORS[1], marker="s"
        )
        axes.set_xlabel(style.wrapped(f"{x} ({search.objective[x]})"))
        axes.set_ylabel(style.wrapped(f"{y} ({search.objective[y]})"))
    style.add_legend(figure, legend)
    return figure
