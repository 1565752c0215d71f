"""The value that an option ends with when a sweep leaves it out, in a form that may be stored.

A run that was given just that value is the same run. So a default is stored only if passing it
would give the parser the very same value, and a text is stored as a digest, since it may be secret.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .options import VALUE, Option, key_of

UNKNOWN = {"digest": ""}


def defaults_of(
    options: Sequence[Option], left_out: Callable[[Option], Any], salt: str
) -> dict[str, Any]:
    """Return each default by its `dest`, and by any other name under which it can be passed."""
    by_dest: dict[str, Any] = {}
    by_name: dict[str, Any] = {}
    for option in options:
        stored = _storable(option, left_out(option), salt)
        is_at_odds = by_dest.get(key_of(option.dest), stored) != stored
        by_dest[key_of(option.dest)] = UNKNOWN if is_at_odds else stored
        if option.kind == VALUE:
            by_name.update(dict.fromkeys(map(key_of, option.strings), stored))
    return {**by_dest, **by_name}


def _storable(option: Option, value: Any, salt: str) -> Any:
    if isinstance(value, (list, tuple)):
        is_a_list = option.takes_many or not option.strings
        if option.repeats or not is_a_list:  # given values would be added to these
            return UNKNOWN
        return [_storable(option, item, salt) for item in value]
    if value is None:
        return None
    if option.is_opaque or (option.kind == VALUE and not _survives_the_parser(option, value)):
        return UNKNOWN
    if type(value) in (bool, int, float) or (type(value) is str and value in option.choices):
        return value
    is_a_text = isinstance(value, str) or type(value).__module__.startswith("pathlib")
    return _digest(salt, str(value)) if is_a_text else UNKNOWN


def _survives_the_parser(option: Option, value: Any) -> bool:
    """Return whether the option would make this value of its text."""
    if option.takes_typed_values or (option.type is bool and isinstance(value, bool)):
        return True
    is_a_path = getattr(option.type, "__module__", "").startswith("pathlib")
    # A script's own converter is tried only on true and false, where it can do no harm.
    if option.convert is None or not (option.has_plain_type or is_a_path or type(value) is bool):
        return False
    try:
        return bool(option.convert(str(value)) == value)
    except Exception:
        return False


def _digest(salt: str, text: str) -> dict[str, str]:
    import hashlib

    return {"digest": hashlib.sha256(f"{salt}{text}".encode(errors="replace")).hexdigest()[:16]}


def is_default(stored: Any, value: Any, salt: str) -> bool:
    """Return whether a parameter's value is the default that `defaults_of` has stored."""
    if isinstance(stored, list) and isinstance(value, list) and len(stored) == len(value):
        return all(is_default(stored[k], value[k], salt) for k in range(len(value)))
    if isinstance(stored, dict):
        return isinstance(value, str) and stored == _digest(salt, value)
    return bool(stored == value) and isinstance(stored, bool) == isinstance(value, bool)
