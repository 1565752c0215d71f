"""Watching one attempt at a command, to learn what it read and whether it harmed an original.

inotify sees what any program does to the run's copy and to the linked originals. Python's audit
hook adds the files outside them, and those that were looked for in vain.
"""

import json
import os
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import suppress
from pathlib import Path

from gensweep.trainables.loading.fingerprints import ABSENT, LISTING, PRESENT, TREE
from gensweep.trainables.loading.project import Project
from gensweep.trainables.runtime.commands.inotify import (
    ACCESS,
    CHANGES,
    CLOSE_NOWRITE,
    MODIFY,
    OPEN,
    Inotify,
)
from gensweep.trainables.runtime.commands.workspace import Workspace
from gensweep.trainables.runtime.failures import UnsafeRunError
from gensweep.trainables.runtime.outside_reads import OutsideReads, is_under
from gensweep.trainables.runtime.run_files import WATCH_LOG

_DECOY = "/"  # no entry of a project has this key


class Watch:
    """Begins to watch when it is built, which must be after the copy is made."""

    def __init__(self, project: Project, workspace: Workspace, folder: Path) -> None:
        self._project, self._workspace, self._copy = project, workspace, str(workspace.top)
        self.log = folder / WATCH_LOG
        self.log.write_bytes(b"")
        self._offset = 0
        self._read: set[str] = set()  # these sets all hold keys of the project's entries
        self._probed: set[str] = set()
        self._listed: set[str] = set()
        self._modified: set[str] = set()
        self._replaced: set[str] = set()
        self._read_after_a_write: set[str] = set()
        self._modified_again: set[str] = set()
        self._written: set[str] = set()  # by Python
        self._is_open: set[str] = set()
        self._listings = Counter[str]()  # by any program, less those of Python's importer
        self._walks = 0  # by gensweep itself, each of which lists every folder
        self._changed_original: str | None = None
        self._outside = OutsideReads([str(folder), *workspace.shared], self._name_outside)
        self._known: dict[str, str] = {}
        self.events_elsewhere: set[str] = set()
        """TensorBoard's files that it has written outside the run's folder."""
        self._inotify = Inotify(self._hear)
        # It lies beside the copy, so only a walk from outside lists it: `du`, a backup, an editor.
        self._decoy = folder / "decoy"
        self._decoy.mkdir(exist_ok=True)
        self._inotify.watch(str(self._decoy), OPEN | ACCESS, _DECOY)
        for key in workspace.staged:
            entry, path = project.entries[key], f"{self._copy}/{key}"
            if entry.kind == "file":
                self._inotify.watch(path, ACCESS | CLOSE_NOWRITE | MODIFY, key)
            elif entry.kind == "folder":
                self._inotify.watch(path, OPEN | ACCESS, key)
            elif entry.kind == "link" and project.is_inside(key):
                for original in project.subfolders.get(key, [entry.source]):
                    self._inotify.watch(original, ACCESS | CLOSE_NOWRITE | CHANGES, key)

    def close(self) -> None:
        self._inotify.close()
        self.log.unlink(missing_ok=True)
        with suppress(OSError):
            self._decoy.rmdir()

    def follow(self) -> None:
        """Take in what has happened. Raises if the run has reached for one of the user's files."""
        self._inotify.catch_up()
        with self.log.open("rb") as log:
            log.seek(self._offset)
            lines = log.read().rpartition(b"\n")[0].splitlines()
        self._offset += sum(len(line) + 1 for line in lines)
        for line in lines:
            self._note(*json.loads(line))
        if self._changed_original:
            raise UnsafeRunError(
                f"{self._changed_original} was changed while a run had a link to it, since it is "
                "too large to copy. If the script writes there, name its folder under `shared`, "
                'or give each run an empty one, as in `inputs: ["!checkpoints"]`.'
            )

    def reads(self) -> dict[str, str]:
        """Return the fingerprint of all that the attempt has read so far."""
        self.follow()
        project, found = self._project, dict[str, str]()
        for key in sorted(self._probed):
            if not _is_incidental(key) and project.entries[project.holder_of(key)].kind in (
                "file",
                "folder",
            ):
                entry = project.entries.get(key)
                if entry is None or entry.kind == "file":
                    found[project.name_of(key)] = PRESENT if entry else ABSENT
        for key, ending in sorted(self._used()):
            if not _is_incidental(key):
                if (name := project.name_of(key) + ending) not in self._known:
                    self._known[name] = project.fingerprint(name)
                found[name] = self._known[name]
        return found

    def final_reads(self) -> tuple[dict[str, str], dict[str, str]]:
        """Return all that it read, the files outside its copy included, and its libraries."""
        return self.reads() | self._outside.reads(), self._outside.libraries()

    def remarks(self) -> Iterator[str]:
        if not self._inotify.is_complete:
            yield (
                "the files that a run reads cannot be watched here (it takes Linux, and enough "
                "fs.inotify.max_user_watches), so every file in the project counts as read."
            )
        for key in sorted(self._read - {key for key in self._read if _is_incidental(key)}):
            if self._workspace.is_rewritten(key):
                name = self._project.name_of(key)
                yield (
                    f"the script read {name} from your project, and then rewrote its copy. If a "
                    "run by hand left that file, every run has resumed from it, and their results "
                    f'are wrong: hide it with `inputs: ["!{name}"]`, and add --restart.'
                )

    def _used(self) -> Iterator[tuple[str, str]]:
        """Yield each key that was read, with the ending of its name."""
        project = self._project
        read = self._read | {key for key in self._read_after_a_write if self._kept_content(key)}
        if not self._inotify.is_complete:
            read |= {
                k
                for k, e in project.entries.items()
                if e.kind in ("file", "link") and project.is_inside(k)
            }
        yield from ((key, TREE if key in project.subfolders else "") for key in read)
        walks = max(self._walks, self._whole_walks())
        listed = {key for key, count in self._listings.items() if count > walks and key != _DECOY}
        yield from ((key, LISTING) for key in listed | self._listed)

    def _whole_walks(self) -> int:
        """Return how often a program has come from outside and listed every folder of the copy."""
        if not self._listings[_DECOY]:
            return 0
        folders = (k for k in self._workspace.staged if self._project.entries[k].kind == "folder")
        left = (key for key in folders if Path(self._copy, key).is_dir())
        return min(self._listings[key] for key in (_DECOY, *left))

    def _kept_content(self, key: str) -> bool:
        """Return whether a file that was first written and then read still held the original."""
        if key in self._replaced:
            return False
        original = self._project.content(key)
        with suppress(OSError):
            if key in self._modified_again or len(now := Path(self._copy, key).read_bytes()) == len(
                original
            ):
                return True
            return now.startswith(original)
        return True

    def _hear(self, key: Hashable, mask: int, name: str) -> bool:
        assert isinstance(key, str)
        kind = "folder" if key == _DECOY else self._project.entries[key].kind
        if kind == "folder":
            if not name and mask & OPEN:
                self._is_open.add(key)
            elif not name and mask & ACCESS and key in self._is_open:
                self._is_open.discard(key)
                self._listings[key] += 1
        elif kind == "link":
            if mask & CHANGES and "__pycache__" not in name:
                self._changed_original = str(Path(self._project.entries[key].source, name))
            elif mask & (ACCESS | CLOSE_NOWRITE):
                self._read.add(key)
        elif mask & MODIFY:
            (self._modified_again if key in self._read_after_a_write else self._modified).add(key)
        elif mask & (ACCESS | CLOSE_NOWRITE):
            (self._read_after_a_write if key in self._modified else self._read).add(key)
            return key in self._modified
        return True

    def _note(self, kind: str, path: str, stamp: tuple[int, int] | None = None) -> None:
        if kind == "walk":
            self._walks += 1
            return
        if kind == "refused":
            raise UnsafeRunError(
                f"The script tried to change {path}, which is your own and not the run's copy. It "
                "is unharmed. Use a path relative to the script, and each run keeps its own file; "
                "or name the folder under `shared`, if all runs may write to it."
            )
        if not is_under(path, [self._copy]):
            self._outside.note(kind, path, stamp)
            is_written = kind in ("write", "replace") and not is_under(path, [str(self.log.parent)])
            if is_written and "tfevents" in Path(path).name:
                self.events_elsewhere.add(path)
            return
        project, key = self._project, os.path.relpath(path, self._copy)
        holder = project.entries[held := project.holder_of(key)]
        if holder.kind == "link" and held in self._workspace.staged:
            self._note_through_a_link(kind, key, held, stamp)
        elif kind == "import":
            self._listings[key] -= 1
        elif kind == "list" and key == held and holder.kind == "folder":
            self._listed.add(key)
        elif kind in ("write", "replace"):
            if key not in self._written and kind == "replace":
                self._replaced.add(key)
            self._written.add(key)
        elif (kind == "probe" or (kind == "read" and not stamp)) and key not in self._written:
            self._probed.add(key)

    def _note_through_a_link(
        self, kind: str, key: str, link: str, stamp: tuple[int, int] | None
    ) -> None:
        project = self._project
        if (
            kind in ("read", "list", "probe")
            and not Path(self._copy, link).exists()
            and link not in self._written
        ):
            name = project.name_of(link)
            if not project.home.exists():
                raise UnsafeRunError(
                    f"The script needs {name}, which was not sent to the cluster. Name it under "
                    "`inputs`, or put it on every node at the same path."
                )
        elif kind in ("write", "replace") and key == link:
            self._written.add(key)
        elif project.is_inside(link) and kind in ("read", "list") and link not in self._written:
            self._read.add(link)
        elif not project.is_inside(link):
            self._outside.note(kind, str(project.top / key), stamp)

    def _name_outside(self, path: str) -> str:
        """Return a relative name for what the copy only links to, so that a project can move."""
        project = self._project
        if not is_under(path, [str(project.top)]):
            return path
        key = os.path.relpath(path, project.top)
        is_linked = project.entries[project.holder_of(key)].kind == "link"
        return project.name_of(key) if is_linked and project.top != Path("/") else path


def _is_incidental(key: str) -> bool:
    return not {".git", "__pycache__"}.isdisjoint(key.split("/"))
