"""Describe a sweep, run it, and read its results."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gensweep.data.errors import GensweepError, InputError
    from gensweep.search.ranges import Choice, Float, Int
    from gensweep.search.results import SweepResult, load_results
    from gensweep.search.sweep import Sweep

__all__ = [
    "Choice",
    "Float",
    "GensweepError",
    "InputError",
    "Int",
    "Sweep",
    "SweepResult",
    "load_results",
]

_HOMES = {
    "Choice": "search.ranges",
    "Float": "search.ranges",
    "GensweepError": "data.errors",
    "InputError": "data.errors",
    "Int": "search.ranges",
    "Sweep": "search.sweep",
    "SweepResult": "search.results",
    "load_results": "search.results",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `gensweep --help` does not wait for Optuna.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"gensweep.{_HOMES[name]}"), name)
