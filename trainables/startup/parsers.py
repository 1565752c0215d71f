"""Giving each parameter to a script's parser as that wants it, and noting what became of it.

gensweep sends `--layers=[16, 16]`. When the script comes to parse its command line, its real
options are known, and the parser gets `--layers 16 16` instead. Each note is `[event, name,
detail]`, with a parameter's name:

    arrived       a parser ended with its value
    differs       a parser ended with another value; the detail is the option and that value
    missing       the same, in a process to which its words were not passed on
    abbreviation  its name is only the start of an option; the detail lists such options
    left over     a parser lacks such an option; the detail lists the parser's options
    rejected      the same, and the parser will end the script for it
    used          the script has looked at it among the leftovers, or in `wandb.config`
    known         the detail lists the options of a parser that is about to start
    defaults      the detail has what each option ends with if it is left out; see `defaults.py`
    options       the detail describes a parser's options, for `gensweep init`
"""

from __future__ import annotations

import functools
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..observing.notes import append_line
from ..observing.places import prefixes
from .defaults import defaults_of
from .imports import ImportHooks, is_projects_code
from .options import FLAG, VALUE, Option, key_of, of_a_config, of_argparse, of_click
from .patching import around
from .respelling import Respelling, Sent

EVERYTHING = "*"  # in place of a name
_STRICT_METHODS = ("parse_args", "parse_intermixed_args")


def listen(settings: dict[str, Any], hooks: ImportHooks) -> None:
    parsers = _Parsers(settings)
    hooks.after_import("argparse", parsers.patch_argparse)
    hooks.after_import("click.core", parsers.patch_click)
    hooks.after_import("typer._click.core", parsers.patch_click)
    hooks.after_import("hydra._internal.hydra", parsers.patch_hydra)
    hooks.after_import("wandb.sdk.wandb_config", parsers.patch_wandb)


class _Parsers:
    """The hooks of one process."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._file, self._salt = settings["parsed"], settings["salt"]
        self._project = prefixes([settings["work"]])
        self._sent = [Sent(*fields) for fields in settings["sent"]]
        self._lists_options = settings.get("lists_options", False)
        self._at_work: list[Any] = []  # the parsers that are parsing now, outermost first
        self._noted: set[str] = set()

    def _note(self, event: str, name: str, detail: Any = None) -> None:
        line = [event, name, detail]
        if repr(line) not in self._noted:
            self._noted.add(repr(line))
            append_line(self._file, line)

    def patch_argparse(self, argparse: Any) -> None:
        around(argparse.ArgumentParser, "parse_known_args")(self._parse_with_argparse)
        around(argparse.ArgumentParser, "parse_known_intermixed_args")(self._parse_with_argparse)

    def patch_click(self, core: Any) -> None:
        around(core.Command, "parse_args")(self._parse_with_click)

    def patch_hydra(self, module: Any) -> None:
        around(module.Hydra, "compose_config")(self._compose_with_hydra)

    def patch_wandb(self, module: Any) -> None:
        def read(takes_a_name: bool, real: Any, config: Any, *more: Any, **named: Any) -> Any:
            if not _module_of(_caller()).startswith("wandb"):
                self._note("used", str(more[0]) if takes_a_name and more else EVERYTHING)
            return real(config, *more, **named)

        for method in ("__getitem__", "__getattr__", "get"):
            around(module.Config, method)(functools.partial(read, True))
        for method in ("items", "as_dict", "_as_dict"):
            around(module.Config, method)(functools.partial(read, False))

    def _parse_with_argparse(
        self, real: Any, parser: Any, args: Any = None, namespace: Any = None
    ) -> Any:
        if any(parser is other for other in self._at_work):
            return real(parser, args, namespace)
        words = sys.argv[1:] if args is None else list(args)
        takes_the_rest = any(action.nargs == "..." for action in parser._actions)
        script = _caller("argparse")
        is_a_launcher = takes_the_rest and not is_projects_code(script, self._project)
        is_hydras = _module_of(script).startswith("hydra.")
        if is_a_launcher or is_hydras or not self._is_the_command_line(words):
            return real(parser, words, namespace)
        caller = _caller()
        is_strict = _module_of(caller) == "argparse" and caller.f_code.co_name in _STRICT_METHODS
        options = list(of_argparse(parser))
        self._describe(options, "flags", is_last=parser.add_help or is_strict)
        respelling = Respelling(options, words, self._note)
        subcommands: Any = next((a.choices for a in parser._actions if a.nargs == "A..."), {})
        if subcommands:
            respelling.respell_before(subcommands, self._sent)
        else:
            respelling.respell(self._sent, may_move=not takes_the_rest)
        if parser.allow_abbrev and not takes_the_rest:
            respelling.note_abbreviations()
        is_preset = namespace is not None and any(hasattr(namespace, o.dest) for o in options)
        self._at_work.append(parser)
        try:
            namespace, rest = real(parser, respelling.words, namespace)
        finally:
            self._at_work.pop()
        self._conclude(respelling, options, lambda dest: getattr(namespace, dest, None), is_preset)
        if self._at_work:  # it is a subcommand's, whose leftovers go to the main parser
            return namespace, rest
        for word in subcommands.keys() & words:
            options += of_argparse(subcommands[word])
        return namespace, self._leftovers(rest, options, is_strict)

    def _leftovers(self, rest: list[str], options: Sequence[Option], is_strict: bool) -> list[str]:
        names = [s.name for s in self._sent if s.option and s.place_in(rest) is not None]
        for name in names:
            event = "rejected" if is_strict else "left over"
            self._note(event, name, [option.name for option in options])

        def note_use() -> None:
            for name in names:
                self._note("used", name)

        return _Leftovers(rest, note_use) if names and not is_strict else rest

    def _parse_with_click(self, real: Any, command: Any, ctx: Any, args: Any) -> Any:
        is_group = hasattr(command, "list_commands")
        if is_group and self._lists_options:
            option = Option([], "command", VALUE, None)
            option.choices, option.is_required = command.list_commands(ctx), True
            self._describe([option], "flags", is_last=True)
        passes_words_on = ctx.ignore_unknown_options or not ctx.allow_interspersed_args
        if is_group or passes_words_on or ctx.resilient_parsing:
            return real(command, ctx, args)
        if ctx.parent is None and not self._is_the_command_line(list(args)):
            return real(command, ctx, args)
        options = list(of_click(command, ctx))
        self._describe(options, "flags", is_last=True)
        respelling = Respelling(options, list(args), self._note)
        respelling.respell(self._sent, may_move=False)
        for sent in respelling.unknown:
            self._note("rejected", sent.name, [option.name for option in options])
        rest = real(command, ctx, respelling.words)
        is_preset = bool(ctx.default_map or ctx.auto_envvar_prefix)
        self._conclude(respelling, options, ctx.params.get, is_preset)
        return rest

    def _conclude(
        self,
        respelling: Respelling,
        options: Sequence[Option],
        parsed: Callable[[str], Any],
        is_preset: bool,
    ) -> None:
        respelling.compare(parsed)
        left_out = functools.partial(respelling.left_out, parsed=parsed, is_preset=is_preset)
        self._note("defaults", "", defaults_of(options, left_out, self._salt))

    def _compose_with_hydra(self, real: Any, hydra: Any, *more: Any, **named: Any) -> Any:
        config = real(hydra, *more, **named)
        overrides = named["overrides"] if "overrides" in named else more[1]
        values = sys.modules["omegaconf"].OmegaConf.to_container(config)
        values.pop("hydra", None)
        given = {word.partition("=")[0].lstrip("+~") for word in overrides}
        options = [option for option in of_a_config(values) if option.dest not in given]
        self._describe(options, "hydra", is_last=True)
        self._note("defaults", "", defaults_of(options, lambda o: o.default, self._salt))
        for sent in self._sent:  # Hydra refuses a key that it lacks, unless a plus adds it
            is_override = len(sent.words) == 1 and sent.words[0] in overrides
            if is_override and not sent.words[0].startswith("+"):
                self._note("arrived", sent.name)
        return config

    def _is_the_command_line(self, words: list[str]) -> bool:
        if self._at_work or words == sys.argv[1:]:
            return True
        return any(sent.place_in(words) is not None for sent in self._sent)

    def _describe(self, options: Sequence[Option], style: str, is_last: bool) -> None:
        """Note the options' names. For `init`, note all about them instead, and end there."""
        if not self._lists_options:
            self._note("known", "", [option.dest for option in options])
            return
        self._note("options", style, [_described(option) for option in options])
        if is_last:
            os._exit(0)


class _Leftovers(list):  # type: ignore[type-arg]
    """The words that `parse_known_args` returns. It notes whether the script looks at them."""

    def __init__(self, words: Sequence[str], on_use: Callable[[], None]) -> None:
        super().__init__(words)
        self._on_use = on_use

    def __iter__(self) -> Iterator[str]:
        self._on_use()
        return super().__iter__()

    def __getitem__(self, place: Any) -> Any:
        return list(self)[place]

    def __add__(self, other: Any) -> Any:
        return list(self) + other

    def __radd__(self, other: Any) -> Any:
        return other + list(self)

    def __reduce__(self) -> Any:
        return list, (list(self),)

    def pop(self, *place: Any) -> Any:
        self._on_use()
        return super().pop(*place)

    def copy(self) -> Any:
        return list(self)


def _described(option: Option) -> dict[str, Any]:
    described = {
        "name": option.name,
        "dest": key_of(option.dest),
        "default": option.default,
        "required": option.is_required,
        "help": option.help,
        "choices": option.choices[:50],
        "is_switch": option.kind == FLAG,
    }
    return dict(json.loads(json.dumps(described, default=_as_typed, skipkeys=True)))


def _as_typed(value: Any) -> str:
    return str(getattr(value, "value", value))  # a member of an Enum is typed as its value


def _caller(*passing_on: str) -> Any:
    """In a replaced function, return the frame that has called it, past these modules."""
    frame: Any = sys._getframe(1)
    while frame.f_back and _module_of(frame) in (__name__, around.__module__, *passing_on):
        frame = frame.f_back
    return frame


def _module_of(frame: Any) -> str:
    return str(frame.f_globals.get("__name__"))
