"""The words with which a parser takes a value, and whether it has taken that value."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import Any

from .options import COUNT, FLAG, VALUE, Option, key_of

_TRUTH = {"true": True, "false": False, "yes": True, "no": False, "on": True, "off": False}


class Spelling:
    """How one value is given to one option."""

    def __init__(
        self, option: Option, words: list[str] | None, accepts: Callable[[Any], bool]
    ) -> None:
        """With None for `words`, the words that were sent stay."""
        self.option, self.words = option, words
        self.accepts = accepts
        """Says whether what the parser stored is the value."""


def spell(options: Sequence[Option], typed: str, value: Any, is_apart: bool) -> Spelling | None:
    """Return how to give a value to the option `typed`, or None if there is no such option.

    `is_apart` says that the command has the option and its value as two words.
    """
    options = [option for option in options if option.strings]
    option = _find(options, typed)
    if option is None:
        return _negated(options, typed, value)
    if option.kind == VALUE:
        return _with_a_value(option, value, is_apart)
    if is_apart and not isinstance(value, bool):  # the second word is a positional argument
        return None
    if option.kind == COUNT and isinstance(value, int) and value >= 0:
        return Spelling(option, [option.name] * value, lambda parsed: (parsed or 0) == value)
    names_its_dest = key_of(option.dest) == key_of(typed) and not option.is_opaque
    if names_its_dest and (isinstance(option.const, bool) or not isinstance(value, bool)):
        return _flag_that_stores(options, option, value)
    return _switch(options, option, value)


def _find(options: Sequence[Option], typed: str) -> Option | None:
    key = key_of(typed)
    exact = [option for option in options if typed in option.strings]
    alike = [option for option in options if key in map(key_of, option.strings)]
    by_dest = [option for option in options if key_of(option.dest) == key]
    return next(iter(exact + alike + by_dest), None)


def _negated(options: Sequence[Option], typed: str, value: Any) -> Spelling | None:
    """Give `amp: false` to a script that has only `--no-amp`."""
    option = _find(options, f"no_{key_of(typed)}")
    if option is None or option.kind != FLAG or not isinstance(value, bool):
        return None
    return _switch(options, option, not value)


def _flag_that_stores(options: Sequence[Option], option: Option, value: Any) -> Spelling:
    """Pass the flag that stores this value, or nothing if none does."""
    flags = [other for other in options if other.dest == option.dest and other.kind == FLAG]
    words = [flag.name for flag in flags if flag.const == value][:1]
    if value is False or value is None:  # a flag's default may be either
        return Spelling(option, words, lambda parsed: parsed in (None, False))
    return Spelling(option, words, lambda parsed: bool(parsed == value))


def _switch(options: Sequence[Option], option: Option, is_on: Any) -> Spelling:
    if is_on not in (True, False, None):
        return Spelling(option, [], lambda parsed: False)
    if option.is_opaque:
        return Spelling(option, [option.name] if is_on else [], lambda parsed: True)
    if is_on:
        return Spelling(option, [option.name], lambda parsed: bool(parsed == option.const))
    if isinstance(option.const, bool) and is_on is not None:
        return _flag_that_stores(options, option, not option.const)
    return Spelling(option, [], lambda parsed: bool(parsed != option.const))


def _with_a_value(option: Option, value: Any, is_apart: bool) -> Spelling:
    def accepts(parsed: Any) -> bool:
        return option.is_opaque or _has_arrived(option, value, parsed)

    if option.type is bool and isinstance(value, str):
        value = _TRUTH.get(value.lower(), value)
    if value is None:
        return Spelling(option, _for_null(option), accepts)
    if isinstance(value, list) and (option.takes_many or option.repeats):
        groups = [value]
        if option.repeats:
            groups = [item if _is_group(option, item) else [item] for item in value]
        words = [word for group in groups for word in _for_items(option, group)]
        return Spelling(option, words, accepts)
    if option.takes_many and is_apart:  # further placeholders may follow
        return Spelling(option, None, accepts)
    return Spelling(option, _joined(option, _text_for(option, value)), accepts)


def _is_group(option: Option, item: Any) -> bool:
    return option.takes_many and isinstance(item, list)


def _for_null(option: Option) -> list[str]:
    """Leave the option out, unless that gives another value and its type has a word for None."""
    if (option.default is not None or option.is_required) and not option.has_plain_type:
        for text in ("None", "none", "null", ""):
            if _gives(option, text, None):
                return _joined(option, text)
    return []


def _for_items(option: Option, items: list[Any]) -> list[str]:
    if len(items) == 1:
        return _joined(option, _text_for(option, items[0]))
    words = [option.name]
    for item in items:
        text = _text_for(option, item)
        if isinstance(item, float) and text.startswith("-") and "e" in text:
            import decimal

            text = format(decimal.Decimal(text), "f")  # argparse takes -1e-05 for an option
        words.append(text)
    return words


def _joined(option: Option, text: str) -> list[str]:
    if option.joins_with_equals:  # so that the text may start with a dash
        return [f"{option.name}={text}"]
    return [option.name, text]


def _text_for(option: Option, value: Any) -> str:
    """Return the first way of writing a value that the option's type reads as that value."""
    texts = [str(value)]
    if isinstance(value, bool):
        texts = _texts_for_a_truth(option, value)
    elif option.type is bool and value == 0:
        texts.append("")
    elif isinstance(value, float) and value.is_integer():
        texts.append(str(int(value)))
    elif isinstance(value, (list, dict)):
        texts = [json.dumps(value, ensure_ascii=False), str(value)]
        if isinstance(value, list) and not option.has_plain_type:
            texts += [separator.join(map(str, value)) for separator in ", "]
    if len(texts) == 1:
        return texts[0]
    return next((text for text in texts if _gives(option, text, value)), texts[0])


def _texts_for_a_truth(option: Option, value: bool) -> list[str]:
    own = [text for text in _own_words(option) if _TRUTH[text.lower()] is value]
    for text in _own_words(option):  # a default of "false" shows how to write true
        if text.lower() in ("true", "false"):
            own.append(str(value).lower() if text.islower() else str(value))
    return [*own, str(value), str(value).lower(), str(int(value)), "1" if value else ""]


def _own_words(option: Option) -> list[str]:
    """Return the texts for true and false among its choices and its default."""
    texts = (text for text in [*option.choices, option.default] if isinstance(text, str))
    return [text for text in texts if text.lower() in _TRUTH]


def _gives(option: Option, text: str, value: Any) -> bool:
    if option.convert is None:
        return False
    try:
        return _is_same(option, value, option.convert(text))
    except Exception:
        return False


def _has_arrived(option: Option, value: Any, parsed: Any) -> bool:
    if not (option.takes_many or option.repeats):
        return _is_item_same(option, value, parsed)
    if value is None or value == []:
        return not parsed
    if not isinstance(parsed, (list, tuple)):
        return False
    if not isinstance(value, list):
        return any(_is_item_same(option, value, item) for item in _leaves(parsed))
    items, found = _leaves(value), _leaves(parsed)
    if len(items) != len(found):  # each item may be a list that the script parses
        items, found = value, list(parsed)
    if len(items) != len(found):
        return False
    return all(_is_item_same(option, item, found[place]) for place, item in enumerate(items))


def _leaves(parsed: Any) -> list[Any]:
    if not isinstance(parsed, (list, tuple)):
        return [parsed]
    return [leaf for item in parsed for leaf in _leaves(item)]


def _is_item_same(option: Option, value: Any, parsed: Any) -> bool:
    """A type of the script's own may turn a number or a text into anything."""
    is_scalar = isinstance(value, (int, float, str)) and not isinstance(value, bool)
    if is_scalar and not option.has_plain_type:
        return True
    return _is_same(option, value, parsed)


def _is_same(option: Option, value: Any, parsed: Any) -> bool:
    if value is None or parsed is None:
        return value is parsed
    if isinstance(parsed, str):
        return _is_its_text(option, value, parsed)
    if isinstance(parsed, (list, tuple)):
        if not isinstance(value, list) or len(value) != len(parsed):
            return False
        return all(_is_same(option, item, parsed[place]) for place, item in enumerate(value))
    if not isinstance(parsed, (int, float)):
        return True  # an object of the script's own
    if isinstance(value, str):
        try:
            return float(value) == parsed or value.lower() == "nan"
        except ValueError:
            return False
    return bool(parsed == value or (isinstance(value, int) and parsed == float(value)))


def _is_its_text(option: Option, value: Any, parsed: str) -> bool:
    """Return whether a script that gets this text can be trusted to take it for the value."""
    if isinstance(value, bool):
        if _own_words(option):
            return _TRUTH.get(parsed.lower()) is value
        return isinstance(option.default, bool) and bool(parsed) is value
    if isinstance(value, (list, dict)):
        expects_text = option.takes_many or not isinstance(option.default, (list, tuple, dict))
        return expects_text and parsed == json.dumps(value, ensure_ascii=False)
    return parsed == str(value)
