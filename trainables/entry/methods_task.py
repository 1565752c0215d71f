"""Several commands as one task, of which a parameter picks one for each run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from gensweep.data.errors import prefix_errors
from gensweep.trainables.config import TaskConfig
from gensweep.trainables.entry.command_task import Command, CommandTask
from gensweep.trainables.entry.runnable import Runnable
from gensweep.trainables.project.snapshot import Project, check_patterns

LABEL = "commands"


@dataclass(frozen=True)
class MethodCommands:
    """The command of each named setting of one axis."""

    axis: str
    commands: Mapping[str, Command]

    def as_written(self) -> dict[str, Any]:
        settings, fixed = {}, dict[str, str]()
        for name, command in self.commands.items():
            settings[name] = command.as_written()
            fixed |= settings[name].pop("fixed", {})
        return {"space": {self.axis: {"settings": settings}}, "fixed": fixed}


@dataclass(frozen=True)
class MethodsTask(Runnable):
    """The commands, with the one snapshot of the project that they share."""

    given: MethodCommands
    project: Project

    if_edited = CommandTask.if_edited

    @classmethod
    def of(cls, given: MethodCommands, folder: Path) -> "MethodsTask":
        commands = list(given.commands.values())
        home = commands[0].home(folder)
        check_patterns(commands[0].hidden, home)
        for name, command in given.commands.items():
            with prefix_errors(f"space.{given.axis}.{name}."):
                command.check_programs(home)
        hidden = list(dict.fromkeys(name for command in commands for name in command.unseen))
        return cls(given, Project(home, home, hidden=hidden, shared=commands[0].shared))

    def __getstate__(self) -> dict[str, Any]:
        return {"given": self.given, "project": self.project}

    @cached_property
    def _tasks(self) -> dict[str, CommandTask]:
        commands = self.given.commands.items()
        return {name: CommandTask(own, self.project, own.label) for name, own in commands}

    def task_for(self, params: Mapping[str, Any]) -> CommandTask | None:
        """Return None for a stored config whose setting the sweep no longer has."""
        return self._tasks.get(str(params.get(self.given.axis)))

    def given_to_the_run(self, params: Mapping[str, Any]) -> dict[str, Any]:
        task = self.task_for(params)
        is_named = task is not None and self.given.axis in task.line.placeholders
        return {
            name: value for name, value in params.items() if is_named or name != self.given.axis
        }

    def check(self, params: Mapping[str, Any]) -> None:
        task = self.task_for(params)
        assert task
        with prefix_errors(f"space.{self.given.axis}.{params[self.given.axis]}."):
            task.check(self.given_to_the_run(params))

    def check_seeds(self, fixed: Mapping[str, Any]) -> None:
        for task in self._tasks.values():
            task.check_seeds(fixed)

    def gpu_memory(self, config: TaskConfig) -> int | None:
        task = self.task_for(config.parameters())
        return task.gpu_memory(config) if task else None

    def describe_data(self, config: TaskConfig) -> Sequence[str]:
        lines = [f"in a copy of {self.project.home}:"]
        return lines + [
            f"  {name}: {' '.join(own.line.words)}" for name, own in self._tasks.items()
        ]
