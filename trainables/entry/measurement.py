"""A user's function that measures a finished run, and the arguments that it asks for."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

_BY_NAME = ("params", "seed")


class Measurement:
    """`measure(subject)`, which may also take the run's curve, its `params` and its `seed`.

    The last two are known by their names, wherever they stand.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        try:
            self._parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):
            self._parameters = []
        others = [p for p in self._parameters if p.name not in _BY_NAME]
        self._of_the_others = inspect.Signature(others)

    @property
    def is_callable(self) -> bool:
        return self._takes(1) or self._takes(2)

    @property
    def takes_curve(self) -> bool:
        return not self._takes(1)

    def call(self, others: Sequence[Any], named: Mapping[str, Any]) -> Any:
        arguments = dict(self._of_the_others.bind(*others).arguments)
        arguments |= {p.name: named[p.name] for p in self._parameters if p.name in _BY_NAME}
        bound = inspect.BoundArguments(inspect.Signature(self._parameters), arguments)
        return self._function(*bound.args, **bound.kwargs)

    def _takes(self, count: int) -> bool:
        try:
            self._of_the_others.bind(*range(count))
        except TypeError:
            return False
        return True
