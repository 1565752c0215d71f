"""The runs that gave no score by cause, as the terminal, the page and the report show them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from gensweep.search.questions.history import History
from gensweep.search.store.records import RunRecord


@dataclass
class Cause:
    """Causes that differ only in their numbers, such as a step or a size, are one."""

    text: str
    """That of its first run."""
    runs: list[RunRecord] = field(default_factory=list)


def causes_of(history: History, runs: Iterable[RunRecord]) -> list[Cause]:
    """Return why some of these runs gave no score, the commonest cause first."""
    causes: dict[str, Cause] = {}
    for run in runs:
        problem = history.problem(run)
        if problem:
            kind = re.sub(r"\d[\d.]*(e[-+]?\d+)?", "0", problem)
            causes.setdefault(kind, Cause(problem)).runs.append(run)
    return sorted(causes.values(), key=lambda cause: -len(cause.runs))
