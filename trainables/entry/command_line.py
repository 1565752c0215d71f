"""A command with placeholders, and the words that it stands for in one run."""

import json
import re
import shlex
import socket
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from gensweep.data.errors import InputError, brief, suggest
from gensweep.trainables.entry.config_files import nested
from gensweep.trainables.startup.respelling import Sent

OWN_PLACEHOLDERS = ("seed", "dir")
_FILES = {"json_file": "params.json", "args_json_file": "params.json", "yaml_file": "params.yaml"}

_PLACEHOLDER = re.compile(r"\{(\{[^\W\d][\w./@+-]*+\})\}|(?<!\$)\{([+~]*+[^\W\d][\w./@-]*+)\}")
# A W&B file's word also lists its nested names, as in `{*args+seed model/width data.seed}`.
_THE_REST = re.compile(
    r"\{\*(?P<style>\w*)(?P<seed>\+seed)?(?::(?P<base>[^{}]+)|(?P<paths>(?: [^\s{}]+)*))\}"
)
_OPTION = re.compile(r"--?[^\W\d][\w.-]*")
# These give each parameter words of its own, which a parser can be seen to take.
_BY_OPTIONS = ("flags", "switches", "args", "args_no_boolean_flags", "args_no_equals")
_BY_ASSIGNMENTS = ("hydra", "args_no_hyphens")
_SHELL_WORDS = {"|", "||", "&", "<", ">", ">>", "2>", "&>", "2>&1"}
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
    seeded: tuple[str, ...] = ()
    """The fixed parameters in which the text `{seed}` stands for the run's seed."""

    @classmethod
    def parse(cls, given: str | Sequence[Any], fixed: Mapping[str, Any]) -> "CommandLine":
        """Raises InputError for what only a shell could run."""
        try:
            words = shlex.split(given) if isinstance(given, str) else [_word(w) for w in given]
        except ValueError as error:
            raise InputError(f"command: {brief(given)} cannot be split: {error}.") from None
        if not words or any("\0" in word for word in words):
            raise InputError(f"command: {brief(given)} is no command. Try `python train.py`.")
        if isinstance(given, str) and {"&&", ";"}.intersection(words):
            raise InputError(
                "command: several commands need a shell, and none is used. Write them as stages, "
                f"and give each the parameters that it takes:\n{_as_stages(words)}"
            )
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
            if found and (found[0] != word or found["style"] not in {**_STYLES, **WANDB_STYLES}):
                choices = ", ".join(f"{{*{style}}}" for style in _STYLES)
                raise InputError(f"command: {word!r} is unknown. Give one of {choices}, as a word.")
            if found and found["base"] and found["style"] not in ("yaml_file", "json_file"):
                raise InputError(
                    f"command: {word!r} names a base file, which only {{*yaml_file}} and "
                    "{*json_file} take. Use one of those."
                )
        seeded = (name for name, value in fixed.items() if holds_the_seed(value))
        return cls(tuple(words), tuple(sorted(seeded)))

    @property
    def placeholders(self) -> set[str]:
        named = {found[2] for word in self.words for found in _PLACEHOLDER.finditer(word)}
        with_seed = self.seeded or any(found["seed"] for found in self._rests)
        return {*filter(None, named), *(["seed"] if with_seed else [])}

    @property
    def style(self) -> str | None:
        """How the parameters without a placeholder are passed, if the command says."""
        return next((found["style"] for found in self._rests), None)

    @property
    def base(self) -> str | None:
        """The user's config file, whose keys the parameters replace."""
        return next((found["base"] for found in self._rests), None)

    @property
    def puts_seed_in_a_file(self) -> bool:
        """Whether the seed goes into a config file, under the key `seed`."""
        return any(found["seed"] and found["style"] in _FILES for found in self._rests)

    def check(self, params: Mapping[str, Any]) -> None:
        """Raises InputError unless these parameters fill every placeholder."""
        if self.style == "yaml_file":
            nested(self.others(params, 0), lambda name: name.split("."))
        for name in sorted(self.placeholders):
            if name in OWN_PLACEHOLDERS and name in params and name not in self.seeded:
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

    def fill(
        self,
        params: Mapping[str, Any],
        seed: int,
        folders: Mapping[str, Path],
        config_file: Path | None = None,
    ) -> list[str]:
        """Return one run's words. Each is filled in one pass, so no value is a placeholder.

        `folders` has `dir`, and for a stage the likes of `train.dir`.
        """
        values = self._values(params, seed) | {name: str(path) for name, path in folders.items()}
        if "port" in self.placeholders:
            values.setdefault("port", _free_port())
        filled = []
        for word in self.words:
            rest = _THE_REST.fullmatch(word)
            if rest is None:
                filled.append(_PLACEHOLDER.sub(lambda m: m[1] or _text(values[m[2]]), word))
            elif rest["style"] in _FILES:
                filled.append(str(config_file or folders["dir"].with_name(_FILES[rest["style"]])))
            else:
                filled += {**_STYLES, **WANDB_STYLES}[rest["style"]](self.others(params, seed))
        return filled

    @property
    def file_name(self) -> str | None:
        """The name of the config file that a word such as `{*json_file}` stands for."""
        return next((_FILES[f["style"]] for f in self._rests if f["style"] in _FILES), None)

    def sent(self, params: Mapping[str, Any], seed: int) -> list[Sent]:
        """Return each parameter that stands in the command as an option, with its words."""
        values, found = self._values(params, seed), []
        for before, word in zip(("", *self.words), self.words, strict=False):
            option, equals, rest = word.rpartition("=")
            placeholder = _PLACEHOLDER.fullmatch(rest)
            name = placeholder[2] if placeholder else None
            if name is None or name not in values:
                continue
            text = _text(values[name])
            if equals and _OPTION.fullmatch(option):
                found.append(Sent(name, values[name], option, [f"{option}={text}"]))
            elif equals:
                found.append(Sent(name, values[name], None, [f"{option}={text}"]))
            elif _OPTION.fullmatch(before):
                found.append(Sent(name, values[name], before, [before, text]))
        style = self.style
        if style in (*_BY_OPTIONS, *_BY_ASSIGNMENTS):
            for name, value in self.others(params, seed).items():
                words = {**_STYLES, **WANDB_STYLES}[style]({name: value})
                found.append(
                    Sent(name, value, f"--{name}" if style in _BY_OPTIONS else None, words)
                )
        return found

    def _values(self, params: Mapping[str, Any], seed: int) -> dict[str, Any]:
        return self._seeded(params, seed) | {"seed": seed}

    def _seeded(self, params: Mapping[str, Any], seed: int) -> dict[str, Any]:
        return {n: _with_seed(v, seed) if n in self.seeded else v for n, v in params.items()}

    def as_config(self, params: Mapping[str, Any], seed: int) -> dict[str, Any]:
        """Return all the parameters, as a script finds them in `wandb.config`."""
        listed = (self._rests[0]["paths"] or "").split() if self._rests else []
        paths = {name.replace("/", "."): name.split("/") for name in listed}
        values = self._seeded(params, seed)
        if "seed" in self.placeholders:
            own_names = (name for name in paths if name not in params and name.endswith("seed"))
            values[next(own_names, "seed")] = seed
        ordered = dict(sorted(_merged(values).items()))
        return nested(ordered, lambda name: paths.get(name, [name]))

    @property
    def _rests(self) -> list[re.Match[str]]:
        return [found for found in map(_THE_REST.fullmatch, self.words) if found]

    def others(self, params: Mapping[str, Any], seed: int) -> dict[str, Any]:
        """Return what a word such as `{*flags}` stands for."""
        if self.style in WANDB_STYLES:
            return self.as_config(params, seed)
        named = {found[2] for word in self.words for found in _PLACEHOLDER.finditer(word)}
        others = {n: value for n, value in self._seeded(params, seed).items() if n not in named}
        if self._rests and self._rests[0]["seed"]:
            others["seed"] = seed
        return _merged(others)


def _as_stages(words: Sequence[str]) -> str:
    """Return commands that `&&` joins as the lines of a sweep file."""
    stages: dict[str, str] = {}
    for is_operator, group in groupby(words, lambda word: word in ("&&", ";")):
        if not is_operator:
            own = list(group)
            script = next((word for word in own if re.fullmatch(r"[\w/.-]+\.\w+", word)), own[0])
            name = re.sub(r"\W", "_", Path(script).stem)
            if name in stages or not name[:1].isalpha():
                name = f"stage{len(stages) + 1}"
            stages[name] = " ".join(shlex.quote(w) if re.search(r"[\s'\"]", w) else w for w in own)
    lines = (f"  {name}: {json.dumps(text, ensure_ascii=False)}" for name, text in stages.items())
    return "\n".join(["stages:", *lines])


def holds_the_seed(value: Any) -> bool:
    return bool(_with_seed(value, 0) != value)


def _with_seed(value: Any, seed: int) -> Any:
    if value in ("{seed}", {"seed": None}):  # the second is `{seed}` as YAML reads it
        return seed
    if isinstance(value, dict):
        return {key: _with_seed(inner, seed) for key, inner in value.items()}
    return value


def _merged(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values with `net.rate` put inside `net`, if that is a mapping among them."""

    def path_of(name: str) -> list[str]:
        parts = name.split(".")
        for count in range(1, len(parts)):
            top = ".".join(parts[:count])
            if isinstance(values.get(top), dict):
                return [top, *parts[count:]]
        return [name]

    return nested(values, path_of)


def literal(text: str) -> str:
    """Return a word in which braces mean only themselves."""
    return _PLACEHOLDER.sub(lambda found: f"{{{found[0]}}}", text)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _word(given: Any) -> str:
    if isinstance(given, Mapping) and list(given.values()) == [None]:  # `{seed}`, as YAML reads it
        return f"{{{next(iter(given))}}}"
    if isinstance(given, Mapping | list) or given is None:
        raise ValueError(f"{brief(given)} is not one word. Put it in quotes")
    return str(given)
