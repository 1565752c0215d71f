"""The value of a sweep's `tune` key."""

from typing import Any

from pydantic import Field, field_validator

from gensweep.search.definition.ranges import to_mapping, to_range
from gensweep.search.definition.settings import MAX_SEEDS, Objective, Settings


class TuneSettings(Settings):
    """Asks for parameters to be searched anew for each config."""

    space: dict[str, Any] = Field(min_length=1)
    """The parameters to tune, and their ranges."""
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
