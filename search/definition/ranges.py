"""The values that one parameter may take in a search."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from os import PathLike, fspath
from typing import Any

from gensweep.data.errors import InputError, brief, suggest

MAX_DEPTH = 100  # of lists and mappings in each other
When = Mapping[str, Any]
RANGE_KEYS = ("min", "max", "step", "log", "values", "settings", "when")


@dataclass(frozen=True)
class _Range:
    """What Float and Int share."""

    min: float
    max: float
    step: float | None = field(default=None, kw_only=True)
    log: bool = field(default=False, kw_only=True)
    when: When = field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        for name in ("min", "max", "step"):
            value = plain(getattr(self, name))
            object.__setattr__(self, name, value)
            is_number = isinstance(value, int | float) and not isinstance(value, bool)
            if not (is_number and math.isfinite(value)) and (name, value) != ("step", None):
                raise InputError(f"{name} is {value!r}. Give a number.")
        if not isinstance(self.log, bool):
            raise InputError(f"log is {self.log!r}. Give true or false.")
        if self.min > self.max:
            raise InputError(f"min {self.min} is above max {self.max}. Swap them.")
        if self.step is not None and self.step <= 0:
            raise InputError(f"step is {self.step}. Give a number above 0.")
        if self.log and self.min <= 0:
            raise InputError(f"min is {self.min}, which has no logarithm. Give a min above 0.")
        if self.log and self.step is not None:
            raise InputError(f"step {self.step} cannot go with log. Remove one of them.")

    def __str__(self) -> str:
        how = ", on a log scale" if self.log else f" in steps of {self.step}" if self.step else ""
        return f"{self.min} to {self.max}{how}"


@dataclass(frozen=True)
class Float(_Range):
    """Numbers from `min` to `max`, both included: any, in steps of `step`, or on a `log` scale.

    `when={"other": [1, 2]}` varies the parameter only where an earlier one has such a value.
    """


@dataclass(frozen=True)
class Int(_Range):
    """Whole numbers from `min` to `max`, both included. The options are those of `Float`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("min", "max", "step"):
            if (value := getattr(self, name)) is not None:
                if value != int(value):
                    raise InputError(f"{name} is {value!r}. Give a whole number.")
                object.__setattr__(self, name, int(value))


@dataclass(frozen=True, init=False)
class Choice:
    """One of `values`. `when` is as in `Float`."""

    values: tuple[Any, ...]
    when: When

    def __init__(self, values: Iterable[Any], *, when: When | None = None) -> None:
        if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
            raise InputError(f"values is {values!r}. Give a list.")
        distinct = {json.dumps(value, sort_keys=True): value for value in map(plain, values)}
        if not distinct:
            raise InputError("the list of values is empty. Give at least one.")
        object.__setattr__(self, "values", tuple(distinct.values()))
        object.__setattr__(self, "when", when or {})

    def __str__(self) -> str:
        return ", ".join(map(str, self.values))


class NamedSettings(Choice):
    """One of several names, each of which stands for the values of some parameters."""

    settings: Mapping[str, Mapping[str, Any]]

    def __init__(self, settings: Any, *, when: When | None = None) -> None:
        if not isinstance(settings, Mapping) or not all(
            isinstance(values, Mapping | None) for values in settings.values()
        ):
            raise InputError(
                f"settings is {brief(settings)}. Give each name its parameters, as in "
                "{small: {width: 64}, large: {width: 256}}."
            )
        super().__init__(list(settings), when=when)
        named = {str(name): plain(values or {}) for name, values in settings.items()}
        object.__setattr__(self, "settings", named)


Range = Float | Int | Choice


def plain(value: Any, depth: int = 0) -> Any:
    """As JSON holds it: NumPy's numbers become Python's, and paths become text."""
    if depth > MAX_DEPTH:
        raise InputError(f"the value is nested more than {MAX_DEPTH} deep. Flatten it.")
    if isinstance(value, PathLike):
        return fspath(value)
    if isinstance(value, Mapping):
        return {str(key): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item, depth + 1) for item in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputError(f"{brief(value)} cannot be stored. Use numbers, text, lists or mappings.")


def to_range(given: Any, whole: bool | None) -> Range:
    """Any way of writing a range. `whole` is whether the task's field is an integer, if known."""
    found = given if isinstance(given, Range) else _convert(given, whole)
    if not isinstance(found.when, Mapping):
        raise InputError(f"when is {found.when!r}. Give a mapping, as in {{split: modifiers}}.")
    if whole and isinstance(found, Float):
        return Int(found.min, found.max, step=found.step, log=found.log, when=found.when)
    return found


def _convert(given: Any, whole: bool | None) -> Range:
    library = type(given).__module__.partition(".")[0]
    if library == "optuna":
        return _from_optuna(given)
    if library == "ray":
        return _from_tune(given)
    if isinstance(given, Mapping):
        return _from_mapping(given, whole)
    if isinstance(given, Iterable) and not isinstance(given, str):
        return Choice(given)
    return Choice([given])


def _from_mapping(given: Mapping[str, Any], whole: bool | None) -> Range:
    if set(given) == {"grid_search"}:  # what tune.grid_search returns
        return Choice(given["grid_search"])
    for key in given:
        if key not in RANGE_KEYS:
            raise InputError(f"{key!r} is unknown. {suggest(key, RANGE_KEYS)}")
    if "settings" in given and set(given) <= {"settings", "when"}:
        return NamedSettings(given["settings"], when=given.get("when"))
    if "values" in given and set(given) <= {"values", "when"}:
        return Choice(given["values"], when=given.get("when"))
    if "values" in given or not {"min", "max"} <= set(given):
        raise InputError(f"{dict(given)} is no range. Give either values, or min and max.")
    if whole is None:
        whole = all(isinstance(given.get(key, 1), int) for key in ("min", "max", "step"))
    return Int(**given) if whole else Float(**given)


def _from_optuna(given: Any) -> Range:
    if hasattr(given, "choices"):
        return Choice(given.choices)
    if isinstance(given.low, int):
        return Int(given.low, given.high, step=None if given.log else given.step, log=given.log)
    return Float(given.low, given.high, step=given.step, log=given.log)


def _from_tune(given: Any) -> Range:
    from ray.tune.search import sample

    if isinstance(given, sample.Categorical):
        return Choice(given.categories)
    if isinstance(given, sample.Float | sample.Integer):
        sampler: Any = given.sampler
        step = None
        if isinstance(sampler, sample.Quantized):
            sampler, step = sampler.sampler, sampler.q
        log = isinstance(sampler, sample.LogUniform)
        if isinstance(given, sample.Integer):
            # Tune leaves the upper bound out, unless the domain is quantised in steps above 1.
            step = None if step == 1 else step
            return Int(given.lower, given.upper - (step is None), step=step, log=log)
        if not isinstance(sampler, sample.Normal):
            return Float(given.lower, given.upper, step=step, log=log)
    raise InputError(
        f"Tune's {type(given).__name__} domain has no bounds. Use Float, Int or Choice."
    )


def to_mapping(given: Range) -> dict[str, Any]:
    """The inverse of `to_range`, as a sweep file would say it."""
    if isinstance(given, NamedSettings):
        return {"settings": given.settings, "when": plain(given.when)}
    if isinstance(given, Choice):
        return {"values": list(given.values), "when": plain(given.when)}
    kind = int if isinstance(given, Int) else float
    bounds = {"min": kind(given.min), "max": kind(given.max)}
    step = {} if given.step is None else {"step": kind(given.step)}
    return {**bounds, **step, "log": given.log, "when": plain(given.when)}
