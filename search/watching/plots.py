"""The live page's charts, as the JSON that Plotly draws."""

import math
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from html import escape
from itertools import accumulate, cycle
from typing import Any

from gensweep.analysis.report.style import COLORS
from gensweep.analysis.text import format_params
from gensweep.search.questions.scores import Summary
from gensweep.search.watching.followed import Followed, Series

Plot = dict[str, Any]

_MOST_POINTS = 2000  # of one line


def _plot(traces: list[Plot], x: str, y: str, **layout: Any) -> Plot:
    """Return a chart. Plotly reads tags in any text, so users' names are escaped."""
    for trace in traces:
        trace["name"] = escape(trace["name"], quote=False)
    axes = {
        f"{axis}axis": {"title": {"text": escape(name, quote=False)}}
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


def curves(
    by_config: Mapping[str, Mapping[int, Series]],
    metric: str,
    running: Container[tuple[str, int]] = (),
) -> Plot:
    """Return a thin line for each seed of each config, and a thick one for their mean.

    A seed that is `running` would cut the mean short, so it counts only until another has ended.
    """
    traces: list[Plot] = []
    for color, (name, seeds) in zip(cycle(COLORS), by_config.items()):
        ended = [own for seed, own in seeds.items() if (name, seed) not in running] or [
            *seeds.values()
        ]
        steps = list(set.intersection(*map(set, ended)))
        columns = zip(*(map(own.__getitem__, steps) for own in ended), strict=True)
        mean = {step: sum(values) / len(ended) for step, values in zip(steps, columns, strict=True)}
        thin = seeds if len(seeds) > 1 else {}
        for seed, series in (*thin.items(), (None, mean)):
            traces.append(
                _thinned(series)
                | {
                    "name": name if seed is None else f"{name}, seed {seed}",
                    "mode": "lines" if len(series) > 1 else "markers",
                    "line": {"color": color, "width": 2.5 if seed is None else 1},
                    "opacity": 1 if seed is None else 0.5,
                    "legendgroup": str(len(traces) - [*thin, None].index(seed)),
                    "showlegend": seed is None,
                }
            )
    return _plot(traces, "step", metric)


def search_progress(summaries: Sequence[Summary], objective: str, way: str) -> Plot:
    """Return each config's score in the order proposed. More seeds make a larger dot."""
    scored = [s for s in summaries if s.scored and math.isfinite(s.value(objective) or 0)]
    scored = sorted(
        (s for s in scored if s.value(objective) is not None), key=lambda s: s.config.number
    )
    x, y = [s.config.number for s in scored], [s.value(objective) or 0.0 for s in scored]
    dots = {
        "name": "a config's mean; larger with more seeds",
        "mode": "markers",
        "marker": {"color": COLORS[0], "size": [min(22, 6 * len(s.scored) ** 0.5) for s in scored]},
        "text": [escape(format_params(s.config.setting), quote=False) for s in scored],
    }
    best = {
        "name": "the best mean up to it",
        "mode": "lines",
        "line": {"color": COLORS[1], "shape": "hv"},
    }
    traces = [
        {"x": x, "y": y, **dots},
        {"x": x, "y": [*accumulate(y, max if way == "max" else min)], **best},
    ]
    return _plot(traces, "config, in the order proposed", objective)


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
        for color, (name, points) in zip(cycle(COLORS), sorted(groups.items()))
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
