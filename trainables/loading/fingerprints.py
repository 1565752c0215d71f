"""Short texts that tell whether something that a run read is still the same.

A run's `reads` map each name to its fingerprint. `data.csv` stands for a file's content, `data/`
for the names in a folder, and `data/**` for the sizes and times of all the files under it.
"""

import ast
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from gensweep.data.files import digest

ABSENT, PRESENT = "absent", "present"  # of a file that was only looked for
EXACT = "exact "  # in front of a fingerprint in which comments count too
LISTING, TREE = "/", "/**"
LARGEST_HASHED = 64_000_000  # a larger file is known by its size and time
_NOT_LISTED = {"__pycache__", "gensweep-store"}

Reads = Mapping[str, str]


def of_content(name: str, content: bytes) -> str:
    """Return a file's fingerprint. In Python code, comments and layout do not count."""
    if name.endswith(".py"):
        with (
            suppress(SyntaxError, ValueError, RecursionError),
            warnings.catch_warnings(action="ignore"),
        ):
            return digest(ast.unparse(ast.parse(content)))
    return digest(content)


def of_large_file(size: int, modified_ns: int) -> str:
    return digest([size, modified_ns // 10**6])


def of_listing(names: Iterable[str]) -> str:
    return digest(sorted({*names} - _NOT_LISTED))


def on_disk(name: str, folder: Path, *, exact: bool = False) -> str:
    """Return the fingerprint that a name has now. A relative one starts at `folder`."""
    path = folder / name.removesuffix("**")
    try:
        if name.endswith(TREE):
            return digest(sorted(_stamps_under(str(path), "")))
        if name.endswith(LISTING):
            return of_listing(entry.name for entry in path.iterdir())
        if not path.is_file():
            return ABSENT
        if (found := path.stat()).st_size > LARGEST_HASHED:
            return of_large_file(found.st_size, found.st_mtime_ns)
        return of_content("" if exact else name, path.read_bytes())
    except OSError:
        return ABSENT


def _stamps_under(folder: str, prefix: str) -> Iterable[tuple[str, int, int]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False) and entry.name not in _NOT_LISTED:
                yield from _stamps_under(entry.path, f"{prefix}{entry.name}/")
            elif entry.is_file():
                found = entry.stat()
                yield prefix + entry.name, found.st_size, found.st_mtime_ns // 10**6


def agree(first: str, second: str) -> bool:
    """Return whether two fingerprints of one name can be of the same thing."""
    if PRESENT in (first, second):
        return ABSENT not in (first, second)
    return first == second or first.startswith(EXACT) != second.startswith(EXACT)


def changed(reads: Reads, current: Callable[[str, bool], str]) -> list[str]:
    """Return the names that are no longer as they were read. `current` is told if to be exact."""
    return [
        name
        for name, then in reads.items()
        if not agree(then.removeprefix(EXACT), current(name, then.startswith(EXACT)))
    ]
