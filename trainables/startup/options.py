"""A script's options, described in the same way for argparse, click and typer."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

VALUE, FLAG, COUNT = "value", "flag", "count"
_PLAIN_TYPES = (None, str, int, float, bool)
_PLAIN_IN_CLICK = ("integer", "int", "float", "text", "str", "boolean", "choice", "path")


class Option:
    """One option. A pair such as `--bias` and `--no-bias` is two flags with one `dest`."""

    def __init__(self, strings: Sequence[str], dest: str, kind: str, default: Any) -> None:
        self.strings, self.dest, self.kind, self.default = list(strings), dest, kind, default
        self.const: Any = None
        """What a flag stores."""
        self.takes_many = False
        """Whether several words follow it, as in `--layers 16 16`."""
        self.repeats = False
        """Whether it is given once for each item, as in `--layer 16 --layer 16`."""
        self.type: Any = None
        self.convert: Callable[[str], Any] | None = None
        """Turns a word into a value as the parser would, if that can be tried safely."""
        self.is_opaque = False
        """Whether the script's own code decides what is stored."""
        self.takes_typed_values = False
        """Whether it is known to give back any value of its default's type as it was passed."""
        self.has_other_sources = False
        """Whether a value may also come from the environment or a file."""
        self.joins_with_equals = True
        self.choices: list[Any] = []
        self.is_required = False
        self.help = ""

    @property
    def name(self) -> str:
        """Its longest spelling, or the name of a positional argument."""
        return max(self.strings or [self.dest], key=len)

    @property
    def has_plain_type(self) -> bool:
        return any(self.type is kind for kind in _PLAIN_TYPES)


def key_of(name: str) -> str:
    """Return a name without the dashes that vary from one script to the next."""
    return name.lstrip("-").replace("-", "_")


def of_argparse(parser: Any) -> Iterator[Option]:
    for action in parser._actions:
        ancestors = {kind.__name__ for kind in type(action).__mro__}
        if ancestors & {"_HelpAction", "_VersionAction"}:
            continue
        if "BooleanOptionalAction" in ancestors:
            negative = [text for text in action.option_strings if _is_negation(text, action)]
            positive = [text for text in action.option_strings if text not in negative]
            for strings, const in ((positive, True), (negative, False)):
                option = _of_an_action(action, strings, FLAG)
                option.const = const
                yield option
            continue
        kind = VALUE
        if action.nargs == 0:
            kind = COUNT if "_CountAction" in ancestors else FLAG
        option = _of_an_action(action, action.option_strings, kind)
        option.repeats = "_AppendAction" in ancestors and "_ExtendAction" not in ancestors
        is_argparses_own = type(action).__module__ == "argparse"
        option.is_opaque = not is_argparses_own or "_AppendConstAction" in ancestors
        yield option


def _is_negation(text: str, action: Any) -> bool:
    return text.startswith("--no-") and f"--{text[5:]}" in action.option_strings


def _of_an_action(action: Any, strings: Sequence[str], kind: str) -> Option:
    option = Option(strings, action.dest, kind, action.default)
    if isinstance(action.default, str) and action.default == "==SUPPRESS==":
        option.default = None
    option.const, option.type = action.const, action.type
    option.takes_many = kind == VALUE and action.nargs not in (None, "?")
    if action.type is None:
        option.convert = str
    elif callable(action.type) and type(action.type).__name__ != "FileType":  # it would open files
        option.convert = action.type
    if isinstance(action.choices, (list, tuple, set, dict)):
        option.choices = list(action.choices)
    option.is_required, option.help = action.required, action.help or ""
    return option


def of_click(command: Any, context: Any) -> Iterator[Option]:
    """Yield the options of a command of click, or of typer, which has its own copy of click."""
    for parameter in command.params:
        if not parameter.expose_value:  # such as typer's --install-completion
            continue
        if getattr(parameter, "is_flag", False):
            option = _of_a_parameter(parameter, parameter.opts, FLAG)
            option.const = True
            if not parameter.secondary_opts:
                option.const = getattr(parameter, "flag_value", True)
            yield option
            if parameter.secondary_opts:
                option = _of_a_parameter(parameter, parameter.secondary_opts, FLAG)
                option.const = False
                yield option
            continue
        strings = parameter.opts if parameter.param_type_name == "option" else []
        kind = COUNT if getattr(parameter, "count", False) else VALUE
        option = _of_a_parameter(parameter, strings, kind)
        option.takes_many, option.repeats = parameter.nargs != 1, parameter.multiple
        own_type = getattr(parameter, "type", None)
        option.type = own_type or parameter  # which is none of the plain ones
        if getattr(own_type, "name", "") in ("integer", "integer range", "boolean"):
            option.convert = functools.partial(parameter.type.convert, param=parameter, ctx=context)
        elif type(parameter.default) is int:
            option.convert = int
        option.choices = list(getattr(own_type, "choices", ()))
        is_plain = getattr(own_type, "name", "").partition(" ")[0] in _PLAIN_IN_CLICK
        option.takes_typed_values = is_plain and parameter.callback is None
        yield option


def _of_a_parameter(parameter: Any, strings: Sequence[str], kind: str) -> Option:
    default = parameter.default
    if type(default).__name__ == "Sentinel":
        default = False if kind == FLAG else None
    option = Option(strings, parameter.name, kind, default)
    option.joins_with_equals, option.has_other_sources = False, bool(parameter.envvar)
    option.is_required, option.help = parameter.required, getattr(parameter, "help", "") or ""
    return option


def of_a_config(values: dict[str, Any], prefix: str = "") -> Iterator[Option]:
    """Yield each key of Hydra's config, by its dotted name."""
    for name, value in values.items():
        if isinstance(value, dict):
            yield from of_a_config(value, f"{prefix}{name}.")
        else:
            option = Option([], f"{prefix}{name}", VALUE, value)
            option.is_required, option.takes_typed_values = value == "???", True
            yield option
