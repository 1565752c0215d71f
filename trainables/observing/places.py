"""What kind of place a path is for a run: its copy, the user's project, a library or a cache."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable
from typing import Any

_SYSTEM = re.compile(
    r"/(proc|sys|etc|s?bin|lib(32|64)?|snap|nix/store|System|Library|dev(?!/shm/)|run(?!/media/)"
    r"|usr(/local)?/(s?bin|lib(32|64|exec)?|include|share|etc|cuda[^/]*)"
    r"|var/(cache|db|spool|lib/sss)|opt/(nvidia|rocm[^/]*|homebrew))(/|$)"
)
_DEVICES = re.compile(r"/(proc|sys|dev(?!/shm/))(/|$)")
_PART_OF_AN_ENVIRONMENT = re.compile(
    r"/(bin|lib|lib64|libexec|include|share|etc|ssl|conda-meta|pyvenv\.cfg)(?=/|$)"
)
_LIBRARY = re.compile(r"(.*?/(?:site|dist)-packages/)(?:__pycache__/)?([^/.]*)")


def prefixes(folders: Iterable[str]) -> tuple[str, ...]:
    """Return folders in the form that `is_under` takes. `name*` stands for any ending."""
    return tuple(name[:-1] if name.endswith("*") else name.rstrip("/") + "/" for name in folders)


def is_under(path: str, folders: tuple[str, ...]) -> bool:
    return (path + "/").startswith(folders)


def library_of(path: str) -> tuple[str, str] | None:
    """Return the site-packages folder that holds a path, and the top-level module in it."""
    found = _LIBRARY.match(path) if "-packages/" in path else None
    return (found.group(1), found.group(2)) if found else None


def is_in_an_environment(path: str) -> bool:
    """Return whether a path belongs to an installation of Python, or to a virtual one."""
    parts = _PART_OF_AN_ENVIRONMENT.finditer(path)
    return any(_is_environment(path[: part.start()]) for part in parts)


@functools.lru_cache(maxsize=1000)
def _is_environment(folder: str) -> bool:
    if folder in ("", "/usr", "/usr/local"):
        return False
    marks = ("pyvenv.cfg", "conda-meta", "lib/pkgconfig/python3.pc")
    return any(os.path.exists(f"{folder}/{mark}") for mark in marks)


class Places:
    """Sorts real paths, in which no link is left. `run/settings.py` makes the settings."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._work = prefixes([settings["work"]])
        self._own = prefixes(settings["own"])
        self._open = prefixes([*settings["shared"], *settings["downloads"], *settings["caches"]])
        self._stages = prefixes(settings["stages"])
        self._uncounted = prefixes([*settings["caches"], *settings["uncounted"], *self._stages])
        self._inherited = prefixes(settings["inherited"])
        self._project = prefixes(settings["project"])
        self._not_project = prefixes(settings["not_project"])
        self._own_code = prefixes(settings["own_code"])
        self._trees: list[list[str]] = settings["trees"]

    def is_in_copy(self, path: str) -> bool:
        return is_under(path, self._work)

    def is_scratch(self, path: str) -> bool:
        """Return whether a path is a device or the run's own, and not in its copy."""
        if self.is_in_copy(path):
            return False
        return is_under(path, self._own) or bool(_DEVICES.match(path))

    def is_open(self, path: str) -> bool:
        """Return whether every run may write there."""
        return is_under(path, self._open) and not self.is_of_an_earlier_stage(path)

    def is_of_an_earlier_stage(self, path: str) -> bool:
        """Return whether a path lies among the stored files of a stage before this one."""
        return is_under(path, self._stages)

    def is_in_project(self, path: str) -> bool:
        """Return whether a path lies in the user's real project."""
        return is_under(path, self._project) and not is_under(path, self._not_project)

    def is_installed(self, path: str) -> bool:
        """Return whether a path belongs to an environment, or to gensweep itself."""
        return is_in_an_environment(path) or is_under(path, self._own_code)

    def counts(self, path: str) -> bool:
        """Return whether it is noted what a run finds there."""
        if self.is_in_copy(path) or is_under(path, self._inherited):
            return True
        if is_under(path, self._own) or is_under(path, self._uncounted):
            return False
        return not (_SYSTEM.match(path) or is_in_an_environment(path))

    def original_of(self, path: str) -> str | None:
        """Return the user's path for which a path in the copy stands."""
        for copy, top in reversed(self._trees):  # the further trees lie inside the first
            if is_under(path, (copy + "/",)):
                return (top.rstrip("/") + path[len(copy) :]) or "/"
        return None
