"""Which of a user's files are private, so that a store keeps and shows none of their text."""

import os
import stat
import subprocess
from collections.abc import Collection
from pathlib import Path

from gensweep.trainables.project.scan import project_root

_GIT_SECONDS = 30


def is_private(path: Path) -> bool:
    """Return whether other users may not read a file, or git ignores it."""
    return bool(private_among([str(path)], project_root(path.parent)))


def private_among(paths: Collection[str], root: Path) -> set[str]:
    """Return the private ones among the files of the project at `root`."""
    closed = {path for path in paths if _is_closed(Path(path), root)}
    return closed | _ignored_by_git([path for path in paths if path not in closed], root)


def _is_closed(path: Path, root: Path) -> bool:
    folders = [folder for folder in path.parents if not root.is_relative_to(folder)]
    try:
        is_readable = path.stat().st_mode & stat.S_IROTH
        return not (is_readable and all(f.stat().st_mode & stat.S_IXOTH for f in folders))
    except OSError:
        return True


def _ignored_by_git(paths: Collection[str], root: Path) -> set[str]:
    inside = [path for path in paths if Path(path).is_relative_to(root)]
    if not inside or not (root / ".git").exists():
        return set()
    # git refuses a path that leads through a link, so it is asked about the link.
    asked = {path: _first_link(Path(path), root) for path in inside}
    try:
        answer = subprocess.run(
            ["git", "-C", str(root), "check-ignore", "--no-index", "--stdin", "-z"],
            input=b"\0".join(map(os.fsencode, asked.values())),
            capture_output=True,
            timeout=_GIT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return set(inside)
    if answer.returncode > 1:  # git cannot say, so any of them may be
        return set(inside)
    ignored = set(os.fsdecode(answer.stdout).split("\0"))
    return {path for path in inside if asked[path] in ignored}


def _first_link(path: Path, root: Path) -> str:
    folders = (f for f in reversed(path.parents) if not root.is_relative_to(f) and f.is_symlink())
    return str(next(folders, path))
