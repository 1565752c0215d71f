"""Early stopping of whole configs, by the median rule at equal steps and equal seeds."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean, median
from typing import Any

from gensweep.search.ledger import Ledger
from gensweep.search.records import RunRecord
from gensweep.search.spec import EarlyStopping


class MedianRule:
    def __init__(self, ledger: Ledger, settings: EarlyStopping) -> None:
        self._ledger, self._settings = ledger, settings
        ((self._metric, way),) = ledger.objective.items()
        self._sign = -1 if way == "max" else 1
        # (task, step) -> config -> seed -> cost
        self._costs: dict[tuple[str, int], dict[str, dict[int, float]]] = defaultdict(dict)
        for run in ledger.all_runs():
            self.observe(run, ledger.store.points(run))

    def observe(self, run: RunRecord, points: Iterable[Sequence[Any]]) -> int | None:
        """Take note of new points; return the step at which their config should stop, if any."""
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
