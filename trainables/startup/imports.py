"""Importing the project's modules from the run's copy, and acting once a library is imported."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from typing import Any

from ..observing.notes import ABSENT, Log
from ..observing.places import is_in_an_environment, is_under, library_of, prefixes
from ..observing.resolving import real_path


class ImportHooks:
    """A finder that asks the others, and calls an action once a module has been imported."""

    def __init__(self) -> None:
        self._actions: dict[str, list[Callable[[Any], None]]] = {}
        self._asking: set[str] = set()

    def after_import(self, name: str, action: Callable[[Any], None]) -> None:
        """Call `action` with that module now if it is imported, or else as soon as it is."""
        if name in sys.modules:
            action(sys.modules[name])
        else:
            self._actions.setdefault(name, []).append(action)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in self._asking or not self._is_of_interest(name, path):
            return None
        self._asking.add(name)
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            self._asking.discard(name)
        spec = self._amended(name, path, spec)
        if spec and spec.loader and name in self._actions:
            self._act_after(spec.loader, name)
        return spec

    def _is_of_interest(self, name: str, path: Any) -> bool:
        return name in self._actions

    def _amended(self, name: str, path: Any, spec: ModuleSpec | None) -> ModuleSpec | None:
        return spec

    def _act_after(self, loader: Any, name: str) -> None:
        execute = loader.exec_module

        def execute_and_act(module: Any) -> None:
            execute(module)
            for action in self._actions.pop(name, ()) if module.__name__ == name else ():
                action(module)

        loader.exec_module = execute_and_act


class ProjectImports(ImportHooks):
    """Leads imports from the real project to its copy, and notes modules that it lacks."""

    def __init__(self, roots: Sequence[Sequence[str]], log: Log) -> None:
        """`roots` has each real folder of the project, with its twin in the copy."""
        super().__init__()
        self._roots, self._log = roots, log
        self._originals = prefixes(root for root, _ in roots)
        self._copies = prefixes(copy for _, copy in roots)

    def in_the_copy(self, path: str) -> str:
        """Return the copy's twin of a path in the project, or the path itself if it has none."""
        if not os.path.isabs(path) or is_under(path, self._copies):
            return path
        real = real_path(path)
        for root, copy in self._roots:
            if is_under(real, prefixes([root])):
                twin = copy + real[len(root.rstrip("/")) :]
                # A virtual environment is only a link in the copy, and a store is missing there.
                return twin if real_path(twin) != real and os.path.exists(twin) else path
        return path

    def _is_of_interest(self, name: str, path: Any) -> bool:
        if name in self._actions:
            return True
        if name.partition(".")[0] in ("gensweep", "_gensweep"):
            return False
        return not (path and "-packages/" in str(path))

    def _amended(self, name: str, path: Any, spec: ModuleSpec | None) -> ModuleSpec | None:
        if self._is_asked_by_the_project():
            self._note_absences(name, path or sys.path)
        origin = spec.origin if spec and spec.origin and spec.has_location else ""
        if spec is None or not is_under(origin, self._originals):
            return spec
        twin = self.in_the_copy(origin)  # an editable install has found it in the project itself
        if twin == origin:
            return spec
        inside = [*map(self.in_the_copy, spec.submodule_search_locations or ())] or None
        return importlib.util.spec_from_file_location(name, twin, submodule_search_locations=inside)

    def _is_asked_by_the_project(self) -> bool:
        frame = importing_frame()
        return frame is not None and is_projects_code(frame, (*self._copies, *self._originals))

    def _note_absences(self, name: str, folders: Sequence[str]) -> None:
        """Note the project's files that would be imported if they were there.

        The importer goes by a folder's listing, so no observer sees it look for them.
        """
        for folder in map(os.path.abspath, folders):
            if is_under(folder, self._copies):
                base = os.path.join(folder, name.rpartition(".")[2])
                for file in (f"{base}.py", f"{base}/__init__.py"):
                    if not os.path.exists(file):
                        self._log.note_once("look", file, ABSENT)


def importing_frame() -> Any:
    """In a finder, return the frame of the code that has asked for the import."""
    frame: Any = sys._getframe(1)
    machinery = ("importlib", "_frozen_importlib", "gensweep.trainables.entry.modules", __name__)
    while frame and str(frame.f_globals.get("__name__")).startswith(machinery):
        frame = frame.f_back
    return frame


def is_projects_code(frame: Any, folders: tuple[str, ...]) -> bool:
    """Return whether a frame runs the user's own code, which lies in these folders."""
    module, file = str(frame.f_globals.get("__name__")), frame.f_code.co_filename
    if library_of(file) or module.partition(".")[0] in ("gensweep", "_gensweep"):
        return False
    # `__main__` may also be a notebook's cell, or `python -c`.
    return module == "__main__" or (is_under(file, folders) and not is_in_an_environment(file))
