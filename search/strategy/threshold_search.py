"""Thresholds: the sampler that picks the most telling value, and the policy of fresh seeds."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count

import numpy as np

from gensweep.analysis.thresholds import PLACES
from gensweep.data.errors import InputError
from gensweep.search.definition.groups import Group, group_id
from gensweep.search.definition.plan import Plan
from gensweep.search.definition.task_plan import Candidate, ImpossibleError
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.thresholds import ThresholdRuns, threshold_runs
from gensweep.search.strategy.policy import Policy, RunId
from gensweep.search.strategy.sampler import Sampler

_CRASH_REACH = 0.06  # how far around a run that gave no result others are expected to give none
_MOST_RUNS = 1000  # for one threshold, should its `within` be out of reach


class ThresholdSearch(Sampler):
    """Gives each run to the unsettled threshold that has had the fewest, where it teaches most."""

    def __init__(self, plan: Plan, ledger: Ledger, kept: Sequence[Candidate]) -> None:
        super().__init__(plan, ledger, kept)
        self._groups = {group.id: group for group in plan.groups}
        self._levels: dict[str, dict[float, Candidate]] = {}
        self._is_done = False

    def propose(self) -> Sequence[Candidate]:
        if not self._is_done:
            by_need = sorted(
                threshold_runs(self.ledger).items(), key=lambda pair: len(pair[1].runs)
            )
            for name, so_far in by_need:
                if so_far.wants_runs and len(so_far.runs) < _MOST_RUNS:
                    return [self._most_telling(self._groups[name], so_far)]
        self._is_done = True
        return []

    def observe(self, key: str) -> None:
        self._is_done = False

    def configs_left(self) -> int | None:
        return 0 if self._is_done else None

    def _most_telling(self, group: Group, so_far: ThresholdRuns) -> Candidate:
        if group.id not in self._levels:
            self._levels[group.id] = _possible_levels(group, so_far)
        places, candidates = zip(*self._levels[group.id].items(), strict=True)
        gains = so_far.posterior.gains(places, so_far.pending)
        answered = [place for place, _ in so_far.trials]
        chance_of_answer = (0.5 + _near(places, answered)) / (
            0.5 + _near(places, answered) + 4 * _near(places, so_far.lost) ** 2
        )
        chosen: Candidate = candidates[int(np.argmax(gains * chance_of_answer))]
        return chosen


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
    """About how many of `others` lie around each place."""
    gaps = np.subtract.outer(places, np.array(others, float))
    nearby: np.ndarray = np.exp(-((gaps / _CRASH_REACH) ** 2)).sum(axis=1)
    return nearby


class FreshSeeds(Policy):
    """Each run of a threshold has a seed of its own, so that the runs are independent.

    The thresholds of one sweep count through the same seeds, since a seed can cost a rendering.
    """

    def __init__(self, plan: Plan, ledger: Ledger) -> None:
        self._searched, self._ledger = plan.searched, ledger

    def runs_for(self, keys: Sequence[str]) -> Iterable[RunId]:
        for key in keys:
            runs = self._ledger.runs.items()
            used = {
                seed
                for other, own in runs
                if own and self._group(other) == self._group(key)
                for seed in own
            }
            yield key, next(seed for seed in count() if seed not in used)

    def resume(self, keys: Sequence[str]) -> Iterable[RunId]:
        return [(run.key, run.seed) for run in self._ledger.counted_runs()]

    def _group(self, key: str) -> str:
        config = self._ledger.configs[key]
        return group_id(config.task, config.picked, self._searched)
