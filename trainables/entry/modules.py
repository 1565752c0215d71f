"""Importing a user's Python: a task's own file from its text, and the modules beside it."""

import ast
import importlib.abc
import importlib.util
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from gensweep.data.errors import InputError
from gensweep.data.files import digest, read_text
from gensweep.trainables.observing.places import (
    is_in_an_environment,
    is_under,
    library_of,
    prefixes,
)
from gensweep.trainables.project.tree import stamp_of
from gensweep.trainables.startup.imports import importing_frame


@dataclass(frozen=True)
class Source:
    """One Python file, as it was when the sweep started."""

    path: str
    text: str
    root: str
    """The folder from which it imports its neighbours."""

    @classmethod
    def read(cls, path: Path, root: Path) -> "Source":
        source = cls(str(path), read_text(path), str(root))
        parse(source)
        return source


Sources = Mapping[str, Source]  # by module name
FILE_MODULES = "_gensweep_user_"  # begins the name of a module that is named by its file


def module_name(path: Path) -> str:
    """Never the bare stem, so that a user's `random.py` cannot take the place of Python's."""
    return FILE_MODULES + digest(str(path))


def module_file(module: str, folder: Path) -> Path | None:
    """Looked for in `folder`, then in the working directory, then wherever Python would."""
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


def root_of(module: str, path: Path) -> Path:
    """The folder from which `module` names the file at `path`."""
    depth = module.count(".") + (1 if path.name == "__init__.py" else 0)
    return path.parents[min(depth, len(path.parents) - 1)]


def parse(source: Source) -> ast.Module:
    try:
        return ast.parse(source.text, source.path)
    except SyntaxError as error:
        raise InputError(f"{source.path}, line {error.lineno}: {error.msg}.") from None


class StopReading(BaseException):
    """Ends the import of a script where it would start a sweep. Its argument is that sweep."""


_reading = ContextVar("reading", default=False)


def is_reading() -> bool:
    """Whether a user's file is being imported only for the task or the sweep that it defines."""
    return _reading.get()


def execute(source: Source, namespace: dict[str, Any]) -> None:
    """Run a file's top level, as far as the point where it would start a sweep."""
    token = _reading.set(True)
    try:
        exec(compile(source.text, source.path, "exec"), namespace)
    except StopReading as stop:
        namespace["sweep"] = stop.args[0]
    finally:
        _reading.reset(token)


class _Loader(importlib.abc.Loader):
    """Runs one file's text. It writes no bytecode into the user's folders."""

    def __init__(self, source: Source) -> None:
        self.source, self.stamp = source, stamp_of(source.path)

    def exec_module(self, module: ModuleType) -> None:
        execute(self.source, vars(module))

    def get_source(self, fullname: str) -> str:
        """For tracebacks on a machine that lacks the file."""
        return self.source.text


class _Served:
    """What is being served in this process."""

    def __init__(self) -> None:
        self.sources: dict[str, Source] = {}
        self.roots: list[str] = []
        self.all_roots: set[str] = set()
        self.loaders: dict[str, _Loader] = {}

    def spec_for(self, name: str, source: Source) -> ModuleSpec | None:
        file = Path(source.path)
        inside = [str(file.parent)] if file.name == "__init__.py" else None
        self.loaders[name] = _Loader(source)
        return importlib.util.spec_from_file_location(
            name, file, loader=self.loaders[name], submodule_search_locations=inside
        )

    def find_in(self, name: str, folders: Sequence[str], root: str) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, list(folders))
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            text = importlib.util.decode_source(Path(spec.origin).read_bytes())
            return self.spec_for(name, Source(spec.origin, text, root))
        if spec and spec.origin is None:  # a mere folder, which must be forgotten like the rest
            folder = f"{folders[0]}/{name.rpartition('.')[2]}"
            return self.spec_for(name, Source(f"{folder}/__init__.py", "", root))
        return spec

    def forget(self, names: Sequence[str]) -> None:
        for name in names:
            if getattr(sys.modules.get(name), "__loader__", None) is self.loaders.pop(name):
                del sys.modules[name]


_served = _Served()


class _FirstFinder(importlib.abc.MetaPathFinder):
    """Gives a user's file the modules beside it, as `python file.py` would.

    Nobody else gets them in the place of a library, so a user's `optuna.py` breaks nothing.
    """

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname in _served.sources:
            return _served.spec_for(fullname, _served.sources[fullname])
        if path is not None:
            first = next(iter(path), "")
            root = next((r for r in _served.all_roots if is_under(first, prefixes([r]))), None)
            is_the_users = root and not library_of(f"{first}/") and not is_in_an_environment(first)
            if root and is_the_users and not fullname.startswith("gensweep."):
                return _served.find_in(fullname, path, root)
            return None
        if fullname in sys.stdlib_module_names or fullname == "gensweep":
            return None
        root = self._root_of_importer(fullname)
        found = PathFinder.find_spec(fullname, [root]) if root else None
        if root and found and found.origin:  # a mere folder comes after the libraries
            return _served.find_in(fullname, [root], root)
        return None

    def _root_of_importer(self, name: str) -> str | None:
        for served, source in _served.sources.items():
            if served.startswith(f"{name}."):
                return source.root
        frame = importing_frame()
        loader = frame.f_globals.get("__loader__") if frame else None
        return loader.source.root if isinstance(loader, _Loader) else None


class _LastFinder(importlib.abc.MetaPathFinder):
    """Finds the user's modules that a pickle names, and their folders without `__init__.py`."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        for root in _served.roots if path is None else ():
            spec = _served.find_in(fullname, [root], root)
            if spec:
                return spec
        return None


_first_finder, _last_finder = _FirstFinder(), _LastFinder()


def serve(sources: Sources, roots: Sequence[str]) -> None:
    """From now on, these names import these texts, and other modules are looked for in `roots`."""
    if _first_finder not in sys.meta_path:
        sys.meta_path[:] = [_first_finder, *sys.meta_path, _last_finder]
    loaders = _served.loaders
    helpers = [name for name in loaders if name not in _served.sources and name not in sources]
    is_edited = any(stamp_of(loaders[name].source.path) != loaders[name].stamp for name in helpers)
    if is_edited or any(loaders[n].source != sources[n] for n in sources.keys() & loaders.keys()):
        _served.forget(list(loaders))
    else:  # another task's `utils` is not this one's
        _served.forget([name for name in helpers if loaders[name].source.root not in roots])
    _served.sources.update(sources)
    _served.roots = list(roots)
    _served.all_roots.update(roots)
    for folder in list(sys.path_importer_cache):
        if is_under(folder, prefixes(roots)) and not is_in_an_environment(folder):
            del sys.path_importer_cache[folder]


def stop_serving() -> None:
    """In a user's own process, so that their later imports and reloads read their files again."""
    sys.meta_path[:] = [f for f in sys.meta_path if f not in (_first_finder, _last_finder)]
    _served.sources.clear()
    _served.all_roots.clear()


def import_user_module(name: str) -> ModuleType:
    """Import a module, and turn an error in it into one line that says where."""
    try:
        return importlib.import_module(name)
    except InputError:
        raise
    except Exception as error:
        paths = {loader.source.path for loader in _served.loaders.values()}
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in paths]
        where = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else name
        if isinstance(error, SyntaxError):
            raise InputError(f"{error.filename}, line {error.lineno}: {error.msg}.") from None
        raise InputError(f"{where}: {type(error).__name__}: {error}") from None


@contextmanager
def imported_afresh(folders: Sequence[str]) -> Iterator[None]:
    """Within the block the modules in these folders are imported anew, and then put back."""
    earlier = {name: sys.modules.pop(name) for name in _modules_in(prefixes(folders))}
    loaders, _served.loaders = _served.loaders, {}
    stop_serving()
    try:
        yield
    finally:
        stop_serving()
        for name in _modules_in(prefixes(folders)):
            del sys.modules[name]
        sys.modules.update(earlier)
        _served.loaders = loaders


# Each inline run looks through all imported modules twice, and torch alone brings thousands.
_installed: dict[str, ModuleType] = {}


def _modules_in(folders: tuple[str, ...]) -> list[str]:
    """Return the names of the user's own modules that have been imported from these folders."""
    names = []
    for name, module in sys.modules.copy().items():
        if _installed.get(name) is module or type(module) is not ModuleType:
            continue
        place = vars(module).get("__file__")
        if not isinstance(place, str):
            continue
        is_ours = name.partition(".")[0] in ("gensweep", "__main__")
        if is_ours or library_of(place) or is_in_an_environment(place):
            _installed[name] = module
        elif place.startswith(folders) and place.endswith(".py"):
            names.append(name)
    return names
