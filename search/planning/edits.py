"""What has changed in a task's code and data since a sweep's runs were made."""

import difflib
import os
from pathlib import Path

from gensweep.data.errors import first_few
from gensweep.data.files import digest
from gensweep.search.definition.candidate import Candidate
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import ConfigRecord, RunRecord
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
from gensweep.trainables.observing.inputs import Inputs
from gensweep.trainables.observing.notes import ABSENT

_DIFF_LINES = 30


class Edits:
    """Finds the changes config by config, and collects a short diff of the code among them."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._texts: dict[str, tuple[bytes | None, bytes | None]] = {}  # before and after

    def since(self, task: TaskPlan, config: ConfigRecord, candidate: Candidate | None) -> list[str]:
        """Return a line for each change. `candidate` is the config today, if the space holds it."""
        lines = []
        if not task.version.matches(config.version, config.aliases):
            lines.append(self._code(task, config))
        if candidate and config.data != candidate.data:
            plugins = (value for _, value in task.source.for_run(config.params).parts)
            names = " or ".join(["its data files", *task.source.inputs, *plugins])
            lines.append(f"the content of {names} changed")
        if candidate and task.current:
            for run in self._ledger.runs[config.key].values():
                if run.status == "finished":
                    lines += self.of_reads(task.current, run)
        return [f"{task.label}: {line}" for line in dict.fromkeys(lines)]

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

    def of_reads(self, current: Inputs, run: RunRecord) -> list[str]:
        """Return a line for each thing that a run or a stage read, and that has changed."""
        lines = []
        for name in current.changed(run.reads):
            then = run.reads[name]
            now = current.fingerprint(name, then)
            # A cluster's head cannot check what only its nodes have. New runs' reads are checked.
            if now == ABSENT and "RAY_ADDRESS" in os.environ and not current.in_snapshot(name):
                continue
            lines.append(_in_words(name, then, now))
            if name not in self._texts:
                self._texts[name] = self._ledger.store.kept_code(then), current.text_of(name)
        return lines

    def _code(self, task: TaskPlan, config: ConfigRecord) -> str:
        old, new = config.version.partition(" ")[0], task.version.text.partition(" ")[0]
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


def _in_words(name: str, then: str, now: str) -> str:
    if then == UNKNOWN:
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
