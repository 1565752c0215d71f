"""What a sweep's runs say about how its threshold scales."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gensweep.analysis.text import as_columns, format_estimate, format_params
from gensweep.analysis.thresholds import Floats, ThresholdEstimate
from gensweep.search.definition.groups import Axis, group_id
from gensweep.search.questions.answer import Row
from gensweep.search.questions.threshold.estimates import ThresholdRuns
from gensweep.search.questions.threshold.law import Law

_COLUMNS = {"task", "exponent", "low", "high", "runs", "status", "note"}
_SURE_OF_A_BEND = 0.95
_SURE_ENOUGH_TO_SPLIT = 0.999
_FEWEST_RUNS, _FEWEST_SIZES = 12, 3


@dataclass
class Scaling:
    """The thresholds that differ in nothing but their size, and the law that they follow."""

    size: str
    """The parameter that they scale with."""
    groups: list[ThresholdRuns]

    @property
    def sizes(self) -> list[float]:
        return [group.others[self.size] for group in self.groups]

    @property
    def others(self) -> dict[str, Any]:
        return {name: value for name, value in self.groups[0].others.items() if name != self.size}

    @property
    def runs(self) -> int:
        return sum(len(group.trials) for group in self.groups)

    @cached_property
    def law(self) -> Law:
        trials = [
            ((group.axis.value(place), size), won)
            for group, size in zip(self.groups, self.sizes, strict=True)
            for place, won in group.trials
        ]
        worth = min(group.worth for group in self.groups)
        return Law(self.groups[0].axis.ends, self.sizes, trials, worth)

    @cached_property
    def _is_found(self) -> bool:
        """Whether enough sizes have had runs, and surely have their threshold in the range."""
        (least, most), share = self.groups[0].axis.ends, self.groups[0].settings.share
        tried = (size for group, size in zip(self.groups, self.sizes, strict=True) if group.trials)
        found = (self.law.threshold(size, share) for size in tried)
        inside = sum(least <= low and high <= most for _, low, high in found)
        return self.runs >= _FEWEST_RUNS and inside >= _FEWEST_SIZES

    @cached_property
    def status(self) -> str:
        alone = (group.alone.threshold() for group in self.groups if group.trials)
        if not self._is_found or any(
            f.status == "not_monotone" and f.certainty > 0.95 for f in alone
        ):
            return "not_found"
        return "bends" if self.law.certainty_of_bend() >= _SURE_OF_A_BEND else "power_law"

    @property
    def needs_separate_thresholds(self) -> bool:
        return self._is_found and self.law.certainty_of_bend() >= _SURE_ENOUGH_TO_SPLIT

    def exponent(self) -> tuple[float | None, float | None, float | None]:
        return self.law.exponent() if self.status == "power_law" else (None, None, None)

    def name(self, *, with_task: bool) -> str:
        return f"{self.groups[0].task if with_task else ''} {format_params(self.others)}".strip()

    def in_words(self) -> str:
        parameter, (exponent, low, high) = self.groups[0].settings.parameter, self.exponent()
        if self.status == "bends":
            return (
                f"The threshold follows no one power of {self.size}: the law bends. Each "
                "threshold is therefore fitted by itself."
            )
        if self.status == "not_found":
            return (
                f"No law was found: {self.runs} runs do not show a threshold inside the range for "
                f"{_FEWEST_SIZES} values of {self.size}. Widen {parameter}, or raise the budget."
            )
        return (
            f"The threshold of {parameter} scales as {self.size} to the power "
            f"{format_estimate(exponent)} (95% interval {format_estimate(low)} to "
            f"{format_estimate(high)}), from {self.runs} runs."
        )

    def row(self) -> Row:
        return {
            "task": self.groups[0].task,
            **as_columns(self.others, _COLUMNS),
            **dict(zip(("exponent", "low", "high"), self.exponent(), strict=True)),
            "runs": self.runs,
            "status": self.status,
            "note": "" if self.status == "power_law" else self.in_words(),
        }

    def lend_law(self) -> None:
        """Let each threshold rest on all the runs, if they follow a power law."""
        for group, size in zip(self.groups, self.sizes, strict=True):
            if self.status == "power_law":
                group.shared = _LawAt(self.law, size, group.axis, group.settings.share, self.runs)


@dataclass(frozen=True)
class _LawAt:
    """A law at one size, which stands in for that threshold's own posterior."""

    law: Law
    size: float
    axis: Axis
    share: float
    runs: int

    def _places(self, share: float) -> list[float | None]:
        places = map(self.axis.place, self.law.threshold(self.size, share))
        return [place if 0 <= place <= 1 else None for place in places]

    def threshold(self) -> ThresholdEstimate:
        (place, low, high), rises = self._places(self.share), self.law.rises
        rise = self._places(0.25)[0], self._places(0.75)[0]
        if place is not None:
            return ThresholdEstimate("found", 1, place, low, high, rises, rise)
        certainty, is_enough = float(low is high is None), self.curve([0.5])[0] >= self.share
        return ThresholdEstimate(
            "below_range" if is_enough else "above_range", certainty, None, None, None, rises, rise
        )

    def curve(self, places: Sequence[float]) -> Floats:
        return self.law.chances([(self.axis.value(place), self.size) for place in places])


def along(groups: Iterable[ThresholdRuns], size: str) -> list[list[ThresholdRuns]]:
    """Return the thresholds in lists that differ in nothing but `size`, in the order of that."""
    lists: dict[str, list[ThresholdRuns]] = {}
    for group in sorted((g for g in groups if size in g.others), key=lambda g: g.others[size]):
        lists.setdefault(group_id(group.task, group.others, [size]), []).append(group)
    return list(lists.values())


def scalings(groups: Iterable[ThresholdRuns], size: str | None) -> list[Scaling]:
    return [Scaling(size, own) for own in along(groups, size)] if size else []
