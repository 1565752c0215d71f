"""Noting the environment variables that the project's own code asks for."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import Any

from ..observing.notes import Log
from ..observing.places import prefixes
from .imports import is_projects_code

_PASSING_ON = ("os", "collections.abc", "_collections_abc", "posixpath")


class VariableObserver:
    """Stands in `os.environ`'s class. What libraries ask for, such as TERM, is left out."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._log = Log(settings)
        self._project = prefixes([settings["work"], *(root for root, _ in settings["roots"])])
        self._kind: Any = type(os.environ)
        self._real = self._kind.__getitem__, self._kind.__iter__

    def start(self) -> None:
        real_get, real_iterate = self._real
        being_copied: set[str] = set()

        def iterate(environ: Any) -> Iterator[str]:
            for name in real_iterate(environ):
                being_copied.add(name)  # `{**os.environ}` gets every value, and uses none
                yield name

        def get(environ: Any, name: Any) -> Any:
            if isinstance(name, str):
                if name in being_copied:
                    being_copied.discard(name)
                elif self._is_the_projects(sys._getframe(1)):
                    self._log.note_once("variable", name)
            return real_get(environ, name)

        self._kind.__getitem__, self._kind.__iter__ = get, iterate

    def stop(self) -> None:
        self._kind.__getitem__, self._kind.__iter__ = self._real

    def _is_the_projects(self, frame: Any) -> bool:
        while frame.f_back and frame.f_globals.get("__name__") in _PASSING_ON:
            frame = frame.f_back
        return is_projects_code(frame, self._project)
