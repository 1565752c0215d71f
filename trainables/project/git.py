"""Giving a run a git directory of its own, so that its commits never reach the user's."""

import os
import re
from contextlib import suppress
from pathlib import Path

_OF_THE_REPOSITORY = ("packed-refs", "shallow", "refs", "reftable", "info/exclude")
_OF_THE_WORK_TREE = ("HEAD", "index")
_POINTS_ELSEWHERE = re.compile(rb"^\s*(worktree|bare)\s*=.*$", re.MULTILINE | re.IGNORECASE)


def own_directory(dot_git: Path) -> dict[str, Path | bytes]:
    """Return what the run's `.git` holds: by each file's name, its original or its content.

    `dot_git` is a folder, or in a worktree or submodule a file that names one. The run reads the
    user's objects as git's "alternates", and writes new ones to its own folder.
    """
    try:
        own = dot_git
        if dot_git.is_file():
            own = dot_git.parent / os.fsdecode(dot_git.read_bytes()).partition(":")[2].strip()
        common = own
        if (own / "commondir").exists():
            common = own / os.fsdecode((own / "commondir").read_bytes()).strip()
        config = _POINTS_ELSEWHERE.sub(b"", (common / "config").read_bytes())
    except OSError:  # it is no repository that git could use either
        return {}
    files: dict[str, Path | bytes] = {
        "config": config,
        "objects/info/alternates": os.fsencode((common / "objects").resolve()) + b"\n",
        "refs/.keep": b"",  # git insists on the folder
    }
    for folder, names in ((common, _OF_THE_REPOSITORY), (own, _OF_THE_WORK_TREE)):
        for name in names:
            with suppress(OSError):
                found = [folder / name, *(folder / name).rglob("*")]
                files |= {str(p.relative_to(folder)): p for p in found if p.is_file()}
    return files
