"""Checking the values and ranges that a sweep gives to a task's parameters."""

import math
import typing
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import TypeAdapter, ValidationError

from gensweep.data.errors import InputError, brief, prefix_errors, suggest
from gensweep.search.definition import space as spaces
from gensweep.search.definition.ranges import (
    Choice,
    NamedSettings,
    Range,
    to_range,
)
from gensweep.search.definition.space import Space
from gensweep.trainables.config import TaskConfig
from gensweep.trainables.entry import data_files
from gensweep.trainables.entry.kinds import locate
from gensweep.trainables.refusals import reason


@dataclass(frozen=True)
class AddedSpace:
    """Parameters that a question varies beside those of the sweep's `space`."""

    key: str = ""
    """Where they stand in the sweep file, for messages."""
    ranges: Mapping[str, Any] = field(default_factory=dict)
    by_setting: Mapping[str, Mapping[str, Mapping[str, Any]]] = field(default_factory=dict)
    """As in a Space."""

    @property
    def names(self) -> list[str]:
        own = (name for axis in self.by_setting.values() for s in axis.values() for name in s)
        return list(dict.fromkeys([*self.ranges, *own]))


@dataclass(frozen=True)
class ParameterChecks:
    """Checks values against a task's fields, and raises InputError for a bad one."""

    label: str
    config_class: type[TaskConfig]
    is_untyped: bool
    folder: Path
    prefix: str

    @cached_property
    def path_parameters(self) -> Collection[str]:
        return data_files.path_parameters(self.config_class)

    def space(self, given: Any, fixed: Collection[str], added: AddedSpace) -> Space:
        """Return a section's space, with checked values and with the ranges that are `added`."""
        if isinstance(given, Space):
            return given
        if callable(given):
            return Space(given)
        if not isinstance(given, Mapping):
            raise InputError(
                f"{self.prefix}space: {brief(given)} is no mapping of parameters to values."
            )
        ranges: dict[str, Range] = {}
        keys = [(f"{self.prefix}space", *pair) for pair in given.items()]
        taken = {*fixed, *given, *added.ranges}
        for key, name, value in [
            *keys,
            *((added.key, *pair) for pair in added.ranges.items()),
        ]:
            with prefix_errors(f"{key}.{name}: "):
                if name in fixed or name in ranges:
                    other = "fixed" if name in fixed else "space"
                    raise InputError(f"it is also under `{other}`. Remove one of the two.")
                ranges[str(name)] = self._range(name, value, taken - {name}, ranges)
                if isinstance(allowed := ranges[str(name)], NamedSettings):
                    taken.update(n for values in allowed.settings.values() for n in values)
        by_setting = {
            axis: {s: self._own_ranges(axis, s, own, fixed, ranges) for s, own in settings.items()}
            for axis, settings in added.by_setting.items()
            if isinstance(ranges.get(axis), NamedSettings)
        }
        return Space(ranges, by_setting)

    def _range(self, name: str, value: Any, taken: set[str], earlier: Mapping[str, Range]) -> Range:
        is_named = isinstance(value, Mapping) and "settings" in value
        kinds = () if is_named else self._types(name)
        allowed = to_range(value, float not in kinds and int in kinds if kinds else None)
        if isinstance(allowed, NamedSettings):
            allowed = self._checked_settings(allowed, taken)
        elif isinstance(allowed, Choice):
            checked = [self.check_value(name, value) for value in allowed.values]
            allowed = Choice(checked, when=allowed.when)
        else:
            self.check_value(name, allowed.min)
            self.check_value(name, allowed.max)
        _check_conditions(allowed, earlier)
        return allowed

    def _own_ranges(
        self,
        axis: str,
        setting: str,
        given: Mapping[str, Any],
        fixed: Collection[str],
        ranges: Mapping[str, Range],
    ) -> dict[str, Range]:
        named, own = ranges[axis], {}
        assert isinstance(named, NamedSettings)
        for name, value in given.items():
            with prefix_errors(f"{self.prefix}space.{axis}.{setting}.tune.{name}: "):
                if name in fixed or name in ranges or name in named.settings.get(setting, ()):
                    raise InputError(
                        "it is also set elsewhere in the sweep. Remove one of the two."
                    )
                own[name] = self._range(name, value, set(), ranges)
        return own

    def _checked_settings(self, named: NamedSettings, taken: set[str]) -> NamedSettings:
        """Return the settings with checked values. They may set no parameter that is `taken`."""
        names = {name for values in named.settings.values() for name in values}
        for name in sorted(names & taken):
            raise InputError(f"{name} is also set elsewhere in the sweep. Remove one of the two.")
        checked: dict[Any, dict[str, Any]] = {label: {} for label in named.values}
        for label, values in checked.items():
            for name, value in named.settings[str(label)].items():
                with prefix_errors(f"{label}.{name}: "):
                    values[name] = self.check_value(name, value)
        return NamedSettings(checked, when=named.when)

    def _types(self, name: str) -> tuple[Any, ...]:
        if self.is_untyped:
            return ()
        fields = self.config_class.model_fields
        if name not in fields:
            raise InputError(f"{self.label} has no such parameter. {suggest(name, fields)}")
        return typing.get_args(fields[name].annotation) or (fields[name].annotation,)

    def check_value(self, name: str, value: Any) -> Any:
        """Return a value as its field takes it. Rules between fields are not checked here."""
        kinds = self._types(name)
        if self.is_untyped:
            if isinstance(value, float) and not math.isfinite(value):
                raise InputError(f"{value} is refused. Give a finite number.")
            return value
        if isinstance(value, bool) and bool not in kinds and Any not in kinds:
            raise InputError(f"{value} is refused: it should not be true or false.")
        info = self.config_class.model_fields[name]
        annotated: Any = Annotated[info.annotation, *info.metadata, ...]
        adapter: TypeAdapter[Any] = TypeAdapter(annotated)
        try:
            checked = adapter.validate_python(value)
        except ValidationError as error:
            raise InputError(f"{brief(value)} is refused: {reason(error.errors()[0])}.") from None
        located = self.located(name, adapter.dump_python(checked, mode="json"))
        # Again, since a field may complete a path with the file that lies beside it.
        again = adapter.validate_python(located) if name in self.path_parameters else checked
        return adapter.dump_python(again, mode="json")

    def located(self, name: str, value: Any) -> Any:
        """Return a parameter's value with any path in it taken from the sweep's folder."""
        if name not in self.path_parameters:
            return value
        return data_files.map_paths(value, lambda path: str(locate(Path(path), self.folder)))


def _check_conditions(allowed: Range, earlier: Mapping[str, Range]) -> None:
    for other, wanted in allowed.when.items():
        if other not in earlier:
            raise InputError(
                f"when names {other!r}, which is not above it in the space. Move it up."
            )
        for value in spaces.alternatives(wanted):
            if not spaces.contains(earlier[other], value):
                raise InputError(f"when asks for {other}={value!r}, which the space never has.")
