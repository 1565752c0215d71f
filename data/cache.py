"""A node's cache of large arrays: keyed by content, memory-mapped, built once, bounded in size."""

import json
import logging
import math
import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from gensweep.data.errors import InputError
from gensweep.data.files import digest

log = logging.getLogger(__name__)

Arrays = dict[str, NDArray[Any]]

CACHE_VARIABLE = "GENSWEEP_CACHE"
LIMIT_VARIABLE = "GENSWEEP_CACHE_GB"
DEFAULT_LIMIT_GB = 60
STORE_DATABASE = "store.db"
_INDEX = "index.json"


def store_folder(given: str | Path | None = None) -> Path:
    """The store, which holds the cache unless GENSWEEP_CACHE says otherwise."""
    chosen = given or os.environ.get("GENSWEEP_STORE") or "gensweep-store"
    return Path(chosen).expanduser().resolve()


def cache_folder(store: str | Path | None = None) -> Path:
    chosen = os.environ.get(CACHE_VARIABLE)
    return Path(chosen).expanduser().resolve() if chosen else store_folder(store) / "cache"


def check_fits(size: int) -> int:
    """Refuse an entry of `size` bytes that the cache can never hold; else return the limit."""
    text = os.environ.get(LIMIT_VARIABLE) or str(DEFAULT_LIMIT_GB)
    try:
        limit = int(float(text) * 1e9)
    except (ValueError, OverflowError):
        raise InputError(f"{LIMIT_VARIABLE}={text!r} is not a size. Give GB, as in 60.") from None
    if size > limit:
        raise InputError(
            f"The images need {size / 1e9:.3g} GB, and the cache is limited to {text} GB. "
            f"Lower train_size or image_size, or raise {LIMIT_VARIABLE}."
        )
    return limit


def cached(key: Mapping[str, object], size: int, build: Callable[[], Iterable[Arrays]]) -> Arrays:
    """The read-only arrays for `key`, about `size` bytes in all.

    If they are not there yet, `build` yields them in chunks along the first axis. Others that ask
    meanwhile wait for it.
    """
    limit = check_fits(size)
    root = cache_folder() / "arrays"
    root.mkdir(parents=True, exist_ok=True)
    entry = root / digest(key)
    with _lock(entry):
        # A missing index or a short file is what a kill mid-write leaves.
        with suppress(OSError, ValueError):
            return _open(entry)
        shutil.rmtree(entry, ignore_errors=True)
        log.info("building %s, about %.3g GB", entry, size / 1e9)
        _evict(root, limit - size)
        try:
            _write(entry, build())
        except BaseException:
            shutil.rmtree(entry, ignore_errors=True)
            raise
        arrays = _open(entry)
        _evict(root, limit, spare=entry)  # others may have built beside us
        return arrays


def _lock(entry: Path, timeout: float = -1) -> FileLock:
    return FileLock(entry.with_suffix(".lock"), timeout=timeout)


def _open(entry: Path) -> Arrays:
    index = json.loads((entry / _INDEX).read_text())
    os.utime(entry)  # marks the entry as recently used
    return {
        name: np.asarray(np.memmap(entry / name, dtype, "r", shape=tuple(shape)))
        for name, (dtype, shape) in index.items()
    }


def _write(entry: Path, chunks: Iterable[Arrays]) -> None:
    # Plain writes, not a writable mapping: on a full disk that would end in SIGBUS.
    entry.mkdir()
    index: dict[str, tuple[str, list[int]]] = {}
    files = {}
    with ExitStack() as stack:
        for chunk in chunks:
            for name, array in chunk.items():
                if name not in files:
                    files[name] = stack.enter_context((entry / name).open("wb"))
                    index[name] = (array.dtype.str, [0, *array.shape[1:]])
                files[name].write(np.ascontiguousarray(array).data)
                index[name][1][0] += len(array)
        for file in files.values():
            file.flush()
            os.fsync(file.fileno())
    (entry / _INDEX).write_text(json.dumps(index))


def _evict(root: Path, room: int, spare: Path | None = None) -> None:
    """Drop the least recently used entries. Runs that have mapped one keep their mapping."""
    entries = []
    for entry in root.iterdir():
        with suppress(FileNotFoundError, NotADirectoryError):
            size = sum(file.stat().st_size for file in entry.iterdir())
            used = entry.stat().st_mtime if (entry / _INDEX).exists() else -math.inf
            entries.append((used, size, entry))
    total = sum(size for _, size, _ in entries)
    for used, size, entry in sorted(entries):
        if entry != spare and (total > room or used == -math.inf):
            with suppress(Timeout), _lock(entry, timeout=0):
                if total > room or not (entry / _INDEX).exists():
                    log.info("evicting %s", entry)
                    shutil.rmtree(entry, ignore_errors=True)
                    total -= size
