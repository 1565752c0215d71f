"""`init`: writing a first sweep file for a script."""

import json
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gensweep.data.errors import InputError, last_line
from gensweep.data.files import read_text
from gensweep.search.cli.hints import print_next
from gensweep.search.definition.spec import SWEEP_NAME
from gensweep.search.planning.schema import sweep_schema
from gensweep.search.terminal import print_line, say
from gensweep.trainables.entry.command_task import USES_HYDRA, is_the_main_seed
from gensweep.trainables.run.probe import probe

_SCHEMA_FILE = ".gensweep.schema.json"
_SECONDS = 60
_PARSERS = re.compile(
    r"argparse|ArgumentParser|hydra|(parse|get|build|make)_(args|parser)|\b(click|typer)\b"
)
_RELATIVE_IMPORT = re.compile(r"^\s*from \.", re.MULTILINE)


@dataclass(frozen=True)
class _Option:
    """One of a script's options."""

    name: str
    """As it is typed, with any dashes."""
    dest: str
    default: Any
    required: bool = False
    help: str = ""
    choices: tuple[Any, ...] = ()
    is_switch: bool = False

    @property
    def key(self) -> str:
        return self.name.lstrip("-")

    @property
    def values(self) -> str:
        values = [False, True] if self.is_switch else self.choices or [self.default]
        return json.dumps([*values], ensure_ascii=False)

    @property
    def is_a_seed(self) -> bool:
        words = re.split(r"[._-]", self.key.lower())
        return (words[-1] == "seed" or is_the_main_seed(self.key)) and not self.is_switch


@dataclass(frozen=True)
class _Script:
    """How a script is started, and what it takes."""

    words: list[str]
    is_hydra: bool
    options: list[_Option]

    @property
    def seeds(self) -> list[_Option]:
        """The options that get the run's seed: the main one, or else all that are seeds."""
        found = [option for option in self.options if option.is_a_seed]
        main = sorted((o for o in found if is_the_main_seed(o.key)), key=lambda o: len(o.key))
        return main[:1] or found

    def word_for(self, option: _Option, placeholder: str) -> str:
        if self.is_hydra:
            return f"{option.name}={{{placeholder}}}"
        if option.name.startswith("-"):
            return f"{option.name} {{{placeholder}}}"
        return f"{{{placeholder}}}"


def write_sweep_file(path: Path, out: Path) -> None:
    """Write a sweep that runs the script as it is, with its options as comments to switch on."""
    path = _script_named(path)
    script = _examine(path, out.parent)
    out.write_text("\n".join([*_lines(path, script), ""]), "utf-8")
    schema = out.with_name(_SCHEMA_FILE)
    if not schema.exists():
        schema.write_text(json.dumps(sweep_schema()))
    others = [option for option in script.options if option not in script.seeds]
    found = f", with {len(others)} option(s) as comments" if others else ""
    print_line(f"Wrote {out} for {path}{found}.")
    for line in _about_seeds(script):
        print_line(line)
    lacking = [option.name for option in others if option.required]
    if lacking:
        say(f"Warning: the script needs {', '.join(lacking)}. Fill that in before you run it.")
    steps: list[tuple[tuple[object, ...], str]] = [(("run", out), "train with its defaults")]
    numbers = [o for o in others if type(o.default) in (int, float) and o.default]
    for first in [option for option in numbers if not option.is_a_seed][:1]:
        varied = f"space.{first.key}=[{first.default},{2 * first.default}]"
        steps.append((("run", out, "--set", varied), "or vary an option"))
    print_next(steps, None)


def _script_named(path: Path) -> Path:
    """Return the file of a script, which may be named as `python -m` would have it."""
    module = Path(str(path).replace(".", "/"))
    for file in (path, path / "__main__.py", Path(f"{module}.py"), module / "__main__.py"):
        if file.is_file():
            return file
    raise InputError(f"script: there is no file {path}. Check the path.")


def _examine(path: Path, home: Path) -> _Script:
    """Start the script in a copy of `home`, as its runs will be, until it reads its options."""
    place = Path(os.path.relpath(path, home))
    if path.suffix != ".py":
        _say_that_it_is_a_template(path, "It is no Python script.")
        return _Script([str(place) if len(place.parts) > 1 else f"./{place}"], False, [])
    text = read_text(path)
    as_a_file = ["python", str(place)]
    as_a_module = ["python", "-m", ".".join(place.with_suffix("").parts).removesuffix(".__main__")]
    is_in_a_package = len(place.parts) > 1 and all(map(str.isidentifier, place.parts[:-1]))
    package = re.escape(place.parts[0])
    imports_its_package = re.search(rf"^\s*(from|import) {package}\b", text, re.MULTILINE)
    is_a_module = is_in_a_package and (_RELATIVE_IMPORT.search(text) or imports_its_package)
    words = as_a_module if is_a_module else as_a_file
    template = _Script(words, bool(re.search(USES_HYDRA, text, re.MULTILINE)), [])
    if not _PARSERS.search(text):  # it would train if it were started
        _say_that_it_is_a_template(
            path, "It seems to use neither argparse, click, typer nor Hydra."
        )
        return template
    probed = probe(words, home.resolve(), _SECONDS, lists_options=True, tell=say)
    if probed.refusal:
        say(f"Warning: the sweep will stop, for this reason. {probed.refusal}")
    if probed.options:
        options = [_Option(**fields) for _, listed in probed.options for fields in listed]
        return _Script(words, probed.options[-1][0] == "hydra", _one_for_each_dest(options))
    reason = "It ended without reading any."
    if probed.code is None:
        reason = f"It had read none after {_SECONDS} s of work, or it had stopped working."
    elif probed.code:
        reason = last_line(probed.output)
    _say_that_it_is_a_template(path, reason)
    return template


def _say_that_it_is_a_template(path: Path, reason: str) -> None:
    say(f"Warning: no option of {path} could be read, so the file is a template. {reason}")


def _one_for_each_dest(options: list[_Option]) -> list[_Option]:
    """Return the options with `--amp` alone standing for itself and `--no-amp`."""
    named = {o.dest for o in options if o.is_switch and o.key.replace("-", "_") == o.dest}
    kept: dict[str, _Option] = {}
    for option in options:
        is_a_twin = option.dest in named and option.key.replace("-", "_") != option.dest
        if not (option.is_switch and is_a_twin):
            kept[option.name] = option
    return list(kept.values())


def _about_seeds(script: _Script) -> Iterator[str]:
    if script.seeds:
        yield f"Each run's seed goes to {' and '.join(option.name for option in script.seeds)}."
    for option in script.options:
        if option.is_a_seed and option not in script.seeds:
            yield (
                f"{option.name} is a seed too, and stays {option.default} in every run. To vary "
                f"it with the others, add `{script.word_for(option, 'seed')}` to the command."
            )


def _lines(path: Path, script: _Script) -> Iterator[str]:
    words = [shlex.join(script.words).replace("{", "{{").replace("}", "}}")]
    for option in script.options:
        if option in script.seeds:
            words.append(script.word_for(option, "seed"))
        elif option.required and not (script.is_hydra or option.name.startswith("-")):
            words.append(script.word_for(option, option.key))
    if script.is_hydra:
        words.append("{*hydra}")
    yield f"# yaml-language-server: $schema={_SCHEMA_FILE}"
    name = path.resolve().parent.name if path.stem == "__main__" else path.stem
    if SWEEP_NAME.fullmatch(name):
        yield f"name: {json.dumps(name)}"
    yield f"command: {json.dumps(' '.join(words), ensure_ascii=False)}"
    seeds = 'seeds: [1, 2, 3]  # many scripts take 0 for "no seed"'
    if script.seeds:
        yield seeds
    else:
        example = "seed={seed}" if script.is_hydra else "--seed {seed}"
        yield f"# To train on several seeds, pass {{seed}} in the command, as in `{example}`."
        yield f"# {seeds}"
    yield "\n# To vary a parameter, remove its # and list the values to try."
    yield "space:"
    passed = "lr=0.1" if script.is_hydra else "--lr=0.1"
    for option in script.options or [_Option("--lr", "lr", 0.1, help=f"is passed as {passed}")]:
        can_be_passed = script.is_hydra or option.required or option.name.startswith("-")
        if can_be_passed and option not in script.seeds:
            yield _comment_for(option)
    yield "\n# The first run lists the metrics that it heard. Name one to rank the configs by it."
    yield "# objective: {loss: min}"
    yield '# metrics: {loss: "loss: {number}"}  # only for a script that prints prose'


def _comment_for(option: _Option) -> str:
    key = option.key if re.fullmatch(r"[\w.-]+", option.key) else json.dumps(option.key)
    line, note = f"  # {key}: {option.values}", option.help.split()
    if option.required:
        note.insert(0, "required.")
    return f"{line}  # {' '.join(note)}" if note else line
