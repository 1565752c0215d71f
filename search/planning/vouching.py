"""Judging a sweep's own runs at a start, and drawing up the vouch that its options give."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gensweep.analysis.text import format_value
from gensweep.data.errors import InputError, first_few, prefix_errors, suggest
from gensweep.search.definition.setup import Setup
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.planning.edits import Edits
from gensweep.search.planning.plan import Plan
from gensweep.search.planning.start_options import StartOptions
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import RunRecord, VouchRecord
from gensweep.search.store.validity import UNSET, VERSION, Change, Standing, Validity
from gensweep.search.store.vouches import sentence_on
from gensweep.trainables.observing.notes import ABSENT


class Vouching:
    """Says what speaks against each run. With --keep-runs or --redo, it notes that instead."""

    def __init__(self, plan: Plan, ledger: Ledger, options: StartOptions) -> None:
        """The ledger's sweep must have the spec that it was last run with."""
        self._plan, self._ledger, self._options = plan, ledger, options
        self.edits, self.condition = Edits(ledger), options.condition()
        names = (name for task in plan.tasks.values() for name in task.parameter_names())
        self._new = VouchRecord(
            ledger.sweep.uid,
            ledger.sweep.name,
            list(plan.tasks),
            why=" ".join(options.why.split()),
            was=self._checked(options.was),
            parameters=list(dict.fromkeys(names)),
        )
        spec = ledger.sweep.spec.model_copy(update={"continues": plan.spec.continues})
        self.validity = Validity(
            replace(ledger.sweep, spec=spec),
            [*ledger.vouches, *([self._new] if options.was else [])],
            ledger.store.salt,
        )
        self._used: dict[str, VouchRecord] = {}
        self._noted: dict[Change, tuple[TaskPlan, str]] = {}  # each with its words

    def _checked(self, was: Mapping[str, Any]) -> dict[str, Any]:
        tasks = self._plan.tasks.values()
        for name, value in was.items():
            having = [task for task in tasks if name in task.example().params]
            having += [task for task in tasks if name in task.parameter_names()]
            if not having:
                known = [other for task in tasks for other in task.parameter_names()]
                raise InputError(
                    f"--was: {name!r} is no parameter of the sweep. Put it under `space` or "
                    f"`fixed`, so that new runs have a known value too. {suggest(name, known)}"
                )
            with prefix_errors(f"--was {name}: "):
                having[0].check_level(name, value)
        return dict(was)

    def standing(
        self,
        task: TaskPlan,
        run: RunRecord,
        stored: Setup,
        wanted: Setup,
        values: Mapping[str, Any],
    ) -> Standing:
        standing = self.validity.of(task, run, stored, wanted, values)
        standing.changes = [c for c in standing.changes if not _is_out_of_sight(task, run, c)]
        return standing

    def objections(self, task: TaskPlan, stored: Setup, standing: Standing) -> list[str]:
        """Return why a run cannot count. If it can, the sweep rests on the vouches behind it."""
        lines = [self.edits.in_words(task, stored, change) for change in standing.changes]
        if standing.values:
            return lines + [_value_in_words(n, *ends) for n, ends in standing.values.items()]
        if lines and not (self._options.keep_runs or self.condition):
            return lines
        for change, line in zip(standing.changes, lines, strict=True):
            self._noted.setdefault(change, (task, line))
        self._used |= {vouch.uid: vouch for vouch in standing.vouches}
        return []

    def is_to_redo(self, values: Mapping[str, Any], standing: Standing) -> bool:
        """Return whether --redo replaces a run. One that was cut off goes on where it was."""
        if self.condition is None or not self.condition.holds(values):
            return False
        return standing.is_edited or self._ledger.sweep.redoing != str(self.condition)

    def check_was_is_used(self) -> None:
        """Raise InputError for a --was that speaks of no stored run."""
        was = self._options.was
        is_repeated = any(vouch.was == was for vouch in self._used.values())
        if was and not is_repeated:
            name, value = next(iter(was.items()))
            raise InputError(
                f"--was: no stored run would count with {name}={format_value(value)}. It is for an "
                "option that those runs lacked, and the sweep must hold that value of it."
            )

    def save(self, replaced: list[str]) -> None:
        """Store the new vouch, if there is any, and note in the sweep what it rests on."""
        ledger, new = self._ledger, self._new
        is_told_before = any(v.was == new.was and v is not new for v in self._used.values())
        self._used.pop(new.uid, None)
        if self._noted or replaced or (new.was and not is_told_before):
            new.commit, new.replaced = self._plan.commit, replaced
            new.redo = str(self.condition) if self.condition else None
            new.changes = [list(change) for change in [*self._noted, *self._entry_files()]]
            new.summary = first_few(list(dict.fromkeys(line for _, line in self._noted.values())))
            ledger.store.save_vouch(new)
            ledger.vouches.append(new)
            self._used[new.uid] = new
            self._keep_todays_texts()
        redos = [v for v in ledger.vouches if v.redo and v.sweep == ledger.sweep.uid]
        in_order = sorted([*self._used.values(), *redos], key=lambda vouch: vouch.given)
        known = {vouch.uid for vouch in ledger.vouches}
        foreign = {uid: text for uid, text in ledger.sweep.vouches.items() if uid not in known}
        ledger.sweep.vouches = foreign | {vouch.uid: sentence_on(vouch) for vouch in in_order}

    def _entry_files(self) -> list[Change]:
        """Return the edits to a function's own file, by which `results` knows that it changed."""
        found = []
        for change, (task, _) in self._noted.items():
            stored = self._ledger.sweep.spec.tasks.get(task.label)
            if stored and change.name.startswith(VERSION):
                for path, now in task.code_digests().items():
                    found.append(Change(path, stored.code_digests.get(path, now), now))
        return [change for change in found if change.then != change.now]

    def _keep_todays_texts(self) -> None:
        """The next edit is shown against this one."""
        for change, (task, _) in self._noted.items():
            text = task.current.text_of(change.name) if task.current else None
            if text:
                self._ledger.store.keep_code(change.now, text)


def _is_out_of_sight(task: TaskPlan, run: RunRecord, change: Change) -> bool:
    """A cluster's head cannot check what only its nodes have. New runs' reads are checked."""
    if change.now != ABSENT or "RAY_ADDRESS" not in os.environ or change.name not in run.reads:
        return False
    return task.current is not None and not task.current.in_snapshot(change.name)


def _value_in_words(name: str, then: Any, now: Any) -> str:
    if then == UNSET:
        return f"it now gets {name}"
    if now == UNSET:
        return f"it no longer gets {name}"
    return f"{name} was {format_value(then)}, and is {format_value(now)}"
