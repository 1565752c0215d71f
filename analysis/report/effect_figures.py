"""Figures of what the parameters do."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gensweep.analysis.intervals import Bounds
from gensweep.analysis.report import style
from gensweep.analysis.report.style import COLORS, GREY, MARKERS, Scale
from gensweep.analysis.report.subject import Subject
from gensweep.analysis.runs import Runs, levels
from gensweep.analysis.statistics import row_intervals
from gensweep.analysis.text import describe, number, show

_MOST_CELLS = 10
_BINS = 4


def effect(subject: Subject, along: str) -> Figure:
    runs, scale = subject.runs, Scale(subject.runs.configs[along])
    peers = runs.peers(along)
    in_series = peers.nunique() <= len(COLORS) and not subject.search.adaptive
    series = [group.index for _, group in peers.groupby(peers)] if in_series else [peers.index]
    figure, panels = style.panels(len(subject.metrics))
    legend: dict[str, Any] = {}
    for axes, metric in zip(panels, subject.metrics, strict=True):
        table, published = runs.by_seed(metric), subject.published_values(metric)
        bounds = runs.ranges.get(metric)
        style.label_metric(axes, metric, np.append(table, published), bounds)
        scale.label(axes, along)
        for place, configs in enumerate(series):
            dodge = (place - (len(series) - 1) / 2) * (0.018 if scale.numeric else 0.04)
            x = pd.Series(scale.place(runs.configs.loc[configs, along]) + dodge, configs)
            x, joined = x.sort_values(), in_series and scale.numeric
            look = {"color": COLORS[place], "marker": MARKERS[place], "ls": "-" if joined else ""}
            handle = _draw_seeds(axes, x, table.loc[x.index], bounds, look)
            others = describe(runs.values(configs[0], without=[along])) if len(series) > 1 else ""
            legend[others or (subject.preset and f"preset {subject.preset}") or "mean"] = handle
            if len(known := published.reindex(x.index).dropna()):
                _draw_published(axes, x[known.index], known, COLORS[place], joined)
    if subject.published and any(len(subject.published_values(m)) for m in subject.metrics):
        sample = Line2D([], [], color=GREY, marker="D", mfc="white", ls=":")
        legend[f"published: {subject.published.source.partition(',')[0]}"] = sample
        legend |= (
            {f"ours: preset {subject.preset}": Line2D([], [], ls="")} if len(series) > 1 else {}
        )
    style.add_legend(figure, legend)
    return figure


def _draw_seeds(
    axes: Axes,
    x: "pd.Series[float]",
    by_seed: pd.DataFrame,
    bounds: Bounds | None,
    look: dict[str, Any],
) -> Line2D:
    found, color = row_intervals(by_seed, bounds), look["color"]
    axes.vlines(x, found["low"], found["high"], color, lw=1, alpha=0.7)
    beside = np.repeat(x.to_numpy(), by_seed.shape[1]) + 0.012
    axes.scatter(beside, by_seed.to_numpy().ravel(), 9, color, alpha=0.45, linewidths=0)
    return axes.plot(x, found["estimate"], ms=4.5, lw=1.3, **look)[0]


def _draw_published(
    axes: Axes, x: "pd.Series[float]", y: "pd.Series[float]", color: str, joined: bool
) -> None:
    axes.plot(
        x, y, color=color, marker="D", mfc="white", ms=4.5, ls=":" if joined else "", lw=1, zorder=1
    )


def differences(found: pd.DataFrame, names: Sequence[str], metric: str) -> Figure:
    figure, (axes,) = style.panels(1, width=6.5, height=1.0 + 0.26 * len(found))
    rows = np.arange(len(found))
    axes.axvline(0, color=GREY, lw=1)
    axes.hlines(rows, found["low"], found["high"], COLORS[0])
    axes.plot(found["estimate"], rows, "o", color=COLORS[0], ms=4.5)
    axes.set_yticks(rows, [style.short(name) for name in names])
    axes.set_ylim(len(found) - 0.4, -0.6)
    axes.set_ylabel("config")
    axes.set_xlabel(style.wrapped(f"{metric}, less the baseline's"))
    return figure


def heat_map(runs: Runs, across: str, up: str, metric: str) -> Figure:
    means = runs.means(metric)
    (x, columns), (y, rows) = (_cells(runs.configs[name]) for name in (across, up))
    grid = means.groupby([y, x]).mean().unstack()
    grid = grid.reindex(index=range(len(rows)), columns=range(len(columns)))
    figure, (axes,) = style.panels(1, width=2.4 + 0.7 * len(columns), height=1.5 + 0.4 * len(rows))
    image = axes.imshow(grid, style.COLOR_MAP, origin="lower", aspect="auto")
    middle = np.mean(image.get_clim())
    for (row, column), value in np.ndenumerate(grid.to_numpy()):
        if not np.isnan(value):
            ink = "black" if value > middle else "white"
            axes.text(column, row, number(value), ha="center", va="center", color=ink, size=8)
    style.set_xticks(axes, range(len(columns)), columns)
    axes.set_yticks(range(len(rows)), rows)
    axes.set(xlabel=style.wrapped(across), ylabel=style.wrapped(up, 24))
    figure.colorbar(image, label=style.wrapped(metric, 24))
    return figure


def _cells(values: "pd.Series[Any]") -> tuple["pd.Series[int]", list[str]]:
    """Each config's cell, and the cells' names. Many values share a few cells, by rank."""
    distinct = levels(values)
    repeated = 2 * len(distinct) <= len(values)
    count = (
        len(distinct) if repeated and len(distinct) <= _MOST_CELLS else min(len(distinct), _BINS)
    )
    parts = [[distinct[k] for k in part] for part in np.array_split(range(len(distinct)), count)]
    ends = [dict.fromkeys(style.short(show(v), 20) for v in (p[0], p[-1])) for p in parts]
    cell = {level: place for place, part in enumerate(parts) for level in part}
    return values.map(cell).astype(int), [" to ".join(pair) for pair in ends]


def learning_curves(curves: dict[str, pd.DataFrame], metrics: Sequence[str]) -> Figure:
    figure, panels = style.panels(len(metrics), width=3.1, height=2.8)
    legend = {}
    for axes, metric in zip(panels, metrics, strict=True):
        drawn = []
        for color, marker, (name, curve) in zip(COLORS, MARKERS, curves.items(), strict=False):
            if metric in curve:
                table = curve.pivot_table(metric, "step", "seed")
                axes.plot(table.index, table, color=color, lw=0.6, alpha=0.35)
                mean = table.mean(axis=1, skipna=False)
                every = max(1, len(mean) // 10)
                legend[name] = axes.plot(mean, color=color, marker=marker, ms=3, markevery=every)[0]
                drawn.append(table.to_numpy().ravel())
        style.label_metric(axes, metric, np.concatenate(drawn))
        axes.set_xlabel("step")
    style.add_legend(figure, legend)
    return figure
