"""What a sweep's runs say about how its threshold scales."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gensweep.analysis.intervals import Floats
from gensweep.analysis.text import as_columns, format_estimate, format_params, format_value
from gensweep.search.definition.groups import group_id
from gensweep.search.questions.answer import Row
from gensweep.search.questions.threshold.by_success import is_in_the_transition
from gensweep.search.questions.threshold.curve import ThresholdEstimate
from gensweep.search.questions.threshold.estimates import ThresholdRuns
from gensweep.search.questions.threshold.score_law import ScoreLaw
from gensweep.search.questions.threshold.success_law import SuccessLaw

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
    def success_law(self) -> SuccessLaw:
        trials = [
            ((group.axis.value(place), size), won)
            for group, size in zip(self.groups, self.sizes, strict=True)
            for place, won in group.trials
        ]
        worth = min(group.worth for group in self.groups)
        return SuccessLaw(self.groups[0].axis.ends, self.sizes, trials, worth)

    @property
    def _is_by_score(self) -> bool:
        return bool(self.groups[0].settings.reaches)

    @cached_property
    def _inside(self) -> list[ThresholdRuns]:
        """The thresholds that have had runs, and surely lie in the range."""
        tried = [group for group in self.groups if group.trials]
        if self._is_by_score:
            return [group for group in tried if None not in group.values()]
        (least, most), share = self.groups[0].axis.ends, self.groups[0].settings.share
        found = (self.success_law.threshold(group.others[self.size], share) for group in tried)
        pairs = zip(tried, found, strict=True)
        return [group for group, (_, low, high) in pairs if least <= low and high <= most]

    @cached_property
    def law(self) -> SuccessLaw | ScoreLaw:
        if not self._is_by_score:
            return self.success_law
        return ScoreLaw(
            {
                group.others[self.size]: np.array(
                    [group.axis.value(place) for place in group.mean_curve.crossings.clip(0, 1)]
                )
                for group in self._inside
            }
        )

    @property
    def _is_only_bracketed(self) -> bool:
        """Whether a line would go through the middles of a grid's gaps, and little else."""
        brackets = sum(group.bracket is not None for group in self.groups)
        return brackets > 0 and len(self._inside) - brackets < 2

    @property
    def _is_found(self) -> bool:
        has_enough = self.runs >= _FEWEST_RUNS and len(self._inside) >= _FEWEST_SIZES
        return has_enough and not self._is_only_bracketed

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
        if self._is_by_score or (self.runs >= _FEWEST_RUNS and self._is_only_bracketed):
            return True
        return self._is_found and self.law.certainty_of_bend() >= _SURE_ENOUGH_TO_SPLIT

    def exponent(self) -> tuple[float | None, float | None, float | None]:
        """Return it with its interval. By score, a law that bends has its average exponent."""
        has_one = self.status == "power_law" or (self.status == "bends" and self._is_by_score)
        return self.law.exponent() if has_one else (None, None, None)

    def name(self, *, with_task: bool) -> str:
        return f"{self.groups[0].task if with_task else ''} {format_params(self.others)}".strip()

    def in_words(self) -> str:
        parameter, (exponent, low, high) = self.groups[0].settings.parameter, self.exponent()
        if exponent is not None:
            return (
                f"The threshold of {parameter} scales as {self.size} to the power "
                f"{format_estimate(exponent)} (95% interval {format_estimate(low)} to "
                f"{format_estimate(high)}), from {self.runs} runs. {self.caveat()}"
            ).rstrip()
        if self.status == "bends":
            return (
                f"The threshold follows no one power of {self.size}: the law bends. Each "
                "threshold is therefore fitted by itself."
            )
        if self._is_only_bracketed:
            return (
                f"No exponent is fitted, since the values of {parameter} only bracket the "
                "thresholds. Add values between those at which the seeds turn."
            )
        return (
            f"No law was found: {self.runs} runs do not show a threshold inside the range for "
            f"{_FEWEST_SIZES} values of {self.size}. Widen {parameter}, or raise the budget."
        )

    def caveat(self) -> str:
        """Return what limits the meaning of its exponent."""
        parts = []
        if self.status == "bends":
            parts.append("The law bends, so that is only its average over these values.")
        left_out = [
            g.others[self.size] for g in self.groups if all(g is not o for o in self._inside)
        ]
        if left_out and self._is_by_score:
            values = ", ".join(map(format_value, left_out))
            parts.append(
                f"It leaves out {self.size} = {values}, with no threshold surely in range."
            )
        return " ".join(parts)

    def row(self) -> Row:
        return {
            "task": self.groups[0].task,
            **as_columns(self.others, _COLUMNS),
            **dict(zip(("exponent", "low", "high"), self.exponent(), strict=True)),
            "runs": self.runs,
            "status": self.status,
            "note": self.in_words() if self.exponent()[0] is None else self.caveat(),
        }

    def lend_law(self) -> None:
        """Let each threshold by success rest on all the runs, if they follow a power law."""
        if self.status == "power_law" and not self._is_by_score:
            for group, size in zip(self.groups, self.sizes, strict=True):
                group.shared = _LawAt(self.success_law, size, group, self.runs)


@dataclass(frozen=True)
class _LawAt:
    """A law at one size, which stands in for that threshold's own posterior."""

    law: SuccessLaw
    size: float
    group: ThresholdRuns
    runs: int

    def _places(self, share: float) -> list[float | None]:
        places = map(self.group.axis.place, self.law.threshold(self.size, share))
        return [place if 0 <= place <= 1 else None for place in places]

    def _shown_level(self, share: float) -> float | None:
        place = self._places(share)[0]
        if place is None or not is_in_the_transition(self.group.trials, place, self.law.rises):
            return None
        return place

    def threshold(self) -> ThresholdEstimate:
        share = self.group.settings.share
        (place, low, high), rises = self._places(share), self.law.rises
        rise = self._shown_level(0.25), self._shown_level(0.75)
        if place is not None:
            return ThresholdEstimate("found", 1, place, low, high, rises, rise)
        certainty, is_enough = float(low is high is None), self.curve([0.5])[0] >= share
        return ThresholdEstimate(
            "below_range" if is_enough else "above_range", certainty, None, None, None, rises, rise
        )

    def curve(self, places: Sequence[float]) -> Floats:
        return self.law.chances([(self.group.axis.value(place), self.size) for place in places])


def along(groups: Iterable[ThresholdRuns], size: str) -> list[list[ThresholdRuns]]:
    """Return the thresholds in lists that differ in nothing but `size`, in the order of that."""
    lists: dict[str, list[ThresholdRuns]] = {}
    for group in sorted((g for g in groups if size in g.others), key=lambda g: g.others[size]):
        lists.setdefault(group_id(group.task, group.others, [size]), []).append(group)
    return list(lists.values())


def scalings(groups: Iterable[ThresholdRuns], size: str | None) -> list[Scaling]:
    return [Scaling(size, own) for own in along(groups, size)] if size else []
