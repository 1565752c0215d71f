"""A Hydra sweeper file is not run, but the error shows the sweep that it means."""

import json
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gensweep.data.errors import InputError
from gensweep.data.files import read_text
from gensweep.search.definition.settings import MAX_SEEDS
from gensweep.search.planning.files import yaml_text
from gensweep.trainables.entry.command_task import is_the_main_seed

_CALL = re.compile(r"(\w+)\((.*)\)")


def is_hydra(keys: Mapping[str, Any]) -> bool:
    return isinstance(keys.get("hydra"), Mapping) or isinstance(keys.get("defaults"), list)


def refusal(keys: Mapping[str, Any], path: Path) -> InputError:
    sweeper = _mapping(_mapping(keys.get("hydra")).get("sweeper"))
    params = dict(_mapping(sweeper.get("params")) or {"lr": "0.01,0.1"})
    words, lines = ["python train.py", *_words_that_choose(path)], []
    seed = next(filter(is_the_main_seed, map(str, params)), None)
    if seed:
        words.append(f"{seed}={{seed}}")
        lines.append(f"seeds: {_range(str(params.pop(seed)).strip(), is_listed=True)}")
    lines.append("space:")
    for name, given in params.items():
        lines.append(f"  {name}: {_range(str(given).strip())}")
    metric = keys.get("optimized_metric")  # as the Lightning-Hydra template calls it
    if count := sweeper.get("n_trials"):
        way = "max" if str(sweeper.get("direction")).startswith("max") else "min"
        lines += [f"configs: {count}", f"objective: {{{metric or 'score'}: {way}}}"]
    command = f"command: {' '.join(words)} {{*hydra}}  # with the name of your script"
    shown = "\n".join(f"    {line}" for line in [command, *lines])
    result = f"The script must print or log {metric}."
    if not metric:
        result = 'The script must print its result, as in print(json.dumps({"score": score})).'
    return InputError(
        f"{path} is a config for Hydra. Leave it as it is, and run a sweep file beside your script "
        f"that says:\n\n{shown}\n\n{result}"
    )


def _words_that_choose(path: Path) -> list[str]:
    """Return what makes Hydra read this file, as a main config or as one of a group."""
    if "@package _global_" not in read_text(path):
        return ["--config-name", shlex.quote(path.stem)]
    # Such a file would also turn multirun on, and gensweep makes the runs.
    return [shlex.quote(f"{path.parent.name}={path.stem}"), "hydra.mode=RUN"]


def _mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def _range(text: str, *, is_listed: bool = False) -> str:
    """Hydra's `a,b`, `choice`, `range` and `interval`, inside `tag`, `int` or `float`."""
    inner, log, kind = text, False, None
    while (call := _CALL.fullmatch(inner)) and call[1] in (
        "tag",
        "int",
        "float",
        "sort",
        "shuffle",
    ):
        log |= call[1] == "tag" and call[2].startswith("log")
        kind = kind or {"int": int, "float": float}.get(call[1])
        inner = (call[2].partition(",")[2] if call[1] == "tag" else call[2]).strip()
    try:
        values = yaml_text.parse(f"[{call[2] if call else inner}]", "")
        if call is None or call[1] == "choice":
            return json.dumps(values, ensure_ascii=False)
        if call[1] == "interval":
            low, high = map(kind or float, values)
            return f"{{min: {low}, max: {high}{', log: true' if log else ''}}}"
        if call[1] == "range":  # it leaves its end out
            start, stop, step = [*([0] if len(values) == 1 else []), *values, 1][:3]
            is_whole = all(isinstance(number, int) for number in (start, stop, step))
            if is_whole and len(range(start, stop, step)) <= (MAX_SEEDS if is_listed else 2):
                return json.dumps([*range(start, stop, step)])
            last = round(start + (-(-round((stop - start) / step, 9) // 1) - 1) * step, 12)
            last = int(last) if isinstance(start + step, int) else last
            return f"{{min: {min(start, last)}, max: {max(start, last)}, step: {abs(step)}}}"
    except (ValueError, TypeError, ArithmeticError):
        pass
    return f"[...]  # the values of {text}"
