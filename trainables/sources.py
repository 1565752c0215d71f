"""Users' Python files: a snapshot of them, and importing from it."""

import ast
import importlib.abc
import importlib.util
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from gensweep.data.errors import InputError
from gensweep.data.files import digest, read_text


@dataclass(frozen=True)
class Source:
    path: str
    text: str


Sources = Mapping[str, Source]  # by module name


def module_name(path: Path) -> str:
    """Never the bare stem, so that a user's `random.py` cannot take the place of Python's."""
    return f"_gensweep_user_{digest(str(path))}"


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
        source, token = self.sources[module.__name__], _reading.set(True)
        try:
            exec(compile(source.text, source.path, "exec"), vars(module))
        except StopReading as stop:
            vars(module)["sweep"] = stop.args[0]
        finally:
            _reading.reset(token)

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
