"""Early stopping of whole configs, by the median rule at equal steps and equal seeds."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean, median, variance

from gensweep.analysis.magnitude import clamp_huge
from gensweep.search.definition.settings import COST_SIGN, EarlyStopping
from gensweep.search.questions.history import History
from gensweep.search.scheduling.pruner import Pruner
from gensweep.search.store.records import RunRecord
from gensweep.trainables.metrics.curve import CurvePoint

_CONFIDENCE = 0.998  # at each step, of which a config may meet dozens
_Costs = dict[str, dict[int, float]]  # at one step: by config, and then by seed


class MedianRule(Pruner):
    """Stops a config whose mean is worse than the median of the others', by more than noise."""

    watches_curves = True

    def __init__(self, history: History, settings: EarlyStopping) -> None:
        self._history, self._settings = history, settings
        ((objective, way),) = history.goals.objective.items()
        self._metric = history.spec.curve_behind(objective, way) or objective
        self._sign = COST_SIGN[way]
        self._costs: dict[str, dict[int, _Costs]] = defaultdict(dict)  # by task, and then by step
        for run in history.all_runs():
            self._note(run, history.points(run))

    def stop_step(self, run: RunRecord, points: Sequence[CurvePoint]) -> int | None:
        by_step = self._costs[self._history.configs[run.key].task]
        steps = (step for step in self._note(run, points) if step >= self._settings.min_steps)
        return next((step for step in steps if self._lags(run.key, by_step, step)), None)

    def _note(self, run: RunRecord, points: Sequence[CurvePoint]) -> list[int]:
        """Returns the steps at which the objective was reported."""
        by_step, steps = self._costs[self._history.configs[run.key].task], []
        for step, _, metrics in points:
            if self._metric in metrics:
                cost = clamp_huge(self._sign * metrics[self._metric])
                by_step.setdefault(step, {}).setdefault(run.key, {})[run.seed] = cost
                steps.append(step)
        return steps

    def _lags(self, key: str, by_step: Mapping[int, _Costs], step: int) -> bool:
        own = by_step[step][key]
        others = [
            fmean(costs[seed] for seed in own)
            for other, costs in by_step[step].items()
            if other != key and own.keys() <= costs.keys()
        ]
        if len(others) < self._settings.min_configs:
            return False
        if (gap := fmean(own.values()) - median(others)) <= 0:
            return False
        has_seeds = len(self._history.seeds) > 1
        noise = _between_seeds(by_step[step]) if has_seeds else _between_steps(by_step, step, key)
        if len(noise) < 2:
            return False
        from scipy.special import stdtrit  # slow to import

        # The median of the others is uncertain too, by π / 2 times as much as their mean would be.
        error = math.sqrt(variance(noise) / len(own) * (1 + math.pi / 2 / len(others)))
        return bool(gap > stdtrit(len(noise) - 1, _CONFIDENCE) * error)


def _between_seeds(costs: _Costs) -> list[float]:
    """Values that vary as one run's noise does: from each config, the gap between two seeds."""
    pairs = (sorted(by_seed.items())[:2] for by_seed in costs.values() if len(by_seed) > 1)
    return [(first[1] - second[1]) / math.sqrt(2) for first, second in pairs]


def _between_steps(by_step: Mapping[int, _Costs], step: int, key: str) -> list[float]:
    """The same with only one seed: from each other curve, how much it bends around `step`."""
    steps = sorted(by_step)
    end = max(3, steps.index(step) + 1)
    window = [by_step[one] for one in steps[end - 3 : end]]
    bends = []
    for other in window[0].keys() - {key} if len(window) == 3 else ():
        if all(other in costs for costs in window):
            before, at, after = (fmean(costs[other].values()) for costs in window)
            bends.append((before - 2 * at + after) / math.sqrt(6))
    return bends
