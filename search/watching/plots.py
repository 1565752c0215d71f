"""The live page's charts, as the JSON that Plotly draws."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from itertools import accumulate, cycle
from typing import Any

from gensweep.analysis.report.style import GREY, PALETTE, short
from gensweep.analysis.text import format_params
from gensweep.search.questions.scores import Goals, Summary
from gensweep.search.watching.followed import Followed, Series

Plot = dict[str, Any]

_MOST_POINTS = 2000  # of one line
_UNRANKED = "infeasible or unfinished"


def _plot(traces: list[Plot], x: str, y: str, **layout: Any) -> Plot:
    """Return a chart. Plotly reads tags in any text, so users' names are escaped."""
    for trace in traces:
        trace["name"] = escape(trace["name"], quote=False)
    axes = {
        f"{axis}axis": {"title": {"text": escape(short(name, 36), quote=False)}}
        for axis, name in (("x", x), ("y", y))
    }
    return {"data": traces, "layout": axes | layout}


def _thinned(series: Series) -> Plot:
    """Return a line's points. Of a long one each stretch keeps its extremes, so spikes stay."""
    steps = [step for step in sorted(series) if math.isfinite(series[step])]
    if len(steps) > _MOST_POINTS:
        size = math.ceil(2 * len(steps) / _MOST_POINTS)
        stretches = (steps[start : start + size] for start in range(0, len(steps), size))
        extremes = (pick(part, key=series.__getitem__) for part in stretches for pick in (min, max))
        steps = sorted({*extremes, steps[-1]})
    return {"x": steps, "y": [series[step] for step in steps]}


@dataclass
class Line:
    """One config's curves."""

    name: str
    full_name: str
    color: str
    is_dashed: bool = False
    seeds: dict[int, Series] = field(default_factory=dict)
    unfinished: set[int] = field(default_factory=set)
    failed: set[int] = field(default_factory=set)

    @property
    def sound(self) -> dict[int, Series]:
        return {seed: series for seed, series in self.seeds.items() if seed not in self.failed}

    def mean(self) -> Series:
        """An unfinished seed would cut it short, so that counts only until another has ended."""
        ended = [series for seed, series in self.sound.items() if seed not in self.unfinished]
        counted = ended or [*self.sound.values()]
        steps = list(set.intersection(*map(set, counted))) if counted else []
        columns = zip(*(map(own.__getitem__, steps) for own in counted), strict=True)
        return {step: sum(own) / len(counted) for step, own in zip(steps, columns, strict=True)}


def curves(lines: Sequence[Line], metric: str) -> Plot:
    """Return a thin line for each seed of each config, and a thick one for their mean."""
    traces: list[Plot] = []
    for line in lines:
        dash = "dash" if line.is_dashed else "solid"
        thin = line.seeds if len(line.seeds) > 1 or line.failed else {}
        own = [
            _trace(series, line, f", seed {seed}", 1, "dot" if seed in line.failed else dash)
            for seed, series in thin.items()
        ]
        if line.sound:
            own.append(_trace(line.mean(), line, "", 2.5, dash) | {"opacity": 1})
        own[-1]["showlegend"] = True
        traces += own
    plot = _plot(traces, "step", metric)
    if any(line.failed for line in lines):  # a seed that has blown up must not flatten the others
        values = [v for line in lines for series in line.sound.values() for v in series.values()]
        if values and min(values) < max(values):
            room = (max(values) - min(values)) / 2
            limits = {"clipmin": min(values) - room, "clipmax": max(values) + room}
            if limits["clipmin"] <= 0 < min(values):  # which a log axis could not take
                del limits["clipmin"]
            plot["layout"]["yaxis"]["autorangeoptions"] = limits
    return plot


def _trace(series: Series, line: Line, ending: str, width: float, dash: str) -> Plot:
    # Plotly fills in what stands between `%{` and `}`.
    name = escape(line.full_name + ending, quote=False).replace("%", "&#37;")
    return _thinned(series) | {
        "name": line.name + ending,
        "hovertemplate": f"{name}<br>step %{{x}}: %{{y:.4g}}<extra></extra>",
        "mode": "lines" if len(series) > 1 else "markers",
        "line": {"color": line.color, "width": width, "dash": dash},
        "opacity": 0.5,
        "legendgroup": escape(line.full_name),
        "showlegend": False,
    }


def _scored(summaries: Sequence[Summary], names: Sequence[str]) -> list[Summary]:
    values = {s.config.key: [s.value(name) for name in names] for s in summaries if s.scored}
    usable = {
        key for key, own in values.items() if all(v is not None and math.isfinite(v) for v in own)
    }
    return sorted((s for s in summaries if s.config.key in usable), key=lambda s: s.config.number)


def _dots(name: str, summaries: Sequence[Summary], x: str | None, y: str, **marker: Any) -> Plot:
    """Return a dot for each config, at its number if there is no `x`. More seeds make it larger."""
    return {
        "x": [s.value(x) if x else s.config.number for s in summaries],
        "y": [s.value(y) for s in summaries],
        "name": name,
        "mode": "markers",
        "marker": {"size": [min(22, 6 * len(s.scored) ** 0.5) for s in summaries], **marker},
        "text": [
            escape(f"{s.config.number}: {format_params(s.config.setting)}", quote=False)
            for s in summaries
        ],
    }


def _by_standing(summaries: Sequence[Summary], goals: Goals) -> tuple[list[Summary], list[Summary]]:
    """Return the configs that are ranked, and those that are infeasible or unfinished."""
    scored = _scored(summaries, list(goals.objective))
    ranked = {s.config.key for own in goals.ranked(scored).values() for s in own}
    return (
        [summary for summary in scored if summary.config.key in ranked],
        [summary for summary in scored if summary.config.key not in ranked],
    )


def search_progress(summaries: Sequence[Summary], goals: Goals) -> Plot:
    """Return each config's score in the order proposed, and the best of the ranked up to there."""
    ((objective, way),) = goals.objective.items()
    ranked, others = _by_standing(summaries, goals)
    dots = _dots("a config's mean", ranked, None, objective, color=PALETTE[0])
    best = {
        "x": dots["x"],
        "y": [*accumulate(dots["y"], max if way == "max" else min)],
        "name": "the best up to it",
        "mode": "lines",
        "line": {"color": PALETTE[1], "shape": "hv"},
    }
    traces = [dots, best, _dots(_UNRANKED, others, None, objective, color=GREY, symbol="x")]
    return _plot(traces, "config, in the order proposed", objective)


def front(summaries: Sequence[Summary], goals: Goals, leaders: Sequence[Summary]) -> Plot:
    """Return the configs by their first two objectives, with the Pareto front marked."""
    x, y, *_ = goals.objective
    (ranked, others), keys = _by_standing(summaries, goals), {s.config.key for s in leaders}
    on_it = [summary for summary in ranked if summary.config.key in keys]
    beaten = [summary for summary in ranked if summary.config.key not in keys]
    traces = [
        _dots("on the front", on_it, x, y, color=PALETTE[1], symbol="square"),
        _dots("beaten", beaten, x, y, color=PALETTE[0]),
        _dots(_UNRANKED, others, x, y, color=GREY, symbol="x"),
    ]
    return _plot(traces, f"{x} ({goals.objective[x]})", f"{y} ({goals.objective[y]})")


def runs_along(
    followed: Followed, summaries: Sequence[Summary], parameter: str, metric: str
) -> Plot:
    """Return each finished run's value against a parameter, with the bounds that it is held to."""
    groups = defaultdict[str, list[tuple[float, float]]](list)
    for summary in summaries:
        others = {n: value for n, value in summary.config.setting.items() if n != parameter}
        values = (run.metrics[metric] for run in summary.finished if metric in run.metrics)
        groups[format_params(others) or "run"] += [
            (summary.config.picked[parameter], y) for y in values
        ]
    traces = [
        {
            "x": [x for x, _ in points],
            "y": [y for _, y in points],
            "name": name,
            "mode": "markers",
            "marker": {"color": color, "opacity": 0.7, "size": 8},
        }
        for color, (name, points) in zip(cycle(PALETTE), sorted(groups.items()))
    ]
    line = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "line": {"dash": "dot", "width": 1}}
    rules = (rule for rule in followed.history.rules.conditions() if rule.name == metric)
    plot = _plot(
        traces, parameter, metric, shapes=[line | {"y0": r.bound, "y1": r.bound} for r in rules]
    )
    tried = [x for points in groups.values() for x, _ in points]
    if tried and 0 < 8 * min(tried) <= max(tried):
        plot["layout"]["xaxis"]["type"] = "log"
    return plot
