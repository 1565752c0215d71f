"""A program of the user's as a task."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

from gensweep.data.errors import InputError
from gensweep.data.files import read_text
from gensweep.trainables.config import TaskConfig
from gensweep.trainables.entry.command_line import CommandLine
from gensweep.trainables.entry.config_files import config_text
from gensweep.trainables.entry.runnable import Runnable
from gensweep.trainables.observing.fingerprints import is_code
from gensweep.trainables.project.scan import project_root, top_of
from gensweep.trainables.project.snapshot import Project, check_patterns

PYTHON_NAMES = ("python", "python3")
USES_HYDRA = r"^\s*@hydra\.main|^from hydra import.* main\b"
_MAIN_SEED = re.compile(r"(.*\.)?((random|manual|global|rng|train|run)[_-]?)?seed(_everything)?")
_SHELLS = ("sh", "bash", "dash", "zsh")
_LARGEST_CODE = 1_000_000
_SCRIPT_SUFFIXES = (".py", ".sh", ".r", ".jl")


@dataclass(frozen=True)
class ReportRules:
    """The sweep's `reports`, which settle what a script's logs leave open."""

    step: str | None = None
    split_by: Sequence[str] = ()
    repeats: str | None = None
    source: str | None = None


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
    reports: ReportRules = ReportRules()

    @property
    def unseen(self) -> list[str]:
        """`hidden`, and a file of metrics that a run by hand has left."""
        if not self.metrics_file or "*" in PurePath(self.metrics_file).name:  # it may match data
            return list(self.hidden)
        return [*self.hidden, self.metrics_file]

    @property
    def label(self) -> str:
        """The name of its script, or else of its program."""
        return PurePath(_script_in(self.line.words) or self.line.words[0]).name

    def home(self, folder: Path) -> Path:
        """Return where it runs: in `folder`, unless only the working directory has its script."""
        script = _script_in(self.line.words)
        is_elsewhere = script and not _exists(script, folder) and _exists(script, Path.cwd())
        return (Path.cwd() if is_elsewhere else folder).resolve()

    def check_programs(self, home: Path) -> None:
        """Raise InputError if its program or its script cannot be found."""
        _check_programs(self.line.words[0], _script_in(self.line.words), home)

    @property
    def what_runs(self) -> dict[str, Any]:
        """The keys that decide what its runs do."""
        keys: dict[str, Any] = {"command": list(self.line.words)}
        if self.line.seeded:
            keys["fixed"] = dict.fromkeys(self.line.seeded, "{seed}")
        return keys

    @property
    def reading(self) -> dict[str, Any]:
        """The keys that only say how its output is read, as far as they are set."""
        reports = {name: value for name, value in asdict(self.reports).items() if value}
        keys = {"metrics": self.patterns, "metrics_file": self.metrics_file, "reports": reports}
        return {key: value for key, value in keys.items() if value}

    def with_reading(self, reading: Mapping[str, Any]) -> "Command":
        return replace(
            self,
            patterns=reading.get("metrics", {}),
            metrics_file=reading.get("metrics_file"),
            reports=ReportRules(**reading.get("reports", {})),
        )

    def as_written(self) -> dict[str, Any]:
        return self.what_runs | self.reading


@dataclass(frozen=True)
class CommandTask(Runnable):
    """A command with a snapshot of its project.

    What its source mentions chooses defaults and words hints. It never decides what a run read.
    """

    command: Command
    project: Project
    label: str

    if_edited = "the command was edited"

    @classmethod
    def of(cls, command: Command, folder: Path) -> "CommandTask":
        home = command.home(folder)
        command.check_programs(home)
        check_patterns(command.hidden, home)
        project = Project(home, home, hidden=command.unseen, shared=command.shared)
        return cls(command, project, command.label)

    def __getstate__(self) -> dict[str, Any]:
        local = ("_likely_code", "_keys_in_the_base")
        return {name: value for name, value in vars(self).items() if name not in local}

    @cached_property
    def line(self) -> CommandLine:
        """The command, with a place for the parameters that it does not name."""
        line = self.command.line
        if line.style:
            return line
        style = "{*hydra}" if self.mentions(USES_HYDRA) else "{*flags}"
        text = _text_for_a_shell(line.words)
        if text and re.search(r"\$\{?[@*1-9]", text) and not re.search(r"\$\{?0", text):
            return replace(line, words=(*line.words, "sh", style))  # the first word would be $0
        return replace(line, words=(*line.words, style))

    def mentions(self, pattern: str) -> bool:
        """Return whether the script, or code that it seems to use, matches a regular expression."""
        return any(re.search(pattern, text, re.MULTILINE) for text in self._likely_code)

    def check(self, params: Mapping[str, Any]) -> None:
        self.line.check(params)
        others, text = self.line.others(params, 0), _text_for_a_shell(self.command.line.words)
        if others and text and not re.search(r"\$\{?[@*\d]", text):
            name = next(iter(others))
            raise InputError(
                f"command: the shell would keep {name} to itself, and never pass it on. Put "
                '"$@" after the script that takes the parameters, as in '
                """[sh, -c, 'python train.py "$@" && python score.py']."""
            )
        if self.line.base and not others.keys() <= self._keys_in_the_base:
            self.config_text(params, 0, self.project.home)
            self._keys_in_the_base.update(others)

    @cached_property
    def _keys_in_the_base(self) -> set[str]:
        """Those that have been checked."""
        return set()

    def config_text(self, params: Mapping[str, Any], seed: int, home: Path) -> str:
        """Return the text of a run's config file. Its base file is looked for in `home`."""
        name, base = self.line.file_name, self.line.base
        assert name
        if base and not (home / base).is_file():
            raise InputError(f"command: there is no {base} in {home}. Check the path.")
        text = (base, read_text(home / base)) if base else None
        return config_text(name, self.line.others(params, seed), text)

    def check_seeds(self, fixed: Mapping[str, Any]) -> None:
        rivals = [name for name in fixed if is_the_main_seed(name) and name not in self.line.seeded]
        if rivals and self.line.puts_seed_in_a_file and not self.line.seeded:
            raise InputError(
                f"fixed.{rivals[0]}: it is {fixed[rivals[0]]!r} in every run, while the run's seed "
                f"goes under the key `seed`. If the script is seeded by {rivals[0]}, write "
                f'`{rivals[0]}: "{{seed}}"`. If it is seeded by `seed`, add `seed: "{{seed}}"`.'
            )

    def why_seeds_are_lost(self, defaults: Mapping[str, Any]) -> str | None:
        if "seed" in self.line.placeholders or self.mentions("GENSWEEP_SEED"):
            return None
        for name, default in defaults.items():
            if is_the_main_seed(name) and type(default) is int and default >= 0:  # -1 is "none"
                word = f"{name}={{seed}}" if self.line.style == "hydra" else f"--{name} {{seed}}"
                return (
                    f"The command has no {{seed}}, and {self.label} has an option {name} that is "
                    f"{default} by default, so every run has the same seed. Add `{word}` to the "
                    "command, and run it with --restart."
                )
        return None

    def describe_data(self, config: TaskConfig) -> Sequence[str]:
        first = shlex.join(self.line.fill(config.parameters(), 0, {"dir": Path("DIR")}))
        return [f"in a copy of {self.project.home}, such as: {first}"]

    def gpu_memory(self, config: TaskConfig) -> int | None:
        """Ask for a whole GPU if the script mentions a GPU library."""
        return 2**50 if self.mentions(r"\b(cuda|torch|jax|tensorflow|keras|CUDA)\b") else None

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


def is_the_main_seed(name: str) -> bool:
    """Return whether an option is called as one that seeds a whole run, unlike `data_seed`."""
    return bool(_MAIN_SEED.fullmatch(name.lower()))


def _text_for_a_shell(words: Sequence[str]) -> str | None:
    """Return the last word of a command that ends in `sh -c TEXT`."""
    is_a_shell = any(PurePath(word).name in _SHELLS for word in words[:-2])
    return words[-1] if is_a_shell and re.fullmatch(r"-[a-z]*c", words[-2]) else None


def find_program(name: str, path: str | None = None) -> str | None:
    """Return where a program is: on the path, or else beside the Python that runs gensweep."""
    return shutil.which(name, path=path) or shutil.which(name, path=Path(sys.executable).parent)


def _script_in(words: Sequence[str]) -> str | None:
    """The file, or after `python -m` the module, that the command runs."""
    for before, word in zip(("", *words), words, strict=False):
        is_file = word.lower().endswith(_SCRIPT_SUFFIXES) and not re.search(r"[={]", word)
        is_a_text = re.fullmatch(r"-[a-z]*c", before) and " " in word
        if (is_file and not is_a_text) or before == "-m":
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
