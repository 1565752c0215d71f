"""The user's project, as every run of one start of a sweep finds it."""

import difflib
import glob
import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from gensweep.data.errors import InputError, first_few
from gensweep.trainables.project.scan import Limits, Scan, project_root
from gensweep.trainables.project.tree import Tree

_TAKING = threading.Lock()


@dataclass(eq=False)
class Project:
    """Where a task's files lie. The snapshot is taken when it is first needed."""

    home: Path
    """The folder in which its user would run it."""
    anchor: Path
    """The folder at which the names in a run's reads start, so that a project can move."""
    code_folders: Sequence[Path] = ()
    """The folders that a function's modules are imported from."""
    hidden: Sequence[str] = ()
    """Patterns, from `home`, for the files that no run sees and the folders that are empty."""
    shared: Sequence[str] = ()
    starts_anywhere: bool = False
    """Whether `home` is just where the sweep was started, as it is for a function."""
    limits: Limits = field(default_factory=Limits)
    taken: tuple[Tree, ...] = field(default=(), repr=False)
    is_sent: bool = False
    """Whether it was taken on another machine, so that its originals may not be here."""

    @property
    def trees(self) -> tuple[Tree, ...]:
        """The snapshot around `home`, and one for each folder of code that lies outside that."""
        with _TAKING:  # a second snapshot would replace the first, and remove it under its runs
            if not self.taken:
                self.taken = tuple(map(Tree.take, self._scans()))
        return self.taken

    def _scans(self) -> list[Scan]:
        scans = [self._scan()]
        no_neighbours = replace(self.limits, entries_above=0, size_above=0)
        for folder in sorted(self.code_folders):
            if not any(folder.is_relative_to(scan.root) for scan in scans):
                shared = [path for path in self.shared_paths if not folder.is_relative_to(path)]
                scans.append(Scan(folder, folder, (), shared, no_neighbours))
        return scans

    def _scan(self) -> Scan:
        return Scan(self.home, project_root(self.home), self.hidden, self.shared, self.limits)

    def check(self) -> None:
        """Raise InputError for a hidden or shared name that can have no effect."""
        check_patterns(self.hidden, self.home)
        self._scan()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "taken": self.trees}

    @property
    def shared_paths(self) -> list[str]:
        return [os.path.normpath(self.home / Path(name).expanduser()) for name in self.shared]

    def within(self, limits: Limits) -> Self:
        """Return the project as it is now, under other limits."""
        return replace(self, limits=limits, taken=())

    def with_contents(self, files: Sequence[Path]) -> Self:
        """Return the project as it is on a machine that has each tree's contents in these files."""
        pairs = zip(self.trees, files, strict=True)
        taken = tuple(replace(tree, contents=file) for tree, file in pairs)
        return replace(self, taken=taken, is_sent=True)

    def with_trees_of(self, other: "Project") -> Self:
        roots = [tree.root for tree in self.trees]
        more = [t for t in other.trees if not any(map(t.root.is_relative_to, roots))]
        return replace(self, taken=(*self.trees, *more))

    def name_of(self, path: str) -> str:
        return os.path.relpath(path, self.anchor)

    def path_of(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.anchor, name))  # noqa: PTH118

    def locate(self, path: str) -> tuple[Tree, str] | None:
        """Return the tree that has a path, and its key there."""
        found = [(tree, key) for tree in self.trees if (key := tree.key_of(path)) is not None]
        inside = [(tree, key) for tree, key in found if tree.is_inside(key)]
        return next(iter(inside or found), None)

    def linked_names(self) -> list[str]:
        paths = (str(tree.top / key) for tree in self.trees for key in tree.linked())
        return [os.path.relpath(path, self.home) for path in paths]

    def remarks(self) -> Iterator[str]:
        """Yield what the user should hear once, before its runs start."""
        names = [name for name in self.linked_names() if not name.startswith(".")]
        if names:
            yield (
                "These are not copied for each run, so runs get links to them, and a copy only of "
                f"what they write to: {first_few(names)}."
            )

    def closing_remarks(self) -> Iterator[str]:
        """Yield what the user should hear once its runs have ended."""
        trees = () if self.is_sent else self.taken
        paths = [path for tree in trees for path in tree.edited_since()]
        if paths:
            names = [os.path.relpath(path, self.home) for path in paths]
            yield (
                f"{first_few(names)} changed in {self.home} while the sweep ran. Its runs had the "
                "copies from its start."
            )


def check_patterns(hidden: Sequence[str], home: Path) -> None:
    """Refuse a pattern that hides nothing, since a typo would leave a checkpoint in every run."""
    for pattern in hidden:
        if not pattern or "\\" in pattern:
            raise InputError(f"inputs: !{pattern} can match nothing. Write it as in !logs/old.")
        matches = glob.iglob(pattern, root_dir=home, include_hidden=True)  # noqa: PTH207
        if "*" in pattern or any(matches):
            continue
        names = [path.name for path in (home / pattern).parent.glob("*")]
        close = difflib.get_close_matches(Path(pattern).name, names, 1, 0.75)
        if close:
            raise InputError(f"inputs: !{pattern} matches nothing. Did you mean {close[0]!r}?")
