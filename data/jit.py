"""numba's compiler with this project's options, keeping the types of what it decorates."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# All of fastmath but the promise that no value is NaN or infinite.
_OPTIONS: dict[str, Any] = {
    "cache": True,
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "arcp", "nsz", "afn", "reassoc"},
}


class _CompileListener(event.Listener):
    """Calls an action when the first of this project's kernels is not in numba's cache."""

    def __init__(self, action: Callable[[], object]) -> None:
        self._action: Callable[[], object] | None = action

    def on_start(self, started: event.Event) -> None:
        if self._action and started.data["dispatcher"].py_func.__module__.startswith("gensweep."):
            action, self._action = self._action, None
            action()

    def on_end(self, ended: event.Event) -> None:
        pass


def before_compiling(action: Callable[[], object]) -> AbstractContextManager[object]:
    return cast(
        AbstractContextManager[object],
        event.install_listener("numba:compile", _CompileListener(action)),
    )


def kernel(function: Function) -> Function:
    return cast(Function, numba.njit(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """For helpers of an inner loop. They cannot allocate, which spares the reference counting."""
    options: dict[str, Any] = {**_OPTIONS, "forceinline": True, "_nrt": False}
    return cast(Function, numba.njit(**options)(function))
