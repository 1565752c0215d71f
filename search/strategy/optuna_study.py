"""One task's Optuna study: proposing configs never seen before, and learning from results.

The study lives in memory and is fed from the store at every start. So a kill cannot leave the two
at odds, and a space, an objective or a sampler can change between starts.
"""

import math
import warnings
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import optuna
from optuna import distributions, samplers
from optuna.study import StudyDirection
from optuna.trial import TrialState

from gensweep.search.definition import space as spaces
from gensweep.search.definition.plan import Plan
from gensweep.search.definition.ranges import Choice, Int, Range
from gensweep.search.definition.space import NotFiniteError, Point
from gensweep.search.definition.spec import MAX_CONFIGS
from gensweep.search.definition.task_plan import Candidate, ImpossibleError, TaskPlan

_SAMPLER_TRIES = {"tpe": 8, "gp": 2}  # an adaptive sampler that repeats itself will keep doing so
_RANDOM_TRIES = 300


@contextmanager
def _quietly() -> Iterator[None]:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(level)


class TaskStudy:
    """One study for one task: scores of different tasks say nothing about each other."""

    def __init__(self, plan: Plan, task: TaskPlan) -> None:
        self._task, self._sampler = task, plan.sampler
        self._objectives = max(1, len(plan.objective))
        self._constraints = [str(rule) for rule in plan.spec.constraints]
        self._rng = np.random.default_rng(plan.spec.sampler_seed)
        self._rest: Iterator[Point] = task.space.grid()
        self._trials: dict[str, optuna.Trial] = {}
        self._remembered: dict[str, Point] = {}
        self._stored = 0
        with _quietly():
            directions = [StudyDirection.MINIMIZE] * self._objectives
            self._study = optuna.create_study(directions=directions, sampler=_sampler(plan))

    def remember(self, candidate: Candidate) -> None:
        """A config from an earlier start; `tell` its result now or when it has one."""
        self._remembered[candidate.key] = candidate.point
        self._stored += 1

    def propose(self, known: Container[str]) -> Candidate | None:
        """A possible config whose key is not `known`; None if the space has no more."""
        # A seeded sampler first retraces its earlier proposals, and then goes on as if unbroken.
        adaptive = _SAMPLER_TRIES.get(self._sampler)
        tries = adaptive + min(self._stored, 10) if adaptive else self._stored + 50
        with _quietly():
            for _ in range(tries):
                trial = self._study.ask()
                point = self._task.space.walk(partial(_suggest, trial))
                if candidate := self._if_new(point, known):
                    self._trials[candidate.key], self._stored = trial, 0
                    return candidate
                self._study.tell(trial, state=TrialState.FAIL)
        for point in self._other_points():
            if candidate := self._if_new(point, known):
                self._remembered[candidate.key] = point
                return candidate
        return None

    def _other_points(self) -> Iterator[Point]:
        yield from (self._task.space.draw(self._rng) for _ in range(_RANDOM_TRIES))
        with suppress(NotFiniteError):
            yield from (point for _, point in zip(range(MAX_CONFIGS), self._rest, strict=False))

    def _if_new(self, point: Point, known: Container[str]) -> Candidate | None:
        try:
            candidate = self._task.candidate(point)
        except ImpossibleError:
            return None
        return None if candidate.key in known else candidate

    def tell(
        self, key: str, costs: Sequence[float] | None, shortfalls: Mapping[str, float]
    ) -> None:
        """`costs` are to be minimised. None is the worst result: samplers ignore a mere FAIL."""
        values = (
            [math.inf] * self._objectives if costs is None else list(map(_tamed, costs)) or [0.0]
        )
        constraints = {name: _tamed(shortfalls.get(name, 1.0)) for name in self._constraints}
        with _quietly():
            if trial := self._trials.pop(key, None):
                for name, shortfall in constraints.items():
                    trial.set_constraint(name, shortfall)
                self._study.tell(trial, values)
            elif point := self._remembered.pop(key, None):
                self._study.add_trial(_past_trial(point, values, constraints))

    def withdraw(self, key: str) -> None:
        """The config has no result, through no fault of its own."""
        self._remembered.pop(key, None)
        if trial := self._trials.pop(key, None):
            with _quietly():
                self._study.tell(trial, state=TrialState.FAIL)


def _tamed(value: float) -> float:
    """Samplers square what they are told."""
    return min(max(value, -1e100), 1e100)


def _sampler(plan: Plan) -> samplers.BaseSampler:
    seed = plan.spec.sampler_seed
    share = (plan.spec.configs or MAX_CONFIGS) // len(plan.tasks)
    startup = min(10, max(3, share // 3))  # a short search should not be all random
    if plan.sampler == "tpe":
        return samplers.TPESampler(seed=seed, n_startup_trials=startup)
    if plan.sampler == "gp":
        return samplers.GPSampler(seed=seed, n_startup_trials=startup)
    if plan.sampler == "qmc":
        return samplers.QMCSampler(seed=seed, scramble=True)
    return samplers.RandomSampler(seed=seed)


def _distribution(allowed: Range) -> distributions.BaseDistribution:
    if isinstance(allowed, Choice):
        return distributions.CategoricalDistribution([spaces.label(v) for v in allowed.values])
    if isinstance(allowed, Int):
        low, high, step = int(allowed.min), int(allowed.max), int(allowed.step or 1)
        return distributions.IntDistribution(low, high, log=allowed.log, step=step)
    return distributions.FloatDistribution(
        allowed.min, allowed.max, log=allowed.log, step=allowed.step
    )


def _optuna_name(name: str, allowed: Range) -> str:
    # A space function may offer other choices on other branches, which a study would refuse.
    return f"{name} {spaces.label(allowed.values)}" if isinstance(allowed, Choice) else name


def _suggest(trial: optuna.Trial, name: str, allowed: Range) -> Any:
    if isinstance(allowed, Choice):
        labels = [spaces.label(value) for value in allowed.values]
        return allowed.values[
            labels.index(trial.suggest_categorical(_optuna_name(name, allowed), labels))
        ]
    if isinstance(allowed, Int):
        low, high, step = int(allowed.min), int(allowed.max), int(allowed.step or 1)
        return trial.suggest_int(name, low, high, step=step, log=allowed.log)
    value = trial.suggest_float(name, allowed.min, allowed.max, step=allowed.step, log=allowed.log)
    return spaces.snap(allowed, value)


def _past_trial(
    point: Point, values: list[float], constraints: dict[str, float]
) -> optuna.trial.FrozenTrial:
    params, ranges = {}, {}
    for name, allowed in point.ranges.items():
        value, own = point.values[name], _optuna_name(name, allowed)
        if isinstance(allowed, Choice):
            value = spaces.label(allowed.values[allowed.values.index(value)])
        params[own], ranges[own] = value, _distribution(allowed)
    return optuna.trial.create_trial(
        params=params, distributions=ranges, values=values, constraints=constraints
    )
