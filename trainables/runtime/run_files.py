"""What lies in a run's folder besides gensweep's own files, and which of it travels.

files/    `{dir}`: the task's own
work/     where a command runs; what it made there moves to files/ when it finishes
"""

import json
import os
import shutil
import stat
from collections.abc import Container
from contextlib import suppress
from pathlib import Path, PurePosixPath

FILES_FOLDER, WORK_FOLDER = "files", "work"
WATCH_LOG = ".watch.jsonl"  # it exists while a command is watched
_STAGED_FILE = ".lent.json"  # lists what work/ was given from the project

Staged = dict[str, list[int] | None]  # by name: a copy's size and time, or None for a link


def users_folder(folder: Path) -> Path:
    """`{dir}` if the run had one, and else the folder with its weights, samples and output."""
    return folder / FILES_FOLDER if (folder / FILES_FOLDER).is_dir() else folder


def list_files(folder: Path, *, with_work: bool = True) -> dict[str, os.stat_result]:
    """Return the run's files by their paths from `folder`.

    Links, half-written files and unchanged copies from the project are not among them. A reader
    that must not write leaves out work/ while the command runs.
    """
    if with_work and (folder / WATCH_LOG).exists():
        with suppress(OSError), (folder / WATCH_LOG).open("ab") as log:
            log.write(b'["walk", ""]\n')  # or it would pass for a listing by the command
    staged, found = _staged_files(folder), {}
    for place, folders, names in os.walk(folder):
        if not with_work and Path(place) == folder:
            folders[:] = {*folders} - {WORK_FOLDER}
        for path in (Path(place, name) for name in names):
            name = path.relative_to(folder).as_posix()
            if name[0] != "." and not _is_partial(path):
                with suppress(FileNotFoundError):  # the run may still be writing
                    if stat.S_ISREG((details := path.lstat()).st_mode) and not _is_as_staged(
                        name, details, staged
                    ):
                        found[name] = details
    return found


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


def place_in(folder: Path, name: str) -> Path:
    """For a name that came from another machine. It cannot lead out of `folder`."""
    parts = [part for part in PurePosixPath(name).parts if part.strip("/") not in ("", "..")]
    return folder.joinpath(*parts)


def record_staged_files(folder: Path, staged: Staged) -> None:
    (folder / _STAGED_FILE).write_text(json.dumps(staged))


def remove_staged_files(folder: Path) -> None:
    """Leave in work/ only what the command made or rewrote."""
    staged = _staged_files(folder)
    for place, folders, files in os.walk(folder / WORK_FOLDER, topdown=False):
        inside = os.path.relpath(place, folder)
        for name in (*folders, *files):
            with suppress(OSError):
                path = Path(place, name)
                if _is_as_staged(f"{inside}/{name}", path.lstat(), staged):
                    path.unlink()
        with suppress(OSError):  # it is not empty
            Path(place).rmdir()
    (folder / _STAGED_FILE).unlink(missing_ok=True)


def _staged_files(folder: Path) -> Staged:
    try:
        staged = json.loads((folder / _STAGED_FILE).read_bytes())
    except (OSError, ValueError):
        return {}
    return dict.fromkeys(staged, []) if isinstance(staged, list) else dict(staged)  # noqa: RUF024


def _is_as_staged(name: str, found: os.stat_result, staged: Staged) -> bool:
    """Store format 2 listed names alone, and those always count as unchanged."""
    if name not in staged:
        return False
    return stat.S_ISLNK(found.st_mode) or staged[name] in ([], [found.st_size, found.st_mtime_ns])


def start_afresh(folder: Path) -> None:
    """Throw away all that earlier attempts left."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
