"""Asynchronous successive halving (Li et al. 2020), of whole configs."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice
from statistics import fmean

from gensweep.search.definition.settings import COST_SIGN, EarlyStopping
from gensweep.search.questions.history import History
from gensweep.search.scheduling.pruner import Pruner, RunId
from gensweep.search.store.records import FAILURES, RunRecord


class Halving(Pruner):
    """A config pauses at each rung, and goes on once it is among the best that have reached it.

    Unless `min_steps` names it, the first rung is where the task first reports the objective. The
    runs that start before that is known train to their end.
    """

    def __init__(self, history: History, settings: EarlyStopping) -> None:
        self._history, self._settings = history, settings
        ((objective, way),) = history.goals.objective.items()
        self._metric = history.spec.curve_behind(objective, way) or objective
        self._sign, self.counts_reports = COST_SIGN[way], settings.count == "reports"
        self._reports: dict[str, int] = {}  # of the objective, by a run's uid
        self._first_rungs: dict[str, int] = {}  # by task
        self._promoted: dict[str, int] = {}  # by config, the step that it may now train to
        self._costs: dict[str, list[float]] = {}  # by config, at each rung that all seeds passed
        for config in history.configs_in_order():
            self.run_ended(config.key)

    def run_ended(self, key: str) -> None:
        history, task = self._history, self._history.configs[key].task
        runs = [run for seed in history.seeds if (run := history.runs[key].get(seed))]
        curves = [
            [(step, m[self._metric]) for step, _, m in history.points(run) if self._metric in m]
            for run in runs
        ]
        if self.counts_reports:
            curves = [[*enumerate((value for _, value in curve), 1)] for curve in curves]
            self._reports |= {run.uid: len(curve) for run, curve in zip(runs, curves, strict=True)}
        if any(curves) and task not in self._first_rungs:
            self._first_rungs[task] = max(1, next(filter(None, curves))[0][0])
        costs = self._costs[key] = []
        is_whole = len(runs) == len(history.seeds) and all(
            run.status not in FAILURES for run in runs
        )
        for rung in self._rungs(task) if is_whole and not history.configs[key].dropped else ():
            values = [next((value for step, value in c if step >= rung), None) for c in curves]
            if None in values:
                break
            costs.append(self._sign * fmean(value for value in values if value is not None))

    def reached(self, run: RunRecord) -> int:
        return self._reports.get(run.uid, run.step)

    def pause_step(self, run: RunId) -> int | None:
        key = run[0]
        stored = [r for seed, r in self._history.runs[key].items() if seed in self._history.seeds]
        if any(r.until_step is None and r.status in ("finished", "running") for r in stored):
            return None
        first = next(self._rungs(self._history.configs[key].task), None)
        given = [r.until_step for r in stored if r.until_step is not None]
        return first and max(first, self._promoted.get(key, 0), *given)

    def promotions(self) -> Iterable[RunId]:
        """A sampler's configs get better and better, so most would be among the best so far.

        To keep the saving, no more than the allowed share of a rung ever goes on.
        """
        for ranked, next_rung in self._standings():
            allowed = int(len(ranked) / self._settings.factor)
            waiting = [key for key in ranked if self._is_waiting(key, next_rung)]
            if waiting and waiting[0] in ranked[:allowed] and len(ranked) - len(waiting) < allowed:
                return self._promote(waiting[0], next_rung)
        return ()

    def last_promotions(self) -> Iterable[RunId]:
        """At the very end each rung's leader goes on, whatever the share."""
        if not any(run.status == "running" for run in self._history.all_runs()):
            for ranked, next_rung in self._standings():
                if self._is_waiting(ranked[0], next_rung):
                    return self._promote(ranked[0], next_rung)
        return ()

    def _rungs(self, task: str) -> Iterator[int]:
        rung = self._settings.min_steps or self._first_rungs.get(task)
        while rung:
            yield rung
            rung = math.ceil(rung * self._settings.factor)

    def _standings(self) -> Iterator[tuple[list[str], int]]:
        """From the top rung down: the configs that have reached it, best first, and the next."""
        configs = self._history.configs
        for task in self._history.spec.tasks:
            costs = {key: own for key, own in self._costs.items() if configs[key].task == task}
            height = max(map(len, costs.values()), default=0)
            rungs = list(islice(self._rungs(task), height + 1))
            for level in reversed(range(height)):
                reached = [key for key, own in costs.items() if len(own) > level]
                reached.sort(key=lambda key: (costs[key][level], configs[key].number))
                yield reached, rungs[level + 1]

    def _is_waiting(self, key: str, next_rung: int) -> bool:
        """Whether it is paused short of that rung, and has not been told to go on."""
        runs = [self._history.runs[key][seed] for seed in self._history.seeds]
        if not any(run.status == "paused" and self.reached(run) < next_rung for run in runs):
            return False
        return (self.pause_step((key, runs[0].seed)) or math.inf) < next_rung

    def _promote(self, key: str, rung: int) -> list[RunId]:
        self._promoted[key] = rung
        return [(key, seed) for seed in self._history.seeds]
