"""Applying a user's condition to the configs of a sweep."""

from collections.abc import Iterable, Mapping
from typing import Any

from gensweep.analysis.selection import Selection
from gensweep.analysis.text import format_value
from gensweep.data.errors import InputError, first_few, suggest


def check_selects_some(
    flag: str, condition: Selection, configs: Iterable[Mapping[str, Any]]
) -> None:
    """Raise InputError unless a condition names only parameters, and some config meets it."""
    configs = list(configs)
    if not configs:
        raise InputError(f"{flag}: the sweep has no stored run yet. Run it without {flag}.")
    known = list(dict.fromkeys(name for values in configs for name in values))
    for name in condition.names:
        if name not in known:
            raise InputError(f"{flag}: {name!r} is no parameter. {suggest(name, known)}")
    if not any(map(condition.holds, configs)):
        name = condition.names[0]
        seen = dict.fromkeys(format_value(values[name]) for values in configs if name in values)
        raise InputError(
            f"{flag}: no stored config has {condition}. The values of {name} are "
            f"{first_few(list(seen), 10)}."
        )
