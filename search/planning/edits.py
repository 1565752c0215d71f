"""What has changed in a task's code and data since a sweep's runs were made."""

import difflib
import os
from pathlib import Path

from gensweep.data.errors import first_few
from gensweep.data.files import digest
from gensweep.search.definition.candidate import Candidate
from gensweep.search.definition.identity import same_data
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import ConfigRecord
from gensweep.trainables.loading.fingerprints import ABSENT, LISTING, TREE

_DIFF_LINES = 30


class Edits:
    """Finds the changes config by config, and collects a short diff of the code among them."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._texts: dict[str, tuple[bytes | None, bytes | None]] = {}  # before and after

    def since(self, task: TaskPlan, config: ConfigRecord, candidate: Candidate | None) -> list[str]:
        """Return a line for each change. `candidate` is the config today, if the space holds it."""
        lines = (
            []
            if task.version.matches(config.version, config.aliases)
            else [self._code(task, config)]
        )
        if candidate and not same_data(config.data, candidate.data):
            plugins = (value for _, value in task.source.for_run(config.params).parts)
            names = " or ".join(["its data files", *task.source.inputs, *plugins])
            lines.append(f"the content of {names} changed")
        for run in self._ledger.runs[config.key].values() if candidate else ():
            for name in task.changed_reads(run.reads) if run.status == "finished" else ():
                if not _is_only_on_nodes(task, name):
                    lines.append(_in_words(name, run.reads[name], task.fingerprint(name)))
                    if name not in self._texts:
                        before = self._ledger.store.kept_code(run.reads[name])
                        self._texts[name] = before, task.runnable.text_of(name)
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
        more = ["..."] * (len(lines) > _DIFF_LINES)
        return "".join(f"    {line[:120]}\n" for line in lines[:_DIFF_LINES] + more)

    def _code(self, task: TaskPlan, config: ConfigRecord) -> str:
        old, new = config.version.partition(" ")[0], task.version.text.partition(" ")[0]
        if old != new:
            return f"version {old} -> {new}"
        if task.source.is_command:
            return "the command or its metrics were edited"
        stored, edited = self._ledger.sweep.spec.tasks.get(task.label), []
        for path, text in task.code_files().items():
            if stored and stored.files.get(path, digest(text)) != digest(text):
                self._texts[path] = self._ledger.store.kept_code(stored.files[path]), text
                edited.append(Path(path).name)
        if edited:
            return f"its code was edited: {first_few(edited)}"
        return "its code was edited, or a value that it refers to has changed"


def _is_only_on_nodes(task: TaskPlan, name: str) -> bool:
    """A cluster's head cannot check such a file. Each new run's reads are checked instead."""
    is_absent = task.fingerprint(name) == ABSENT
    return is_absent and "RAY_ADDRESS" in os.environ and Path(name).is_absolute()


def _in_words(name: str, then: str, now: str) -> str:
    if then == ABSENT:
        return f"{name} has appeared, and runs looked for it"
    if now == ABSENT:
        return f"{name.removesuffix('**')} is gone"
    if name.endswith((LISTING, TREE)):
        return f"the files in {name.removesuffix('**')} have changed"
    return f"{name} was edited"
