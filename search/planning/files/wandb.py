"""A W&B sweep file, as the keys of a sweep."""

import os
import re
from collections.abc import Mapping
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from gensweep.data.errors import InputError
from gensweep.search.planning.files.wandb_parameters import Parameter, derived_space, flatten
from gensweep.trainables.entry.command_line import WANDB_STYLES, literal
from gensweep.trainables.refusals import explain

_SAMPLERS = {"grid": "grid", "random": "random", "bayes": "tpe"}
_STYLES = {f"${{{name}}}": name for name in WANDB_STYLES}
_USUAL_COMMAND = ("${env}", "${interpreter}", "${program}", "${args}")
_WITHOUT_EFFECT = ("entity", "project", "controller")
_REFUSED = {
    "scheduler": "gensweep schedules the runs itself. Remove it, and give a `method`",
    "metrics": "it needs W&B's custom method. Write a gensweep sweep with several objectives",
    "job": "gensweep runs no W&B Launch job. Name a `program`",
    "image_uri": "gensweep runs no W&B Launch image. Name a `program`",
}


class _Section(BaseModel):
    """A mapping in a W&B file."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class _Metric(_Section):
    """What the search optimises."""

    name: str
    goal: Literal["minimize", "maximize"] | None = None
    target: float | None = None
    impute: Literal["worst", "best", "latest"] = "worst"
    impute_while_running: Any = None


class _Hyperband(_Section):
    """When runs that lag are stopped."""

    type: Literal["hyperband"]
    min_iter: int | None = Field(None, ge=1)
    max_iter: int | None = Field(None, ge=1)
    s: int | None = Field(None, ge=1, le=100)
    eta: float = Field(3, ge=1.5, le=100)
    strict: bool = True


class _File(_Section):
    """The top level."""

    method: Literal["grid", "random", "bayes"]
    parameters: Any
    program: str | None = None
    command: list[Any] | None = None
    name: str | None = None
    description: str | None = None
    metric: _Metric | None = None
    run_cap: int | None = Field(None, ge=1)
    early_terminate: _Hyperband | None = None
    entity: Any = None
    project: Any = None
    controller: Any = None
    kind: Any = None
    apiVersion: Any = None  # noqa: N815


class Translation:
    """`keys` are the sweep's, and `notes` say where it departs from the file."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        for key in _REFUSED.keys() & given.keys():
            raise InputError(f"{key}: {_REFUSED[key]}.")
        try:
            self._file = file = _File.model_validate(given)
        except ValidationError as error:
            raise InputError(explain(error, _File)) from None
        self.notes = [f"`{key}` has no effect." for key in _WITHOUT_EFFECT if key in given]
        self.keys: dict[str, Any] = {"sampler": _SAMPLERS[file.method]}
        if name := re.sub(r"[^\w.\- ]+", "-", file.name or "").lstrip(".- ")[:100]:
            self.keys["name"] = name
        if file.method == "bayes":
            self.notes.append("`bayes` becomes the sampler `tpe`.")
        self.keys |= {"description": file.description, "budget": {"runs": file.run_cap}}
        self._take_parameters()
        self._take_command()
        self._take_metric()
        if file.early_terminate:
            self._take_hyperband(file.early_terminate)

    def _take_parameters(self) -> None:
        in_a_grid = self._file.method == "grid"
        by_path = dict(flatten(self._file.parameters, in_a_grid=in_a_grid))
        parameters = {path.replace("/", "."): entry for path, entry in by_path.items()}
        if len(parameters) < len(by_path):
            raise InputError("parameters: a dotted name is also a nested one. Remove one of them.")
        self._paths = [
            path for path in by_path if "/" in path and path not in self._file.parameters
        ]
        parameters |= {
            n: parameters.pop(n.replace("/", ".")) for n in by_path if n not in self._paths
        }
        nested_seeds = [name for name in parameters if name.endswith(".seed")]
        seed = nested_seeds[0] if len(nested_seeds) == 1 and "seed" not in parameters else "seed"
        if seed in parameters:
            self._take_seeds(seed, parameters.pop(seed))
            if seed in self._file.parameters and seed != "seed":
                self._paths.append(seed)
        fixed = {n: p.settings["value"] for n, p in parameters.items() if "value" in p.settings}
        varied = {name: p for name, p in parameters.items() if name not in fixed}
        ranges = {name: p.plain_range(in_a_grid=in_a_grid) for name, p in varied.items()}
        for name, parameter in varied.items():
            if ranges[name] is None:
                self.notes.append(f"{name} is {parameter}.")
            if parameter.distribution.endswith("log_uniform"):
                self.notes.append(
                    f"The bounds of {name} are exponents of e, as {parameter.distribution} has "
                    f"it. If they are meant as values, write {parameter.distribution}_values."
                )
            elif parameter.distribution == "q_uniform" and not in_a_grid:
                self.notes.append(f"The two ends of {name} are as likely as its other values.")
        space = ranges if all(ranges.values()) else partial(derived_space, varied)
        self.keys |= {"fixed": fixed, "space": space}

    def _take_seeds(self, name: str, seed: Parameter) -> None:
        settings = seed.settings
        if seed.distribution == "int_uniform" and self._file.method == "grid":
            self.keys["seeds"] = range(settings["min"], settings["max"] + 1)
        elif seed.distribution in ("constant", "categorical"):
            self.keys["seeds"] = settings.get("values") or [settings["value"]]
        else:
            raise InputError(
                f"parameters.{name}: it is {seed}, but a search for the best seed finds only luck. "
                "Give `values`: every config then trains on each of them."
            )
        self.notes.append(f"The values of `{name}` are the sweep's seeds, for every config.")

    def _take_command(self) -> None:
        ending = "+seed" if "seeds" in self.keys else ""
        ending += "".join(f" {path}" for path in self._paths)
        given = [str(word) for word in self._file.command or _USUAL_COMMAND if word != "${env}"]
        if not _STYLES.keys() & {*given}:
            given.append("${args_none}")
        words = [f"{{*{_STYLES[w]}{ending}}}" if w in _STYLES else self._filled(w) for w in given]
        starts_with_a_variable = re.match(r"\w+=", words[0])
        self.keys["command"] = ["env", *words] if starts_with_a_variable else words

    def _filled(self, word: str) -> str:
        def value(found: re.Match[str]) -> str:
            macro, _, variable = found[1].partition(":")
            if macro == "program" and self._file.program is None:
                raise InputError("program: it is required. Name the script.")
            if macro == "envvar" and variable not in os.environ:
                raise InputError(f"command: {variable} is not set. Set it, or remove {found[0]}.")
            known = {"interpreter": "python", "program": self._file.program}
            if macro != "envvar" and macro not in known:
                raise InputError(f"command: {found[0]} cannot stand inside {word!r}. Remove it.")
            return str(os.environ[variable] if macro == "envvar" else known[macro])

        filled = re.sub(r"\$\{(interpreter|program|env|args\w*|envvar:\w+)\}", value, word)
        return literal(filled)

    def _take_metric(self) -> None:
        file, metric = self._file, self._file.metric
        if metric is None:
            if file.method == "bayes" or file.early_terminate:
                raise InputError("metric: `bayes` and `early_terminate` need one. Add it.")
            return
        way = "max" if metric.goal == "maximize" else "min"
        self.keys["objective"] = {metric.name: way}
        if file.method == "bayes":
            best = f"best/{metric.name}"
            self.keys |= {"derive": {best: {way: metric.name}}, "objective": {best: way}}
            self.notes.append(f"As in W&B, a run scores its best {metric.name}, which is {best}.")
        if metric.goal is None and re.search(r"acc|f1|auc|score|reward", metric.name.lower()):
            raise InputError(
                f"metric.goal: without it W&B minimises {metric.name}, and the worst config would "
                "be called the best. Add `goal: maximize`, or `goal: minimize` if you mean that."
            )
        if metric.target is not None:
            self.keys["budget"]["target"] = metric.target
        if metric.impute != "worst" or metric.impute_while_running not in (None, False, "false"):
            self.notes.append("`metric.impute` has no effect: a failed run counts as the worst.")

    def _take_hyperband(self, bands: _Hyperband) -> None:
        if bands.max_iter and bands.s:
            first = max(1, int(bands.max_iter / bands.eta**bands.s + 1e-9))
        elif bands.min_iter:
            first = bands.min_iter
        else:
            raise InputError("early_terminate: give `min_iter`, or `max_iter` and `s`.")
        self.keys["early_stopping"] = {"method": "halving", "min_steps": first, "factor": bands.eta}
        self.keys["early_stopping"]["count"] = "reports"
        self.notes.append(
            f"`hyperband` becomes `halving`: runs pause once they have logged the metric {first} "
            f"time(s), and 1 in {bands.eta:g} goes on."
        )


def is_wandb(keys: Mapping[Any, Any]) -> bool:
    return "parameters" in keys and ("method" in keys or "program" in keys) and "task" not in keys


def check_it_ends(keys: Mapping[str, Any]) -> None:
    """On the keys with `--set` applied."""
    budget = keys.get("budget")
    has_limit = keys.get("configs") or not isinstance(budget, Mapping) or any(budget.values())
    if keys["sampler"] != "grid" and not has_limit:
        raise InputError(
            "run_cap: without it `random` and `bayes` never end. Add it, or --set budget.hours=2."
        )
