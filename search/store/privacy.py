"""Keeping a store to its owner, and out of git."""

from pathlib import Path

from gensweep.data.cache import STORE_DATABASE
from gensweep.data.files import PARTIAL_FILES

_FOLDERS = ("runs", "code", "logs", "reports", "slurm", "mlflow-artifacts")
_OTHER_FOLDERS = ("locks", "cache", "parcels")
_DATABASES = (STORE_DATABASE, "mlflow.db")  # their journals have names that begin alike


def make_private(folder: Path) -> None:
    """Let only its owner into a new store. A folder that holds other things too keeps its mode."""
    if _holds_only_a_store(folder):
        folder.chmod(0o700)
        return
    for name in _FOLDERS:
        (folder / name).mkdir(mode=0o700, exist_ok=True)


def hide_from_git(folder: Path) -> None:
    if _holds_only_a_store(folder) and not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text("*\n")


def _holds_only_a_store(folder: Path) -> bool:
    return all(
        path.name in (*_FOLDERS, *_OTHER_FOLDERS, ".gitignore")
        or path.name.startswith(_DATABASES)
        or path.match(PARTIAL_FILES)
        for path in folder.iterdir()
    )
