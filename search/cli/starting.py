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
from gensweep.trainables.run.probe import ANSWER, probe
from gensweep.trainables.startup import options as startup_options

_SCHEMA_FILE = ".gensweep.schema.json"
_SECONDS = 60
_SEED = re.compile(r"(.*\.)?((random|manual|global|rng|train|run)[_-]?)?seed")
_PARSERS = re.compile(r"argparse|ArgumentParser|hydra|parse_args|get_args")


@dataclass(frozen=True)
class _Option:
    """One of a script's options."""

    name: str
    """As it is typed, with any dashes."""
    default: Any
    required: bool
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


def write_sweep_file(script: Path, out: Path) -> None:
    """Write a sweep that runs the script as it is, with its options as comments to switch on."""
    if not script.is_file():
        raise InputError(f"script: there is no file {script}. Check the path.")
    if out.exists() or not out.parent.is_dir():
        problem = "exists" if out.exists() else "lies in no folder that exists"
        raise InputError(f"--out: {out} {problem}. Name a new file.")
    kind, options = _options_of(script, out.parent)
    place = os.path.relpath(script, out.parent)
    out.write_text("\n".join([*_lines(place, kind, options), ""]), "utf-8")
    if not (schema := out.with_name(_SCHEMA_FILE)).exists():
        schema.write_text(json.dumps(sweep_schema()))
    found = f", with its {len(options)} option(s) as comments" if options else ""
    print_line(f"Wrote {out} for {script}{found}.")
    if lacking := [option.name for option in options if option.required and not _is_seed(option)]:
        say(f"Warning: the script needs {', '.join(lacking)}. Fill that in before you run it.")
    numbers = (
        o for o in options if type(o.default) in (int, float) and o.default and not _is_seed(o)
    )
    steps: list[tuple[tuple[object, ...], str]] = [(("run", out), "train with its defaults")]
    if (first := next(numbers, None)) and (first.name.startswith("--") or kind == "hydra"):
        varied = f"space.{first.key}=[{first.default},{2 * first.default}]"
        steps.append((("run", out, "--set", varied), "or vary an option"))
    print_next(steps, None)


def _options_of(script: Path, home: Path) -> tuple[str, list[_Option]]:
    """Return `argparse` or `hydra` with the script's options, or nothing for another program.

    The script is started in a copy of `home`, as its runs will be.
    """
    # A script that has no parser would train if it were started.
    if script.suffix != ".py" or not _PARSERS.search(read_text(script)):
        return "", []
    words = ["python", "-B", startup_options.__file__, ANSWER, str(script.resolve())]
    probed = probe(words, home.resolve(), _SECONDS)
    if probed.refusal:
        say(f"Warning: the sweep will stop, for this reason. {probed.refusal}")
    if probed.answer:
        found = json.loads(probed.answer)
        return found["kind"], [_Option(**option) for option in found["options"]]
    say(f"Warning: the options of {script} could not be read, so the file is a template.")
    if probed.code is None:
        say(f"  It had read no option after {_SECONDS} s.")
    elif not probed.refusal:
        say(f"  {last_line(probed.output) if probed.code else 'It ended without reading any.'}")
    return "", []


def _is_seed(option: _Option) -> bool:
    return bool(_SEED.fullmatch(option.key.lower()))


def _lines(script: str, kind: str, options: list[_Option]) -> Iterator[str]:
    is_python, is_hydra = script.endswith(".py"), kind == "hydra"
    words = ["python", script] if is_python else [script if "/" in script else f"./{script}"]
    command = shlex.join(words).replace("{", "{{").replace("}", "}}")
    seed = min(filter(_is_seed, options), key=lambda option: len(option.key), default=None)
    command += "".join(_word_for(o, is_seed=o is seed, is_hydra=is_hydra) for o in options)
    style = ""
    if is_hydra:
        style = "{*hydra}"
    elif any(option.is_switch for option in options):
        style = "{*switches}"
    yield f"# yaml-language-server: $schema={_SCHEMA_FILE}"
    if SWEEP_NAME.fullmatch(name := Path(script).stem):
        yield f"name: {json.dumps(name)}"
    yield f"command: {json.dumps(f'{command} {style}'.strip(), ensure_ascii=False)}"
    if seed:
        yield "seeds: 3"
    else:
        yield "# To train on several seeds, pass {seed} in the command, as in `--seed {seed}`."
        yield "# seeds: 3"
    yield "\n# To vary a parameter, remove its # and list the values to try."
    yield "space:"
    for option in options if kind else [_Option("--lr", 0.1, False, "is passed as --lr=0.1")]:
        if option is not seed and (is_hydra or option.required or option.name.startswith("--")):
            yield _comment_for(option)
    yield "\n# The first run lists the metrics that it heard. Name one to rank the configs by it."
    yield "# objective: {loss: min}"
    yield '# metrics: {loss: "loss: {number}"}  # only for a script that prints prose'


def _word_for(option: _Option, *, is_seed: bool, is_hydra: bool) -> str:
    """Return what the command needs for an option that cannot be passed as `--name=value`."""
    if is_seed and is_hydra:
        return f" {option.name}={{seed}}"
    if not is_seed and (is_hydra or not option.required or option.name.startswith("--")):
        return ""
    value = "{seed}" if is_seed else f"{{{option.key}}}"
    return f" {option.name} {value}" if option.name.startswith("-") else f" {value}"


def _comment_for(option: _Option) -> str:
    key = option.key if re.fullmatch(r"[\w.-]+", option.key) else json.dumps(option.key)
    line, note = f"  # {key}: {option.values}", option.help.split()
    if option.required:
        note.insert(0, "required.")
    return f"{line}  # {' '.join(note)}" if note else line
