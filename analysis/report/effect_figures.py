"""Figures of what the parameters do."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from gensweep.analysis.report import style
from gensweep.analysis.report.blocks import listed
from gensweep.analysis.report.canvas import Canvas
from gensweep.analysis.report.report_data import ReportData
from gensweep.analysis.report.style import COLORS, GREY, MARKERS, Scale
from gensweep.analysis.runs import Runs, levels
from gensweep.analysis.statistics import config_means
from gensweep.analysis.text import are_all_equal, format_estimate, format_value

_MOST_CELLS = 10
_BINS = 4
_MOST_BARS = 40


def effect(
    subject: ReportData, along: str | None, metrics: Sequence[str], canvas: Canvas
) -> Figure:
    """With no parameter to go `along`, each config stands by its number."""
    runs, label = subject.runs, canvas.label
    values = runs.configs[along] if along else runs.configs.index.to_series().astype(str)
    scale, peers = Scale(values), runs.peers(*[along] if along else runs.parameters)
    in_series = peers.nunique() <= len(COLORS) and not subject.search.sampled
    series = [group.index for _, group in peers.groupby(peers)] if in_series else [peers.index]
    figure, panels = canvas.panels(len(metrics))
    legend: dict[str, Any] = {}
    has_bars = False
    for axes, metric in zip(panels, metrics, strict=True):
        table, published = runs.by_seed(metric), subject.published_values(metric)
        bounds, means = runs.ranges.get(metric), config_means(runs, metric)
        has_bars |= bool(means["low"].notna().any())
        canvas.metric_axis(axes, metric, np.append(table, published), bounds)
        scale.label(axes, label(along or "config"))
        for place, configs in enumerate(series):
            dodge = (place - (len(series) - 1) / 2) * (0.018 if scale.numeric else 0.04)
            x = pd.Series(scale.place(values[configs]) + dodge, configs).sort_values()
            joined = in_series and scale.numeric
            look = {"color": COLORS[place], "marker": MARKERS[place], "ls": "-" if joined else ""}
            handle = _draw_seeds(axes, x, table.loc[x.index], means.loc[x.index], look)
            if len(series) > 1:
                others = {n: v for n, v in runs.values(configs[0]).items() if n in runs.varied}
                legend[label.setting({n: v for n, v in others.items() if n != along})] = handle
            if len(known := published.reindex(x.index).dropna()):
                # No line joins them, since nothing between them was published.
                axes.plot(
                    x[known.index], known, "D", color=COLORS[place], mfc="white", ms=4.5, zorder=1
                )
    if subject.published and any(len(subject.published_values(metric)) for metric in metrics):
        legend = legend or {"measured": handle}
        sample = Line2D([], [], color=GREY, marker="D", ms=4, mfc="white", ls="")
        legend[subject.published.source.partition(",")[0]] = sample
    if has_bars and max(map(len, series)) <= _MOST_BARS:
        legend[runs.intervals_of(metrics)] = Line2D([], [], color=GREY, marker="|", ms=8, ls="")
    canvas.legend(figure, legend)
    return figure


def _draw_seeds(
    axes: Axes,
    x: "pd.Series[float]",
    by_seed: pd.DataFrame,
    found: pd.DataFrame,
    look: dict[str, Any],
) -> Line2D:
    if len(x) > _MOST_BARS:  # they would hide the means
        return style.dots(axes, x, by_seed.mean(axis=1), 2.5, look["color"], alpha=0.6)
    color = look["color"]
    axes.vlines(x, found["low"], found["high"], color, lw=0.9, alpha=0.7)
    if by_seed.shape[1] > 1:
        beside = np.repeat(x.to_numpy(), by_seed.shape[1]) + 0.018
        style.dots(axes, beside, by_seed, 2.8, color, alpha=0.5)
    return axes.plot(x, found["estimate"], ms=4, lw=1.2, **look)[0]


def effect_caption(subject: ReportData, along: str | None, metrics: Sequence[str]) -> str:
    names = listed([subject.label(metric) for metric in metrics])
    what = f"{names[0].upper()}{names[1:]} against {subject.label(along or 'config')}."
    if len(subject.runs.configs) > _MOST_BARS and subject.search.sampled:
        return f"{what} Each dot is a config's mean."
    if subject.runs.table.groupby("config").size().max() < 2:
        return f"{what} Each mark is one run.{subject.citation}"
    bars = subject.runs.intervals_of(metrics)
    means = (row for metric in metrics for row in config_means(subject.runs, metric).itertuples())
    equal = (
        " A mean whose seeds are all equal has no bar." if any(map(are_all_equal, means)) else ""
    )
    return f"{what} Marks are means, small dots seeds, and bars {bars}.{equal}{subject.citation}"


def differences(
    found: pd.DataFrame, names: Sequence[str], metric: str, bars: str, canvas: Canvas
) -> Figure:
    lines = [style.wrapped(name, 20 if canvas.is_narrow else 48) for name in names]
    row = 0.08 + 0.13 * max(line.count("\n") + 1 for line in lines)
    figure, (axes,) = canvas.panels(1, height=0.8 + row * len(found))
    rows = np.arange(len(found))
    axes.axvline(0, color=GREY, lw=0.8)
    axes.hlines(rows, found["low"], found["high"], COLORS[0], lw=1)
    axes.plot(found["estimate"], rows, "o", color=COLORS[0], ms=4)
    axes.set_yticks(rows, lines)
    axes.set_ylim(len(found) - 0.4, -0.6)
    axes.set_xlabel(canvas.axis_label(metric, ", less the baseline's"))
    canvas.legend(figure, {bars: Line2D([], [], color=COLORS[0], lw=1)})
    return figure


def heat_map(runs: Runs, across: str, up: str, metric: str, canvas: Canvas) -> Figure:
    means = runs.means(metric)
    (x, columns), (y, rows) = (_cells(runs.configs[name]) for name in (across, up))
    grid = means.groupby([y, x]).mean().unstack()
    grid = grid.reindex(index=range(len(rows)), columns=range(len(columns)))
    figure, (axes,) = canvas.panels(1, height=max(2.2, 1.2 + 0.25 * len(rows)))
    image = axes.imshow(grid, style.COLOR_MAP, origin="lower", aspect="auto")
    middle, has_room = np.mean(image.get_clim()), len(columns) <= 1.5 * canvas.width
    for (row, column), value in np.ndenumerate(grid.to_numpy()):
        if has_room and not np.isnan(value):
            ink = "black" if value > middle else "white"
            axes.text(
                column,
                row,
                format_estimate(value),
                ha="center",
                va="center",
                color=ink,
                size="small",
            )
    style.set_xticks(axes, range(len(columns)), columns)
    axes.set_yticks(range(len(rows)), [style.wrapped(row, 12) for row in rows])
    axes.set(xlabel=canvas.axis_label(across), ylabel=canvas.axis_label(up))
    axes.set_title(style.wrapped(canvas.label(metric), 36))
    if not has_room:
        figure.colorbar(image)
    return figure


def _cells(values: "pd.Series[Any]") -> tuple["pd.Series[int]", list[str]]:
    """Each config's cell, and the cells' names. Many values share a few cells, by rank."""
    distinct = levels(values)
    repeated = 2 * len(distinct) <= len(values)
    count = (
        len(distinct) if repeated and len(distinct) <= _MOST_CELLS else min(len(distinct), _BINS)
    )
    parts = [[distinct[k] for k in part] for part in np.array_split(range(len(distinct)), count)]
    ends = [
        dict.fromkeys(
            style.short(format_estimate(v) if isinstance(v, float) else format_value(v), 20)
            for v in (p[0], p[-1])
        )
        for p in parts
    ]
    cell = {level: place for place, part in enumerate(parts) for level in part}
    return values.map(cell).astype(int), [" to ".join(pair) for pair in ends]


def learning_curves(
    curves: dict[str, pd.DataFrame], metrics: Sequence[str], canvas: Canvas
) -> Figure:
    figure, panels = canvas.panels(len(metrics), height=2.1)
    legend = {}
    for axes, metric in zip(panels, metrics, strict=True):
        drawn = []
        for color, marker, (name, curve) in zip(COLORS, MARKERS, curves.items(), strict=False):
            if metric in curve:
                table = curve.pivot_table(metric, "step", "seed")
                axes.plot(table.index, table, color=color, lw=0.6, alpha=0.35)
                mean = table.mean(axis=1, skipna=False)
                look: dict[str, Any] = {"marker": marker, "markevery": max(1, len(mean) // 10)}
                legend[name] = axes.plot(mean, color=color, lw=1.2, ms=2.5, **look)[0]
                drawn.append(table.to_numpy().ravel())
        canvas.metric_axis(axes, metric, np.concatenate(drawn))
        axes.set_xlabel("training step")
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    canvas.legend(figure, legend)
    return figure
