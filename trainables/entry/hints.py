"""The import lines of a task's code. They choose what to preload, and never decide a result."""

import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

_OF_INTEREST = re.compile(r"^.*\b(?:import|optim|TorchTask)\b.*$", re.MULTILINE)
_MOST_FILES = 300


def import_lines(text: str, roots: tuple[str, ...]) -> str:
    """Return those of a text, and of the modules in `roots` that it seems to use."""
    lines: list[str] = []
    waiting, words, room = [text], set[str](), _MOST_FILES
    while waiting:
        found = _OF_INTEREST.findall(waiting.pop())
        lines += found
        new_words = set(re.findall(r"\w+", " ".join(found))) - words
        words |= new_words
        for base in (Path(root, word[:100]) for root in roots for word in sorted(new_words)):
            is_package = (base / "__init__.py").exists() or any(base.glob("*.py"))
            for file in islice(
                base.rglob("*.py") if is_package else [base.with_suffix(".py")], room
            ):
                with suppress(OSError):
                    waiting.append(file.read_text(errors="replace"))
                    room -= 1
    return "\n".join(dict.fromkeys(lines))
