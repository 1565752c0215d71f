"""What a new run would find under each of the names in an earlier run's reads."""

from collections.abc import Mapping
from pathlib import Path

from gensweep.trainables.observing import fingerprints
from gensweep.trainables.observing.fingerprints import (
    FILES,
    LIBRARY,
    LINK,
    LISTING,
    OWN,
    SALTED,
    TREE,
    VARIABLE,
    WORKING_DIRECTORY,
    Reads,
)
from gensweep.trainables.observing.libraries import Libraries
from gensweep.trainables.observing.notes import ABSENT, FOLDER, PRESENT, SIZE
from gensweep.trainables.observing.reads import stat_of, state_of
from gensweep.trainables.project.private import is_private
from gensweep.trainables.project.run_files import entries_in
from gensweep.trainables.project.snapshot import Project
from gensweep.trainables.project.tree import Tree

_LARGEST_CODE = 1_000_000


class Inputs:
    """Answers from the snapshot where that has a name, and else from the disk, once for each."""

    def __init__(self, project: Project, variables: Mapping[str, str]) -> None:
        self._project, self._variables = project, variables
        self.libraries = Libraries(variables)
        self._known: dict[str, str] = {}

    def changed(self, reads: Reads) -> list[str]:
        """Return the names under which a new run would find something else."""
        return [
            name
            for name, then in reads.items()
            if then != OWN and not fingerprints.agree(then, self.fingerprint(name, then))
        ]

    def fingerprint(self, name: str, like: str = "") -> str:
        """Return today's fingerprint of a name, in the same form as the earlier one, `like`."""
        if name.startswith(VARIABLE):
            salt = like.split()[1] if like.startswith(SALTED) else "0"
            return fingerprints.of_variable(self._variables.get(name.removeprefix(VARIABLE)), salt)
        if name.startswith(LIBRARY):
            return self.libraries.version(name.removeprefix(LIBRARY)) or ABSENT
        if name.startswith(LINK):
            return self._target_of(name.removeprefix(LINK))
        if name == WORKING_DIRECTORY:
            return self._project.name_of(str(self._project.home))
        if like and not fingerprints.is_of_content(like):
            return self._look(name, sees_size=like.startswith(SIZE))
        if name not in self._known:
            self._known[name] = self._content(name)
        return self._known[name]

    def text_of(self, name: str) -> bytes | None:
        """Return a small file of code or a folder's listing, to show how it changed.

        A private file is never shown.
        """
        path, copied = Path(self._project.path_of(name)), self.in_snapshot(name)
        if name.endswith(LISTING):
            on_disk = (entry.name for entry in entries_in(str(path)))
            text = fingerprints.listing_text(copied[0].names_in(copied[1]) if copied else on_disk)
            return text if len(text) <= _LARGEST_CODE else None
        if not fingerprints.is_code(name) or not path.is_file() or is_private(path):
            return None
        if path.stat().st_size > _LARGEST_CODE:
            return None
        if copied is None:
            return path.read_bytes()
        tree, key = copied
        return tree.content(key) if key in tree.entries else None

    def in_snapshot(self, name: str) -> tuple[Tree, str] | None:
        """Return the tree and the key of a name, unless runs find it on the disk."""
        if name.startswith(("/", VARIABLE, LIBRARY)):
            return None
        found = self._project.locate(self._project.path_of(name))
        return found if found and found[0].is_copied(found[1]) else None

    def _look(self, name: str, *, sees_size: bool) -> str:
        copied = self.in_snapshot(name)
        if copied is None:
            return state_of(stat_of(self._project.path_of(name)), sees_size)
        entry = copied[0].entries.get(copied[1])
        if entry is None:
            return ABSENT
        if entry.kind != "file":
            return FOLDER
        return f"{SIZE}{entry.size}" if sees_size else PRESENT

    def _content(self, name: str) -> str:
        copied, path = self.in_snapshot(name), Path(self._project.path_of(name))
        for ending in (TREE, FILES):
            if name.endswith(ending):
                return fingerprints.of_folder_on_disk(path.parent, ending)
        if copied is None:
            if name.endswith(LISTING):
                return fingerprints.of_folder_on_disk(path, LISTING)
            return fingerprints.of_file_on_disk(path)
        tree, key = copied
        if name.endswith(LISTING):
            return fingerprints.of_listing(tree.names_in(key))
        entry = tree.entries.get(key)
        if entry is None or entry.kind != "file":
            return self._look(name, sees_size=False)
        if entry.size > fingerprints.LARGEST_HASHED:
            return fingerprints.of_large_file(entry.size, entry.modified_ns)
        return fingerprints.of_content(name, tree.content(key))

    def _target_of(self, name: str) -> str:
        path = self._project.path_of(name)
        found = None if name.startswith("/") else self._project.locate(path)
        entry = found[0].entries.get(found[1]) if found else None
        if entry and entry.kind == "alias":
            return f"to {entry.source}"
        return f"to {Path(path).readlink()}" if Path(path).is_symlink() else ABSENT
