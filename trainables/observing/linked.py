"""Giving a run its own copy of a linked original, just before it first writes there."""

from __future__ import annotations

import os
from typing import Any

from .notes import Log, append_line
from .places import Places
from .resolving import Resolver


class LinkedOriginals:
    """The links by which a run's copy reaches the files and folders that are too large to copy."""

    def __init__(self, settings: dict[str, Any], places: Places) -> None:
        self._places = places
        self._log = Log(settings)
        self._runs_own: set[str] = set()  # the targets of the links that the run has made
        self._run: str = settings["run"]
        self._staged_file: str = settings["staged"]

    def is_ours(self, link: str, target: str) -> bool:
        """Return whether gensweep made a link, and not the user or the run."""
        original = self._places.original_of(link)
        if original is None or not target.startswith("/"):
            return False
        if target == original:
            return True
        # One of ours that the run has moved still leads to an original.
        self._runs_own.update(t for event, _, t in self._log.new_events() if event == "linked")
        return target not in self._runs_own

    def detach(self, path: str, follow: bool, keeps_content: bool) -> None:
        """Replace the links on the way to a path, until it no longer leads to an original."""
        while True:
            link = self._first_link(path, follow)
            if link is None:
                return
            original = os.readlink(link)
            if os.path.isdir(original):
                self._replace_folder(link, original)
            else:
                self._replace_file(link, original, keeps_content)

    def _first_link(self, path: str, follow: bool) -> str | None:
        links: list[tuple[str, str]] = []
        Resolver(lambda link, target: links.append((link, target))).resolve(path, follow)
        for link, target in links:
            if self.is_ours(link, target) and not self._places.is_open(os.path.realpath(target)):
                return link
        return None

    def _replace_folder(self, link: str, original: str) -> None:
        """Put a folder of links in the place of a link to a folder."""
        names = os.listdir(original)
        self._note_staged({f"{link}/{name}": None for name in names})
        os.unlink(link)
        os.mkdir(link, os.stat(original).st_mode & 0o777 | 0o700)
        for name in names:
            os.symlink(f"{original}/{name}", f"{link}/{name}")

    def _replace_file(self, link: str, original: str, keeps_content: bool) -> None:
        import shutil  # slow to import, and seldom needed

        if not os.path.isfile(original):
            os.unlink(link)
            return
        partial = os.path.join(os.path.dirname(link), f".{os.getpid()}.partial")
        os.close(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600))
        if keeps_content:
            shutil.copyfile(original, partial)
        shutil.copystat(original, partial)
        found = os.stat(original)
        self._note_staged({link: [found.st_size, found.st_mtime_ns]})
        os.replace(partial, link)

    def _note_staged(self, staged: dict[str, Any]) -> None:
        start = len(self._run) + 1
        append_line(self._staged_file, {path[start:]: stamp for path, stamp in staged.items()})
