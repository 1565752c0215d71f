"""A config that a sweep could train, before it is stored."""

from dataclasses import dataclass, field
from typing import Any, Literal

from gensweep.data.errors import InputError
from gensweep.search.definition.identity import Version
from gensweep.search.definition.setup import Setup
from gensweep.search.definition.space import Sample

# A trial is a config that only helps a question to choose, and that results leave out. A winner is
# a trial that was chosen.
Role = Literal["config", "trial", "winner"]


class ImpossibleError(InputError):
    """The task refuses this combination of values, though each may be fine alone."""


@dataclass(frozen=True)
class Candidate:
    """A config that the sweep could train."""

    key: str
    task: str
    params: dict[str, Any]
    point: Sample
    version: Version
    data: str | None
    role: Role = "config"
    axes: dict[str, Any] = field(default_factory=dict)
    """What was picked, if that sets several parameters together; see `ConfigRecord.setting`."""

    @property
    def setup(self) -> Setup:
        return Setup(self.version.names, self.data, self.params)
