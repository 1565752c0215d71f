"""Several commands as one task. Each is a stage, and starts where the one before it ended."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from gensweep.data.errors import InputError
from gensweep.data.files import digest
from gensweep.trainables.config import TaskConfig
from gensweep.trainables.entry.command_line import OWN_PLACEHOLDERS
from gensweep.trainables.entry.command_task import Command, CommandTask
from gensweep.trainables.entry.runnable import Runnable
from gensweep.trainables.project.snapshot import Project, check_patterns

LABEL = "stages"


@contextmanager
def naming_the_stage(name: str) -> Iterator[None]:
    """Have the block's refusals of a `command` name the stage instead."""
    try:
        yield
    except InputError as error:
        raise InputError(re.sub("^command: ", f"stages.{name}: ", str(error))) from None


@dataclass(frozen=True)
class StageCommands:
    """What a sweep says about its stages. Both mappings are by name, and in order."""

    commands: Mapping[str, Command]
    resources: Mapping[str, Mapping[str, float]]
    """What a stage holds, as far as that is not the sweep's `resources`."""

    def as_written(self) -> dict[str, Any]:
        stages, fixed = {}, dict[str, str]()
        for name, command in self.commands.items():
            stages[name] = {**command.as_written(), "resources": dict(self.resources[name])}
            fixed |= stages[name].pop("fixed", {})
        return {"stages": stages, "fixed": fixed}


@dataclass(frozen=True)
class Stage:
    """One of the commands."""

    name: str
    task: CommandTask
    resources: Mapping[str, float]
    named_elsewhere: frozenset[str]
    """The parameters that other stages name, and that a word such as `{*flags}` leaves out."""

    @cached_property
    def recipe(self) -> str:
        """A digest of its command."""
        return digest(self.task.command.what_runs)

    @cached_property
    def placeholders(self) -> set[str]:
        return self.task.line.placeholders

    @cached_property
    def takes_the_rest(self) -> bool:
        return self.task.line.style != "none"

    @cached_property
    def gpu_memory(self) -> int | None:
        return self.task.gpu_memory(self.task.config_class())

    @property
    def takes_seed(self) -> bool:
        return "seed" in self.placeholders

    def own_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Return those of a config's parameters that this stage gets."""
        return {
            name: value
            for name, value in params.items()
            if name in self.placeholders
            or (self.takes_the_rest and name not in self.named_elsewhere)
        }


@dataclass(frozen=True)
class StagesTask(Runnable):
    """The stages, with the one snapshot of the project that they share."""

    given: StageCommands
    project: Project

    @classmethod
    def of(cls, given: StageCommands, folder: Path) -> "StagesTask":
        commands = list(given.commands.values())
        home = commands[0].home(folder)
        check_patterns(commands[0].hidden, home)
        hidden = list(dict.fromkeys(name for command in commands for name in command.unseen))
        task = cls(given, Project(home, home, hidden=hidden, shared=commands[0].shared))
        for position, stage in enumerate(task.stages):
            with naming_the_stage(stage.name):
                task._check_references(position)
                task._check_programs(position)
        return task

    def __getstate__(self) -> dict[str, Any]:
        return {"given": self.given, "project": self.project}

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        commands = self.given.commands
        lines = {name: replace(command.line, seeded=()) for name, command in commands.items()}
        named = frozenset(name for line in lines.values() for name in line.placeholders)
        stages = []
        for name, command in commands.items():
            line = lines[name]
            if line.style is None:
                line = replace(line, words=(*line.words, "{*none}"))
            seeded = [
                key
                for key in command.line.seeded
                if key in line.placeholders or (line.style != "none" and key not in named)
            ]
            own = replace(command, line=replace(line, seeded=tuple(seeded)))
            task = CommandTask(own, self.project, command.label)
            stages.append(Stage(name, task, self.given.resources[name], named))
        return tuple(stages)

    def _check_references(self, position: int) -> None:
        own = self.stages[position]
        if f"{own.name}.dir" in own.placeholders:
            raise InputError(f"command: {{{own.name}.dir}} is its own folder. Write {{dir}}.")
        for later in self.stages[position + 1 :]:
            if f"{later.name}.dir" in own.placeholders:
                raise InputError(
                    f"command: {{{later.name}.dir}} names the stage {later.name}, which comes "
                    f"later. Stages run in order, so move {later.name} above {own.name}."
                )

    def _check_programs(self, position: int) -> None:
        command = self.stages[position].task.command
        try:
            command.check_programs(self.project.home)
        except InputError:
            # An earlier stage may write it, as a compiler does.
            earlier = [stage.task for stage in self.stages[:position]]
            if not any(
                command.label in " ".join(task.line.words)
                or task.mentions(re.escape(command.label))
                for task in earlier
            ):
                raise

    def check(self, params: Mapping[str, Any]) -> None:
        folders: dict[str, Any] = {}
        taken: set[str] = set()
        for stage in self.stages:
            own = stage.own_params(params)
            taken.update(own)
            with naming_the_stage(stage.name):
                if stage.placeholders - {*own, *folders, *OWN_PLACEHOLDERS}:
                    stage.task.line.check({**params, **folders})  # it suggests any of their names
                stage.task.check({**own, **{n: "" for n in folders if n in stage.placeholders}})
            folders[f"{stage.name}.dir"] = ""
        for name in params:
            if name not in taken:
                raise InputError(
                    f"stages: no stage gets the parameter {name}. Put {{{name}}} into the command "
                    "that takes it, or {*flags} for all that no stage names."
                )

    def check_seeds(self, fixed: Mapping[str, Any]) -> None:
        if not any(stage.takes_seed for stage in self.stages):
            raise InputError(
                "seeds: no stage gets the seed, so every seed would be the same run. Put {seed} "
                "into each command that takes it, as in `--seed {seed}`."
            )
        for stage in self.stages:
            stage.task.check_seeds(stage.own_params(fixed))

    def describe_data(self, config: TaskConfig) -> Sequence[str]:
        lines, folders = [f"in a copy of {self.project.home}, such as:"], {"dir": Path("DIR")}
        for stage in self.stages:
            words = stage.task.line.fill(stage.own_params(config.parameters()), 0, folders)
            lines.append(f"  {stage.name}: {shlex.join(words)}")
            folders[f"{stage.name}.dir"] = Path(f"DIR_OF_{stage.name}")
        return lines
