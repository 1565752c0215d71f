"""The git commit that a user's code is at."""

import subprocess
from pathlib import Path

_SECONDS = 120


def commit_of(folder: Path) -> str | None:
    """As in `1a2b3c4d5e6f, with edits`. None outside a repository, or without git."""

    def git(*words: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(folder), *words]
        return subprocess.run(
            command, capture_output=True, text=True, timeout=_SECONDS, check=True
        ).stdout.strip()

    try:
        commit = git("rev-parse", "--short=12", "HEAD")
        edits = git("status", "--porcelain", "--untracked-files=no")
    except (OSError, subprocess.SubprocessError):
        return None
    return f"{commit}, with edits" if edits else commit
