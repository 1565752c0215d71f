"""Letting the processes that a task starts with `spawn` import the task's snapshot.

Such a child begins with nothing but its parent's `sys.path`. So a folder of small modules goes on
that path, each of which runs the snapshot's text under its own name.
"""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from gensweep.data.cache import cache_folder
from gensweep.data.files import digest, write_atomically
from gensweep.trainables.loading import snapshots
from gensweep.trainables.loading.snapshots import Source
from gensweep.trainables.loading.source import TaskSource

_SNAPSHOT = "snapshot.json"
_STAND_IN = "__import__('importlib').import_module({module!r}).become({name!r}, globals())\n"


@contextmanager
def importable_by_children(source: TaskSource, task: Any) -> Iterator[None]:
    """`task` is the object that `source` loaded in this process."""
    if not source.files:
        yield
        return
    folder, main = str(_stand_ins(source)), sys.modules["__main__"]
    sys.path.insert(0, folder)
    if source.script:
        sys.modules["__main__"] = _as_main(source.script, task)
    try:
        yield
    finally:
        sys.modules["__main__"] = main
        sys.path[:] = [entry for entry in sys.path if entry != folder]


def become(name: str, namespace: dict[str, Any]) -> None:
    """In a child: make the stand-in whose globals are `namespace` into the module `name`."""
    listed = json.loads(Path(namespace["__file__"]).with_name(_SNAPSHOT).read_bytes())
    files = {module: Source(*fields) for module, fields in listed.items()}
    snapshots.serve(files)
    if any(module.startswith(f"{name}.") for module in files):
        namespace |= {"__path__": [], "__package__": name}
    if name in files:
        namespace["__file__"] = files[name].path
        snapshots.execute(files[name], namespace)


def _stand_ins(source: TaskSource) -> Path:
    listed = {name: astuple(file) for name, file in source.files.items()}
    folder = cache_folder() / "code" / digest(listed)
    if not (folder / _SNAPSHOT).exists():
        for name in {name.partition(".")[0] for name in listed}:
            text = _STAND_IN.format(module=__name__, name=name)
            write_atomically(folder / f"{name}.py", text.encode())
        write_atomically(folder / _SNAPSHOT, json.dumps(listed).encode())
    return folder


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
