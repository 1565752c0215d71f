"""A task in the form in which it travels to a worker."""

import inspect
import pickle
import pkgutil
from dataclasses import dataclass, field
from typing import Any

from gensweep.data.errors import InputError, suggest
from gensweep.trainables.loading import snapshots
from gensweep.trainables.loading.function_task import FunctionTask
from gensweep.trainables.loading.snapshots import Sources
from gensweep.trainables.task import Task

Loaded = type[Task[Any]] | FunctionTask


@dataclass(frozen=True, eq=False)
class TaskSource:
    """All that another process needs to build a task, and what tells it from other tasks."""

    label: str
    """The task's name in results."""
    reference: str | None
    """What finds it again later; None for an object that no file holds."""
    target: str | bytes
    """`module:object`, or the pickled object."""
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

    @property
    def is_built_in(self) -> bool:
        return not self.code

    def outline(self) -> Loaded:
        """Enough of the task to check a sweep against."""
        if self.outline_target is None:
            return self.load()
        outline: Loaded = pkgutil.resolve_name(self.outline_target)
        return outline

    def load(self) -> Loaded:
        return as_task(self.load_object(), self.label)

    def load_object(self) -> Any:
        """The user's class or function itself."""
        snapshots.serve(self.files)
        if isinstance(self.target, bytes):
            return pickle.loads(self.target)
        module, _, name = self.target.partition(":")
        imported = snapshots.import_user_module(module, self.files)
        if not hasattr(imported, name):
            known = [n for n, v in vars(imported).items() if callable(v) and n[0] != "_"]
            raise InputError(f"task: {self.reference} names nothing. {suggest(name, known)}")
        return getattr(imported, name)


def as_task(thing: Any, label: str) -> Loaded:
    """Raises InputError unless `thing` is a whole Task class or a function `(params, seed)`."""
    if inspect.isclass(thing) and issubclass(thing, Task):
        lacking = sorted(thing.__abstractmethods__)
        if not hasattr(thing, "config_class"):
            lacking.append("config_class")
        if lacking:
            raise InputError(f"task: {label} is incomplete. Define {', '.join(lacking)}.")
        return thing
    if inspect.isclass(thing) or not _takes_params_and_seed(thing):
        raise InputError(
            f"task: {label} is no task. Give a Task subclass or a function train(params, seed)."
        )
    return FunctionTask(thing)


def _takes_params_and_seed(thing: Any) -> bool:
    try:
        inspect.signature(thing).bind({}, 0)
    except (TypeError, ValueError):
        return False
    return True
