"""What a sweep's runs say about its thresholds."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from gensweep.analysis.text import describe, show
from gensweep.analysis.thresholds import Posterior, Threshold, Trial
from gensweep.search.definition import sections
from gensweep.search.definition.groups import Axis, group_id
from gensweep.search.definition.ranges import to_range
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import OVER, RunRecord

_SURE = 0.95  # of its status, for a threshold to count as settled
_SURE_ENOUGH_TO_STOP = 0.995
_FEWEST_RUNS = 10  # before which nothing counts as settled


@dataclass
class ThresholdRuns:
    """The runs for one combination of the other parameters, and the threshold that they give."""

    settings: sections.Threshold
    axis: Axis
    task: str
    others: dict[str, Any]
    runs: list[tuple[float, RunRecord]] = field(default_factory=list)
    """Each with its value of the parameter."""

    def outcome(self, run: RunRecord) -> bool | None:
        """None for a run that gave no value: a crash is no failure to generalize."""
        rule = self.settings.rule
        if run.status != "finished" or rule.name not in run.metrics:
            return None
        return rule.shortfall(run.metrics[rule.name]) <= 0

    @cached_property
    def trials(self) -> list[Trial]:
        outcomes = ((value, self.outcome(run)) for value, run in self.runs)
        return [(self.axis.place(value), won) for value, won in outcomes if won is not None]

    @property
    def lost(self) -> list[float]:
        """The places of the runs that ended with no value."""
        over = ((value, run) for value, run in self.runs if run.status in OVER)
        return [self.axis.place(value) for value, run in over if self.outcome(run) is None]

    @property
    def pending(self) -> list[float]:
        return [self.axis.place(value) for value, run in self.runs if run.status not in OVER]

    @cached_property
    def posterior(self) -> Posterior:
        return Posterior(self.settings.share, self.trials)

    @cached_property
    def found(self) -> Threshold:
        return self.posterior.threshold()

    def values(self) -> tuple[float | None, float | None, float | None]:
        """The estimate and the ends of its interval; None for what lies outside the range."""
        found = self.found
        estimate, low, high = (
            None if place is None or not self.trials else self.axis.value(place)
            for place in (found.place, found.low, found.high)
        )
        return estimate, low, high

    @property
    def is_settled(self) -> bool:
        """Whether the status is clear, and an interval is closed and as narrow as was asked."""
        if len(self.trials) < _FEWEST_RUNS or self.found.certainty < _SURE:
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

    def name(self, *, with_task: bool) -> str:
        return f"{self.task if with_task else ''} {describe(self.others)}".strip()

    def note(self) -> str:
        """What the numbers alone do not say."""
        low, high = map(show, self.axis.ends)
        notes = {
            "found": "" if self.found.rises else "Success falls as the parameter rises.",
            "below_range": f"Enough seeds succeed all the way from {low} to {high}.",
            "above_range": f"Too few seeds succeed anywhere from {low} to {high}.",
            "not_monotone": "Success both rises and falls, so there is no one threshold.",
        }
        parts = [notes[self.found.status] if self.trials else "No run has given a result."]
        if self.trials and not self.is_settled:
            is_open = self.found.status == "found" and None in self.values()
            remedy = "Widen the range, or raise the budget." if is_open else "Raise the budget."
            parts.append(f"The runs so far do not settle it. {remedy}")
        if self.lost:
            parts.append(f"{len(self.lost)} run(s) gave no result, and do not count.")
        return " ".join(filter(None, parts))


def threshold_runs(ledger: Ledger) -> dict[str, ThresholdRuns]:
    """By group id, in the order of the space; empty unless the sweep asks for a threshold."""
    spec = ledger.sweep.spec
    if not spec["threshold"]:
        return {}
    settings = sections.Threshold.model_validate(spec["threshold"])
    name, groups = settings.parameter, {}
    for task, others in spec["groups"]:
        axis = Axis(to_range(spec["tasks"][task]["space"][name], None))
        groups[group_id(task, others, ())] = ThresholdRuns(settings, axis, task, others)
    by_key = defaultdict(list)
    for run in ledger.counted_runs():
        by_key[run.key].append(run)
    for key, runs in by_key.items():
        config = ledger.configs[key]
        if group := groups.get(group_id(config.task, config.picked, [name])):
            group.runs += [(config.picked[name], run) for run in runs]
    return groups
