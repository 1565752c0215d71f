"""A plain function as a task."""

from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any, ClassVar

from pydantic import ConfigDict

from gensweep.trainables.config import TaskConfig

TrainFunction = Callable[[dict[str, Any], int], Any]


class FreeConfig(TaskConfig):
    """Whatever parameters the sweep names."""

    model_config = ConfigDict(extra="allow")


class FunctionTask:
    """`train(params, seed)`, which returns a dict of metrics or yields several.

    A function's state cannot be saved, so an interrupted run starts again.
    """

    config_class: ClassVar[type[TaskConfig]] = FreeConfig

    def __init__(self, function: TrainFunction) -> None:
        self.function = function

    def reports(self, params: dict[str, Any], seed: int) -> Iterator[Any]:
        result = self.function(params, seed)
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
