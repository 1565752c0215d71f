"""What lies in a run's folder besides gensweep's own files, and which of it travels.

files/      `{dir}`: the task's own
work/       the run's copy of the project; what it made there moves out when it finishes
made/       where that goes if the task has no `{dir}`
layer.json  where it all came from; see `layers.py`
"""

import json
import os
import shutil
import stat
from collections.abc import Container
from contextlib import suppress
from pathlib import Path, PurePosixPath

FILES_FOLDER, WORK_FOLDER, MADE_FOLDER = "files", "work", "made"
STAGED_FILE = ".staged.jsonl"  # lists what work/ was given from the project
OUTPUT_FILE = "output.txt"
LAYER_FILE = "layer.json"
LOCK_FILE = ".lock"

Staged = dict[str, list[int] | None]  # by name: a copy's size and time, or None for a link
BEING_COPIED = [0, -1]  # in place of those, so that half a copy never passes for the run's own file


def users_folder(folder: Path) -> Path:
    """`{dir}` if the run had one, and else the folder with its weights, samples and output."""
    return folder / FILES_FOLDER if (folder / FILES_FOLDER).is_dir() else folder


def list_files(folder: Path, *, with_work: bool = True) -> dict[str, os.stat_result]:
    """Return the run's files by their paths from `folder`.

    Links, half-written files and unchanged copies from the project are not among them.
    """
    staged, found = staged_files(folder), {}
    for place, folders, names in os.walk(folder):
        if not with_work and Path(place) == folder:
            folders[:] = {*folders} - {WORK_FOLDER}
        for path in (Path(place, name) for name in names):
            name = path.relative_to(folder).as_posix()
            if name.startswith(".") or _is_partial(path):
                continue
            with suppress(FileNotFoundError):  # the run may still be writing
                details = path.lstat()
                if stat.S_ISREG(details.st_mode) and not is_as_staged(name, details, staged):
                    found[name] = details
    return found


def entries_in(folder: str) -> list[os.DirEntry[str]]:
    """Return what a folder holds, and nothing for a path that is no folder."""
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _is_partial(path: Path) -> bool:
    return path.name.startswith(".") and path.suffix == ".partial"


def within(
    folder: Path, limit: float, leave_out: Container[str] = ()
) -> tuple[list[str], list[str]]:
    """The files that fit in `limit` bytes, smallest first, and those that do not.

    gensweep's own always fit.
    """
    files = list_files(folder)
    fitting: list[str] = []
    too_large: list[str] = []
    for name in sorted(files, key=lambda name: files[name].st_size):
        if name not in leave_out:
            limit -= files[name].st_size if "/" in name else 0
            (too_large if "/" in name and limit < 0 else fitting).append(name)
    return fitting, too_large


def read_within(folder: Path, limit: int, leave_out: Container[str] = ()) -> dict[str, bytes]:
    """Return a run's files by their names, with the task's own up to `limit` bytes."""
    files = {}
    for name in within(folder, limit, leave_out)[0]:
        with suppress(FileNotFoundError):  # a checkpoint goes when its run ends
            files[name] = (folder / name).read_bytes()
    return files


def place_in(folder: Path, name: str) -> Path:
    """For a name that came from another machine. It cannot lead out of `folder`."""
    parts = [part for part in PurePosixPath(name).parts if part.strip("/") not in ("", "..")]
    return folder.joinpath(*parts)


def note_staged_files(folder: Path, staged: Staged) -> None:
    with (folder / STAGED_FILE).open("a") as file:
        file.write(json.dumps(staged) + "\n")


def staged_size(folder: Path) -> int:
    """Return about how many bytes `remove_staged_files` would free."""
    sizes = (stamp[0] for stamp in staged_files(folder).values() if stamp)
    return sum(sizes) + (folder / STAGED_FILE).stat().st_size


def remove_staged_files(folder: Path) -> None:
    """Leave in work/ only what the run made or rewrote."""
    _remove_staged(str(folder / WORK_FOLDER), WORK_FOLDER, staged_files(folder))
    (folder / STAGED_FILE).unlink(missing_ok=True)


def _remove_staged(path: str, name: str, staged: Staged) -> None:
    with suppress(OSError):  # it is missing, or not empty in the end
        for item in list(os.scandir(path)):
            inner = f"{name}/{item.name}"
            if not item.is_dir(follow_symlinks=False):
                if inner in staged and (
                    item.is_symlink() or is_as_staged(inner, item.stat(), staged)
                ):
                    os.unlink(item.path)  # noqa: PTH108
            elif item.name == "__pycache__":
                shutil.rmtree(item.path, ignore_errors=True)
            else:
                _remove_staged(item.path, inner, staged)
        os.rmdir(path)  # noqa: PTH106


def staged_files(folder: Path) -> Staged:
    staged: Staged = {}
    with suppress(OSError):
        for line in (folder / STAGED_FILE).read_bytes().splitlines():
            with suppress(ValueError):  # a kill may have cut it short
                staged |= json.loads(line)
    return staged


def is_as_staged(name: str, found: os.stat_result, staged: Staged) -> bool:
    if name not in staged:
        return False
    return staged[name] in (BEING_COPIED, [found.st_size, found.st_mtime_ns])


def start_afresh(folder: Path) -> None:
    """Throw away all that earlier attempts left."""
    for path in folder.glob("*"):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        elif path.name != LOCK_FILE:
            path.unlink(missing_ok=True)
