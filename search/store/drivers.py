"""Which process drives a sweep, on this host or another, and whether locks reach that far."""

import json
import os
import platform
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from gensweep.data.errors import InputError
from gensweep.data.files import digest, write_atomically

_BEAT_SECONDS = 2.0
_FORGOTTEN_SECONDS = 300  # far more than the clocks of a cluster differ by
_LOCAL_LOCKS = (
    *("nolock", "local_lock=all", "local_lock=flock", "local_lock=posix"),  # NFS
    *("localflock", "noflock", "nobrl"),  # Lustre, SMB
)
_WITHOUT_LOCKS = ("sshfs", "s3fs", "gcsfuse", "rclone", "mountpoint-s3", "blobfuse")


@dataclass(frozen=True)
class Driver:
    """What a driver writes of itself every few seconds."""

    sweep: str
    host: str
    pid: int
    time: float

    def __str__(self) -> str:
        return f"process {self.pid} on {self.host}"


def lock(folder: Path, name: str, role: str) -> FileLock:
    """The system frees it when its holder dies, however that happens."""
    return FileLock(folder / "locks" / f"{digest(name)}.{role}")


def is_live(folder: Path, name: str) -> bool:
    try:
        with lock(folder, name, "driver").acquire(timeout=0.15, poll_interval=0.03):
            pass
    except Timeout:
        return True
    except OSError:  # a read-only store
        pass
    return beats_elsewhere(folder, name)


def beats_elsewhere(folder: Path, name: str) -> bool:
    """Whether another host still writes its beat. Where its lock is free, locks are not shared."""
    first = last_driver(folder, name)
    if not first or first.host == platform.node() or time.time() - first.time > _FORGOTTEN_SECONDS:
        return False
    deadline = time.monotonic() + 2.5 * _BEAT_SECONDS
    while (latest := last_driver(folder, name)) == first and time.monotonic() < deadline:
        time.sleep(0.2)
    return latest not in (None, first)


def last_driver(folder: Path, name: str) -> Driver | None:
    return _read(_beat_file(folder, name))


def live_sweeps(folder: Path) -> list[str]:
    """Those that are being pulled or imported too."""
    drivers = filter(None, map(_read, (folder / "locks").glob("*.beat")))
    return [driver.sweep for driver in drivers if is_live(folder, driver.sweep)]


@contextmanager
def beating(folder: Path, name: str) -> Iterator[None]:
    path, is_over = _beat_file(folder, name), threading.Event()

    def beat() -> None:
        with suppress(OSError):  # a full disk shows soon enough, where it matters more
            driver = Driver(name, platform.node(), os.getpid(), time.time())
            write_atomically(path, json.dumps(asdict(driver)).encode())

    def keep_beating() -> None:
        while not is_over.wait(_BEAT_SECONDS):
            beat()

    beat()
    (thread := threading.Thread(target=keep_beating, daemon=True)).start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
        path.unlink(missing_ok=True)


def check_shared_locks(folder: Path) -> None:
    """For a store that several hosts will write. SQLite's pages are safe only under their locks."""
    mounts = [m for m in psutil.disk_partitions(all=True) if folder.is_relative_to(m.mountpoint)]
    if not mounts:
        return
    mount = max(reversed(mounts), key=lambda found: len(found.mountpoint))
    faults = [option for option in mount.opts.split(",") if option in _LOCAL_LOCKS]
    faults += [
        kind for kind in _WITHOUT_LOCKS if kind in (mount.fstype.split(".")[-1], mount.device)
    ]
    if faults:
        raise InputError(
            f"The store at {folder} lies on {mount.mountpoint} ({mount.fstype}, {faults[0]}), "
            "where one host does not see another's locks, so two hosts could corrupt it. With "
            "--store, name a place that has shared locks; a home folder usually does."
        )


def _beat_file(folder: Path, name: str) -> Path:
    return folder / "locks" / f"{digest(name)}.beat"


def _read(path: Path) -> Driver | None:
    try:
        return Driver(**json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
