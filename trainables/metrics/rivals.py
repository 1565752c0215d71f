"""Several files or folders as sources: which of them are one, and what the others are called."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

_CHECKPOINT = re.compile(r"(?:^|(?<=/))checkpoint[-_]?(\d+)/")
_TIME_OF_HPARAMS = re.compile(r"\d{10}(\.\d+)?")
_TIME = re.compile(r"\d\d[-:_]\d\d[-:_]\d\d|\d{8}[-_T]?\d{6}")


def without_earlier_copies(sources: Collection[str]) -> list[str]:
    """Leave out the file in `checkpoint-500/` if `checkpoint-1000/` or their parent has it too."""
    latest: dict[str, tuple[float, str]] = {}
    for source in sources:
        found = _CHECKPOINT.search(source)
        order = int(found[1]) if found else float("inf")
        key = _CHECKPOINT.sub("", source)
        latest[key] = max(latest.get(key, (order, source)), (order, source))
    kept = {source for _, source in latest.values()}
    return [source for source in sources if source in kept]


def is_of_hparams(folder: str) -> bool:
    """TensorBoard's `add_hparams` writes to a folder that it names after the clock."""
    return bool(_TIME_OF_HPARAMS.fullmatch(PurePosixPath(folder).name))


def renames_for(paths: Sequence[Sequence[str]], names: Sequence[set[str]]) -> list[dict[str, str]]:
    """Return each source's new names. A metric that several have gets its path in front.

    `paths` has the parts of each source's path, of which those that all share are left out.
    """
    counts = Counter(name for own in names for name in own)
    common = set.intersection(*map(set, paths))
    numbers: dict[str, str] = {}  # for the parts that tell the time
    prefixes = []
    for parts in paths:
        own = [part for part in parts if part not in common]
        for part in filter(_TIME.search, own):
            numbers.setdefault(part, f"run{len(numbers) + 1}")
        prefixes.append("".join(f"{numbers.get(part, part)}/" for part in own))
    return [
        {name: prefix + name for name in own if counts[name] > 1 and name != "epoch"}
        for prefix, own in zip(prefixes, names, strict=True)
    ]
