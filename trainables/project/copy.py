"""A run's own copy of the project, in which it works."""

import os
import re
import shutil
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from gensweep.trainables.project import run_files
from gensweep.trainables.project.layers import STAGES_FOLDER, Comparison, key_of, read_layer
from gensweep.trainables.project.overlay import Overlay
from gensweep.trainables.project.run_files import FILES_FOLDER, LAYER_FILE, WORK_FOLDER
from gensweep.trainables.project.scan import Entries, Entry
from gensweep.trainables.project.snapshot import Project
from gensweep.trainables.project.tree import Tree

_CHUNK_BYTES = 1 << 24


class Copy:
    """Lies in a run's folder. What an earlier attempt made or rewrote there stays as it is."""

    def __init__(
        self,
        project: Project,
        folder: Path,
        earlier_stages: Sequence[Path] = (),
        *,
        copies_all: bool = False,
    ) -> None:
        """With `copies_all`, none of the files in the earlier stages' folders is only linked."""
        self._project, self._folder, self.earlier_stages = project, folder, earlier_stages
        self.work = folder / WORK_FOLDER
        self.tops = {
            tree: self.work / f".tree-{number}" if number else self.work
            for number, tree in enumerate(project.trees)
        }
        """Where the top of each tree lies in the copy."""
        self.home = Path(self.twin_of(str(project.home)))
        self._home_key = self.home.relative_to(self.work).as_posix()
        self.overlay = Overlay(
            project.trees[0].entries, self._home_key, earlier_stages, copies_all=copies_all
        )

    def dir_of_stage(self, position: int) -> Path:
        """Return where the copy has an earlier stage's `{dir}`."""
        return self.work / STAGES_FOLDER / str(position)

    def twin_of(self, path: str) -> str:
        """Return the place in the copy of one of the user's paths, or else the path itself."""
        found = self._project.locate(path)
        return str(self.tops[found[0]] / found[1]) if found else path

    def build(self, inputs: Mapping[str, str]) -> None:
        """Make the copy. `inputs` says where each of the sweep's lies on this machine."""
        run_files.remove_staged_files(self._folder)
        is_fresh = not self.work.exists()
        self.work.mkdir(0o700, exist_ok=True)
        for tree, top in self.tops.items():
            entries = self.overlay.entries if top == self.work else tree.entries
            self._build_tree(tree, entries, str(top), is_fresh=is_fresh)
        self.home.mkdir(parents=True, exist_ok=True)
        for name, path in inputs.items():  # a cluster gets them apart from the project
            original = os.path.normpath(self._project.home / name)
            if self.twin_of(original) != original and not Path(original).exists():
                self._link_sent(Path(self.twin_of(original)), Path(path))

    def in_the_copy(self, text: str) -> str:
        """Return a word in which absolute paths into the project lead into the copy."""
        tree = self._project.trees[0]

        def moved(found: re.Match[str]) -> str:
            rest = Path(found[0]).relative_to(tree.root)
            first = tree.root.joinpath(*rest.parts[:1])
            entry = tree.entries.get(tree.key_of(str(first)) or "")
            has_a_twin = entry.kind != "tool" if entry else not first.exists()
            if not has_a_twin or Path(found[0]).is_relative_to(self._folder):
                return found[0]
            return str(Path(self.twin_of(str(tree.root)), rest))

        root = re.escape(str(tree.root))
        return re.sub(rf"(?<![^=:,\s'\"]){root}(/[^:,'\"]*|(?![^:,'\"]))", moved, text)

    def collect(self, place: Path) -> dict[str, str]:
        """Move what the finished run made in its working folder to `place`, if the name is free.

        Returns the new path of each file or folder that has moved.
        """
        run_files.remove_staged_files(self._folder)
        moves = dict(_move_into(self.home, place))
        run_files.remove_staged_files(self._folder)
        return moves

    def collect_a_run(self, place: Path) -> None:
        """Do as `collect`, and note what a longer run would need to put the files back."""
        run_files.remove_staged_files(self._folder)
        changes = Comparison(self._folder, self.home, {}, ())
        moves = self.collect(place)
        if not changes.is_empty:
            changes.write(moves)

    def collect_a_stage(self, place: Path) -> None:
        """Do as `collect`, and note all that the next stage would find changed."""
        changes = Comparison(self._folder, self.home, self.overlay.entries, self.earlier_stages)
        moves = self.collect(place)
        for old, new in moves.items():  # a file that it wrote may name another by its full path
            _link(Path(old), Path(new))
        changes.write(moves)

    def undo_collecting(self) -> None:
        """Put a finished run's files back where it made them, so that it can go on."""
        if not (self._folder / LAYER_FILE).exists():
            return
        for name, change in read_layer(self._folder).items():
            path, stored = self._path_of(name), run_files.place_in(self._folder, change.place)
            if change.kind in ("file", "whole folder", "folder") and path.is_symlink():
                path.unlink()
            if change.kind == "folder":
                path.mkdir(parents=True, exist_ok=True)
            elif change.kind in ("file", "whole folder") and stored.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                stored.replace(path)
            elif change.kind == "alias":
                _link(path, self._path_of(change.place))
        (self._folder / LAYER_FILE).unlink()

    def _path_of(self, name: str) -> Path:
        """Return where the run itself has something that its layer names."""
        own = f"/{len(self.earlier_stages)}"
        if f"{name}/".startswith(f"{own}/"):
            return run_files.place_in(self._folder / FILES_FOLDER, name.removeprefix(own))
        return run_files.place_in(self.work, key_of(name, self._home_key))

    def _build_tree(self, tree: Tree, wanted: Entries, top: str, *, is_fresh: bool) -> None:
        entries = dict(wanted)
        for key, entry in () if is_fresh else wanted.items():
            if os.path.lexists(f"{top}/{key}"):
                del entries[key]
                if entry.kind == "link":
                    entries |= _links_around(top, key, entry.source)
        inside = os.path.relpath(top, self._folder)
        staged: run_files.Staged = {}
        for key, entry in entries.items():
            if entry.kind in ("file", "stored"):
                staged[f"{inside}/{key}"] = [entry.size, entry.modified_ns]
            elif entry.kind not in ("folder", "emptied"):
                staged[f"{inside}/{key}"] = None
        run_files.note_staged_files(self._folder, dict.fromkeys(staged, run_files.BEING_COPIED))
        with tree.contents.open("rb") as contents:
            for key, entry in entries.items():
                # An earlier attempt may have put something in its place.
                with suppress(FileExistsError, NotADirectoryError):
                    _make(f"{top}/{key}", entry, contents.fileno())
        run_files.note_staged_files(self._folder, staged)

    def _link_sent(self, place: Path, original: Path) -> None:
        """Fill in, from an input that was sent apart, whatever the copy lacks of it."""
        if place.is_dir():
            for inner in original.iterdir():
                self._link_sent(place / inner.name, inner)
        elif not place.exists():
            for link in (place, *place.parents):
                if link.is_symlink() and not link.exists():
                    link.unlink()
            place.parent.mkdir(parents=True, exist_ok=True)
            run_files.note_staged_files(self._folder, {str(place.relative_to(self._folder)): None})
            place.symlink_to(original)


def _links_around(top: str, key: str, original: str) -> dict[str, Entry]:
    """Return the links that fill a linked folder in which an earlier attempt has written."""
    links: dict[str, Entry] = {}
    if Path(top, key).is_symlink() or not (Path(top, key).is_dir() and Path(original).is_dir()):
        return links
    for inner in Path(original).iterdir():
        if os.path.lexists(f"{top}/{key}/{inner.name}"):
            links |= _links_around(top, f"{key}/{inner.name}", str(inner))
        else:
            links[f"{key}/{inner.name}"] = Entry("link", str(inner))
    return links


def _make(path: str, entry: Entry, contents: int) -> None:
    if entry.kind in ("folder", "emptied"):
        Path(path).mkdir(stat.S_IMODE(entry.mode or 0o777) | 0o700, parents=True, exist_ok=True)
    elif entry.kind == "file":
        file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, stat.S_IMODE(entry.mode))
        try:
            done = 0
            while done < entry.size:
                size = min(entry.size - done, _CHUNK_BYTES)
                done += os.write(file, os.pread(contents, size, entry.offset + done))
            os.utime(file, ns=(entry.modified_ns, entry.modified_ns))
        finally:
            os.close(file)
    elif entry.kind == "stored":
        Path(path).touch(0o600, exist_ok=False)
        shutil.copyfile(entry.source, path)
        Path(path).chmod(stat.S_IMODE(entry.mode))
        os.utime(path, ns=(entry.modified_ns, entry.modified_ns))
    else:
        if entry.kind == "shared" and not Path(entry.source).exists():
            Path(entry.source).mkdir(parents=True, exist_ok=True)
        os.symlink(entry.source, path)  # noqa: PTH211


def _link(path: Path, target: Path) -> None:
    if not os.path.lexists(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(os.path.relpath(target, path.parent))


def _move_into(made: Path, place: Path) -> Iterator[tuple[str, str]]:
    for inner in list(made.glob("*")):
        target = place / inner.name
        if not os.path.lexists(target):
            place.mkdir(parents=True, exist_ok=True)
            shutil.move(inner, target)
            yield str(inner), str(target)
        elif inner.is_dir() and not inner.is_symlink() and target.is_dir():
            yield from _move_into(inner, target)
