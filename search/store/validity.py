"""Whether a stored run or stage is the one that today's code and values would give."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from gensweep.search.definition.candidate import Candidate
from gensweep.search.definition.identity import config_key
from gensweep.search.definition.setup import Setup
from gensweep.search.definition.space import label
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.store import vouches as vouching
from gensweep.search.store.records import ConfigRecord, RunRecord, SweepRecord, VouchRecord
from gensweep.trainables.observing.fingerprints import IF_THERE, UNKNOWN
from gensweep.trainables.startup.defaults import is_default
from gensweep.trainables.startup.options import key_of

# A change is to something that a run read, or has one of these in front of its name.
VERSION, DATA, REDO, CONTINUES = "version of ", "data of ", "redo of ", "continues of "
UNSET = "(unset)"


class Change(NamedTuple):
    """One thing that is no longer as a run found it."""

    name: str
    then: str
    now: str


@dataclass
class Standing:
    """How a stored run compares with the one that is wanted."""

    changes: list[Change] = field(default_factory=list)
    """Those that no vouch covers."""
    values: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    """The parameters that differ, each with its value then and now."""
    vouches: list[VouchRecord] = field(default_factory=list)
    """Those that cover the other changes."""
    is_edited: bool = False
    """Whether anything has changed, vouched for or not."""
    may_be_lent: bool = True

    @property
    def holds(self) -> bool:
        return not (self.changes or self.values)


@dataclass(frozen=True)
class LeftOut:
    """What a run had for the options that it was not given."""

    run: RunRecord
    was: Mapping[str, Any]
    salt: str

    def get(self, name: str) -> Any:
        return self.run.defaults.get(key_of(name), self.was.get(name, UNSET))

    def was_at(self, name: str, value: Any) -> bool:
        """Return whether the run would have been the same with that value as without it."""
        if key_of(name) in self.run.defaults:
            default = self.run.defaults[key_of(name)]
            return name not in self.run.unseen_parameters and is_default(default, value, self.salt)
        return name in self.was and is_the_same(self.was[name], value)


def is_the_same(first: Any, second: Any) -> bool:
    return bool(first == second) and isinstance(first, bool) == isinstance(second, bool)


def values_of(config: ConfigRecord | Candidate) -> dict[str, Any]:
    """Return all that a condition can ask of a config."""
    return {"task": config.task, **config.axes, **config.params}


class Validity:
    """Judges stored runs on behalf of one sweep, in the light of the store's vouches."""

    def __init__(self, sweep: SweepRecord, vouches: Sequence[VouchRecord], salt: str) -> None:
        self._sweep, self._vouches, self._salt = sweep, vouches, salt
        self._redone = {uid: vouch for vouch in vouches for uid in vouch.replaced}

    def of(
        self,
        task: TaskPlan,
        run: RunRecord,
        stored: Setup,
        wanted: Setup,
        values: Mapping[str, Any],
    ) -> Standing:
        """Compare a run that stands under one setup with another. `values` are its config's."""
        made = Setup(**run.trained_as) if run.trained_as else stored
        if not set(made.versions).isdisjoint(stored.versions):  # other names of the same code
            made = replace(made, versions=[*dict.fromkeys([*made.versions, *stored.versions])])
        usable = self._usable(task, run, made, wanted, values)
        standing = Standing()
        for name, thens, nows in self._differences(task, run, made, wanted):
            standing.is_edited = True
            standing.may_be_lent &= not name.startswith((REDO, CONTINUES))
            reached = [vouching.joined_to(usable, name, then) for then in thens]
            way = next((own[now] for own in reached for now in nows if now in own), None)
            if way is None:
                then = vouching.latest(usable, name, thens[0])
                standing.changes.append(Change(name, then, nows[0]))
            else:
                standing.vouches += way
        telling = self._telling_of_values(task, run, usable, standing.vouches)
        was = {name: value for vouch in telling for name, value in vouch.was.items()}
        standing.values = _other_values(task, made, wanted, LeftOut(run, was, self._salt))
        new_names = wanted.params.keys() - made.params.keys()
        standing.vouches += [vouch for vouch in telling if vouch.was.keys() & new_names]
        return standing

    def left_out(self, task: TaskPlan, run: RunRecord, stored: Setup) -> LeftOut:
        """Return what a run of this sweep had for the options that it was not given."""
        telling = [v for v in self._vouches if v.was and v.taken_back is None]
        if telling:
            guess = {name: value for vouch in telling for name, value in vouch.was.items()}
            versions = stored.versions if task.stages else task.version_of(stored.params).names
            today = Setup(versions, stored.data, guess | stored.params)
            used = self.of(task, run, stored, today, today.params).vouches
            telling = self._telling_of_values(task, run, telling, used)
        was = {name: value for vouch in telling for name, value in vouch.was.items()}
        return LeftOut(run, was, self._salt)

    def _telling_of_values(
        self,
        task: TaskPlan,
        run: RunRecord,
        vouches: Sequence[VouchRecord],
        used: Sequence[VouchRecord],
    ) -> list[VouchRecord]:
        """Return the vouches whose --was speaks of this run."""
        return [
            vouch
            for vouch in vouches
            if vouch.was and task.label in vouch.tasks and run.started < vouch.given
            if vouch.sweep == self._sweep.uid or not vouch.changes or vouch in used
        ]

    def _usable(
        self,
        task: TaskPlan,
        run: RunRecord,
        made: Setup,
        wanted: Setup,
        values: Mapping[str, Any],
    ) -> list[VouchRecord]:
        if not self._vouches:
            return []
        plain = {name: v for name, v in run.defaults.items() if not isinstance(v, dict)}
        found = vouching.usable(self._vouches, task.label, {**plain, **values}, self._sweep.uid)
        return [
            vouch
            for vouch in found
            if not _is_half_undone(task, vouch, run)
            and not self._has_moved_a_default(task, vouch, run, made, values)
        ]

    def _has_moved_a_default(
        self,
        task: TaskPlan,
        vouch: VouchRecord,
        run: RunRecord,
        made: Setup,
        values: Mapping[str, Any],
    ) -> bool:
        """Return whether a config relies on a default that the vouching sweep never used."""
        if task.label not in vouch.tasks or not vouch.changes:
            return False
        for name in set(vouch.parameters) - values.keys():
            today = vouch.defaults.get(key_of(name), UNSET)
            if name in made.params:
                is_as_then = today == UNSET or is_default(today, made.params[name], self._salt)
            elif key_of(name) in run.defaults:
                is_as_then = today in (UNSET, run.defaults[key_of(name)])
            else:
                is_as_then = name not in vouch.was or is_default(today, vouch.was[name], self._salt)
            if not is_as_then:
                return True
        return False

    def _differences(
        self, task: TaskPlan, run: RunRecord, made: Setup, wanted: Setup
    ) -> Iterator[tuple[str, list[str], list[str]]]:
        """Yield the name of each thing that has changed, with its fingerprints then and now."""
        if set(made.versions).isdisjoint(wanted.versions):
            yield VERSION + task.label, made.versions, wanted.versions
        if made.data != wanted.data:
            yield DATA + task.label, [made.data or UNSET], [wanted.data or UNSET]
        for name in task.changed_reads(run.reads):
            assert task.current
            then = run.reads[name].removeprefix(IF_THERE)
            now = task.current.fingerprint(name, then)
            # What one sweep's runs read in a way unknown says nothing about another's.
            yield name, [f"{UNKNOWN} {self._sweep.uid}" if then == UNKNOWN else then], [now]
        if run.storage_uid in self._redone:
            redo = self._redone[run.storage_uid]
            yield REDO + redo.sweep_name, [redo.uid], [self._sweep.uid]
        if run.continued_from is not None and not self._sweep.spec.continues:
            yield CONTINUES + task.label, ["set"], [self._sweep.uid]


def _is_half_undone(task: TaskPlan, vouch: VouchRecord, run: RunRecord) -> bool:
    """Return whether only some of the files of a vouched edit are as they were before it."""
    if task.current is None:
        return False
    sides = set()
    for name, then, now in vouch.changes:
        if name in run.reads:
            today = task.current.fingerprint(name, then)
            sides |= {side for side, end in enumerate((then, now)) if end == today}
    return len(sides) > 1


def _other_values(
    task: TaskPlan, made: Setup, wanted: Setup, left_out: LeftOut
) -> dict[str, tuple[Any, Any]]:
    then, now = made.params, wanted.params
    if label(then) == label(now):
        return {}
    if not task.is_untyped:
        stored = typed_values(task, {**left_out.was, **then})
        if stored and stored == typed_values(task, now):
            return {}
    found = {}
    for name in {**then, **now}:
        if name in then and name in now:
            is_same = label(then[name]) == label(now[name])
        else:
            is_same = left_out.was_at(name, {**then, **now}[name])
        if not is_same:
            found[name] = then.get(name, UNSET), now.get(name, UNSET)
    return found


def typed_values(task: TaskPlan, params: Mapping[str, Any]) -> str | None:
    """Return a digest of what values mean to a Task class today; None if it refuses them."""
    config = task.stored_config(params)
    return config_key("", "", config, None) if config else None
