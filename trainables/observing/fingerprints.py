"""Short texts that tell whether something that a run read is still the same.

A run's `reads` map each name to its fingerprint. These are the names:

    data.csv           a file, or a path that was only looked for
    data/              the names in a folder
    data/*, data/**    the sizes and times of the files in a folder, or of all those under it
    link:latest        where a symbolic link leads
    library:torch      the version of an installed library
    $DATASET           an environment variable
    working directory  where a function was started, if it read something there
"""

import ast
import json
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from gensweep.data.files import digest
from gensweep.trainables.observing.notes import ABSENT, FOLDER, PRESENT, SIZE
from gensweep.trainables.project.run_files import entries_in

LISTING, FILES, TREE = "/", "/*", "/**"
LINK, LIBRARY, VARIABLE, WORKING_DIRECTORY = "link:", "library:", "$", "working directory"

OWN = "made"
"""The run looked for this file outside its copy, and then made it. No other run may use it."""
IF_THERE = "if there: "
"""In front of the fingerprint of a download, which a run makes again if it is gone."""
UNKNOWN = "unknown"
"""It matches nothing."""
SALTED = "salted "

LARGEST_HASHED = 64_000_000  # a larger file is known by its size and time
_LARGEST_PARSED_YAML = 200_000
_NOT_LISTED = {"__pycache__", "gensweep-store"}
_CODE = (".py", ".sh", ".bash", ".r", ".jl", ".lua", ".js", ".yaml", ".yml", ".toml", ".gin")

Reads = Mapping[str, str]


def is_code(name: str) -> bool:
    """Return whether a file's edits are worth a diff. Those of data are not."""
    return name.lower().endswith((*_CODE, "makefile")) and not name.startswith(LINK)


def is_of_content(fingerprint: str) -> bool:
    """Return whether a fingerprint comes from reading, and not just from looking."""
    is_a_look = fingerprint in (ABSENT, PRESENT, FOLDER) or fingerprint.startswith(SIZE)
    return not is_a_look and fingerprint != OWN


def of_content(name: str, content: bytes) -> str:
    """Return a file's fingerprint. In Python and YAML, comments and layout do not count."""
    if name.endswith(".py"):
        with (
            suppress(SyntaxError, ValueError, RecursionError),
            warnings.catch_warnings(action="ignore"),
        ):
            return digest(ast.unparse(ast.parse(content)))
    if name.endswith((".yaml", ".yml")) and len(content) <= _LARGEST_PARSED_YAML:
        return _of_yaml(content)
    return digest(content)


def _of_yaml(content: bytes) -> str:
    from ruamel.yaml import YAML  # slow to import
    from ruamel.yaml.error import YAMLError

    # Hydra takes orders from comments such as `# @package _global_`.
    orders = [line for line in content.splitlines() if line.startswith((b"# @", b"#@"))]
    try:
        events = [_meaning(event) for event in YAML(typ="safe", pure=True).parse(content)]
    except (YAMLError, RecursionError):  # it may be a template
        return digest(content)
    return digest([events, repr(orders)])


def _meaning(event: object) -> list[object]:
    parts = [str(getattr(event, name, "")) for name in ("anchor", "tag", "value")]
    is_quoted = bool(getattr(event, "style", None))  # in quotes, 1 is text
    return [type(event).__name__, *parts, is_quoted]


def of_large_file(size: int, modified_ns: int) -> str:
    return digest([size, modified_ns // 10**6])


def of_listing(names: Iterable[str]) -> str:
    return digest(sorted({*names} - _NOT_LISTED))


def listing_text(names: Iterable[str]) -> bytes:
    """Return the names that count in a folder's fingerprint, as JSON."""
    return json.dumps(sorted({*names} - _NOT_LISTED)).encode()


def of_variable(value: str | None, salt: str) -> str:
    """Return a fingerprint that does not give a secret away. It holds its own salt."""
    return ABSENT if value is None else f"{SALTED}{salt} {digest([salt, value])}"


def of_file_on_disk(path: Path) -> str:
    try:
        if not path.is_file():
            return FOLDER if path.is_dir() else ABSENT
        found = path.stat()
        if found.st_size > LARGEST_HASHED:
            return of_large_file(found.st_size, found.st_mtime_ns)
        return of_content(path.name, path.read_bytes())
    except PermissionError:
        return PRESENT
    except OSError:
        return ABSENT


def of_folder_on_disk(path: Path, ending: str) -> str:
    """A folder that is missing counts as an empty one."""
    if ending == LISTING:
        return of_listing(entry.name for entry in entries_in(str(path)))
    return digest(sorted(_stamps(str(path), "", is_deep=ending == TREE)))


def _stamps(folder: str, prefix: str, *, is_deep: bool) -> Iterator[tuple[str, int, int]]:
    for entry in entries_in(folder):
        if entry.is_file():
            with suppress(FileNotFoundError):
                found = entry.stat()
                yield prefix + entry.name, found.st_size, found.st_mtime_ns // 10**6
        elif is_deep and entry.is_dir(follow_symlinks=False) and entry.name not in _NOT_LISTED:
            yield from _stamps(entry.path, f"{prefix}{entry.name}/", is_deep=True)


def agree(first: str, second: str) -> bool:
    """Return whether two fingerprints of one name can be of the same thing."""
    pair = {first, second}
    if UNKNOWN in pair:
        return False
    if OWN in pair:
        return pair <= {OWN, ABSENT}
    if ABSENT in pair and any(text.startswith(IF_THERE) for text in pair):
        return True
    first, second = first.removeprefix(IF_THERE), second.removeprefix(IF_THERE)
    if first == second:
        return True
    if ABSENT in pair or (FOLDER in pair and PRESENT not in pair):
        return False
    return _form(first) != _form(second)  # a size says nothing against a digest


def _form(fingerprint: str) -> str:
    if fingerprint.startswith(SALTED):
        return fingerprint.rpartition(" ")[0]
    if fingerprint.startswith(SIZE):
        return SIZE
    return PRESENT if fingerprint == PRESENT else "content"
