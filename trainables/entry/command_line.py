"""A command with placeholders, and the words that it stands for in one run."""

import json
import re
import shlex
import socket
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from gensweep.data.errors import InputError, brief, suggest

OWN_PLACEHOLDERS = ("seed", "dir")
_FILES = {"json_file": "params.json", "args_json_file": "params.json", "yaml_file": "params.yaml"}

_PLACEHOLDER = re.compile(r"\{(\{[^\W\d][\w./@+-]*+\})\}|(?<!\$)\{([+~]*+[^\W\d][\w./@-]*+)\}")
# A W&B file's word also lists its nested names, as in `{*args+seed model/width data.seed}`.
_THE_REST = re.compile(r"\{\*(\w*)(\+seed)?((?: [^\s{}]+)*)\}")
_SHELL_WORDS = {"|", "||", "&", "&&", ";", "<", ">", ">>", "2>", "&>", "2>&1"}
_HYDRA_WORD = re.compile(r"(?!(true|false|null|inf|nan)$)[a-z_/][\w./-]*", re.IGNORECASE | re.ASCII)


def _text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)


def _hydra_text(value: Any) -> str:
    """In Hydra's grammar, where text that is not a plain word needs quotes."""
    if isinstance(value, list):
        return f"[{','.join(map(_hydra_text, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_hydra_text(item)}" for key, item in value.items()) + "}"
    if not isinstance(value, str):
        return json.dumps(value)
    if _HYDRA_WORD.fullmatch(value):
        return value
    # Backslashes are doubled only where a quote follows them.
    return "'" + re.sub(r"(\\*+)('|\Z)", r"\1\1\2", value).replace("'", "\\'") + "'"


def _switches(params: Mapping[str, Any], text: Callable[[Any], str] = _text) -> list[str]:
    on = {name: value for name, value in params.items() if value is not False}
    return [f"--{name}" if v is True else f"--{name}={text(v)}" for name, v in on.items()]


def _assignments(prefix: str, params: Mapping[str, Any]) -> list[str]:
    return [f"{prefix}{name}={value}" for name, value in params.items()]


# As `wandb agent` fills its macros of the same names.
WANDB_STYLES: Mapping[str, Callable[[Mapping[str, Any]], list[str]]] = {
    "args": partial(_assignments, "--"),
    "args_no_hyphens": partial(_assignments, ""),
    "args_append_hydra": partial(_assignments, "+"),
    "args_override_hydra": partial(_assignments, "++"),
    "args_no_boolean_flags": lambda params: _switches(params, str),
    "args_no_equals": lambda params: [w for n, v in params.items() for w in (f"--{n}", str(v))],
    "args_json": lambda params: [json.dumps(params)],
    "args_json_file": lambda params: [],
    "args_none": lambda params: [],
}


_STYLES: Mapping[str, Callable[[Mapping[str, Any]], list[str]]] = {
    "flags": lambda params: [f"--{name}={_text(value)}" for name, value in params.items()],
    "switches": _switches,
    "hydra": lambda params: [f"{name}={_hydra_text(value)}" for name, value in params.items()],
    "json": lambda params: [_text(dict(params))],
    "json_file": lambda params: [],  # `fill` adds the file's path
    "yaml_file": lambda params: [],
    "none": lambda params: [],
}


@dataclass(frozen=True)
class CommandLine:
    """`{name}` stands for a parameter, and a word such as `{*flags}` for all the others."""

    words: tuple[str, ...]

    @classmethod
    def parse(cls, given: str | Sequence[Any]) -> "CommandLine":
        """Raises InputError for what only a shell could run."""
        try:
            words = shlex.split(given) if isinstance(given, str) else [_word(w) for w in given]
        except ValueError as error:
            raise InputError(f"command: {brief(given)} cannot be split: {error}.") from None
        if not words or any("\0" in word for word in words):
            raise InputError(f"command: {brief(given)} is no command. Try `python train.py`.")
        if isinstance(given, str) and (operators := _SHELL_WORDS.intersection(words)):
            raise InputError(
                f"command: {min(operators)!r} needs a shell, and none is used. Put the steps in a "
                "script, and name that. All output is kept anyway."
            )
        if re.match(r"\w+=", words[0]):
            raise InputError(
                f"command: only a shell understands {words[0]!r}. Put `env` before it."
            )
        for word in words:
            found = _THE_REST.search(word)
            if found and (found[0] != word or found[1] not in {**_STYLES, **WANDB_STYLES}):
                choices = ", ".join(f"{{*{style}}}" for style in _STYLES)
                raise InputError(f"command: {word!r} is unknown. Give one of {choices}, as a word.")
        return cls(tuple(words))

    @property
    def placeholders(self) -> set[str]:
        named = {found[2] for word in self.words for found in _PLACEHOLDER.finditer(word)}
        with_seed = any(found[2] for found in self._rests)
        return {*filter(None, named), *(["seed"] if with_seed else [])}

    @property
    def style(self) -> str | None:
        """How the parameters without a placeholder are passed, if the command says."""
        return next((found[1] for found in self._rests), None)

    def check(self, params: Mapping[str, Any]) -> None:
        """Raises InputError unless these parameters fill every placeholder."""
        if self.style == "yaml_file":
            _nested(self._others(params, 0), lambda name: name.split("."))
        for name in sorted(self.placeholders):
            if name in OWN_PLACEHOLDERS and name in params:
                fix = "give its values as `seeds`" if name == "seed" else "rename it"
                raise InputError(
                    f"command: {{{name}}} is the run's own, but a parameter has that name too. "
                    f"Remove the parameter, or {fix}."
                )
            if name not in (known := [*params, *OWN_PLACEHOLDERS, "port"]):
                raise InputError(
                    f"command: {{{name}}} names no parameter that every config has. "
                    f"{suggest(name, known)} For the braces themselves, write {{{{{name}}}}}."
                )

    def fill(self, params: Mapping[str, Any], seed: int, folder: Path) -> list[str]:
        """Return one run's words. Each is filled in one pass, so no value is a placeholder."""
        port = _free_port() if "port" in self.placeholders else None
        values, filled = {"port": port, **params, "seed": seed, "dir": str(folder)}, []
        for word in self.words:
            if rest := _THE_REST.fullmatch(word):
                filled += {**_STYLES, **WANDB_STYLES}[rest[1]](self._others(params, seed))
                filled += [str(folder.with_name(_FILES[rest[1]]))] if rest[1] in _FILES else []
            else:
                filled.append(_PLACEHOLDER.sub(lambda m: m[1] or _text(values[m[2]]), word))
        return filled

    def write_file(self, params: Mapping[str, Any], seed: int, folder: Path) -> None:
        """Write the file that a word such as `{*json_file}` stands for, if there is one."""
        others, styles = self._others(params, seed), {found[1] for found in self._rests}
        for name in {_FILES[style] for style in styles & _FILES.keys()}:
            if name.endswith(".json"):
                folder.with_name(name).write_text(json.dumps(others))
            else:
                write_yaml(_nested(others, lambda name: name.split(".")), folder.with_name(name))

    def as_config(self, params: Mapping[str, Any], seed: int) -> dict[str, Any]:
        """Return all the parameters, as a script finds them in `wandb.config`."""
        listed = self._rests[0][3].split() if self._rests else []
        paths = {name.replace("/", "."): name.split("/") for name in listed}
        values = dict(params)
        if "seed" in self.placeholders:
            values[
                next(
                    (name for name in paths if name not in params and name.endswith("seed")), "seed"
                )
            ] = seed
        return _nested(dict(sorted(values.items())), lambda name: paths.get(name, [name]))

    @property
    def _rests(self) -> list[re.Match[str]]:
        return [found for found in map(_THE_REST.fullmatch, self.words) if found]

    def _others(self, params: Mapping[str, Any], seed: int) -> dict[str, Any]:
        """Return what a word such as `{*flags}` stands for."""
        if self.style in WANDB_STYLES:
            return self.as_config(params, seed)
        others = {name: value for name, value in params.items() if name not in self.placeholders}
        return {**others, "seed": seed} if self._rests and self._rests[0][2] else others


def literal(text: str) -> str:
    """Return a word in which braces mean only themselves."""
    return _PLACEHOLDER.sub(lambda found: f"{{{found[0]}}}", text)


def _nested(values: Mapping[str, Any], path_of: Callable[[str], list[str]]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for name, value in deepcopy(dict(values)).items():
        (*above, last), branch = path_of(name), tree
        for part in above:
            branch = branch.setdefault(part, {}) if isinstance(branch, dict) else branch
        if not isinstance(branch, dict) or last in branch:
            raise InputError(f"command: {name} and another parameter set the same key. Rename one.")
        branch[last] = value
    return tree


def write_yaml(values: Mapping[str, Any], file: Path) -> None:
    """Write YAML that version 1.1 reads as 1.2 does. There `1e-05` is text, and `no` is false."""
    from ruamel.yaml import YAML

    writer = YAML(typ="safe", pure=True)
    writer.version, writer.default_flow_style = (1, 1), False
    writer.dump(json.loads(json.dumps(values)), file)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _word(given: Any) -> str:
    if isinstance(given, Mapping) and list(given.values()) == [None]:  # `{seed}`, as YAML reads it
        return f"{{{next(iter(given))}}}"
    if isinstance(given, Mapping | list) or given is None:
        raise ValueError(f"{brief(given)} is not one word. Put it in quotes")
    return str(given)
