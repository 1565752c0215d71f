"""A search space, written as a mapping or as a function of an Optuna trial.

Both kinds are walked the same way: the space asks for one named value after another, and a `Pick`
answers. Sampling, listing a grid and checking a stored config differ only in their `Pick`.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import numpy as np
from optuna.trial import FixedTrial

from gensweep.data.errors import InputError
from gensweep.search.definition.ranges import Choice, Float, Int, NamedSettings, Range, plain

Pick = Callable[[str, Range], Any]
SpaceFunction = Callable[[Any], Mapping[str, Any] | None]


@dataclass(frozen=True)
class Sample:
    """One pick from a space."""

    values: dict[str, Any]
    """What was picked, by the space's names."""
    ranges: dict[str, Range]
    params: dict[str, Any]
    """The task parameters that this sets. A function may derive them from `values`."""


class NotFiniteError(Exception):
    """The space cannot be listed; the argument names a continuous parameter."""


@dataclass(frozen=True)
class Space:
    """The values that a sweep may give one task's parameters."""

    definition: Mapping[str, Range] | SpaceFunction
    by_setting: Mapping[str, Mapping[str, Mapping[str, Range]]] = field(default_factory=dict)
    """By an axis and one of its named settings, further parameters that vary only there."""
    listed: Sequence[Mapping[str, Any]] | None = None
    """Its only points, if it is what some finished runs hold."""

    @classmethod
    def of_points(cls, points: Sequence[Mapping[str, Any]]) -> "Space":
        names = dict.fromkeys(name for point in points for name in point)
        ranges = {n: Choice(point[n] for point in points if n in point) for n in names}
        return cls(ranges, listed=points)

    def at(self, point: Mapping[str, Any]) -> Sample:
        """Return one of its `listed` points."""
        assert isinstance(self.definition, dict)
        return Sample(dict(point), self.definition, dict(point))

    def walk(self, pick: Pick) -> Sample:
        trial = _Walk(pick)
        if isinstance(self.definition, Mapping):
            for name, allowed in self.definition.items():
                if all(_meets(trial.values, *condition) for condition in allowed.when.items()):
                    trial.ask(name, allowed)
            for axis, settings in self.by_setting.items():
                for name, allowed in settings.get(str(trial.values.get(axis)), {}).items():
                    if all(_meets(trial.values, *condition) for condition in allowed.when.items()):
                        trial.ask(name, allowed)
            return Sample(trial.values, trial.ranges, _with_settings(trial))
        try:
            params = self.definition(trial)
        except Exception as error:
            if error is trial.raised:  # from the pick, not from the user's code
                raise
            raise InputError(f"space: the function raised {error!r}.") from None
        if not isinstance(params, Mapping | None):
            raise InputError(f"space: the function returned {params!r}. Return a dict, or nothing.")
        return Sample(trial.values, trial.ranges, trial.values if params is None else plain(params))

    def draw(self, rng: np.random.Generator) -> Sample:
        return self.walk(lambda _, allowed: draw(allowed, rng))

    def grid(self) -> Iterator[Sample]:
        """Every point, the last parameter changing fastest. Raises NotFiniteError."""
        return every_point(self.walk) if self.listed is None else map(self.at, self.listed)


def _with_settings(trial: "_Walk") -> dict[str, Any]:
    """Return what was picked, with each named setting replaced by its parameters."""
    params: dict[str, Any] = {}
    for name, value in trial.values.items():
        allowed = trial.ranges[name]
        params |= (
            allowed.settings[str(value)] if isinstance(allowed, NamedSettings) else {name: value}
        )
    return params


def every_point(walk: Callable[[Pick], Sample]) -> Iterator[Sample]:
    """Counts through a space like an odometer, whose wheels are the picks that `walk` asks for."""
    places: list[int] = []
    while True:
        sizes: list[int] = []

        def pick(name: str, allowed: Range, sizes: list[int] = sizes) -> Any:
            if len(places) == len(sizes):
                places.append(0)
            if (count := size(allowed)) is None:
                raise NotFiniteError(name)
            sizes.append(count)
            return nth(allowed, places[len(sizes) - 1])

        yield walk(pick)
        while places and places[-1] + 1 == sizes[len(places) - 1]:
            places.pop()
        if not places:
            return
        places[-1] += 1


def size(allowed: Range) -> int | None:
    if isinstance(allowed, Choice):
        return len(allowed.values)
    if allowed.min == allowed.max:
        return 1
    if allowed.step is None and isinstance(allowed, Float):
        return None
    low, high, step = (Decimal(str(x)) for x in (allowed.min, allowed.max, allowed.step or 1))
    return int((high - low) / step) + 1


def snap(allowed: Float | Int, value: float) -> float:
    """The nearest value of the range, free of float dust such as 0.30000000000000004."""
    count = size(allowed)
    if count is None:
        return float(min(max(value, allowed.min), allowed.max))
    place = round((value - allowed.min) / (allowed.step or 1))
    nearest: float = nth(allowed, min(max(place, 0), count - 1))
    return nearest


def contains(allowed: Range, value: Any) -> bool:
    if isinstance(allowed, Choice):
        return value in allowed.values
    return isinstance(value, int | float) and snap(allowed, value) == value


def nearest(wanted: Mapping[str, Any], name: str, allowed: Range) -> Any:
    """Return the wanted value of that name if the range has it, and else the range's first."""
    return wanted[name] if name in wanted and contains(allowed, wanted[name]) else nth(allowed, 0)


def are_numbers(values: Sequence[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)


def label(value: Any) -> str:
    """Any value as text, in which 1, 1.0 and true differ."""
    return json.dumps(value, sort_keys=True)


def nth(allowed: Range, place: int) -> Any:
    if isinstance(allowed, Choice):
        return allowed.values[place]
    exact = Decimal(str(allowed.min)) + place * Decimal(str(allowed.step or 1))
    return int(exact) if isinstance(allowed, Int) else float(exact)


def draw(allowed: Range, rng: np.random.Generator) -> Any:
    if not isinstance(allowed, Choice) and allowed.log:
        return snap(allowed, float(np.exp(rng.uniform(np.log(allowed.min), np.log(allowed.max)))))
    if count := size(allowed):
        return nth(allowed, int(rng.random() * count))
    assert isinstance(allowed, Float)
    return float(rng.uniform(allowed.min, allowed.max))


def alternatives(wanted: Any) -> Sequence[Any]:
    """The values that one entry of `when` accepts."""
    return wanted if isinstance(wanted, list | tuple) else [wanted]


def _meets(values: Mapping[str, Any], name: str, wanted: Any) -> bool:
    return name in values and values[name] in alternatives(wanted)


class _Walk(FixedTrial):
    """The trial that a space function sees."""

    def __init__(self, pick: Pick) -> None:
        super().__init__({})
        self._pick = pick
        self.values: dict[str, Any] = {}
        self.ranges: dict[str, Range] = {}
        self.raised: Exception | None = None

    def ask(self, name: str, allowed: Range) -> Any:
        if name not in self.values:
            try:
                self.values[name], self.ranges[name] = self._pick(name, allowed), allowed
            except Exception as error:
                self.raised = error
                raise
        return self.values[name]

    def suggest_float(
        self, name: str, low: float, high: float, *, step: float | None = None, log: bool = False
    ) -> float:
        return float(self.ask(name, Float(low, high, step=step, log=log)))

    def suggest_int(
        self, name: str, low: int, high: int, *, step: int = 1, log: bool = False
    ) -> int:
        return int(self.ask(name, Int(low, high, step=None if step == 1 else step, log=log)))

    def suggest_categorical(self, name: str, choices: Sequence[Any]) -> Any:
        return self.ask(name, Choice(choices))

    @property
    def params(self) -> dict[str, Any]:
        return dict(self.values)
