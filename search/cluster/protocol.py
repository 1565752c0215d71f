"""How a laptop and a head talk: a request in a job's command, and an answer in the job's log."""

import base64
import json
import zlib
from functools import cache
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

from gensweep.data.files import digest

ANSWER = "gensweep-answer:"
SWEEP_FILE, MEASUREMENT_FILE = "sweep.pickle", "measurement.pickle"
_PACKAGES = ("analysis", "data", "search", "trainables")


def encode(value: Any) -> str:
    """Safe in a shell command and in a log."""
    return base64.urlsafe_b64encode(zlib.compress(json.dumps(value).encode(), 1)).decode()


def decode(text: str) -> Any:
    return json.loads(zlib.decompress(base64.urlsafe_b64decode(text)))


def split_log(log: str) -> tuple[Any, str]:
    """A job's answer, None until it is whole, and what the job printed after it."""
    line, newline, rest = log.partition(ANSWER)[2].partition("\n")
    return (decode(line), rest) if newline else (None, "")


def last_answer(log: str) -> Any:
    """A job that has accepted its work answers again with the result."""
    return decode(log.rpartition(ANSWER)[2].partition("\n")[0])


def release() -> str:
    return metadata.version("gensweep")


@cache
def build() -> str:
    """Tells apart two checkouts of one release."""
    roots = (Path(import_module(f"gensweep.{name}").__path__[0]) for name in _PACKAGES)
    texts = [
        file.read_text(encoding="utf-8") for root in roots for file in sorted(root.rglob("*.py"))
    ]
    return f"{release()} ({digest(texts)[:8]})"
