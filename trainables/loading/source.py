"""A task in the form in which it travels to a worker."""

import inspect
import pickle
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from gensweep.data.errors import InputError, suggest
from gensweep.trainables.loading import snapshots
from gensweep.trainables.loading.command_task import CommandTask
from gensweep.trainables.loading.function_task import FunctionTask, takes
from gensweep.trainables.loading.runnable import ClassTask, Runnable
from gensweep.trainables.loading.snapshots import Sources
from gensweep.trainables.parts import StudyConfig
from gensweep.trainables.task import Task


@dataclass(frozen=True, eq=False)
class TaskSource:
    """All that another process needs to build a task, and what tells it from other tasks."""

    label: str
    """The task's name in results."""
    reference: str | dict[str, Any] | None
    """What finds it again later; None for an object that no file holds."""
    target: str | bytes | CommandTask
    """`module:object`, the pickled object, or a command."""
    code: str = ""
    """A digest of all that is sent of a user's task. It is empty for built-in tasks."""
    files: Sources = field(default_factory=dict)
    """The snapshot of the user's modules."""
    folder: str | None = None
    """Where `reference` is looked for, if it names a module that is not installed."""
    script: str | None = None
    """For an object of the running script: that script's name among `files`."""
    code_by_value: str | None = None
    """For an object in a sweep file: its `code` when that file is run as a script."""
    code_in_format_1: str | None = None
    """The digest by which stores of format 1 knew it."""
    outline_target: str | None = None
    """A base class that has all of the task's class attributes, and imports sooner."""
    parts: Mapping[tuple[str, str], "TaskSource"] = field(default_factory=dict)
    """Users' own models and transforms, by the parameter and the value that name each."""
    inputs: Mapping[str, str] = field(default_factory=dict)
    """Where each of the sweep's `inputs` lies."""

    @property
    def is_built_in(self) -> bool:
        return not (self.code or self.files or self.parts)

    @property
    def is_command(self) -> bool:
        return isinstance(self.target, CommandTask)

    def for_run(self, params: Mapping[str, Any]) -> "TaskSource":
        """With just the parts that a config names, and their files among its own."""
        parts = {key: part for key, part in self.parts.items() if params.get(key[0]) == key[1]}
        files = {name: file for part in parts.values() for name, file in part.files.items()}
        return replace(self, parts=parts, files={**files, **self.files})

    def outline(self) -> Runnable:
        """Return enough of the task to check a sweep against, without importing torch."""
        if self.outline_target is None:
            return self.load()
        return ClassTask(with_parts(pkgutil.resolve_name(self.outline_target), self.parts))

    def load(self) -> Runnable:
        return self.as_runnable(self.load_object())

    def as_runnable(self, found: Any) -> Runnable:
        """Return the Runnable for what `load_object` gave."""
        runnable = as_task(found, self.label)
        return ClassTask(with_parts(found, self.parts)) if self.parts else runnable

    def load_object(self) -> Any:
        """The user's class or function itself."""
        snapshots.serve(self.files)
        if isinstance(self.target, CommandTask):
            return self.target
        if isinstance(self.target, bytes):
            return pickle.loads(self.target)
        module, _, name = self.target.partition(":")
        imported = snapshots.import_user_module(module, self.files)
        if not hasattr(imported, name):
            known = [n for n, v in vars(imported).items() if callable(v) and n[0] != "_"]
            raise InputError(f"{self.reference} names nothing. {suggest(name, known)}")
        return getattr(imported, name)


def as_task(thing: Any, label: str) -> Runnable:
    """Raises InputError unless `thing` is a whole Task class or a function `(params, seed)`."""
    if isinstance(thing, Runnable):
        return thing
    if inspect.isclass(thing) and issubclass(thing, Task):
        lacking = sorted(thing.__abstractmethods__)
        if not hasattr(thing, "config_class"):
            lacking.append("config_class")
        if lacking:
            raise InputError(f"task: {label} is incomplete. Define {', '.join(lacking)}.")
        return ClassTask(thing)
    if inspect.isclass(thing) or not (takes(thing, 2) or takes(thing, 3)):
        raise InputError(
            f"task: {label} is no task. Give a Task subclass or a function train(params, seed)."
        )
    return FunctionTask(thing)


def with_parts(
    task: type[Task[Any]], parts: Mapping[tuple[str, str], TaskSource]
) -> type[Task[Any]]:
    """A subclass whose config knows these parts. Raises InputError for one that is unfit."""
    if not (parts and issubclass(task.config_class, StudyConfig)):
        return task
    classes = {}
    for (parameter, reference), source in parts.items():
        classes[reference] = source.load_object()
        task.config_class.check_part(parameter, reference, classes[reference])
    namespace = {"config_class": task.config_class.with_parts(classes), "__doc__": task.__doc__}
    return type(task.__name__, (task,), namespace)
