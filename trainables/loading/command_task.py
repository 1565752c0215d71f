"""A program of the user's as a task."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path, PurePath
from typing import Any

from gensweep.data.errors import InputError, shorten
from gensweep.data.files import digest
from gensweep.trainables.config import TaskConfig
from gensweep.trainables.loading import command_files
from gensweep.trainables.loading.command_files import CodeFile, IsSweepFile
from gensweep.trainables.loading.command_line import CommandLine
from gensweep.trainables.loading.runnable import Runnable

PYTHON_NAMES = ("python", "python3")
_WEIGHT_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors", ".keras", ".pth.tar")
_SCRIPT_SUFFIXES = (".py", ".sh", ".r", ".jl")


@dataclass(frozen=True)
class Command:
    """What a sweep says about its command."""

    line: CommandLine
    patterns: Mapping[str, str]
    """By metric: a regular expression, whose one group is the value."""
    metrics_file: str | None
    left_out: Sequence[str] = ()
    """Patterns for files around the script that are no part of it, and that no run sees."""

    @property
    def unseen(self) -> list[str]:
        """`left_out`, and a file of metrics that a run by hand has left."""
        if not self.metrics_file or "*" in PurePath(self.metrics_file).name:  # it may match data
            return list(self.left_out)
        return [*self.left_out, self.metrics_file]

    def as_written(self) -> dict[str, Any]:
        keys = {"metrics": dict(self.patterns), "metrics_file": self.metrics_file}
        return {"command": list(self.line.words), **keys}


@dataclass(frozen=True)
class CommandReference:
    """A command, and how to tell the files that describe sweeps from those that it may read."""

    command: Command
    is_sweep_file: IsSweepFile


@dataclass(frozen=True)
class CommandTask(Runnable):
    """A command with a snapshot of the files around it."""

    command: Command
    home: str
    """The folder in which its user would run it."""
    files: Mapping[str, CodeFile] = field(repr=False)
    label: str

    @classmethod
    def of(cls, reference: CommandReference, folder: Path) -> "CommandTask":
        """It runs in `folder`, unless only the working directory has its script."""
        command = reference.command
        words = command.line.words
        script = _script_in(words)
        is_elsewhere = script and not _exists(script, folder) and _exists(script, Path.cwd())
        home = Path.cwd() if is_elsewhere else folder
        _check_programs(words[0], script, home)
        files = command_files.snapshot(
            home, _named_files(words, home), command.unseen, reference.is_sweep_file
        )
        return cls(command, str(home), files, PurePath(script or words[0]).name)

    @cached_property
    def digests(self) -> dict[str, str]:
        """Of each thing that identifies it, by a name for messages."""
        words = self.command.line.words
        counted = command_files.identifying(self.files, words)
        found = {name: digest(self.files[name].content) for name in counted}
        for path in (Path(self.home, word) for word in words if _is_outside(word)):
            if path.suffix.lower() in _SCRIPT_SUFFIXES and os.path.isfile(path):  # noqa: PTH113
                raise InputError(
                    f"command: {path} lies outside {self.home}, so the files around it would not "
                    "be known. Move the sweep file there, or above, and use a relative path."
                )
        return {**found, "the command or its metrics": digest(self.command.as_written())}

    def named_by(self, params: Mapping[str, Any]) -> list[str]:
        """Digests of the further code that a config's values mention, such as `models/big.py`."""
        texts = [str(value) for value in params.values() if isinstance(value, str | list | dict)]
        if not texts or self.files.keys() <= self.digests.keys():
            return []
        if (key := tuple(texts)) not in self._named:
            counted = command_files.identifying(self.files, texts)
            self._named[key] = [
                digest(self.files[n].content) for n in counted if n not in self.digests
            ]
        return self._named[key]

    @cached_property
    def _named(self) -> dict[tuple[str, ...], list[str]]:
        return {}

    def mentions(self, pattern: str) -> bool:
        """Whether any of its code matches a regular expression."""
        names = (name for name in self.digests if name in self.files)
        code = (self.files[name].content for name in names if not name.endswith((".toml", ".json")))
        return any(re.search(pattern.encode(), content, re.MULTILINE) for content in code)

    def weights_it_may_write(self) -> Iterator[str]:
        """Files in its folder, whose ending or top folder it mentions, if it saves anything."""
        if not self.mentions(r"\bsave|[Cc]heckpoint"):
            return
        mentions, unseen = cache(self.mentions), self.command.unseen
        for name in command_files.entries(Path(self.home), unseen):
            if name.endswith(_WEIGHT_SUFFIXES) and not command_files.is_left_out(name, unseen):
                signs = PurePath(name).suffix, PurePath(name).parts[0]
                if any(mentions(rf"{re.escape(sign)}\b") for sign in signs):
                    yield name

    @cached_property
    def line(self) -> CommandLine:
        """The command, with a place for the parameters that it does not name."""
        if self.command.line.style:
            return self.command.line
        style = (
            "hydra" if self.mentions(r"^\s*@hydra\.main|^from hydra import.* main\b") else "flags"
        )
        return CommandLine((*self.command.line.words, f"{{*{style}}}"))

    def check(self, params: Mapping[str, Any]) -> None:
        self.line.check(params)

    def describe_data(self, config: TaskConfig) -> Sequence[str]:
        first = shlex.join(self.line.fill(config.parameters(), 0, Path("DIR")))
        counted = shorten(", ".join(list(self.digests)[:-1]) or "no file", 300)
        return [f"in {self.home}, such as: {first}", f"known by {counted}"]

    def gpu_memory(self, config: object) -> int | None:
        """A whole card, as by hand, if it looks as if it would use one."""
        return 2**50 if self.mentions(r"\b(cuda|torch|jax|tensorflow|keras|CUDA)\b") else None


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
    place = str(home / program) if "/" in program else program
    if program not in PYTHON_NAMES and "{" not in program and not shutil.which(place):
        raise InputError(
            f"command: {program!r} is not a program that can be run. Check its name, or put its "
            "interpreter before it, as in `python train.py`."
        )


def _is_outside(word: str) -> bool:
    return word.startswith("/") or ".." in PurePath(word).parts


def _named_files(words: Sequence[str], home: Path) -> list[str]:
    """The small files under `home` that stand in the command, alone or after `=`."""
    names = (os.path.normpath(word.rpartition("=")[2]) for word in words)
    files = (name for name in names if not _is_outside(name) and os.path.isfile(home / name))  # noqa: PTH113
    program = os.path.normpath(words[0])
    return [
        name
        for name in files
        if (home / name).stat().st_size
        <= (command_files.MOST_BYTES if name == program else command_files.LARGEST_FILE)
        and not name.startswith(".venv/")
    ]
