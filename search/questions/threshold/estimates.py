"""What a sweep's runs say about its thresholds."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from gensweep.analysis.text import as_columns, format_estimate, format_params, format_value
from gensweep.search.definition.groups import Axis, group_id
from gensweep.search.definition.ranges import to_range
from gensweep.search.questions.answer import Row
from gensweep.search.questions.history import History
from gensweep.search.questions.scores import without_copies
from gensweep.search.questions.threshold.by_score import MeanCurve, Score
from gensweep.search.questions.threshold.by_success import Observation, Posterior, gap_between
from gensweep.search.questions.threshold.curve import (
    PLACES,
    CurveModel,
    FittedCurve,
    ThresholdEstimate,
)
from gensweep.search.questions.threshold.settings import ThresholdSettings
from gensweep.search.store.records import OVER, RunRecord

COLUMNS = {"task", "estimate", "low", "high", "runs", "status", "settled", "at_25", "at_75", "note"}
_SURE = 0.95  # of its status, for a threshold to count as settled
_SURE_ENOUGH_TO_STOP = 0.995
_FEWEST_RUNS = {"success": 10, "reaches": 6}  # before which nothing counts as settled
_NARROWEST_BRACKET = 1 / 32  # of the range; between closer values the middle is good enough
_NOTES = {
    "success": {
        "falls": "Success falls as the parameter rises.",
        "below_range": "Enough seeds succeed all the way from {} to {}.",
        "above_range": "Too few seeds succeed anywhere from {} to {}.",
        "not_monotone": "Success both rises and falls, so there is no one threshold.",
    },
    "reaches": {
        "falls": "The mean meets the bound below that value, and not above it.",
        "below_range": "The mean meets the bound all the way from {} to {}.",
        "above_range": "The mean meets the bound nowhere from {} to {}.",
        "not_monotone": "The mean crosses the bound twice, so there is no one threshold.",
    },
}


class SharedFit(FittedCurve, Protocol):
    """A fit to the runs of several thresholds, as one of them sees it."""

    @property
    def runs(self) -> int: ...


@dataclass
class ThresholdRuns:
    """The runs for one combination of the other parameters, and the threshold that they give."""

    settings: ThresholdSettings
    axis: Axis
    task: str
    others: dict[str, Any]
    runs: list[tuple[float, RunRecord]] = field(default_factory=list)
    """Each with its value of the parameter."""
    shared: SharedFit | None = None

    def outcome(self, run: RunRecord) -> bool | None:
        """Return whether a run succeeded, or None if it gave no value, as after a crash."""
        rule = self.settings.rule
        value = math.inf if rule.name in run.censored else run.metrics.get(rule.name)
        return rule.holds(value) if run.status == "finished" and value is not None else None

    @cached_property
    def _with_results(self) -> list[tuple[float, RunRecord]]:
        distinct = {run.uid for run in without_copies(run for _, run in self.runs)}
        return [
            (self.axis.place(value), run)
            for value, run in self.runs
            if run.uid in distinct and self.outcome(run) is not None
        ]

    @cached_property
    def trials(self) -> list[Observation]:
        return [(place, bool(self.outcome(run))) for place, run in self._with_results]

    @cached_property
    def scores(self) -> list[Score]:
        name = self.settings.rule.name
        known = ((place, run) for place, run in self._with_results if name in run.metrics)
        return [Score(place, run.metrics[name], run.seed) for place, run in known]

    @property
    def lost(self) -> list[float]:
        """The places of the runs that ended with no value."""
        over = ((value, run) for value, run in self.runs if run.status in OVER)
        return [self.axis.place(value) for value, run in over if self.outcome(run) is None]

    @property
    def pending(self) -> list[float]:
        return [self.axis.place(value) for value, run in self.runs if run.status not in OVER]

    @cached_property
    def worth(self) -> float:
        """How much a run counts. In a grid a lucky seed may be lucky at every value.

        It is one over the design effect, which compares the seeds' totals with chance.
        """
        by_seed: dict[int, dict[float, bool]] = defaultdict(dict)
        for value, run in self.runs:
            if (won := self.outcome(run)) is not None and run.seed >= 0:
                by_seed[run.seed][value] = won
        values = {value for value, _ in self.runs}
        whole = [
            [row[value] for value in values] for row in by_seed.values() if len(row) == len(values)
        ]
        if len(whole) < 2 or not (together := np.sum(whole, axis=1).var()):
            return 1.0
        return min(1.0, float(np.var(whole, axis=0).sum() / together))

    @cached_property
    def mean_curve(self) -> MeanCurve:
        return MeanCurve(self.settings.rule, self.scores)

    @cached_property
    def alone(self) -> CurveModel:
        """The fit to its own runs, of the kind that the sweep asks for."""
        if self.settings.reaches:
            return self.mean_curve
        return Posterior(self.settings.share, self.trials, self.worth)

    @property
    def posterior(self) -> FittedCurve:
        return self.shared or self.alone

    @cached_property
    def bracket(self) -> tuple[float, float] | None:
        """The two neighbouring values between which all seeds turn, if no more is known."""
        if self.settings.reaches or not self.trials:
            return None
        own = self.alone.threshold()
        gap = gap_between(self.trials, own.rises) if own.status == "found" else None
        if gap is None or gap[1] - gap[0] < _NARROWEST_BRACKET:
            return None
        possible = map(self.axis.place, self.axis.levels(PLACES))
        if any(gap[0] < place < gap[1] for place in possible):
            return None
        return self.axis.value(gap[0]), self.axis.value(gap[1])

    @property
    def suits_the_other_kind(self) -> bool:
        """Whether its runs would say more under the other of `reaches` and `success`."""
        if len(self.scores) < max(len(self.trials), _FEWEST_RUNS["success"]):
            return False
        if self.settings.reaches:
            return self.mean_curve.chance_of_two_groups > 0.99
        if self.mean_curve.chance_of_two_groups > 0.01:
            return False
        ours, theirs = _width(self.found), _width(self.mean_curve.threshold())
        return theirs < ours / 2

    @property
    def evidence(self) -> int:
        """The number of runs that its fit rests on."""
        return self.shared.runs if self.shared else len(self.trials)

    @cached_property
    def found(self) -> ThresholdEstimate:
        return self.posterior.threshold()

    def values(self) -> tuple[float | None, float | None, float | None]:
        """Return the estimate and its interval's ends, with None for what is outside the range."""
        found = self.found
        return self._value(found.place), self._value(found.low), self._value(found.high)

    def rise(self) -> tuple[float | None, float | None]:
        """Return where 25% and 75% of seeds succeed, with None for what the runs cannot show."""
        return self._value(self.found.rise[0]), self._value(self.found.rise[1])

    def _value(self, place: float | None) -> float | None:
        return None if place is None or not self.evidence else self.axis.value(place)

    @property
    def is_settled(self) -> bool:
        """Whether the status is clear, and an interval is closed and as narrow as was asked."""
        if self.evidence < _FEWEST_RUNS[self.settings.kind] or self.found.certainty < _SURE:
            return False
        if self.found.status != "found":
            return True
        _, low, high = self.values()
        if low is None or high is None:
            return False
        width = high / low if self.axis.is_log else high - low
        return width <= (self.settings.within or math.inf)

    @property
    def wants_runs(self) -> bool:
        if not self.is_settled:
            return True
        if self.found.status == "found":
            return self.settings.within is None
        return self.found.certainty < _SURE_ENOUGH_TO_STOP

    @property
    def id(self) -> str:
        return group_id(self.task, self.others, ())

    def name(self, *, with_task: bool) -> str:
        return f"{self.task if with_task else ''} {format_params(self.others)}".strip()

    def row(self) -> Row:
        estimate, low, high = self.values()
        rise = (
            {} if self.settings.reaches else dict(zip(("at_25", "at_75"), self.rise(), strict=True))
        )
        return {
            "task": self.task,
            **as_columns(self.others, COLUMNS),
            "estimate": estimate,
            "low": low,
            "high": high,
            "runs": len(self.trials),
            "status": self.found.status if self.evidence else None,
            "settled": self.is_settled,
            **rise,
            "note": self.note(),
        }

    @property
    def is_bracketed(self) -> bool:
        return self.bracket is not None and self.shared is None

    def where(self) -> str:
        """Return the estimate and its interval, as in "124 (95% interval 53 to 295)", if any."""
        estimate, low, high = map(format_estimate, self.values())
        least, most = map(format_estimate, self.axis.ends)
        interval = f"95% interval {low or f'below {least}'} to {high or f'above {most}'}"
        if self.bracket and self.is_bracketed:
            first, last = (f"{float(f'{end:.6g}'):,.12g}" for end in self.bracket)
            is_wider = [low, high] != [*map(format_estimate, self.bracket)]
            return f"between {first} and {last}" + (f" ({interval})" if is_wider else "")
        return estimate and f"{estimate} ({interval})"

    def in_words(self) -> str:
        """Return where it lies as the end of a sentence, if it was found."""
        rise = zip(("25%", "75%"), map(format_estimate, self.rise()), strict=True)
        shown = " and ".join(f"{share} at {at}" for share, at in rise if at)
        ending = shown and f" Success is {shown}."
        source = "the power law" if self.shared else f"{len(self.trials)} runs"
        return self.where() and f"{self.where()}, from {source}.{ending}"

    def note(self) -> str:
        """Return what the numbers alone do not say."""
        notes, status = _NOTES[self.settings.kind], self.found.status
        parts = []
        if not self.evidence:
            parts.append("No run has given a result.")
        elif status != "found":
            parts.append(notes[status].format(*map(format_value, self.axis.ends)))
        elif not self.found.rises:
            parts.append(notes["falls"])
        unshown = [f"{p}%" for p, at in zip((25, 75), self.rise(), strict=True) if at is None]
        if self.is_bracketed:
            parts.append("No run lies inside the transition, so `estimate` is only its middle.")
        elif unshown and self.evidence and status == "found" and self.settings.success:
            parts.append(f"The runs cannot show where {' or '.join(unshown)} succeed, if anywhere.")
        if self.evidence and not self.is_settled:
            is_open = self.found.status == "found" and None in self.values()
            remedy = "Widen the range, or add runs." if is_open else "Add runs."
            parts.append(f"The runs so far do not settle it. {remedy}")
        if self.lost:
            parts.append(f"{len(self.lost)} run(s) gave no result, and do not count.")
        return " ".join(filter(None, parts))


def _width(found: ThresholdEstimate) -> float:
    return math.inf if found.low is None or found.high is None else found.high - found.low


def advice_on_the_kind(groups: Sequence[ThresholdRuns]) -> str:
    """Return a sentence if most of these thresholds' runs suit the other kind better."""
    if not groups or 2 * sum(group.suits_the_other_kind for group in groups) < len(groups):
        return ""
    if groups[0].settings.reaches:
        return (
            "The seeds fall in two groups, so few runs score near the mean. To ask where a share "
            "of them succeeds, write `success` in place of `reaches`."
        )
    return (
        "The scores change smoothly, and pass or fail wastes most of what they say. Write "
        "`reaches` in place of `success` for a narrower interval from the same runs."
    )


def threshold_runs(history: History, settings: ThresholdSettings) -> dict[str, ThresholdRuns]:
    """Return the runs of each threshold by its group's id, in the order of the space."""
    spec, name, groups = history.spec, settings.parameter, {}
    for task, others in spec.groups:
        axis = Axis(to_range(spec.tasks[task].space[name], None))
        groups[group_id(task, others, ())] = ThresholdRuns(settings, axis, task, others)
    by_key = defaultdict(list)
    for run in history.counted_runs():
        by_key[run.key].append(run)
    for key, runs in by_key.items():
        config = history.configs[key]
        group = groups.get(group_id(config.task, config.picked, [name]))
        if group and name in config.picked:
            group.runs += [(config.picked[name], run) for run in runs]
    return groups
