"""Choosing where runs are made."""

import os
from dataclasses import dataclass
from typing import Self

from gensweep.data.errors import InputError, suggest
from gensweep.search.execution.executor import Executor
from gensweep.search.execution.inline import InlineExecutor
from gensweep.search.execution.processes import ProcessExecutor
from gensweep.search.execution.ray.executor import RayExecutor

EXECUTORS: dict[str, type[Executor]] = {
    "ray": RayExecutor,
    "inline": InlineExecutor,
    "processes": ProcessExecutor,
}
_VARIABLE = "GENSWEEP_EXECUTOR"


@dataclass(frozen=True)
class ExecutionOptions:
    """Where runs are made, and how much is said about it. It has no bearing on results."""

    executor: type[Executor] = RayExecutor
    quiet: bool = False

    @classmethod
    def of(cls, *, inline: bool, quiet: bool = False) -> Self:
        name = "inline" if inline else os.environ.get(_VARIABLE) or "ray"
        if name not in EXECUTORS:
            raise InputError(f"{_VARIABLE}: {name!r} is unknown. {suggest(name, EXECUTORS)}")
        return cls(EXECUTORS[name], quiet)
