"""The finding where a metric peaks or dips inside a parameter's range, as with a learning rate."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from gensweep.analysis import statistics
from gensweep.analysis.intervals import Estimate
from gensweep.analysis.report.blocks import Note, interval_words, listed, number_text
from gensweep.analysis.report.report_data import ReportData
from gensweep.analysis.runs import is_number, levels
from gensweep.analysis.text import format_value

_MOST_LEVELS = 30


class Peak(NamedTuple):
    """A parameter whose two ends would hide its effect."""

    name: str
    height: float
    """The difference between its best value's mean and its worst's."""
    note: Note


def peak_along(subject: ReportData, name: str) -> Peak | None:
    """Return the finding, if an inner value clearly beats both ends, or is beaten by both."""
    runs, metric = subject.runs, subject.main_metric
    means = runs.means(metric).dropna()
    by_value = means.groupby(runs.configs.loc[means.index, name], sort=False).mean()
    values = levels(by_value.index.to_series())
    if not (3 <= len(values) <= _MOST_LEVELS and all(map(is_number, values))):
        return None
    sign = -1 if subject.direction(metric) == "min" else 1
    # Bonferroni's correction over all pairs holds for whichever pair the runs point to.
    rule = replace(runs.rule, tail=runs.rule.tail / math.comb(len(values), 2))

    def lead(first: Any, second: Any) -> Estimate:
        pair = (first, second)[::sign]
        contrast = statistics.difference(runs, metric, {name: pair[0]}, {name: pair[1]})
        return contrast.sample().estimate(rule).for_a_verdict()

    best, second, *_, worst = sorted(values, key=lambda value: -sign * by_value[value])
    ends = values[0], values[-1]
    try:
        has_a_peak = best not in ends and all(lead(best, end).low > 0 for end in ends)
        has_a_dip = worst not in ends and all(lead(end, worst).low > 0 for end in ends)
        # An inner best that ties with one end says no more than the two ends do.
        if not (has_a_peak or has_a_dip):
            return None
        leads = {"the next": (second, lead(best, second)), "the last": (worst, lead(best, worst))}
    except statistics.NoEstimateError:
        return None
    return Peak(
        name, leads["the last"][1].estimate, _note(subject, name, best, by_value[best], leads)
    )


def _note(
    subject: ReportData, name: str, best: Any, mean: float, leads: dict[str, tuple[Any, Estimate]]
) -> Note:
    label, metric = subject.label, subject.main_metric
    word = "is best" if subject.direction(metric) else "is highest"
    others = [label(other) for other in subject.runs.varied if other != name]
    scope = f", averaged over {listed(others)}" if others else ""
    parts = (
        f"{rank}, {format_value(value)}, by {interval_words(found)}"
        for rank, (value, found) in leads.items()
    )
    return Note(
        f"The {label(name)} matters, and {format_value(best)} {word}, with a mean {label(metric)} "
        f"of {number_text(mean)}{scope}. It beats {', and '.join(parts)}.",
        "finding",
        f"{format_value(best)} {word}",
    )
