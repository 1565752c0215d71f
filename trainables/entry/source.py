"""A task in the form in which it travels to a worker."""

import inspect
import pickle
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gensweep.data.errors import InputError, suggest
from gensweep.data.files import digest
from gensweep.trainables.entry import modules
from gensweep.trainables.entry.command_task import Command, CommandTask
from gensweep.trainables.entry.function_task import FunctionTask, takes
from gensweep.trainables.entry.methods_task import MethodsTask
from gensweep.trainables.entry.modules import Source, Sources
from gensweep.trainables.entry.runnable import ClassTask, NoTraining, Runnable
from gensweep.trainables.entry.stages_task import Stage, StagesTask
from gensweep.trainables.parts import StudyConfig
from gensweep.trainables.project.snapshot import Project
from gensweep.trainables.task import Task


@dataclass(frozen=True, eq=False)
class TaskSource:
    """All that another process needs to build a task, and what tells it from other tasks."""

    label: str
    """The task's name in results."""
    reference: str | dict[str, Any] | None
    """What finds it again later; None for an object that no file holds."""
    target: str | bytes | CommandTask | StagesTask | MethodsTask | NoTraining
    """`module:object`, the pickled object, a command or several."""
    code: str = ""
    """A digest of a user's entry point. It is empty for built-in tasks."""
    files: Sources = field(default_factory=dict)
    """The user's file that defines it. The modules that this imports are in the project."""
    roots: tuple[str, ...] = ()
    """The folders that those modules are imported from."""
    folder: str | None = None
    """Where `reference` is looked for, if it names a module that is not installed."""
    script: str | None = None
    """For an object of the running script: that script's name among `files`."""
    code_by_value: str | None = None
    """For an object in a sweep file: its `code` when that file is run as a script."""
    outline_target: str | None = None
    """A base class that has all of the task's class attributes, and imports sooner."""
    parts: Mapping[tuple[str, str], "TaskSource"] = field(default_factory=dict)
    """Users' own models and transforms, by the parameter and the value that name each."""
    inputs: Mapping[str, str] = field(default_factory=dict)
    """Where each of the sweep's `inputs` lies."""
    project: Project | None = None
    """What each run gets a copy of. Without one, a run works where it is, and is not observed."""
    hints: str = ""
    """The import lines of its code."""
    locate: Callable[[str], str] | None = None
    """Gives the place on this machine of one of the user's paths, if that is another."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "locate": None}

    @property
    def is_built_in(self) -> bool:
        return not (self.code or self.parts)

    @property
    def is_command(self) -> bool:
        return isinstance(self.target, CommandTask | StagesTask | MethodsTask)

    @property
    def command(self) -> Command | None:
        return self.target.command if isinstance(self.target, CommandTask) else None

    @property
    def stages(self) -> Sequence[Stage]:
        """Its stages, if it is made of several commands."""
        return self.target.stages if isinstance(self.target, StagesTask) else ()

    def for_stage(self, stage: Stage) -> "TaskSource":
        """Return one of its stages as a task of its own."""
        return replace(self, target=stage.task)

    @property
    def is_pickled(self) -> bool:
        return isinstance(self.target, bytes)

    @property
    def home(self) -> Path | None:
        """The folder in which it starts, if that does not depend on where the sweep is started."""
        return self.project.home if self.project and not self.project.starts_anywhere else None

    def in_project(
        self, folder: Path, hidden: Sequence[str], shared: Sequence[str]
    ) -> "TaskSource":
        """Return it with the project around the working directory. `folder` is the sweep's."""
        if self.project or self.is_built_in:
            return self
        roots = [*self.roots, *(root for part in self.parts.values() for root in part.roots)]
        project = Project(
            home=Path.cwd(),
            anchor=Path(self.roots[0]) if self.roots else folder.resolve(),
            code_folders=[Path(root) for root in dict.fromkeys(roots)],
            hidden=hidden,
            shared=shared,
            starts_anywhere=True,
        )
        project.check()
        return replace(self, project=project)

    def with_project(self, project: Project) -> "TaskSource":
        if isinstance(self.target, CommandTask | StagesTask | MethodsTask):
            return replace(self, target=replace(self.target, project=project), project=project)
        return replace(self, project=project)

    def located_by(self, locate: Callable[[str], str]) -> "TaskSource":
        """Return it so that its code is loaded from a copy of its project."""
        parts = {key: part.located_by(locate) for key, part in self.parts.items()}
        return replace(self, parts=parts, locate=locate)

    def for_run(self, params: Mapping[str, Any]) -> "TaskSource":
        """Return it with just the command, or the parts, that a config names."""
        if isinstance(self.target, MethodsTask):
            own = self.target.task_for(params)
            return replace(self, target=own, code=digest(own.command.what_runs)) if own else self
        parts = {key: part for key, part in self.parts.items() if params.get(key[0]) == key[1]}
        if not (self.code or parts):
            return replace(self, parts={}, project=None)
        return self.with_code_of(list(parts.values()), parts=parts)

    def with_code_of(self, others: Sequence["TaskSource"], **changes: Any) -> "TaskSource":
        """Return it with the files and folders of other code that its run loads too."""
        sources = [self, *others]
        return replace(
            self,
            files={name: file for source in sources for name, file in source.files.items()},
            roots=tuple(dict.fromkeys(root for source in sources for root in source.roots)),
            hints="\n".join(source.hints for source in sources),
            **changes,
        )

    def located_code(self) -> tuple[Sources, list[str]]:
        """Return `files` and `roots` with the paths that they have on this machine."""
        locate = self.locate or str
        files = {n: Source(locate(f.path), f.text, locate(f.root)) for n, f in self.files.items()}
        return files, [locate(root) for root in self.roots]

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
        modules.serve(*self.located_code())
        if isinstance(self.target, Runnable):
            return self.target
        if isinstance(self.target, bytes):
            return pickle.loads(self.target)
        module, _, name = self.target.partition(":")
        imported = modules.import_user_module(module)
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
