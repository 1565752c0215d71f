"""Finding the config of today's space that a stored config stands for."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from gensweep.search.definition import space as spaces
from gensweep.search.definition.candidate import Candidate, ImpossibleError
from gensweep.search.definition.ranges import Choice, NamedSettings, Range
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.store.records import ConfigRecord
from gensweep.search.store.validity import UNSET, LeftOut

Differences = dict[str, tuple[Any, Any]]  # by parameter: its value then, and now


class Replay:
    """One stored config, with what its runs had for the options that it leaves out."""

    def __init__(self, task: TaskPlan, config: ConfigRecord, runs: Sequence[LeftOut]) -> None:
        self._task, self._config, self._runs = task, config, runs
        # A parameter that a Task has gained since was at its default, unless --was says otherwise.
        was = runs[0].was if runs and not task.is_untyped else {}
        self._stored = task.stored_config({**was, **config.params})
        self._params = {**(self._stored.parameters() if self._stored else {}), **config.params}

    def in_todays_space(self, continues: str | None) -> tuple[Candidate | None, Differences]:
        """Return what its values give today, and the fixed values that differ."""
        task, params = self._task, self._params
        try:
            candidate = task.candidate(task.space.walk(self._pick))
        except ImpossibleError:
            return None, {}
        if self._stored and task.key_of(self._stored, candidate.data) == candidate.key:
            return candidate, {}
        changes = {
            name: (params.get(name, UNSET), candidate.params.get(name, UNSET))
            for name in {**params, **candidate.params}
            if not self._agrees(name, candidate.params.get(name, UNSET))
        }
        # A config that differs in something varied, then or now, has merely left the space.
        if changes.keys() & {*self._config.varied, *candidate.point.params, continues}:
            return None, {}
        return (candidate if task.stages or not changes else None), changes

    def _agrees(self, name: str, value: Any) -> bool:
        if name in self._params and value != UNSET:
            return spaces.label(self._params[name]) == spaces.label(value)  # 1, 1.0 and true differ
        given = self._params.get(name, value)
        return bool(self._runs) and all(run.was_at(name, given) for run in self._runs)

    def _pick(self, name: str, allowed: Range) -> Any:
        known = {**self._params, **self._config.picked}
        if name in known or not self._runs:
            return spaces.nearest(known, name, allowed)
        if isinstance(allowed, NamedSettings):
            fitting = [
                setting
                for setting in allowed.values
                if all(self._agrees(n, v) for n, v in allowed.settings[str(setting)].items())
            ]
        else:
            choices = allowed.values if isinstance(allowed, Choice) else [self._runs[0].get(name)]
            fitting = list(filter(partial(self._agrees, name), choices))
        if not (fitting and spaces.contains(allowed, fitting[0])):
            return spaces.nth(allowed, 0)
        return fitting[0] if isinstance(allowed, Choice) else spaces.snap(allowed, fitting[0])
