"""Turning the logs of a script's sources into one curve, with one source for each metric."""

import heapq
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from gensweep.trainables.entry.command_task import ReportRules
from gensweep.trainables.metrics.reader import ANY_METRIC, Log, Point, Points
from gensweep.trainables.metrics.series import Series, agree, coalesced


@dataclass
class MergedCurve:
    """All that a script has reported so far."""

    points: Points = field(default_factory=Points)
    sources: dict[str, list[str]] = field(default_factory=dict)
    """The metrics that were taken from each source."""
    remarks: list[str] = field(default_factory=list)
    doubts: dict[str, str] = field(default_factory=dict)
    """As in a Log."""
    finals: dict[str, float] = field(default_factory=dict)
    """The final values that are not the last point of a curve."""
    counted: set[str] = field(default_factory=set)
    """The metrics whose place on the curve is no step of the script's."""


def merge(logs: Iterable[Log], rules: ReportRules) -> MergedCurve:
    """Return one curve, in which each metric comes from the first log that has it."""
    merged, curves = MergedCurve(), []
    owners: dict[str, tuple[Log, Points, float | None]] = {}
    over_runs = defaultdict[tuple[str, str], list[str]](list)  # by a source and a metric
    for log in sorted(logs, key=lambda log: log.source != rules.source):
        series = Series(log, rules)
        points, summed_up = _with_summaries(series.points, log.summaries)
        finals = points.finals()
        own = [name for name in finals if name not in owners]
        for name in finals.keys() & owners.keys() - {"epoch"}:
            _compare(name, owners[name], (log, points, finals[name]), rules, merged)
        merged.remarks += log.remarks
        merged.doubts = log.doubts | merged.doubts
        if not own:
            continue
        merged.remarks += [f"In {log.source}, {remark}" for remark in series.remarks]
        for name, doubt in series.doubts().items():
            if name in own or name == ANY_METRIC:
                merged.doubts.setdefault(name, doubt)
        owners |= {name: (log, points, finals[name]) for name in own}
        merged.sources.setdefault(log.source, []).extend(own)
        merged.finals |= {name: summed_up[name] for name in own if name in summed_up}
        merged.counted |= series.counted.intersection(own)
        for plain, name in log.renames.items() if log.is_one_of_several_runs else ():
            if name in own:
                over_runs[log.source, plain].append(name)
        curves.append(points if len(own) == len(finals) else _only(points, {*own}))
    for (source, plain), names in over_runs.items():
        ends = [merged.finals.get(name, owners[name][2]) for name in names]
        numbers = [value for value in ends if value is not None and math.isfinite(value)]
        if len(numbers) == len(names) > 1:
            mean = f"mean/{plain}"
            merged.finals[mean] = fmean(numbers)
            merged.sources[source].append(mean)
            curves.append(_mean_curve(mean, {name: owners[name][1] for name in names}))
    if len(curves) == 1 and curves[0].is_rising and all(curves[0].values.samples()):
        merged.points = curves[0]
    else:
        merged.points = coalesced(heapq.merge(*curves, key=lambda point: point.step))
    merged.remarks = list(dict.fromkeys(merged.remarks))
    return merged


def _mean_curve(mean: str, runs: Mapping[str, Sequence[Point]]) -> Points:
    """Return the mean of several runs' metrics, at the steps that they all have."""
    by_step = defaultdict[int, dict[str, float]](dict)
    for name, points in runs.items():
        for step, values in points:
            value = values.get(name)
            if value is not None and math.isfinite(value):
                by_step[step][name] = value
    shared = (step for step in sorted(by_step) if len(by_step[step]) == len(runs))
    return Points((step, {mean: fmean(by_step[step].values())}) for step in shared)


def _only(points: Sequence[Point], names: set[str]) -> Points:
    return Points((step, {n: v for n, v in got.items() if n in names}) for step, got in points)


def _compare(
    name: str,
    owner: tuple[Log, Points, float | None],
    rival: tuple[Log, Points, float | None],
    rules: ReportRules,
    merged: MergedCurve,
) -> None:
    """Note it if two sources give one metric, and mean different things by it."""
    (first, first_points, first_value), (second, second_points, second_value) = owner, rival
    if agree(first_value, second_value) or first.source == rules.source:
        return
    if _is_one_curve(name, first_points, second_points):
        return
    said = f"{first.source} gives {name} as {first_value}, and {second.source} as {second_value}."
    if second.rank:
        merged.remarks.append(f"The ranks differ in {name}, and that of {first.source} counts.")
        return
    choices = (f"`reports: {{source: {json.dumps(log.source)}}}`" for log in (first, second))
    merged.doubts.setdefault(name, f"{said} Say which counts, with {' or '.join(choices)}.")


def _is_one_curve(name: str, first: Sequence[Point], second: Sequence[Point]) -> bool:
    """Return whether the first source merely goes on for longer, as one that logs more often."""
    ours, theirs = ({s: got[name] for s, got in own if name in got} for own in (first, second))
    last = max(theirs)
    return last < max(ours) and last in ours and agree(ours[last], theirs[last])


def _with_summaries(
    points: Points, summaries: Mapping[str, Sequence[str]]
) -> tuple[Points, dict[str, float]]:
    """Return the points with curves such as `accuracy.max`, and the final values that these give.

    A metric with just one statistic ends as that, as in W&B's table.
    """
    if not summaries:
        return points, {}
    totals: dict[str, dict[str, float]] = {}
    extended = Points()
    for step, values in points:
        more: dict[str, float | None] = {}
        for name in values.keys() & summaries.keys():
            value = values[name]
            if value is not None and not math.isnan(value):
                totals[name] = _updated(totals.get(name), value)
                more |= {f"{name}.{kind}": totals[name][kind] for kind in summaries[name]}
        extended.append(step, values | dict(sorted(more.items())))
    finals = {
        name: total[summaries[name][0]]
        for name, total in totals.items()
        if len(summaries[name]) == 1
    }
    return extended, {name: value for name, value in finals.items() if math.isfinite(value)}


def _updated(total: dict[str, float] | None, value: float) -> dict[str, float]:
    if total is None:
        return dict.fromkeys(("min", "max", "mean", "first", "last"), value) | {"count": 1}
    count = total["count"] + 1
    return total | {
        "min": min(total["min"], value),
        "max": max(total["max"], value),
        "mean": total["mean"] + (value - total["mean"]) / count,
        "last": value,
        "count": count,
    }
