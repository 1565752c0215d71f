"""The value of a sweep's `tune` key."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from gensweep.search.definition.parameter_checks import AddedSpace
from gensweep.search.definition.ranges import to_mapping, to_range
from gensweep.search.definition.settings import MAX_SEEDS, Objective, Settings
from gensweep.search.definition.space import alternatives


class TuneSettings(Settings):
    """Asks for parameters to be searched anew for each config."""

    space: dict[str, Any] = Field(default_factory=dict)
    """The parameters to tune, and their ranges. A named setting may add its own."""
    by_setting: dict[str, dict[str, dict[str, Any]]] = Field(default_factory=dict)
    """Those, by the axis and the setting. It is filled in from the settings' `tune` keys."""
    configs: int = Field(8, ge=2, le=1000)
    """How many settings of them each config may try."""
    objective: Objective = Field(default_factory=dict, max_length=1)
    """The metric that picks the winner. Unset: `id/accuracy` if there is one, else the sweep's."""
    seeds: int = Field(1, ge=1, le=MAX_SEEDS)
    """How many seeds of their own each setting trains on."""

    @field_validator("space")
    @classmethod
    def _as_a_file_would_say_it(cls, space: dict[str, Any]) -> dict[str, Any]:
        return {name: to_mapping(to_range(given, None)) for name, given in space.items()}

    @field_validator("by_setting")
    @classmethod
    def _each_as_a_file_would_say_it(cls, axes: dict[str, Any]) -> dict[str, Any]:
        return {
            axis: {name: cls._as_a_file_would_say_it(own) for name, own in settings.items()}
            for axis, settings in axes.items()
        }

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.names:
            raise ValueError("give it a `space` of parameters to tune, as in {lr: [0.01, 0.1]}")
        return self

    @property
    def names(self) -> list[str]:
        """Every parameter that is tuned for some config."""
        return AddedSpace("", self.space, self.by_setting).names

    def space_for(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the ranges that are tuned for the config with these values."""
        space = dict(self.space)
        for axis, settings in self.by_setting.items():
            space |= settings.get(str(values.get(axis)), {})
        return {
            name: written
            for name, written in space.items()
            if all(
                other in space or values.get(other) in alternatives(wanted)
                for other, wanted in written["when"].items()
            )
        }

    @property
    def whole_space(self) -> dict[str, Any]:
        """All ranges in one mapping, in which a setting's own are called as `qualified` says."""
        own = {
            f"{axis}={setting} {name}": written
            for axis, settings in self.by_setting.items()
            for setting, space in settings.items()
            for name, written in space.items()
        }
        return self.space | own

    def qualified(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return a config's tuned values, under their names in `whole_space`."""
        found = {name: values[name] for name in self.space if name in values}
        for axis, settings in self.by_setting.items():
            setting = str(values.get(axis))
            for name in settings.get(setting, {}).keys() & values.keys():
                found[f"{axis}={setting} {name}"] = values[name]
        return found
