"""Finding the stored configs and stages that may be the wanted one under another key."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from gensweep.data.files import digest
from gensweep.search.definition.setup import Setup
from gensweep.search.definition.stage_plan import StageIdentity
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.store.database import Store
from gensweep.search.store.records import VouchRecord
from gensweep.search.store.validity import is_the_same, typed_values
from gensweep.trainables.startup.defaults import is_default
from gensweep.trainables.startup.options import key_of

_MOST_DEFAULTS = 20  # an option with more, such as a time stamp, has none worth the name


class Lookalikes:
    """Groups one task's keys by their values, less any that could be a default.

    It only narrows the search. Whether a run is the same is for `Validity` to say.
    """

    def __init__(self, store: Store, task: TaskPlan, vouches: Sequence[VouchRecord]) -> None:
        self._task, self._salt = task, store.salt
        self._was = [vouch.was for vouch in vouches if vouch.was and task.label in vouch.tasks]
        self._defaults = defaultdict[str, list[Any]](list)
        self._groups = defaultdict[str | None, dict[str, Setup]](dict)
        if not (task.is_untyped or vouches):
            return  # a Task's defaults are in its keys
        sweeps = [sweep.uid for sweep in store.sweeps() if task.label in sweep.spec.tasks]
        for uid in sweeps if task.source.is_command else ():
            for defaults in store.known_defaults(uid):
                self._note(defaults)
        for uid in sweeps:
            for stage in store.stages(uid):
                self._groups[self._group_of_stage(stage.identity)][stage.key] = stage.identity.setup
            for config in () if task.stages else store.configs(uid):
                if config.task == task.label:
                    self._groups[self._group_of(config.params)][config.key] = config.setup

    def _note(self, defaults: Mapping[str, Any]) -> None:
        for name, default in defaults.items():
            known = self._defaults[name]
            if len(known) < _MOST_DEFAULTS and default not in known:
                known.append(default)

    def of_config(self, wanted: Setup) -> Mapping[str, Setup]:
        """Return the setup of each lookalike, by its key."""
        return self._groups.get(self._group_of(wanted.params), {}) if self._groups else {}

    def of_stage(self, wanted: StageIdentity) -> Mapping[str, Setup]:
        return self._groups.get(self._group_of_stage(wanted), {}) if self._groups else {}

    def _group_of_stage(self, stage: StageIdentity) -> str:
        return digest([stage.seed, stage.base, self._group_of(stage.params)])

    def _group_of(self, params: Mapping[str, Any]) -> str | None:
        if self._task.is_untyped:
            return digest({n: v for n, v in params.items() if not self._may_be_a_default(n, v)})
        was = {name: value for told in self._was for name, value in told.items()}
        return typed_values(self._task, {**was, **params})

    def _may_be_a_default(self, name: str, value: Any) -> bool:
        if any(name in told and is_the_same(told[name], value) for told in self._was):
            return True
        known = self._defaults.get(key_of(name), ())
        return any(is_default(default, value, self._salt) for default in known)
