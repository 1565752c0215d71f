"""The code and config files around a script: which are copied for a run, and which identify it."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path, PurePath
from typing import NamedTuple

from gensweep.data.errors import InputError

# Tools write here. Each run gets its own, and does not see those of earlier runs by hand.
OUTPUT_FOLDERS = {"outputs", "multirun", "wandb", "mlruns", "lightning_logs", "__pycache__"}
CROWDED = 1000  # a folder with more entries holds data
LARGEST_FILE, MOST_BYTES, MOST_ENTRIES = 1_000_000, 30_000_000, 100_000

_CODE = {".py", ".pyx", ".sh", ".bash", ".r", ".jl", ".lua", ".pl", ".js", ".m", ".c", ".cu", ".h"}
_CODE |= {".cc", ".cpp", ".hpp", ".cuh", ".rs"}
_CONFIG = {".yaml", ".yml", ".json", ".jsonnet", ".libsonnet", ".toml", ".ini", ".cfg", ".conf"}
_CONFIG |= {".gin"}
_MARKS_OF_OTHER_FOLDERS = {"pyvenv.cfg", "conda-meta", "store.db"}
_COMPUTED_IMPORT = re.compile(rb"import_module|__import__|spec_from_file|runpy|_target_|\bexec\(")

IsSweepFile = Callable[[Path, bytes], bool]


class CodeFile(NamedTuple):
    """One file, as it was when the sweep started."""

    content: bytes
    executable: bool


def snapshot(
    folder: Path, named: Collection[str], left_out: Sequence[str], is_sweep_file: IsSweepFile
) -> dict[str, CodeFile]:
    """By their paths from `folder`. `named` are those that the command names."""
    files, size = {}, 0
    for name in dict.fromkeys([*named, *_code_and_configs(folder, left_out)]):
        path = folder / name
        try:
            content = path.read_bytes()
        except OSError as error:
            raise InputError(f"command: cannot read {path}: {error.strerror}.") from None
        if name in named or not is_sweep_file(path, content):
            files[name] = CodeFile(content, os.access(path, os.X_OK))
            if (size := size + len(content)) > MOST_BYTES:
                raise _too_much(folder, f"{MOST_BYTES // 10**6} MB of code and config files")
    return files


def _code_and_configs(folder: Path, left_out: Sequence[str]) -> Iterator[str]:
    for name in entries(folder, left_out):
        file = folder / name
        is_wanted = file.suffix.lower() in _CODE | _CONFIG and not is_left_out(name, left_out)
        if is_wanted and file.is_file() and file.stat().st_size <= LARGEST_FILE:
            yield name


def is_left_out(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def entries(folder: Path, left_out: Sequence[str]) -> Iterator[str]:
    """Files and folders by their paths from `folder`, apart from hidden ones and tools' output.

    It does not look into those that are left out, nor into data, environments and stores.
    """
    count, seen = 0, {folder.resolve()}
    for place, folders, files in os.walk(folder, followlinks=True):
        here, inside = Path(place), {*folders, *files}
        if here != folder and (len(inside) > CROWDED or inside & _MARKS_OF_OTHER_FOLDERS):
            folders.clear()
            continue
        if (count := count + len(inside)) > MOST_ENTRIES:
            raise _too_much(folder, f"{MOST_ENTRIES:,} files")
        paths = {
            name: (here / name).relative_to(folder).as_posix()
            for name in sorted(inside - OUTPUT_FOLDERS)
            if name[0] != "."
        }
        yield from paths.values()
        folders[:] = [
            name
            for name in sorted(paths.keys() & folders)
            if not is_left_out(paths[name], left_out) and (here / name).resolve() not in seen
        ]
        seen.update((here / name).resolve() for name in folders)


def _too_much(folder: Path, limit: str) -> InputError:
    return InputError(
        f"command: {folder} holds more than {limit}. Give the script a folder of its own, or "
        'leave some out, as in `inputs: ["!old-results"]`.'
    )


def identifying(files: Mapping[str, CodeFile], words: Sequence[str]) -> list[str]:
    """Every config file, and the code that the command mentions, directly or through other files.

    So a plotting script can be added beside a sweep's script without making it another task.
    """
    counted = {name for name in files if PurePath(name).suffix.lower() not in _CODE}
    unread = [" ".join(words).encode(errors="replace"), *(files[name].content for name in counted)]
    while unread:
        text = unread.pop()
        if _COMPUTED_IMPORT.search(text):
            return sorted(files)
        mentioned = set(re.findall(r"\w+", text.decode(errors="replace")))
        for name in files.keys() - counted:
            parts = PurePath(name).with_suffix("").parts
            if any(mentioned.issuperset(re.findall(r"\w+", part)) for part in parts):
                counted.add(name)
                unread.append(files[name].content)
    return sorted(counted)
