"""Following the symbolic links in a path, as the kernel would."""

from __future__ import annotations

import os
from collections.abc import Callable

_MOST_LINKS = 40  # the kernel gives up there too


class Resolver:
    """Turns absolute paths into real ones, and remembers the folders on the way."""

    def __init__(self, on_link: Callable[[str, str], object]) -> None:
        """`on_link` is called with each link that is followed, and with its target."""
        self._on_link = on_link
        self._folders = {"": ""}

    def forget(self) -> None:
        self._folders = {"": ""}

    def resolve(self, path: str, follow: bool = True) -> str:
        """Return the real path. Without `follow`, a link at its very end is left as it is."""
        return self._resolve(path, follow, 0) or "/"

    def _resolve(self, path: str, follow: bool, links: int) -> str:
        folder, _, name = path.rpartition("/")
        if folder not in self._folders:
            self._folders[folder] = self._resolve(folder, True, links)
        folder = self._folders[folder]
        if name in ("", "."):
            return folder
        if name == "..":
            return folder.rpartition("/")[0]
        real = f"{folder}/{name}"
        if not follow or links > _MOST_LINKS:
            return real
        try:
            target = os.readlink(real)
        except OSError:
            return real
        self._on_link(real, target)
        return self._resolve(os.path.join(folder + "/", target), True, links + 1)


def real_path(path: str, follow: bool = True) -> str:
    """Return where an absolute path leads at this moment."""
    return Resolver(lambda link, target: None).resolve(path, follow)
