"""Runs a script until it parses its options, and writes those to a file in place of training.

It is started as `python options.py FILE SCRIPT`, in the script's own Python and in a run's copy.
"""

from __future__ import annotations

import argparse
import json
import os
import runpy
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn


def _finish(kind: str, options: list[dict[str, Any]]) -> NoReturn:
    with open(_ANSWER, "w", encoding="utf-8") as file:
        json.dump({"kind": kind, "options": options}, file, default=str)
    os._exit(0)


def _parsed(parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
    skipped = (argparse._HelpAction, argparse._VersionAction)
    options = [
        {
            "name": max(action.option_strings or [action.dest], key=len),
            "default": action.default,
            "help": action.help or "",
            "required": action.required,
            "choices": [*(action.choices or ())][:50],
            "is_switch": action.nargs == 0,
        }
        for action in parser._actions
        if not isinstance(action, skipped)
    ]
    _finish("argparse", options)


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[dict[str, Any]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield {"name": f"{prefix}{name}", "default": value, "required": value == "???"}


def _composed(hydra: Any) -> None:
    """Make `@hydra.main` show the config that it composes, and never call the script's function."""

    def run(self: Any, config_name: str, *_: Any, **__: Any) -> NoReturn:
        config = self.compose_config(config_name, [], sys.modules["hydra.types"].RunMode.RUN)
        values = sys.modules["omegaconf"].OmegaConf.to_container(config)
        _finish("hydra", [*_flattened({n: v for n, v in values.items() if n != "hydra"})])

    hydra.Hydra.run = run
    argparse.ArgumentParser.parse_known_args = _PARSE  # type: ignore[method-assign]
    argparse.ArgumentParser.parse_args = _unless_hydras  # type: ignore[method-assign,assignment]


def _unless_hydras(parser: argparse.ArgumentParser, *arguments: Any) -> Any:
    is_hydras = str(sys._getframe(1).f_globals.get("__name__")).startswith("hydra")
    return parser.parse_known_args(*arguments)[0] if is_hydras else _parsed(parser)


if __name__ == "__main__":
    from _gensweep.startup.imports import ImportHooks  # type: ignore[import-not-found]

    _ANSWER, _PARSE = os.path.realpath(sys.argv[1]), argparse.ArgumentParser.parse_known_args
    sys.argv, sys.path[0] = sys.argv[2:], os.path.dirname(os.path.abspath(sys.argv[2]))
    hooks = ImportHooks()
    sys.meta_path.insert(0, hooks)
    hooks.after_import("hydra._internal.hydra", _composed)
    argparse.ArgumentParser.parse_known_args = _parsed  # type: ignore[method-assign,assignment]
    runpy.run_path(sys.argv[0], run_name="__main__")
