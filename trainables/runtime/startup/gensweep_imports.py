"""Importing the project's modules from the run's copy, and acting once a library is imported."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any


class ImportHooks:
    """A finder that asks the others, and then amends what they found."""

    def __init__(self, root: str = "", copy: str = "") -> None:
        self._root, self._copy = root, copy
        self._actions: dict[str, list[Callable[[Any], None]]] = {}
        self._asking: set[str] = set()

    def after_import(self, name: str, action: Callable[[Any], None]) -> None:
        """Call `action` with that module now if it is imported, or else as soon as it is."""
        if name in sys.modules:
            action(sys.modules[name])
        else:
            self._actions.setdefault(name, []).append(action)

    def in_the_copy(self, path: str) -> str:
        """Return the copy's twin of a path in the project, or the path itself if it has none."""
        if not self._root or not os.path.isabs(path):
            return path
        real = os.path.realpath(path)
        twin = self._copy + real[len(self._root) :]
        is_original = (real + "/").startswith(self._root + "/")
        # A virtual environment in the project is a link in the copy, and a store is missing there.
        return (
            twin
            if is_original and os.path.exists(twin) and os.path.realpath(twin) != real
            else path
        )

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in self._asking or not (self._root or name in self._actions):
            return None
        self._asking.add(name)
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            self._asking.discard(name)
        origin = spec.origin if spec and spec.origin and spec.has_location else ""
        if spec and origin.startswith(self._root) and (twin := self.in_the_copy(origin)) != origin:
            # An editable install has found it in the project itself.
            inside = [*map(self.in_the_copy, spec.submodule_search_locations or ())] or None
            spec = importlib.util.spec_from_file_location(
                name, twin, submodule_search_locations=inside
            )
        if spec and spec.loader and name in self._actions:
            self._act_after(spec.loader, name)
        return spec

    def _act_after(self, loader: Any, name: str) -> None:
        execute = loader.exec_module

        def execute_and_act(module: Any) -> None:
            execute(module)
            for action in self._actions.pop(name, ()) if module.__name__ == name else ():
                action(module)

        loader.exec_module = execute_and_act


def install(settings: dict[str, Any]) -> ImportHooks:
    hooks = ImportHooks(settings["root"], settings["root_copy"])
    sys.path[:] = map(hooks.in_the_copy, sys.path)
    sys.meta_path.insert(0, hooks)
    return hooks
