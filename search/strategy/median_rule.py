"""Early stopping of whole configs, by the median rule at equal steps and equal seeds."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, median

from gensweep.search.definition.spec import EarlyStopping
from gensweep.search.store.database import Point
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import RunRecord
from gensweep.search.strategy.policy import Policy


class MedianRule(Policy):
    """Stops a config whose mean is worse than the median of the others'."""

    def __init__(self, ledger: Ledger, settings: EarlyStopping) -> None:
        self._ledger, self._settings = ledger, settings
        ((self._metric, way),) = ledger.goals.objective.items()
        self._sign = -1 if way == "max" else 1
        # (task, step) -> config -> seed -> cost
        self._costs: dict[tuple[str, int], dict[str, dict[int, float]]] = defaultdict(dict)
        for run in ledger.all_runs():
            self.stop_step(run, ledger.store.points(run))

    @property
    def watches_curves(self) -> bool:
        return True

    def stop_step(self, run: RunRecord, points: Sequence[Point]) -> int | None:
        task, stop_at = self._ledger.configs[run.key].task, None
        for step, _, metrics in points:
            if self._metric in metrics:
                at_step = self._costs[task, step]
                at_step.setdefault(run.key, {})[run.seed] = self._sign * metrics[self._metric]
                if (
                    stop_at is None
                    and step >= self._settings.min_steps
                    and self._lags(run.key, at_step)
                ):
                    stop_at = step
        return stop_at

    def _lags(self, key: str, at_step: dict[str, dict[int, float]]) -> bool:
        own = at_step[key]
        others = [
            fmean(costs[seed] for seed in own)
            for other, costs in at_step.items()
            if other != key and own.keys() <= costs.keys()
        ]
        return len(others) >= self._settings.min_configs and fmean(own.values()) > median(others)
