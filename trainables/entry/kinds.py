"""The ways in which a sweep can name its task. Built-in tasks load as users' do."""

import logging
import sysconfig
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

from gensweep.data.errors import InputError, suggest
from gensweep.data.files import digest
from gensweep.trainables.entry import by_value, methods_task, modules
from gensweep.trainables.entry.code_digests import code_digest
from gensweep.trainables.entry.command_task import Command, CommandTask
from gensweep.trainables.entry.hints import import_lines
from gensweep.trainables.entry.methods_task import MethodCommands, MethodsTask
from gensweep.trainables.entry.modules import Source
from gensweep.trainables.entry.runnable import Runnable
from gensweep.trainables.entry.source import TaskSource, as_task
from gensweep.trainables.entry.stages_task import LABEL, StageCommands, StagesTask
from gensweep.trainables.parts import is_reference

log = logging.getLogger(__name__)

ENTRY_POINTS = "gensweep.tasks"
BUILT_IN = {
    name: TaskSource(
        name,
        name,
        f"gensweep.trainables.{name}.task:{title}Task",
        outline_target=f"gensweep.trainables.{name}.outline:{title}Outline",
    )
    for name, title in (("multimodal", "Multimodal"), ("seq2seq", "Seq2Seq"))
}


class TaskKind(ABC):
    """Turns one way of naming a task into a TaskSource: the task, and its identity.

    Both methods run in the driver, each time that a sweep is planned, before any run starts.
    To add a kind, subclass this and list it in KINDS.
    """

    @abstractmethod
    def recognises(self, reference: Any) -> bool:
        """Whether `reference` has this kind's form. The first kind in KINDS that says so is used.

        It must not fail, or run any of the user's code.
        """

    @abstractmethod
    def find(self, reference: Any, folder: Path) -> TaskSource:
        """Take a snapshot of the task. `folder` is where relative names start.

        The source's `code` must change with the entry point itself. What that imports or reads
        is observed in each run. An InputError refuses the sweep, with nothing stored.
        """


class BuiltIn(TaskKind):
    """`seq2seq`, or the same by its module and class. Its `version` is its identity."""

    def recognises(self, reference: Any) -> bool:
        return any(reference in (task.label, task.target) for task in BUILT_IN.values())

    def find(self, reference: str, folder: Path) -> TaskSource:
        return next(task for task in BUILT_IN.values() if reference in (task.label, task.target))


class InFile(TaskKind):
    """`file.py:object`. That file is its identity."""

    def recognises(self, reference: Any) -> bool:
        return _place_of(reference).endswith(".py")

    def find(self, reference: str, folder: Path) -> TaskSource:
        file, _, name = reference.rpartition(":")
        path = locate(Path(file), folder)
        module = modules.module_name(path)
        source = TaskSource(name, f"{path}:{name}", f"{module}:{name}")
        return _with_file(source, module, Source.read(path, path.parent))


class InModule(TaskKind):
    """`module:object`. That module's file is its identity. An installed one is not sent."""

    def recognises(self, reference: Any) -> bool:
        return bool(_place_of(reference))

    def find(self, reference: str, folder: Path) -> TaskSource:
        module, _, name = reference.rpartition(":")
        path = modules.module_file(module, folder)
        if path is None:
            raise InputError(
                f"task: {reference!r} names a module that is neither installed nor in {folder}."
            )
        source, root = TaskSource(name, reference, reference), modules.root_of(module, path)
        found = _with_file(source, module, Source.read(path, root))
        if root.is_relative_to(sysconfig.get_path("purelib")):
            return replace(found, files={}, roots=())
        return replace(found, folder=str(root))


class PythonObject(TaskKind):
    """A class or a callable. Unless a worker can import it, it is pickled, and known by that."""

    def recognises(self, reference: Any) -> bool:
        return not isinstance(reference, str)

    def find(self, reference: Any, folder: Path) -> TaskSource:
        label = getattr(reference, "__name__", type(reference).__name__).strip("<>")
        as_task(reference, label)
        module, file = by_value.home(reference)
        if not (module and file and getattr(module, label, None) is reference):
            return self._pickled(reference, label, None)
        # Importing a script would run it again, and a module loaded by path has no usable name.
        name = module.__name__
        is_sweep_file = name == modules.module_name(file)
        has_usable_name = name != "__main__" and not is_sweep_file
        if has_usable_name and modules.module_file(name, Path.cwd()) == file:
            return find_task(f"{name}:{label}", Path.cwd())
        in_file = InFile().find(f"{file}:{label}", folder)
        if not is_sweep_file:
            return self._pickled(reference, label, str(in_file.reference))
        # Workers import a sweep file as the driver did, so its objects need not be picklable.
        with suppress(InputError):
            return replace(in_file, code_by_value=by_value.pack(reference).digest)
        return in_file

    def _pickled(self, task: Any, label: str, reference: str | None) -> TaskSource:
        packed = by_value.pack(task)
        roots = (*(file.root for file in packed.files.values()), *packed.roots)
        text = "\n".join([packed.hints, *(file.text for file in packed.files.values())])
        return TaskSource(
            label,
            reference,
            packed.pickled,
            packed.digest,
            packed.files,
            tuple(dict.fromkeys(roots)),
            script=packed.script,
            hints=import_lines(text, roots),
        )


class AsCommand(TaskKind):
    """A sweep's `command`. Its words are its identity, and each run records what it read."""

    def recognises(self, reference: Any) -> bool:
        return isinstance(reference, Command)

    def find(self, reference: Command, folder: Path) -> TaskSource:
        task = CommandTask.of(reference, folder)
        written = reference.as_written()
        home, code = str(task.project.home), digest(reference.what_runs)
        return TaskSource(task.label, written, task, code, folder=home, project=task.project)


class InStages(TaskKind):
    """A sweep's `stages`. Each is stored under an identity of its own; see `Stage.recipe`."""

    def recognises(self, reference: Any) -> bool:
        return isinstance(reference, StageCommands)

    def find(self, reference: StageCommands, folder: Path) -> TaskSource:
        task = StagesTask.of(reference, folder)
        code = digest([[stage.name, stage.recipe] for stage in task.stages])
        home, written = str(task.project.home), reference.as_written()
        return TaskSource(LABEL, written, task, code, folder=home, project=task.project)


class InSettings(TaskKind):
    """The commands of a sweep's named settings. Each config has the identity of its own."""

    def recognises(self, reference: Any) -> bool:
        return isinstance(reference, MethodCommands)

    def find(self, reference: MethodCommands, folder: Path) -> TaskSource:
        task = MethodsTask.of(reference, folder)
        home, written = str(task.project.home), reference.as_written()
        label = methods_task.LABEL
        return TaskSource(label, written, task, label, folder=home, project=task.project)


class Registered(TaskKind):
    """A name that an installed package gives a task. All that package's code is its identity."""

    def recognises(self, reference: Any) -> bool:
        return reference in registered_tasks()

    def find(self, reference: str, folder: Path) -> TaskSource:
        entry, *others = registered_tasks()[reference]
        if others:
            raise InputError(
                f"task: {entry.value} and {others[0].value} are both registered as {reference!r}. "
                "Name the one that you mean in that form."
            )
        source = InModule().find(f"{entry.module}:{entry.attr}", folder)
        top = modules.module_file(entry.module.partition(".")[0], folder)
        files = sorted(top.parent.rglob("*.py")) if top and top.name == "__init__.py" else []
        code = digest([source.code, *(digest(file.read_bytes()) for file in files)])
        return replace(source, label=reference, reference=reference, code=code)


def registered_tasks() -> dict[str, list[metadata.EntryPoint]]:
    found: dict[str, list[metadata.EntryPoint]] = {}
    for entry in metadata.entry_points(group=ENTRY_POINTS):
        found.setdefault(entry.name, []).append(entry)
    return found


_IN_CODE = (InFile(), InModule())
KINDS: tuple[TaskKind, ...] = (
    AsCommand(),
    InStages(),
    InSettings(),
    PythonObject(),
    BuiltIn(),
    *_IN_CODE,
    Registered(),
)


def find_task(task: object, folder: Path) -> TaskSource:
    """`task` is a built-in name, `module:object`, `file.py:object`, a class or a function."""
    if isinstance(task, TaskSource):
        return task
    for kind in KINDS:
        if kind.recognises(task):
            source = kind.find(task, folder)
            log.debug("task %s: %s, code %r", source.label, type(kind).__name__, source.code)
            return source
    raise InputError(
        f"task: {task!r} is unknown. {suggest(task, [*BUILT_IN, *registered_tasks()])} "
        "Your own task is named as file.py:object or module:object."
    )


def find_code(key: str, reference: str, folder: Path) -> TaskSource:
    """A snapshot of any `file.py:object` or `module:object`. `key` is what names it."""
    for kind in _IN_CODE:
        if kind.recognises(reference):
            try:
                return kind.find(reference, folder)
            except InputError as error:
                raise InputError(f"{key}: {str(error).removeprefix('task: ')}") from None
    raise InputError(f"{key}: {reference!r} names no code. Write it as file.py:name.")


def find_parts(
    task: Runnable, settings: Iterable[Mapping[str, Any]], folder: Path
) -> dict[tuple[str, str], TaskSource]:
    """The users' classes that any of `settings` names, as `TaskSource.parts` holds them."""
    parameters = getattr(task.config_class, "part_interfaces", ())
    named = ((name, values.get(name)) for values in settings for name in parameters)
    references = dict.fromkeys((name, str(value)) for name, value in named if is_reference(value))
    return {key: find_code(*key, folder) for key in references}


def locate(path: Path, folder: Path) -> Path:
    """A relative path starts at `folder` if it exists there, else at the working directory."""
    path = path.expanduser()
    return (folder / path if (folder / path).exists() else path).resolve()


def _place_of(reference: str) -> str:
    """What stands before the colon of `place:object`; empty if it has not that form."""
    place, _, name = reference.rpartition(":")
    return place if name.isidentifier() else ""


def _with_file(source: TaskSource, module: str, file: Source) -> TaskSource:
    return replace(
        source,
        code=digest([source.label, code_digest(file)]),
        files={module: file},
        roots=(file.root,),
        hints=import_lines(file.text, (file.root,)),
    )
