"""The versions of installed libraries, read from the folders that hold them."""

import os
import site
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from pathlib import Path


class SiteFolder:
    """One site-packages folder, of any Python."""

    def __init__(self, path: str) -> None:
        self._path = path

    def version_of(self, distribution: str) -> str | None:
        found = self._metadata.get(distribution)
        return found.rpartition(".")[0].split("-")[1] if found else None

    def providers_of(self, module: str) -> list[str]:
        """Return the distributions that have installed a top-level module."""
        if module.lower() in self._metadata:
            return [module.lower()]
        return _contents(self._path, tuple(self._metadata.items())).providers_of(module)

    @cached_property
    def _metadata(self) -> dict[str, str]:
        try:
            names = os.listdir(self._path)  # noqa: PTH208
        except OSError:
            return {}
        found = sorted(name for name in names if name.endswith("-info") and name.count("-") > 1)
        return {name.partition("-")[0].lower(): name for name in found}


class _Contents:
    """The top-level modules of a folder's distributions, which take hundreds of files to read."""

    def __init__(self, path: str, metadata: Mapping[str, str]) -> None:
        self._path, self._metadata = path, metadata
        self.providers_of = cache(self._search_for)

    def _search_for(self, module: str) -> list[str]:
        named = [name for name, modules in self._top_levels.items() if module in modules]
        if named:
            return named
        starts = (f"\n{module}/".encode(), f"\n{module}.".encode())
        return [n for n, files in self._files.items() if any(start in files for start in starts)]

    @cached_property
    def _top_levels(self) -> dict[str, list[str]]:
        lists = {
            n: _read(f"{self._path}/{info}/top_level.txt") for n, info in self._metadata.items()
        }
        return {name: text.decode(errors="replace").split() for name, text in lists.items()}

    @cached_property
    def _files(self) -> dict[str, bytes]:
        silent = [name for name, modules in self._top_levels.items() if not modules]
        return {n: b"\n" + _read(f"{self._path}/{self._metadata[n]}/RECORD") for n in silent}


@lru_cache(maxsize=4)
def _contents(path: str, metadata: tuple[tuple[str, str], ...]) -> _Contents:
    """Return them, read once for all the runs of a process. An installation changes `metadata`."""
    return _Contents(path, dict(metadata))


def _read(path: str) -> bytes:
    with suppress(OSError):
        return Path(path).read_bytes()
    return b""


class Libraries:
    """The libraries that a run would import.

    A library is named `torch` if the usual search finds it, so that it is still checked when the
    environment moves. Otherwise its name is a path, such as `/envs/other/site-packages/torch`.
    """

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._variables = variables
        self._folders: dict[str, SiteFolder] = {}

    def version(self, name: str) -> str | None:
        folder, _, distribution = name.rpartition("/")
        place = folder or self._usual_place(distribution)
        return self._folder(place).version_of(distribution) if place else None

    def names_for(self, module_path: str) -> list[str]:
        """Return the libraries that provide a top-level module in a site-packages folder."""
        folder, _, module = module_path.rpartition("/")
        providers = self._folder(folder).providers_of(module)
        return [n if self._usual_place(n) == folder else f"{folder}/{n}" for n in providers]

    def _usual_place(self, distribution: str) -> str | None:
        found = (path for path in self._search if self._folder(path).version_of(distribution))
        return next(found, None)

    def _folder(self, path: str) -> SiteFolder:
        if path not in self._folders:
            self._folders[path] = SiteFolder(path)
        return self._folders[path]

    @cached_property
    def _search(self) -> list[str]:
        folders = self._variables.get("PYTHONPATH", "").split(os.pathsep)
        active = self._variables.get("VIRTUAL_ENV") or self._variables.get("CONDA_PREFIX")
        if active:
            folders += map(str, Path(active).glob("lib/python*/site-packages"))
        if site.ENABLE_USER_SITE:
            folders.append(site.getusersitepackages())
        folders += site.getsitepackages()
        return [os.path.realpath(folder) for folder in folders if folder.endswith("-packages")]
