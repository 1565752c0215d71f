"""Choosing a threshold's next run: the one that should teach most."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count

import numpy as np

from gensweep.analysis.intervals import Floats
from gensweep.data.errors import InputError
from gensweep.search.definition.candidate import Candidate, ImpossibleError
from gensweep.search.definition.groups import Group, group_id
from gensweep.search.questions.history import History
from gensweep.search.questions.question import RunRequest
from gensweep.search.questions.threshold.curve import PLACES
from gensweep.search.questions.threshold.estimates import ThresholdRuns, threshold_runs
from gensweep.search.questions.threshold.scaling import Scaling, scalings
from gensweep.search.questions.threshold.settings import ThresholdSettings

_CRASH_REACH = 0.06  # how far around a run that gave no result others are expected to give none
_MOST_RUNS = 1000  # for one threshold, should its `within` be out of reach
_LEAST_SHARE = 1 / 5  # of an equal share of a law's runs, which each size gets so that none hides


class Picker:
    """Picks runs by the stored ones alone, so a sweep that was killed picks the same."""

    def __init__(self, settings: ThresholdSettings, groups: Sequence[Group]) -> None:
        self.settings, self._groups = settings, {group.id: group for group in groups}
        self._levels: dict[str, dict[float, Candidate]] = {}

    def pick(self, history: History) -> list[RunRequest]:
        """Return a run for the unsettled threshold or law that has had the fewest, if any."""
        groups = threshold_runs(history, self.settings).values()
        if laws := scalings(groups, self.settings.scales_with):
            return self._for_a_law(history, min(laws, key=_runs_made))
        for so_far in sorted(groups, key=lambda group: len(group.runs)):
            if so_far.wants_runs and len(so_far.runs) < _MOST_RUNS:
                return self._most_telling(history, [so_far], _own_gains)
        return []

    def _fresh_seed(self, history: History, of: ThresholdRuns) -> int:
        """Return a seed that no other run of the same fit has, so that its runs are independent."""
        free = [self.settings.parameter, *filter(None, [self.settings.scales_with])]
        used = {
            seed
            for key, config in history.configs.items()
            if group_id(config.task, config.picked, free) == group_id(of.task, of.others, free)
            for seed in history.runs[key]
        }
        return next(seed for seed in count() if seed not in used)

    def _for_a_law(self, history: History, scaling: Scaling) -> list[RunRequest]:
        groups, size = scaling.groups, scaling.size
        fewest = min(groups, key=lambda group: len(group.runs))
        if _runs_made(scaling) >= _MOST_RUNS:
            return []
        if scaling.needs_separate_thresholds:
            return self._most_telling(history, [fewest], _own_gains)
        pending = [(g.axis.value(place), g.others[size]) for g in groups for place in g.pending]

        def gains(group: ThresholdRuns, places: Sequence[float]) -> Floats:
            return scaling.success_law.gains(
                [(group.axis.value(at), group.others[size]) for at in places], pending
            )

        is_neglected = len(fewest.runs) + 1 <= _LEAST_SHARE * _runs_made(scaling) / len(groups)
        return self._most_telling(history, [fewest] if is_neglected else groups, gains)

    def _most_telling(
        self,
        history: History,
        groups: Sequence[ThresholdRuns],
        gains: Callable[[ThresholdRuns, Sequence[float]], Floats],
    ) -> list[RunRequest]:
        offers = []
        for so_far in groups:
            if so_far.id not in self._levels:
                self._levels[so_far.id] = _possible_levels(self._groups[so_far.id], so_far)
            places, candidates = zip(*self._levels[so_far.id].items(), strict=True)
            answered = 0.5 + _near(places, [place for place, _ in so_far.trials])
            chance_of_answer = answered / (answered + 4 * _near(places, so_far.lost) ** 2)
            worth = gains(so_far, places) * chance_of_answer
            offers.append((worth.max(), candidates[int(worth.argmax())], so_far))
        _, candidate, so_far = max(offers, key=lambda offer: offer[0])
        return [RunRequest(candidate, self._fresh_seed(history, so_far))]


def _own_gains(so_far: ThresholdRuns, places: Sequence[float]) -> Floats:
    return so_far.alone.gains(places, so_far.pending)


def _runs_made(scaling: Scaling) -> int:
    return sum(len(group.runs) for group in scaling.groups)


def _possible_levels(group: Group, so_far: ThresholdRuns) -> dict[float, Candidate]:
    levels = {}
    for value in so_far.axis.levels(PLACES):
        with suppress(ImpossibleError):
            point = group.walk(lambda *_, value=value: value)
            levels[so_far.axis.place(value)] = group.task.candidate(point)
    if not levels:
        raise InputError(
            f"threshold.parameter: {group.task.label} refuses every value of "
            f"{so_far.settings.parameter} that was tried. Give the range a step, or list values."
        )
    return levels


def _near(places: Sequence[float], others: Sequence[float]) -> np.ndarray:
    """Return about how many of `others` lie around each place."""
    gaps = np.subtract.outer(places, np.array(others, float))
    nearby: np.ndarray = np.exp(-((gaps / _CRASH_REACH) ** 2)).sum(axis=1)
    return nearby
