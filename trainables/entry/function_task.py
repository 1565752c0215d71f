"""A plain function as a task."""

import inspect
from collections.abc import Callable, Generator, Iterator, Mapping
from pathlib import Path
from typing import Any

from gensweep.trainables.entry.runnable import Runnable


class FunctionTask(Runnable):
    """`train(params, seed)`, which returns a dict of metrics or yields several.

    With a third argument it also gets a folder of its own, and can resume from what it kept there.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.description = function, inspect.getdoc(function) or ""
        self.wants_folder = not takes(function, 2)

    def reports(self, params: dict[str, Any], seed: int, folder: Path | None) -> Iterator[Any]:
        result = self.function(params, seed, *([folder] if self.wants_folder else []))
        if isinstance(result, Generator):
            last = yield from result
            if last is not None:
                yield last
        elif isinstance(result, Iterator):
            yield from result
        elif isinstance(result, Mapping):
            yield result
        else:
            raise TypeError(f"The task returned {result!r}. Return or yield dicts of metrics.")


def takes(function: Any, arguments: int) -> bool:
    """Return whether the function can be called with so many arguments."""
    try:
        inspect.signature(function).bind(*range(arguments))
    except (TypeError, ValueError):
        return False
    return True
