"""Replacing a function of a library that a script uses."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any


def around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Return a decorator that replaces a function. The new one gets the real one first."""

    def replace(wrapper: Callable[..., Any]) -> None:
        real = getattr(owner, name, None)
        if real is None:  # this version of the library lacks it
            return

        @functools.wraps(real)
        def replacement(*arguments: Any, **options: Any) -> Any:
            return wrapper(real, *arguments, **options)

        setattr(owner, name, replacement)

    return replace
