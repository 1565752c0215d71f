"""Which of the paths that a run has used are its inputs, once it has ended."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from gensweep.trainables.observing import fingerprints
from gensweep.trainables.observing.fingerprints import (
    FILES,
    IF_THERE,
    LINK,
    LISTING,
    OWN,
    TREE,
    Reads,
)
from gensweep.trainables.observing.inputs import Inputs
from gensweep.trainables.observing.naming import Names
from gensweep.trainables.observing.notes import ABSENT, FOLDER, PRESENT, SIZE
from gensweep.trainables.observing.usage import Usage, Use
from gensweep.trainables.observing.violations import without_digits

MOST_ON_DISK = 1000  # with more names than this outside the copy, full folders count as a whole
_FULL_FOLDER = 200


class Summary:
    """Gives each input's name and fingerprint."""

    def __init__(self, usage: Usage, names: Names, inputs: Inputs, known: Reads) -> None:
        """`known` has the fingerprints that were taken while the run was at work."""
        self._usage, self._names, self._inputs, self._known = usage, names, inputs, known
        self._paths = {path: use for path, use in usage.paths.items() if names.is_input(path)}
        written = [path for path, use in usage.paths.items() if use.is_own or use.is_removed]
        self._written_folders = _with_parents(written)
        self._overwritten = {names.original_of(path) for path in written}
        self._read_folders = {_parent(path) for path, use in self._paths.items() if use.read}

    def reads(self, landmarks: Iterable[str]) -> Iterator[tuple[str, str]]:
        """`landmarks` are the folders that every run passes on the way to its own files."""
        used = [path for path, use in self._paths.items() if use.read or use.is_listed]
        on_the_way = _with_parents([*landmarks, *self._usage.libraries, *map(_parent, used)])
        outputs = {without_digits(folder) for folder in self._written_folders}
        whole = self._whole_folders(_with_parents(landmarks))
        for path, use in self._paths.items():
            if _is_within(path, whole):
                continue
            yield from self._content(path, use)
            yield from self._listing_and_link(path, use)
            # A script makes its output folder if that is missing, so it matters not whether it is.
            is_output = use.found in (FOLDER, ABSENT) and without_digits(path) in outputs
            is_output_folder = is_output and (use.found == FOLDER or Path(path).is_dir())
            if not (is_output_folder or (use.found == FOLDER and path in on_the_way)):
                yield from self._look(path, use)
        for folder, ending in whole.items():
            if not _is_within(_parent(folder) + "/", whole):
                yield self._whole(folder, ending)

    def _content(self, path: str, use: Use) -> Iterator[tuple[str, str]]:
        name, places = self._names.name_of(path), self._names.places
        if use.read:
            prefix = IF_THERE if self._names.is_download(path) else ""
            yield name, self._known.get(name) or prefix + self._inputs.fingerprint(name)
        elif use.is_own and not places.is_in_copy(path) and Path(path).is_file():
            was_wanted = use.found == ABSENT and self._names.counts_unread(path)
            if places.is_open(path) and (was_wanted or use.is_read_back):
                yield name, IF_THERE + fingerprints.of_file_on_disk(Path(path))
            elif was_wanted:
                yield name, OWN

    def _look(self, path: str, use: Use) -> Iterator[tuple[str, str]]:
        if use.read or use.found is None or not self._names.counts_unread(path):
            return
        name, found = self._names.name_of(path), use.found
        is_written = use.is_own or use.is_removed or use.opened
        if found.startswith(SIZE) and (is_written or path in self._overwritten):
            found = PRESENT  # before overwriting a file, it only wanted to know whether it is there
        if self._names.places.is_in_copy(path):
            yield name, self._inputs.fingerprint(name, found)
        elif not is_written:
            yield name, found

    def _listing_and_link(self, path: str, use: Use) -> Iterator[tuple[str, str]]:
        if not (use.link_target or use.is_listed) or not self._names.counts_unread(path):
            return
        name, places = self._names.name_of(path), self._names.places
        if use.link_target:
            yield LINK + name, self._inputs.fingerprint(LINK + name)
        if not use.is_listed or (use.is_own and not places.is_in_copy(path)):
            return
        holds_its_data = places.is_open(path) and path in self._read_folders
        if places.is_in_copy(path) or not self._usage.has_written_in(path) or holds_its_data:
            listing = name.rstrip("/") + LISTING
            yield listing, self._inputs.fingerprint(listing)

    def _whole(self, folder: str, ending: str) -> tuple[str, str]:
        name = self._names.name_of(folder) + ending
        if self._usage.has_written_in(folder):  # so it counts as the run has left it
            return name, fingerprints.of_folder_on_disk(Path(folder), ending)
        return name, self._inputs.fingerprint(name)

    def _whole_folders(self, spared: set[str]) -> dict[str, str]:
        """Return the folders that count as a whole, each with the ending of its name."""
        whole = {path: FILES for path, use in self._paths.items() if use.has_many_reads}
        single = {
            path
            for path, use in self._paths.items()
            if not (self._names.places.is_in_copy(path) or use.is_own or _is_within(path, whole))
        }
        depth = max((path.count("/") for path in single), default=0)
        while len(single) > MOST_ON_DISK and depth > 1:
            groups = defaultdict(set)
            for path in single:
                groups["/".join(path.split("/")[:depth])].add(path)
            for folder, inside in groups.items():
                is_quiet = folder not in self._written_folders and folder not in spared
                if len(inside) > _FULL_FOLDER and is_quiet:
                    whole[folder] = TREE
                    single -= inside
                    single.add(folder)
            depth -= 1
        return whole


def _parent(path: str) -> str:
    return path.rpartition("/")[0]


def _with_parents(paths: Iterable[str]) -> set[str]:
    found = {"/"}
    for path in paths:
        while path and path not in found:
            found.add(path)
            path = _parent(path)
    return found


def _is_within(path: str, whole: dict[str, str]) -> bool:
    """Return whether a path is covered by a folder that counts as a whole."""
    folder = _parent(path)
    if whole.get(folder) == FILES and Path(path).is_file():
        return True
    while folder and whole:
        if whole.get(folder) == TREE:
            return True
        folder = _parent(folder)
    return False
