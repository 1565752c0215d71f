"""The name under which a path stands in a run's reads, and which paths do not stand there."""

import os
import re
from collections.abc import Iterable
from typing import Any

from gensweep.trainables.observing.fingerprints import LIBRARY, LINK, VARIABLE, WORKING_DIRECTORY
from gensweep.trainables.observing.places import Places, is_under, prefixes
from gensweep.trainables.project.overlay import Overlay
from gensweep.trainables.project.scan import Entry
from gensweep.trainables.project.snapshot import Project

# The bookkeeping of git, Python and the loggers.
_NO_INPUT = re.compile(
    r"(^|/)(\.git|__pycache__|node_modules|mlflow\.db[^/]*|mlruns/(\d+|models)/meta\.yaml)(/|$)"
    r"|(^|/)wandb/(settings|latest-run|debug[^/]*\.log)$"
)
# Here a file counts if it is read, but not for being looked for or listed.
_ONLY_IF_READ = re.compile(
    r"(^|/)(wandb|mlruns|lightning_logs|glibc-hwcaps)(/|$)|\.lock$|/__init__(\.[^/]*)?\.(so|pyc)$"
    r"|/lib/python[\d.]+(zip$|/)"
)


def is_bookkeeping(path: str) -> bool:
    return bool(_NO_INPUT.search(path))


class Names:
    """Names the files of the project and its neighbours by relative paths, so that it can move."""

    def __init__(
        self, project: Project, overlay: Overlay, settings: dict[str, Any], covered: Iterable[str]
    ) -> None:
        """`covered` are the user's paths whose content is part of the run's key already."""
        self._project, self.places = project, Places(settings)
        self._overlay, self._work = overlay, settings["work"] + "/"
        self._covered = prefixes([*covered, *settings["inherited"]])
        self._downloads = prefixes(settings["downloads"])
        self._searched = prefixes(settings["searched"])

    def original_of(self, path: str) -> str:
        return self.places.original_of(path) or path

    def name_of(self, path: str) -> str:
        if not (self.places.is_in_copy(path) or self._is_behind_a_link(path)):
            return path
        name = self._project.name_of(self.original_of(path))
        is_mistakable = name.startswith((VARIABLE, LIBRARY, LINK)) or name == WORKING_DIRECTORY
        return f"./{name}" if is_mistakable else name

    def as_typed(self, path: str) -> str:
        """Return a path as a sweep file would name it."""
        original = self.original_of(path)
        found = self._project.locate(original)
        if self.places.is_in_copy(path) or (found and found[0].is_inside(found[1])):
            return os.path.relpath(original, self._project.home)
        return path

    def holder_of(self, path: str) -> Entry | None:
        """Return the entry of the snapshot that has a path, or that is the nearest above it."""
        found = self._project.locate(self.original_of(path))
        return found[0].holder_of(found[1]) if found else None

    def is_input(self, path: str) -> bool:
        if path.startswith(self._work) and self._overlay.provides(path.removeprefix(self._work)):
            return False  # the earlier stages are part of the run's key
        original = self.original_of(path)
        return not (is_under(original, self._covered) or is_bookkeeping(original))

    def counts_unread(self, path: str) -> bool:
        """Return whether it counts that a path was looked for, or listed."""
        if self.is_download(path) or is_under(path, self._searched):
            return False
        return not _ONLY_IF_READ.search(self.name_of(path))

    def is_download(self, path: str) -> bool:
        return is_under(path, self._downloads) and not self.places.is_in_copy(path)

    def _is_behind_a_link(self, path: str) -> bool:
        found = self._project.locate(path)
        if found is None:
            return False
        tree, key = found
        if tree.top == tree.top.parent and not tree.is_inside(key):  # then every path would be
            return False
        return tree.holder_of(key).kind in ("link", "shared")
