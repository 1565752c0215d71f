"""Describe a sweep, run it, and read its results.

The layers, each of which may import only those after it: cli, api, sweep_result, cluster,
execution, watching, results, tracking, scheduling, planning, questions, store, definition. `ports`
and `terminal` serve them all.
"""

from typing import TYPE_CHECKING

from gensweep.data.exports import on_first_use

if TYPE_CHECKING:
    from gensweep.data.errors import GensweepError, InputError
    from gensweep.search.api import Sweep
    from gensweep.search.definition.ranges import Choice, Float, Int
    from gensweep.search.sweep_result import SweepResult, load_results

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
    "Choice": "search.definition.ranges",
    "Float": "search.definition.ranges",
    "GensweepError": "data.errors",
    "InputError": "data.errors",
    "Int": "search.definition.ranges",
    "Sweep": "search.api",
    "SweepResult": "search.sweep_result",
    "load_results": "search.sweep_result",
}
__getattr__ = on_first_use(__name__, _HOMES)
