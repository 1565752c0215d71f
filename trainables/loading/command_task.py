"""A program of the user's as a task."""

import difflib
import glob
import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

from gensweep.data.errors import InputError, first_few
from gensweep.trainables.config import TaskConfig
from gensweep.trainables.loading.command_line import CommandLine
from gensweep.trainables.loading.project import Project
from gensweep.trainables.loading.project_scan import Limits, project_root, top_of
from gensweep.trainables.loading.runnable import Runnable, is_code

PYTHON_NAMES = ("python", "python3")
_FOR_A_CLUSTER = Limits(size=60_000_000, entries_above=0, size_above=0)
_LARGEST_CODE = 1_000_000
_SCRIPT_SUFFIXES = (".py", ".sh", ".r", ".jl")


@dataclass(frozen=True)
class Command:
    """What a sweep says about its command."""

    line: CommandLine
    patterns: Mapping[str, str]
    """By metric: a text with `{number}`, or a regular expression whose one group is the value."""
    metrics_file: str | None
    hidden: Sequence[str] = ()
    """Patterns for the files around the script that no run sees."""
    shared: Sequence[str] = ()

    @property
    def unseen(self) -> list[str]:
        """`hidden`, and a file of metrics that a run by hand has left."""
        if not self.metrics_file or "*" in PurePath(self.metrics_file).name:  # it may match data
            return list(self.hidden)
        return [*self.hidden, self.metrics_file]

    def as_written(self) -> dict[str, Any]:
        keys = {"metrics": dict(self.patterns), "metrics_file": self.metrics_file}
        return {"command": list(self.line.words), **keys}


@dataclass(frozen=True)
class CommandTask(Runnable):
    """A command with a snapshot of its project.

    What its source mentions chooses defaults and words hints. It never decides what a run read.
    """

    command: Command
    project: Project
    label: str

    @classmethod
    def of(cls, command: Command, folder: Path) -> "CommandTask":
        """Return the task.

        It runs in `folder`, unless only the working directory has its script.
        """
        words = command.line.words
        script = _script_in(words)
        is_elsewhere = script and not _exists(script, folder) and _exists(script, Path.cwd())
        home = (Path.cwd() if is_elsewhere else folder).resolve()
        _check_programs(words[0], script, home)
        _check_patterns(command.hidden, home)
        project = Project.take(home, command.unseen, command.shared, Limits())
        return cls(command, project, PurePath(script or words[0]).name)

    def for_a_cluster(self) -> "CommandTask":
        """Return the task with a snapshot that fits in a job, and has nothing above the project."""
        command = self.command
        project = Project.take(self.project.home, command.unseen, command.shared, _FOR_A_CLUSTER)
        return replace(self, project=project)

    @cached_property
    def line(self) -> CommandLine:
        """The command, with a place for the parameters that it does not name."""
        if self.command.line.style:
            return self.command.line
        is_hydra = self.mentions(r"^\s*@hydra\.main|^from hydra import.* main\b")
        return CommandLine((*self.command.line.words, "{*hydra}" if is_hydra else "{*flags}"))

    def mentions(self, pattern: str) -> bool:
        """Return whether the script, or code that it seems to use, matches a regular expression."""
        return any(re.search(pattern, text, re.MULTILINE) for text in self._likely_code)

    def check(self, params: Mapping[str, Any]) -> None:
        self.line.check(params)

    def describe_data(self, config: TaskConfig) -> Sequence[str]:
        first = shlex.join(self.line.fill(config.parameters(), 0, Path("DIR")))
        return [f"in a copy of {self.project.home}, such as: {first}", *self.remarks()]

    def gpu_memory(self, config: TaskConfig) -> int | None:
        """Ask for a whole GPU if the script mentions a GPU library."""
        return 2**50 if self.mentions(r"\b(cuda|torch|jax|tensorflow|keras|CUDA)\b") else None

    def fingerprint(self, name: str, exact: bool = False) -> str:
        return self.project.fingerprint(name, exact)

    def text_of(self, name: str) -> bytes | None:
        entry = self.project.entries.get(key := self.project.key_of(name))
        if entry and entry.kind == "file" and is_code(name) and entry.size <= _LARGEST_CODE:
            return self.project.content(key)
        return super().text_of(str(self.project.home / name))

    def remarks(self) -> Sequence[str]:
        if not (linked := [*map(self.project.name_of, self.project.linked())]):
            return ()
        return [
            f"These are too large to copy for each run, so runs get links to them, and may only "
            f"read them: {first_few(linked)}."
        ]

    def closing_remarks(self) -> Sequence[str]:
        if not (edited := list(self.project.edited_since())):
            return ()
        return [
            f"{first_few(edited)} changed in {self.project.home} while the sweep ran. Its runs had "
            "the copies from its start. If it was not you, then the script writes there by an "
            "absolute path: make that path relative, and each run keeps its own file."
        ]

    @cached_property
    def _likely_code(self) -> list[str]:
        """The files of code whose names the command mentions, directly or through one another."""
        project, texts = self.project, list[str]()
        unread = {
            PurePath(key): set(re.findall(r"\w+", PurePath(key).stem))
            for key, entry in project.entries.items()
            if entry.kind == "file" and entry.size <= _LARGEST_CODE and project.is_inside(key)
            if is_code(key)
        }
        words = set(re.findall(r"\w+", " ".join(self.command.line.words)))
        words |= {"__init__", "__main__", *(["Makefile"] if "make" in words else [])}
        folders = {PurePath(project.key_of("."))}
        while found := [
            path
            for path, needed in unread.items()
            if needed <= words and (path.parent in folders or path.parent.name in words)
        ]:
            for path in found:
                del unread[path]
                folders.add(path.parent)
                texts.append(project.content(str(path)).decode(errors="replace"))
                words.update(re.findall(r"\w+", texts[-1]))
        return texts


def find_program(name: str, path: str | None = None) -> str | None:
    """Return where a program is: on the path, or else beside the Python that runs gensweep."""
    return shutil.which(name, path=path) or shutil.which(name, path=Path(sys.executable).parent)


def _script_in(words: Sequence[str]) -> str | None:
    """The file, or after `python -m` the module, that the command runs."""
    for before, word in zip(("", *words), words, strict=False):
        is_file = word.lower().endswith(_SCRIPT_SUFFIXES) and not re.search(r"[={]", word)
        if is_file or before == "-m":
            return word
    return words[0] if words[0].startswith("./") else None


def _exists(script: str, folder: Path) -> bool:
    module = script.partition(".")[0]
    places = (
        [script] if script.lower().endswith(_SCRIPT_SUFFIXES) else [script, f"{module}.py", module]
    )
    return any(os.path.exists(folder / place) for place in filter(None, places))  # noqa: PTH110


def _check_programs(program: str, script: str | None, home: Path) -> None:
    if script and script.lower().endswith(_SCRIPT_SUFFIXES) and not _exists(script, home):
        raise InputError(f"command: there is no {script} in {home}. Check the path.")
    if script and not Path(os.path.normpath(home / script)).is_relative_to(
        top_of(project_root(home))
    ):
        raise InputError(
            f"command: {script} lies outside {home}, so a run could not have its own copy of it. "
            "Move the sweep file there, or above, and use a relative path."
        )
    place = str(home / program) if "/" in program else program
    if program not in PYTHON_NAMES and "{" not in program and not find_program(place):
        raise InputError(
            f"command: {program!r} is not a program that can be run. Check its name, or put its "
            "interpreter before it, as in `python train.py`."
        )


def _check_patterns(hidden: Sequence[str], home: Path) -> None:
    """Refuse a pattern that hides nothing, since a typo would leave a checkpoint in every run."""
    for pattern in hidden:
        if not any(glob.iglob(pattern, root_dir=home, include_hidden=True)) and "*" not in pattern:  # noqa: PTH207
            names = [path.name for path in (home / pattern).parent.glob("*")]
            if close := difflib.get_close_matches(PurePath(pattern).name, names, 1, 0.75):
                raise InputError(f"inputs: !{pattern} matches nothing. Did you mean {close[0]!r}?")
        if not pattern or "\\" in pattern:
            raise InputError(f"inputs: !{pattern} can match nothing. Write it as in !logs/old.")
