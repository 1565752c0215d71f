"""Private temporary folders, which the next start clears if their process was killed."""

import fcntl
import os
import secrets
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

_NAMES = "gs-" + "[0-9a-f]" * 8


class Scratch:
    """A folder that lasts until it is removed or this object is dropped.

    Its process holds a lock on it, which the kernel lets go however that process ends.
    """

    def __init__(self, longest_place: int | None = None) -> None:
        """It lies in /tmp if TMPDIR is longer than `longest_place`, as Unix sockets may need."""
        place = tempfile.gettempdir()
        if longest_place and len(place) > longest_place:
            place = "/tmp"
        unlocked = Path(tempfile.mkdtemp(dir=place)).resolve()
        lock = os.open(unlocked, os.O_RDONLY)
        with suppress(OSError):  # then `abandoned_folders` cannot take the lock either
            fcntl.flock(lock, fcntl.LOCK_SH)
        self.path = unlocked.rename(unlocked.with_name(f"gs-{secrets.token_hex(4)}"))
        self.remove = weakref.finalize(self, _remove, self.path, lock, os.getpid())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def keep_as_long_as(self, user: object) -> None:
        weakref.finalize(user, lambda: self.remove())


def _remove(path: Path, lock: int, owner: int) -> None:
    if os.getpid() == owner:  # and not a fork of it
        shutil.rmtree(path, ignore_errors=True)
        os.close(lock)


def abandoned_folders() -> Iterator[Path]:
    """Yield this user's scratch folders whose processes are gone."""
    for place in {tempfile.gettempdir(), "/tmp"}:
        for path in Path(place).glob(_NAMES):
            if _is_abandoned(path):
                yield path


def _is_abandoned(path: Path) -> bool:
    try:
        folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError:
        return False
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return os.fstat(folder).st_uid == os.getuid()
    except OSError:
        return False
    finally:
        os.close(folder)
