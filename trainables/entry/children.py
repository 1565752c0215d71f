"""Letting the processes that a task starts with `spawn` import the task's own file.

Such a child begins with nothing but its parent's `sys.path`. So a folder of small modules goes on
that path, each of which runs one file's text under the name that it has in the parent.
"""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple
from importlib.machinery import ModuleSpec
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

from gensweep.trainables.entry import modules
from gensweep.trainables.entry.modules import Source, Sources
from gensweep.trainables.entry.source import TaskSource

_SOURCES = "sources.json"
_STAND_IN = "__import__('importlib').import_module({module!r}).become({name!r}, globals())\n"


@contextmanager
def importable_by_children(source: TaskSource, task: Any) -> Iterator[None]:
    """`task` is the object that `source` loaded in this process."""
    if not (source.files or source.roots):
        yield
        return
    main, (files, roots) = sys.modules["__main__"], source.located_code()
    with TemporaryDirectory() as folder:
        _write_stand_ins(files, roots, Path(folder))
        added = [folder, *(root for root in roots if root not in sys.path)]
        sys.path += added
        if source.script:
            sys.modules["__main__"] = _as_main(source.script, task)
        try:
            yield
        finally:
            sys.modules["__main__"] = main
            sys.path[:] = [entry for entry in sys.path if entry not in added]


def become(name: str, namespace: dict[str, Any]) -> None:
    """In a child: make the stand-in whose globals are `namespace` into the module `name`."""
    listed, roots = json.loads(Path(namespace["__file__"]).with_name(_SOURCES).read_bytes())
    files = {module: Source(*fields) for module, fields in listed.items()}
    modules.serve(files, roots)
    namespace["__file__"] = files[name].path
    modules.execute(files[name], namespace)


def _write_stand_ins(files: Sources, roots: list[str], folder: Path) -> None:
    listed = {name: astuple(file) for name, file in files.items()}
    (folder / _SOURCES).write_text(json.dumps([listed, roots]))
    for name in files:
        if name.startswith(modules.FILE_MODULES):  # a module with a real name is in its root
            (folder / f"{name}.py").write_text(_STAND_IN.format(module=__name__, name=name))


def _as_main(script: str, task: Any) -> ModuleType:
    """A `__main__` in which pickle finds the script's functions, and `spawn` the script's name."""
    main = ModuleType("__main__")
    owner = task if isinstance(task, type) else type(task)
    for function in (task, getattr(task, "func", None), *vars(owner).values()):
        if getattr(function, "__module__", None) == "__main__":
            vars(main).update(getattr(function, "__globals__", {}))
    vars(main).setdefault(getattr(task, "__name__", owner.__name__), task)
    main.__spec__ = ModuleSpec(script, None)
    return main
