"""The names under which a task's sample files are kept."""

from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import PurePosixPath

_LONGEST_NAME = 200  # bytes; file systems take 255


def name_files(samples: object, taken: Collection[str]) -> dict[str, bytes]:
    """Each sample under a plain file name of its own, none of which is `taken`.

    That is the last part of its name if no other sample has it, and else all the parts joined.
    """
    if not isinstance(samples, Mapping):
        raise TypeError(f"samples() returned {type(samples).__name__}. Return a dict of files.")
    for name, content in samples.items():
        if not isinstance(content, bytes | bytearray | memoryview):
            raise TypeError(
                f"samples() gave {type(content).__name__} for {name!r}. Give bytes, as from "
                "text.encode()."
            )
    paths = [PurePosixPath(str(name).replace("\0", "")) for name in samples]
    counts = Counter(path.name for path in paths)
    files: dict[str, bytes] = {}
    for path, content in zip(paths, samples.values(), strict=True):
        name = path.name if counts[path.name] == 1 else "_".join(path.parts).replace("/", "")
        name = name.encode(errors="replace")[-_LONGEST_NAME:].decode(errors="ignore")
        name = name.lstrip(".") or "sample"  # the store does not list hidden files
        while name in taken or name in files:
            name = f"_{name}"
        files[name] = bytes(content)
    return files
