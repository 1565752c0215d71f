"""Finding that a run has broken a rule, and telling the user which line to add."""

import json
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from gensweep.trainables.observing import rules
from gensweep.trainables.observing.fingerprints import is_code
from gensweep.trainables.observing.naming import Names
from gensweep.trainables.observing.notes import ABSENT
from gensweep.trainables.observing.tracer import FOREIGN_PROGRAM
from gensweep.trainables.observing.usage import Usage

_DIGITS = re.compile(r"\d+")
_STUMBLED = re.compile(r"FileExistsError|File exists|already exists|EOFError")


class UnsafeRunError(RuntimeError):
    """A run has broken a rule, or lacks a file on its machine. So would the others."""


class LeftoverError(UnsafeRunError):
    """A run has gone on from a state that it did not make, so its own files are worthless too."""


def without_digits(name: str) -> str:
    return _DIGITS.sub("0", name)


class Violations:
    """Checks a run's usage against the rules that no observer can enforce call by call."""

    def __init__(self, usage: Usage, names: Names, has_changed: Callable[[str], bool]) -> None:
        """`has_changed` says whether a file that was opened for writing has another content."""
        self._usage, self._names, self._has_changed = usage, names, has_changed
        # Both are by a path without its digits.
        self._read: dict[str, str] = {}
        self._written: dict[str, str] = {}
        self._opened: set[str] = set()

    def check(self, paths: Iterable[str]) -> None:
        """Raise UnsafeRunError if a rule is broken. `paths` have been used since the last call."""
        for path, rule in self._usage.refused.items():
            raise UnsafeRunError(self._refusal(path, rule))
        for path in paths:
            if self._names.is_input(path) and not self._names.is_download(path):
                self._check_path(path)

    def check_ending(self, *, has_failed: bool) -> None:
        """Raise UnsafeRunError for what only shows once the run has ended."""
        for path, rule in self._usage.denied.items():
            if has_failed:
                raise UnsafeRunError(self._refusal(path, rule))
        for path in self._opened:
            is_of_interest = without_digits(self._names.original_of(path)) in self._read
            if is_of_interest and self._has_changed(path):
                self._note(self._written, path)

    def hint_for(self, error: str) -> str:
        """Return advice if a run seems to have failed on what a run by hand has left."""
        if not _STUMBLED.search(error):
            return ""
        suspects = [
            path
            for path, use in self._usage.paths.items()
            if use.was_in_the_way or use.found not in (None, ABSENT)
            if not (use.read or use.is_own or is_code(path)) and self._names.is_input(path)
            if Path(path).name in error or ("EOFError" in error and Path(path).is_file())
        ]
        if not suspects:
            return ""
        name = self._names.as_typed(suspects[-1])
        if not self._names.places.is_in_copy(suspects[-1]):
            return f"{name} was there before the run. Give each run its own path, as {{dir}} is."
        return (
            f"{name} is in your project, so every run finds it. If a run by hand left it, hide it "
            f"with `inputs: [{json.dumps('!' + name)}]`."
        )

    def _check_path(self, path: str) -> None:
        use = self._usage.paths[path]
        if use.found == ABSENT:
            self._check_it_was_sent(path)
        if use.opened:
            self._opened.add(path)
        if use.read and not (path.endswith(".lock") and use.read[0] == 0):
            self._note(self._read, path)
        if use.is_own:
            self._note(self._written, path)

    def _note(self, table: dict[str, str], path: str) -> None:
        key = without_digits(self._names.original_of(path))
        table.setdefault(key, path)
        if key in self._read and key in self._written:
            raise LeftoverError(self._leftover(self._read[key], self._written[key]))

    def _check_it_was_sent(self, path: str) -> None:
        holder = self._names.holder_of(path)
        if holder is None or holder.kind != "link" or os.path.lexists(holder.source):
            return
        if not Path(holder.source).parent.exists():  # or else the user has removed it meanwhile
            raise UnsafeRunError(
                f"The run needs {self._names.as_typed(holder.source)}, which was not sent to the "
                "cluster. Name it under `inputs`, or put it on every node at the same path."
            )

    def _leftover(self, read: str, written: str) -> str:
        name, other = self._names.as_typed(read), self._names.as_typed(written)
        what = "wrote to it" if name == other else f"wrote {other}"
        if self._names.name_of(read).startswith("/") or self._names.places.is_open(read):
            remedy = "Keep it in the run's own folder instead, by a relative path or {dir}."
        else:
            pattern = name if name == other else _DIGITS.sub("*", name)
            remedy = f"To start each run without it, add `inputs: [{json.dumps('!' + pattern)}]`."
        return (
            f"A run read {name}, which was there before it, and {what}. It has probably resumed "
            f"from another run's state, so its result would be wrong. {remedy} If every run is "
            f"meant to start from that file, add `inputs: [{json.dumps(name)}]`."
        )

    def _refusal(self, path: str, rule: str) -> str:
        if rule == FOREIGN_PROGRAM:
            return f"{path} is a 32-bit program, which cannot be traced. Add `observe: python`."
        if rule == rules.IN_A_STAGE:
            return (
                f"A stage tried to change {path}, among the stored files of an earlier one. They "
                "are unharmed. Write to {dir}, or by a path whose links have not been resolved, "
                "and each stage keeps its own."
            )
        folder = self._names.as_typed(str(Path(path).parent))
        is_too_wide = folder in (".", "/", "/tmp", str(Path.home())) or folder.endswith("..")
        place = json.dumps(self._names.as_typed(path) if is_too_wide else folder)
        sharing = f"If all runs may write there, add `shared: [{place}]`."
        if is_too_wide and not Path(path).exists():  # `shared` would make a folder of that name
            sharing = "If all runs may write to it, put it in a folder, and name that as `shared`."
        if rule == rules.IN_ENVIRONMENT:
            return (
                f"A run tried to change {path}, in the environment that it runs in. It is "
                f"unharmed. Install what the run needs before the sweep. {sharing}"
            )
        if rule == rules.IN_PROJECT:
            return (
                f"A run tried to change {path}, which is in your project and not in the run's "
                f"copy. It is unharmed. Use a relative path, and each run keeps its own. {sharing}"
            )
        return (
            f"A run tried to change {path}, which it did not create: it is yours, or another "
            "run's. It is unharmed. Use a relative path or {dir}, and each run keeps its own. "
            f"{sharing}"
        )
