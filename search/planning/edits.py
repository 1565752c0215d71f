"""Saying what has changed in a task's code and data since a sweep's runs were made."""

import difflib
import json
from pathlib import Path

from gensweep.data.errors import first_few
from gensweep.data.files import digest
from gensweep.search.definition.setup import Setup
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.validity import CONTINUES, DATA, REDO, VERSION, Change
from gensweep.trainables.observing.fingerprints import (
    FILES,
    LIBRARY,
    LINK,
    LISTING,
    TREE,
    UNKNOWN,
    VARIABLE,
    WORKING_DIRECTORY,
)
from gensweep.trainables.observing.notes import ABSENT

_DIFF_LINES = 30


class Edits:
    """Puts each change in words, and collects a short diff of the code among them."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._texts: dict[str, tuple[bytes | None, bytes | None]] = {}  # before and after
        self._words: dict[Change, str] = {}

    def in_words(self, task: TaskPlan, stored: Setup, change: Change) -> str:
        if change not in self._words:
            self._words[change] = self._describe(task, stored, change)
        return self._words[change]

    def diff(self) -> str:
        """Return the first lines of a diff, each with its line break."""
        lines: list[str] = []
        for name, texts in self._texts.items():
            if None not in texts:
                before, after = ((t or b"").decode(errors="replace").splitlines() for t in texts)
                lines += difflib.unified_diff(
                    before, after, f"{name} then", f"{name} now", n=1, lineterm=""
                )
        if len(lines) > _DIFF_LINES:
            lines[_DIFF_LINES:] = ["..."]
        return "".join(f"    {line[:120]}\n" for line in lines)

    def _describe(self, task: TaskPlan, stored: Setup, change: Change) -> str:
        name = change.name
        if name.startswith(VERSION):
            return "its command was edited" if task.stages else self._code(task, change)
        if name.startswith(DATA):
            if task.stages:
                return "the content of the sweep's `inputs` changed"
            plugins = (value for _, value in task.source.for_run(stored.params).parts)
            names = " or ".join(["its data files", *task.source.inputs, *plugins])
            return f"the content of {names} changed"
        if name.startswith(REDO):
            return f"--redo has replaced some of these runs in {name.removeprefix(REDO)!r}"
        if name.startswith(CONTINUES):
            return "runs were continued from shorter ones, and `continues` is gone"
        assert task.current
        before, after = self._ledger.store.kept_code(change.then), task.current.text_of(name)
        if name.endswith(LISTING) and before and after:
            return _listing_in_words(name, json.loads(before), json.loads(after))
        if not name.endswith(LISTING):
            self._texts.setdefault(name, (before, after))
        return _read_in_words(*change)

    def _code(self, task: TaskPlan, change: Change) -> str:
        old, new = change.then.partition(" ")[0], change.now.partition(" ")[0]
        if old != new:
            return f"version {old} -> {new}"
        stored, edited = self._ledger.sweep.spec.tasks.get(task.label), []
        public = task.public_code_files()
        for path, text in task.code_files().items():
            if stored and stored.files.get(path, digest(text)) != digest(text):
                before = self._ledger.store.kept_code(stored.files[path])
                self._texts[path] = before, public.get(path)
                edited.append(Path(path).name)
        if edited:
            return f"its code was edited: {first_few(edited)}"
        return task.runnable.if_edited


def _listing_in_words(folder: str, before: list[str], after: list[str]) -> str:
    parts = []
    for names, others, verb in ((after, before, "appeared in"), (before, after, "gone from")):
        only = sorted(set(names).difference(others))
        if only:
            parts.append(f"{first_few(only)} {'have' if only[1:] else 'has'} {verb} {folder}")
    return f"{' and '.join(parts)}, which runs listed"


def _read_in_words(name: str, then: str, now: str) -> str:
    if then.startswith(UNKNOWN):
        return f"an earlier gensweep recorded {name} in a way that cannot be checked"
    if name.startswith(LIBRARY):
        library = name.removeprefix(LIBRARY)
        return f"{library} was {then}, and is {'not installed' if now == ABSENT else now} now"
    if name.startswith(VARIABLE):
        if ABSENT in (then, now):
            return f"the variable {name[1:]} is {'no longer' if now == ABSENT else 'newly'} set"
        return f"the variable {name[1:]} has another value"
    if name.startswith(LINK):
        return f"the link {name.removeprefix(LINK)} leads elsewhere"
    if name == WORKING_DIRECTORY:
        return "runs read files in the working directory, and that is another one now"
    if then == ABSENT:
        return f"{name} has appeared, and runs looked for it"
    if now == ABSENT:
        return f"{name} is gone"
    if name.endswith((LISTING, FILES, TREE)):
        return f"the files in {name.rstrip('*')} have changed"
    return f"{name} was edited"
