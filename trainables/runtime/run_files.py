"""What lies in a run's folder besides gensweep's own files, and which of it travels.

files/    `{dir}`: the task's own
work/     where a command runs; what it made there moves to files/ when it finishes
"""

import json
import os
import shutil
from collections.abc import Container
from contextlib import suppress
from pathlib import Path, PurePosixPath

FILES_FOLDER, WORK_FOLDER = "files", "work"
_LENT_FILE = ".lent.json"  # lists the copies of the user's code in work/


def users_folder(folder: Path) -> Path:
    """`{dir}` if the run had one, and else the folder with its weights, samples and output."""
    return folder / FILES_FOLDER if (folder / FILES_FOLDER).is_dir() else folder


def list_files(folder: Path) -> dict[str, os.stat_result]:
    """By their paths from `folder`. Links, half-written files and lent code are not the run's."""
    lent, found = set(lent_files(folder)), {}
    for place, _, names in os.walk(folder):
        for path in (Path(place, name) for name in names):
            name = path.relative_to(folder).as_posix()
            if name[0] != "." and name not in lent and not _is_partial(path):
                with suppress(FileNotFoundError):  # the run may still be writing
                    if path.is_file() and not path.is_symlink():
                        found[name] = path.stat()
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


def lent_files(folder: Path) -> list[str]:
    try:
        names: list[str] = json.loads((folder / _LENT_FILE).read_bytes())
    except (OSError, ValueError):
        return []
    return names


def note_lent(folder: Path, names: list[str]) -> None:
    (folder / _LENT_FILE).write_text(json.dumps(names))


def take_back_lent(folder: Path) -> None:
    """Leave in work/ only what the command made."""
    for name in lent_files(folder):
        with suppress(OSError):
            place_in(folder, name).unlink()
    for place, _, _ in os.walk(folder / WORK_FOLDER, topdown=False):
        with suppress(OSError):  # it is not empty
            Path(place).rmdir()
    (folder / _LENT_FILE).unlink(missing_ok=True)


def start_afresh(folder: Path) -> None:
    """Throw away all that earlier attempts left."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
