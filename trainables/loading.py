"""Finding a task by name, and carrying it to a worker. Built-in tasks load as users' do."""

import importlib
import importlib.util
import inspect
import pickle
import pkgutil
import sys
import sysconfig
import traceback
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from gensweep.data.errors import InputError, suggest
from gensweep.data.files import digest
from gensweep.trainables import sources
from gensweep.trainables.code_digests import code_digest, object_digest
from gensweep.trainables.function_task import FunctionTask
from gensweep.trainables.sources import Sources
from gensweep.trainables.task import Task

BUILT_IN = {
    "multimodal": "gensweep.trainables.multimodal.task:MultimodalTask",
    "seq2seq": "gensweep.trainables.seq2seq.task:Seq2SeqTask",
}
_OUTLINES: dict[str | bytes, str] = {
    BUILT_IN["multimodal"]: "gensweep.trainables.multimodal.outline:MultimodalOutline",
    BUILT_IN["seq2seq"]: "gensweep.trainables.seq2seq.outline:Seq2SeqOutline",
}

Loaded = type[Task[Any]] | FunctionTask


@dataclass(frozen=True, eq=False)
class TaskSource:
    """All that another process needs to build a task."""

    label: str
    """The task's name in results."""
    reference: str | None
    """What finds it again later; None for an object that no file holds."""
    target: str | bytes
    """`module:object`, or the pickled object."""
    code: str = ""
    """A digest of a user's code; empty for built-in tasks."""
    files: Sources = field(default_factory=dict)

    def outline(self) -> Loaded:
        """The task, or a base of it that has all its class attributes and imports sooner."""
        if self.target not in _OUTLINES:
            return self.load()
        outline: Loaded = pkgutil.resolve_name(_OUTLINES[self.target])
        return outline

    def load(self) -> Loaded:
        sources.serve(self.files)
        if isinstance(self.target, bytes):
            return _as_task(pickle.loads(self.target), self.label)
        module, _, name = self.target.partition(":")
        imported = import_user_module(module, self.files)
        if not hasattr(imported, name):
            known = [n for n, v in vars(imported).items() if callable(v) and n[0] != "_"]
            raise InputError(f"task: {self.reference} names nothing. {suggest(name, known)}")
        return _as_task(getattr(imported, name), self.label)


def find_task(task: object, folder: Path) -> TaskSource:
    """`task` is a built-in name, `module:object`, `file.py:object`, a class or a function."""
    if isinstance(task, TaskSource):
        return task
    if not isinstance(task, str):
        return _from_object(task)
    if task in BUILT_IN:
        return TaskSource(task, task, BUILT_IN[task])
    where, _, name = task.rpartition(":")
    if not where or not name.isidentifier():
        raise InputError(
            f"task: {task!r} is unknown. {suggest(task, BUILT_IN)} "
            "Your own task is named as file.py:object or module:object."
        )
    if where.endswith(".py"):
        return _from_file(locate(Path(where), folder), name)
    return _from_module(where, name, folder)


def locate(path: Path, folder: Path) -> Path:
    """A relative path starts at `folder` if it exists there, else at the working directory."""
    path = path.expanduser()
    return (folder / path if (folder / path).exists() else path).resolve()


def import_user_module(name: str, files: Sources) -> ModuleType:
    """Import a module, and turn an error in it into one line that says where."""
    try:
        return importlib.import_module(name)
    except InputError:
        raise
    except Exception as error:
        paths = {source.path for source in files.values()}
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in paths]
        where = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else name
        raise InputError(f"{where}: {type(error).__name__}: {error}") from None


def _from_file(path: Path, name: str) -> TaskSource:
    module = sources.module_name(path)
    files = sources.snapshot(module, path, path.parent)
    code = digest([name, code_digest(files)])
    return TaskSource(name, f"{path}:{name}", f"{module}:{name}", code, files)


def _from_module(module: str, name: str, folder: Path) -> TaskSource:
    target = f"{module}:{name}"
    for label, built_in in BUILT_IN.items():
        if target == built_in:
            return TaskSource(label, label, target)
    path = _module_file(module, folder)
    if path is None:
        raise InputError(
            f"task: {target!r} names a module that is neither installed nor in {folder}."
        )
    root = path.parents[module.count(".") + (path.name == "__init__.py")]
    if root.is_relative_to(sysconfig.get_path("purelib")):
        own = {module: sources.Source(str(path), path.read_text(encoding="utf-8"))}
        return TaskSource(name, target, target, digest([name, code_digest(own)]))
    files = sources.snapshot(module, path, root)
    return TaskSource(name, target, target, digest([name, code_digest(files)]), files)


def _module_file(module: str, folder: Path) -> Path | None:
    for root in (folder, Path.cwd()):
        base = root.joinpath(*module.split("."))
        for file in (base / "__init__.py", base.with_name(f"{base.name}.py")):
            if file.is_file():
                return file.resolve()
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        return None
    return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None


def _from_object(task: Any) -> TaskSource:
    label = getattr(task, "__name__", type(task).__name__).strip("<>")
    _as_task(task, label)
    module, file = _home(task)
    if not (module and file and getattr(module, label, None) is task):
        pickled, files = by_value(task)
        return TaskSource(label, None, pickled, object_digest(task), files)
    if module.__name__ == sources.module_name(file):
        return _from_file(file, label)
    # Importing a script again would run it again, and a module loaded by path has no usable name.
    if module.__name__ == "__main__" or _module_file(module.__name__, Path.cwd()) != file:
        return replace(_from_file(file, label), target=by_value(task)[0])
    return _from_module(module.__name__, label, Path.cwd())


def _home(thing: Any) -> tuple[ModuleType | None, Path | None]:
    module = sys.modules.get(getattr(thing, "__module__", ""))
    file = Path(getattr(module, "__file__", None) or "").resolve()
    return module, file if file.suffix == ".py" and file.is_file() else None


def by_value(thing: Any) -> tuple[bytes, Sources]:
    """A function or class with its code, and the user's modules that it may import."""
    module, file = _home(thing)
    is_users = module and file and not file.is_relative_to(sysconfig.get_path("stdlib"))
    with ExitStack() as stack:
        if module and is_users:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            pickled: bytes = cloudpickle.dumps(thing)
        except Exception as error:
            raise InputError(
                f"{thing!r} cannot be sent to a worker ({error}). Create what it uses inside it."
            ) from None
    return pickled, _from_file(file, "").files if file and is_users else {}


def _as_task(thing: Any, label: str) -> Loaded:
    if inspect.isclass(thing) and issubclass(thing, Task):
        lacking = sorted(thing.__abstractmethods__)
        lacking += [] if hasattr(thing, "config_class") else ["config_class"]
        if lacking:
            raise InputError(f"task: {label} is incomplete. Define {', '.join(lacking)}.")
        return thing
    try:
        if inspect.isclass(thing):
            raise TypeError
        inspect.signature(thing).bind({}, 0)
    except (TypeError, ValueError):
        raise InputError(
            f"task: {label} is no task. Give a Task subclass or a function train(params, seed)."
        ) from None
    return FunctionTask(thing)
