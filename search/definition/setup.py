"""All that a run or a stage is made from, but for its seed and what it reads."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Setup:
    """It says what a key is the digest of, so that two keys can be compared part by part."""

    versions: list[str]
    """The version of its task or its command, and then any other names for that."""
    data: str | None
    params: dict[str, Any]
