"""One task's Optuna study: proposing configs, and learning from results.

The study lives in memory and is fed from the store at every start. So a kill cannot leave the two
at odds, and a space, an objective or a sampler can change between starts.
"""

import math
import warnings
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import optuna
from optuna import distributions, samplers
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from gensweep.analysis.magnitude import clamp_huge
from gensweep.search.definition import space as spaces
from gensweep.search.definition.candidate import Candidate, ImpossibleError
from gensweep.search.definition.groups import Group
from gensweep.search.definition.ranges import Choice, Int, Range
from gensweep.search.definition.samplers import SAMPLERS
from gensweep.search.definition.settings import MAX_CONFIGS
from gensweep.search.definition.space import NotFiniteError, Sample
from gensweep.search.definition.stored_spec import StoredSpec
from gensweep.search.definition.task_plan import TaskPlan

_RANDOM_TRIES = 300
_Result = tuple[list[float], dict[str, float]]  # costs, and each constraint's shortfall


@contextmanager
def quietly() -> Iterator[None]:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(level)


@dataclass(frozen=True)
class StudySettings:
    """Which of Optuna's samplers to use, and what it is told."""

    sampler: str
    seed: int
    startup: int = 10
    """How many results an adaptive sampler waits for."""
    objectives: int = 1
    constraints: Sequence[str] = ()

    @classmethod
    def of(cls, spec: StoredSpec, runs_each: int) -> "StudySettings":
        """Return the settings for a sweep in which a result costs `runs_each` runs."""
        by_runs = (spec.budget.runs or MAX_CONFIGS) // runs_each
        share = min(spec.configs or MAX_CONFIGS, by_runs) // len(spec.tasks)
        return cls(
            str(spec.sampler),
            spec.sampler_seed,
            startup=min(10, max(3, share // 3)),  # a short search should not be all random
            objectives=max(1, len(spec.objective)),
            constraints=[str(rule) for rule in spec.constraints],
        )

    def build(self) -> samplers.BaseSampler:
        build = SAMPLERS[self.sampler].build
        assert build
        return build(self.seed, self.startup)


class TaskStudy:
    """One study for one task, or one group of it: scores of others say nothing about these."""

    def __init__(self, task: TaskPlan, settings: StudySettings, group: Group | None = None) -> None:
        self._task, self._settings = task, settings
        self._given = group.values if group else {}
        self._walk = group.walk if group else task.space.walk
        self._rng = np.random.default_rng(settings.seed)
        self._rest = spaces.every_point(self._walk)
        self._points: dict[str, Sample] = {}
        self._asked: dict[str, optuna.Trial] = {}
        self._told: dict[tuple[str, int | None], _Result] = {}
        self._stored = 0
        self._is_outdated = False
        self._study = self._new_study()

    def remember(self, candidate: Candidate) -> None:
        """Take in a config from an earlier start; `tell` its result now or when it has one."""
        self._points[candidate.key] = candidate.point
        self._stored += 1

    def propose(
        self, known: Container[str], is_wanted: Callable[[Mapping[str, Any]], bool] = lambda _: True
    ) -> Candidate | None:
        """Return a possible config whose key is not `known`, or None if the space has no more."""

        def if_new(point: Sample) -> Candidate | None:
            return self._if_new(point, known) if is_wanted(point.values) else None

        if self._is_outdated:
            self._rebuild()
        # A seeded sampler first retraces its earlier proposals, and then goes on as if unbroken.
        adaptive = SAMPLERS[self._settings.sampler].repeats
        tries = adaptive + min(self._stored, 10) if adaptive else self._stored + 50
        with quietly():
            for _ in range(tries):
                trial = self._study.ask()
                if candidate := if_new(self._walk(partial(_suggest, trial))):
                    self.withdraw(candidate.key)  # a question may ask for it twice
                    self._asked[candidate.key], self._stored = trial, 0
                    return candidate
                self._study.tell(trial, state=TrialState.FAIL)
        return next(filter(None, map(if_new, self._other_points())), None)

    def tell(
        self,
        key: str,
        costs: Sequence[float] | None,
        shortfalls: Mapping[str, float],
        seed: int | None = None,
    ) -> None:
        """Give the study the result of a config, or of one of its runs. Telling it again replaces
        it.

        `costs` are to be minimised. None is the worst result: samplers ignore a mere FAIL.
        """
        worst = [math.inf] * self._settings.objectives
        values = worst if costs is None else list(map(clamp_huge, costs)) or [0.0]
        constraints = {n: clamp_huge(shortfalls.get(n, 1.0)) for n in self._settings.constraints}
        earlier, self._told[key, seed] = self._told.get((key, seed)), (values, constraints)
        if earlier:
            self._is_outdated |= earlier != (values, constraints)  # Optuna cannot amend a trial
            return
        with quietly():
            if trial := self._asked.pop(key, None):
                for name, shortfall in constraints.items():
                    trial.set_constraint(name, shortfall)
                self._study.tell(trial, values)
            else:
                self._study.add_trial(self._past_trial(key, values, constraints))

    def withdraw(self, key: str) -> None:
        """Tell the study that the config has no result, through no fault of its own."""
        if trial := self._asked.pop(key, None):
            with quietly():
                self._study.tell(trial, state=TrialState.FAIL)

    def _new_study(self) -> optuna.Study:
        directions = [StudyDirection.MINIMIZE] * self._settings.objectives
        with quietly():
            return optuna.create_study(directions=directions, sampler=self._settings.build())

    def _rebuild(self) -> None:
        """A sampler may serve one study only, so the new one gets a seed of its own."""
        self._is_outdated = False
        if not SAMPLERS[self._settings.sampler].is_adaptive:
            return  # results mean nothing to it
        self._settings = replace(self._settings, seed=int(self._rng.integers(2**32)))
        self._study, self._asked = self._new_study(), {}
        with quietly():
            self._study.add_trials(
                self._past_trial(key, *result) for (key, _), result in self._told.items()
            )

    def _other_points(self) -> Iterator[Sample]:
        for _ in range(_RANDOM_TRIES):
            yield self._walk(lambda _, allowed: spaces.draw(allowed, self._rng))
        with suppress(NotFiniteError):
            yield from islice(self._rest, MAX_CONFIGS)

    def _if_new(self, point: Sample, known: Container[str]) -> Candidate | None:
        try:
            candidate = self._task.candidate(point)
        except ImpossibleError:
            return None
        if candidate.key in known:
            return None
        self._points.setdefault(candidate.key, point)
        return candidate

    def _past_trial(
        self, key: str, values: list[float], constraints: dict[str, float]
    ) -> FrozenTrial:
        point, params, ranges = self._points[key], {}, {}
        for name, allowed in point.ranges.items():
            if name not in self._given:
                own, value = _optuna_name(name, allowed), point.values[name]
                ranges[own] = _distribution(allowed)
                params[own] = (
                    _options(allowed).index(value) if isinstance(allowed, Choice) else value
                )
        return optuna.trial.create_trial(
            params=params, distributions=ranges, values=values, constraints=constraints
        )


def _options(allowed: Choice) -> list[Any]:
    """Optuna sees each by its place in this list."""
    return sorted(allowed.values) if spaces.are_numbers(allowed.values) else list(allowed.values)


def _distribution(allowed: Range) -> distributions.BaseDistribution:
    if isinstance(allowed, Choice):
        if spaces.are_numbers(allowed.values):  # so that a sampler knows which are neighbours
            return distributions.IntDistribution(0, len(allowed.values) - 1)
        return distributions.CategoricalDistribution(range(len(allowed.values)))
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
        own, count = _optuna_name(name, allowed), len(allowed.values)
        if spaces.are_numbers(allowed.values):
            return _options(allowed)[trial.suggest_int(own, 0, count - 1)]
        return _options(allowed)[trial.suggest_categorical(own, range(count))]
    if isinstance(allowed, Int):
        low, high, step = int(allowed.min), int(allowed.max), int(allowed.step or 1)
        return trial.suggest_int(name, low, high, step=step, log=allowed.log)
    value = trial.suggest_float(name, allowed.min, allowed.max, step=allowed.step, log=allowed.log)
    return spaces.snap(allowed, value)
