"""A program of the user's as a task."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

from gensweep.data.errors import InputError
from gensweep.trainables.config import TaskConfig
from gensweep.trainables.entry.command_line import CommandLine
from gensweep.trainables.entry.runnable import Runnable
from gensweep.trainables.observing.fingerprints import is_code
from gensweep.trainables.project.scan import project_root, top_of
from gensweep.trainables.project.snapshot import Project, check_patterns

PYTHON_NAMES = ("python", "python3")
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

    if_edited = "the command or its metrics were edited"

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
        check_patterns(command.hidden, home)
        project = Project(home, home, hidden=command.unseen, shared=command.shared)
        return cls(command, project, PurePath(script or words[0]).name)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_likely_code"}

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
        return [f"in a copy of {self.project.home}, such as: {first}"]

    def gpu_memory(self, config: TaskConfig) -> int | None:
        """Ask for a whole GPU if the script mentions a GPU library."""
        return 2**50 if self.mentions(r"\b(cuda|torch|jax|tensorflow|keras|CUDA)\b") else None

    def mistakes(self, values: Sequence[Any], *, has_seeds: bool) -> Iterator[str]:
        is_told = "seed" in self.line.placeholders or self.mentions("GENSWEEP_SEED")
        if not is_told and has_seeds:
            yield (
                "command: it has no {seed}, so if the script seeds itself, all seeds are one and "
                "the same run. Add it, as in `--seed {seed}`."
            )
        if self.line.style in ("flags", "args") and any(isinstance(v, bool) for v in values):
            if self.mentions(r"type\s*=\s*bool\b"):
                yield "command: argparse's type=bool reads --name=False as true. Use store_true."
            if self.mentions("store_true"):
                yield "command: store_true takes no --name=True. Add the word {*switches} to it."

    @cached_property
    def _likely_code(self) -> list[str]:
        """The files of code whose names the command mentions, directly or through one another."""
        project, texts = self.project.trees[0], list[str]()
        unread = {
            PurePath(key): set(re.findall(r"\w+", PurePath(key).stem))
            for key, entry in project.entries.items()
            if entry.kind == "file" and entry.size <= _LARGEST_CODE and project.is_inside(key)
            if is_code(key)
        }
        words = set(re.findall(r"\w+", " ".join(self.command.line.words)))
        words |= {"__init__", "__main__", *(["Makefile"] if "make" in words else [])}
        folders = {PurePath(self.project.home.relative_to(project.top))}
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
