"""Users' Python files: a snapshot of them, and importing from it."""

import ast
import importlib.abc
import importlib.util
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from gensweep.data.errors import InputError
from gensweep.data.files import digest, read_text


@dataclass(frozen=True)
class Source:
    """One Python file, as it was when the sweep started."""

    path: str
    text: str


Sources = Mapping[str, Source]  # by module name


def module_name(path: Path) -> str:
    """Never the bare stem, so that a user's `random.py` cannot take the place of Python's."""
    return f"_gensweep_user_{digest(str(path))}"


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


def snapshot(name: str, path: Path, root: Path) -> dict[str, Source]:
    """A file, and every module under `root` that it imports, directly or not."""
    found: dict[str, Source] = {}
    pending = [(name, path)]
    while pending:
        name, path = pending.pop()
        if name in found:
            continue
        found[name] = Source(str(path), read_text(path))
        package = name if path.name == "__init__.py" else name.rpartition(".")[0]
        for imported in (name, *_imports(parse(found[name]), package)):
            parts = imported.split(".")
            if parts[0] in sys.stdlib_module_names or parts[0] == "gensweep":
                continue
            for depth in range(1, len(parts) + 1):
                base = root.joinpath(*parts[:depth])
                files = (base / "__init__.py", base.with_suffix(".py"))
                pending += [(".".join(parts[:depth]), file) for file in files if file.is_file()][:1]
    return found


def parse(source: Source) -> ast.Module:
    try:
        return ast.parse(source.text, source.path)
    except SyntaxError as error:
        raise InputError(f"{source.path}, line {error.lineno}: {error.msg}.") from None


def _imports(tree: ast.Module, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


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


class _SnapshotImporter(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Serves modules from snapshots, so that workers run the code that the sweep started with."""

    def __init__(self) -> None:
        self.sources: dict[str, Source] = {}

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if source := self.sources.get(fullname):
            file = Path(source.path)
            inside = [str(file.parent)] if file.name == "__init__.py" else None
            return importlib.util.spec_from_file_location(
                fullname, file, loader=self, submodule_search_locations=inside
            )
        is_folder = any(name.startswith(f"{fullname}.") for name in self.sources)
        return ModuleSpec(fullname, None, is_package=True) if is_folder else None

    def exec_module(self, module: ModuleType) -> None:
        execute(self.sources[module.__name__], vars(module))

    def get_source(self, fullname: str) -> str:
        """For tracebacks on a machine that lacks the file."""
        return self.sources[fullname].text


_importer = _SnapshotImporter()


def serve(sources: Sources) -> None:
    """From now on, importing one of these names runs the snapshot's text."""
    if _importer not in sys.meta_path:
        sys.meta_path.insert(0, _importer)
    if any(_importer.sources.get(name, source) != source for name, source in sources.items()):
        for name in sources:
            if getattr(sys.modules.get(name), "__loader__", None) is _importer:
                del sys.modules[name]
    _importer.sources.update(sources)


def stop_serving() -> None:
    """In a user's own process, so that their later imports and reloads read their files again."""
    if _importer in sys.meta_path:
        sys.meta_path.remove(_importer)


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


@contextmanager
def imported_afresh(sources: Sources) -> Iterator[None]:
    """Within the block these modules are imported anew. After it, the earlier ones are back."""
    names = {*sources, *(name.partition(".")[0] for name in sources)}
    earlier = {name: sys.modules.pop(name) for name in names if name in sys.modules}
    try:
        yield
    finally:
        stop_serving()
        for name in names:
            sys.modules.pop(name, None)
        sys.modules.update(earlier)
