"""For `continues`: the runs or stages that differ only in how long they train."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from gensweep.data.files import digest
from gensweep.search.definition.stage_plan import StageIdentity
from gensweep.search.store.records import ConfigRecord

Rung = tuple[float, str]  # a value of the parameter, and the key of what has that value


class Ladders:
    """Knows, for a config or a stage, those that are the same but for a smaller value."""

    def __init__(self, parameter: str | None) -> None:
        """Without a parameter, nothing lies below anything."""
        self._parameter = parameter
        self._ladders = defaultdict[str, set[Rung]](set)

    def add(self, member: ConfigRecord | StageIdentity) -> None:
        value = self._value(member.params)
        if value is not None:
            self._ladders[self.ladder_of(member)].add((value, member.key))

    def below(self, member: ConfigRecord | StageIdentity) -> list[Rung]:
        """Return the shorter ones, with the nearest first."""
        value = self._value(member.params)
        if value is None:
            return []
        rungs = self._ladders[self.ladder_of(member)]
        return sorted((rung for rung in rungs if rung[0] < value), reverse=True)

    def ladder_of(self, member: ConfigRecord | StageIdentity) -> str:
        others = {name: v for name, v in member.params.items() if name != self._parameter}
        if isinstance(member, ConfigRecord):
            return digest([member.task, member.version, member.data, others])
        return digest([member.recipe, member.seed, member.base, others])

    def _value(self, params: Mapping[str, Any]) -> float | None:
        value = params.get(self._parameter) if self._parameter else None
        return value if type(value) in (int, float) else None
