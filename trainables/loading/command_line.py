"""A command with placeholders, and the words that it stands for in one run."""

import json
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gensweep.data.errors import InputError, brief, suggest

OWN_PLACEHOLDERS = ("seed", "dir")
PARAMS_FILE = "params.json"  # beside `{dir}`

_PLACEHOLDER = re.compile(r"\{(\{[^\W\d][\w./@+-]*+\})\}|(?<!\$)\{([+~]*+[^\W\d][\w./@-]*+)\}")
_THE_REST = re.compile(r"\{\*(\w*)(\+seed)?\}")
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


def _switches(params: Mapping[str, Any]) -> list[str]:
    on = {name: value for name, value in params.items() if value is not False}
    return [f"--{name}" if v is True else f"--{name}={_text(v)}" for name, v in on.items()]


_STYLES: Mapping[str, Callable[[Mapping[str, Any]], list[str]]] = {
    "flags": lambda params: [f"--{name}={_text(value)}" for name, value in params.items()],
    "switches": _switches,
    "hydra": lambda params: [f"{name}={_hydra_text(value)}" for name, value in params.items()],
    "json": lambda params: [_text(dict(params))],
    "json_file": lambda params: [],  # `fill` adds the file's path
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
            if found and (found[0] != word or found[1] not in _STYLES):
                choices = ", ".join(f"{{*{style}}}" for style in _STYLES)
                raise InputError(f"command: {word!r} is unknown. Give one of {choices}, as a word.")
        return cls(tuple(words))

    @property
    def placeholders(self) -> set[str]:
        named = {found[2] for word in self.words for found in _PLACEHOLDER.finditer(word)}
        with_seed = any(found[2] for found in map(_THE_REST.fullmatch, self.words) if found)
        return {*filter(None, named), *(["seed"] if with_seed else [])}

    @property
    def style(self) -> str | None:
        """How the parameters without a placeholder are passed, if the command says."""
        return next((found[1] for found in map(_THE_REST.fullmatch, self.words) if found), None)

    def check(self, params: Mapping[str, Any]) -> None:
        """Raises InputError unless these parameters fill every placeholder."""
        for name in sorted(self.placeholders):
            if name in OWN_PLACEHOLDERS and name in params:
                fix = "give its values as `seeds`" if name == "seed" else "rename it"
                raise InputError(
                    f"command: {{{name}}} is the run's own, but a parameter has that name too. "
                    f"Remove the parameter, or {fix}."
                )
            if name not in (known := [*params, *OWN_PLACEHOLDERS]):
                raise InputError(
                    f"command: {{{name}}} names no parameter that every config has. "
                    f"{suggest(name, known)} For the braces themselves, write {{{{{name}}}}}."
                )

    def fill(self, params: Mapping[str, Any], seed: int, folder: Path) -> list[str]:
        """Each word is filled in one pass, so that a value is never taken for a placeholder."""
        values, filled = {**params, "seed": seed, "dir": str(folder)}, []
        for word in self.words:
            if rest := _THE_REST.fullmatch(word):
                filled += _STYLES[rest[1]](self.other_parameters(params, seed))
                filled += [str(folder.with_name(PARAMS_FILE))] if rest[1] == "json_file" else []
            else:
                filled.append(_PLACEHOLDER.sub(lambda m: m[1] or _text(values[m[2]]), word))
        return filled

    def other_parameters(self, params: Mapping[str, Any], seed: int) -> dict[str, Any]:
        """What a word such as `{*flags}` stands for."""
        others = {name: value for name, value in params.items() if name not in self.placeholders}
        with_seed = f"{{*{self.style}+seed}}" in self.words
        return {**others, "seed": seed} if with_seed else others


def _word(given: Any) -> str:
    if isinstance(given, Mapping) and list(given.values()) == [None]:  # `{seed}`, as YAML reads it
        return f"{{{next(iter(given))}}}"
    if isinstance(given, Mapping | list) or given is None:
        raise ValueError(f"{brief(given)} is not one word. Put it in quotes")
    return str(given)
