"""The `parameters` of a W&B sweep file, as fixed values and a space."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from itertools import accumulate
from typing import Any

from gensweep.data.errors import InputError, brief, prefix_errors, suggest

_BOUNDS = ("min", "max")
_KEYS = {
    "constant": ("value",),
    "categorical": ("values",),
    "categorical_w_probabilities": ("values", "probabilities"),
    "int_uniform": _BOUNDS,
    "uniform": _BOUNDS,
    "log_uniform": _BOUNDS,
    "log_uniform_values": _BOUNDS,
    "inv_log_uniform": _BOUNDS,
    "inv_log_uniform_values": _BOUNDS,
    "normal": ("mu", "sigma"),
    "log_normal": ("mu", "sigma"),
    "beta": ("a", "b"),
}
_ROUNDED = ("uniform", "log_uniform", "log_uniform_values", "normal", "log_normal", "beta")
_KEYS |= {f"q_{name}": (*_KEYS[name], "q") for name in _ROUNDED}
_DEFAULTS = {"mu": 0, "sigma": 1, "a": 1, "b": 1, "q": 1.0}
_IN_A_GRID = ("constant", "categorical", "int_uniform", "q_uniform")
_LEAST_QUANTILE = 1e-4  # the ends of a normal distribution are infinite


@dataclass(frozen=True)
class Parameter:
    """One entry, with its defaults filled in."""

    distribution: str
    settings: dict[str, Any]

    @classmethod
    def of(cls, given: Any, *, in_a_grid: bool) -> "Parameter":
        if not isinstance(given, Mapping):
            raise InputError(f"{brief(given)} is no mapping. Write {{value: {brief(given)}}}.")
        settings = {key: value for key, value in given.items() if key != "distribution"}
        name = given.get("distribution") or _inferred(settings)
        if not isinstance(name, str) or name not in _KEYS:
            raise InputError(f"the distribution {brief(name)} is unknown. {suggest(name, _KEYS)}")
        if in_a_grid and name not in _IN_A_GRID:
            raise InputError(f"a grid cannot list {name}. Give `values`, or use method: random.")
        for key in settings.keys() - {*_KEYS[name]}:
            raise InputError(f"{name} has no {key!r}. {suggest(key, _KEYS[name])}")
        for key in _KEYS[name]:
            if key not in settings and key not in _DEFAULTS:
                raise InputError(f"{name} needs `{key}`. Add it.")
            _check_setting(key, settings.setdefault(key, _DEFAULTS.get(key)))
        _check_together(name, settings)
        return cls(name, settings)

    def plain_range(self, *, in_a_grid: bool) -> dict[str, Any] | None:
        """As a sweep file would say it; None if its value must be derived from another."""
        settings, name = self.settings, self.distribution
        if name == "categorical":
            return {"values": settings["values"]}
        if name == "q_uniform":
            low, high, q = (Decimal(str(settings[key])) for key in (*_BOUNDS, "q"))
            if in_a_grid:  # it counts from `min`, and leaves `max` out
                ends = low, low + (math.ceil((high - low) / q) - 1) * q
            else:
                ends = round(low / q) * q, round(high / q) * q
            kind = int if isinstance(settings["q"], int) and ends[0] % 1 == 0 else float
            return {"min": kind(ends[0]), "max": kind(ends[1]), "step": kind(q)}
        return self._bounds() if "min" in settings and "q" not in settings else None

    def _bounds(self) -> dict[str, Any]:
        name, (low, high) = self.distribution.removeprefix("q_"), map(self.settings.get, _BOUNDS)
        assert low is not None
        assert high is not None
        if name == "int_uniform" and (low, high) == (0, 1):
            return {"values": [0, 1]}
        if name == "int_uniform":
            return {"min": low, "max": high}
        if name == "log_uniform":
            low, high = math.exp(low), math.exp(high)
        elif name == "inv_log_uniform":
            low, high = math.exp(-high), math.exp(-low)
        return {"min": float(low), "max": float(high), "log": name != "uniform"}

    def derive(self, name: str, trial: Any) -> Any:
        """Its value, from a number that the sampler picks."""
        from scipy import stats  # slow to import

        settings, kind = self.settings, self.distribution.removeprefix("q_")
        if "min" in settings:
            bounds = self._bounds()
            value = trial.suggest_float(
                f"{name} before rounding", bounds["min"], bounds["max"], log=True
            )
        else:
            place = trial.suggest_float(f"quantile of {name}", _LEAST_QUANTILE, 1 - _LEAST_QUANTILE)
            if "probabilities" in settings:
                ends = zip(accumulate(settings["probabilities"]), settings["values"], strict=True)
                return next(value for end, value in ends if place <= end)
            if kind == "beta":
                value = float(stats.beta.ppf(place, settings["a"], settings["b"]))
            else:
                value = float(stats.norm.ppf(place, settings["mu"], settings["sigma"]))
                value = math.exp(value) if kind == "log_normal" else value
        if (q := settings.get("q")) is None:
            return value
        return type(q)(round(value / q) * Decimal(str(q)))

    def __str__(self) -> str:
        settings = ", ".join(f"{key} {value}" for key, value in self.settings.items())
        return f"{self.distribution} ({settings})"


def _inferred(settings: Mapping[str, Any]) -> str:
    if "value" in settings:
        return "constant"
    if "values" in settings:
        return "categorical_w_probabilities" if "probabilities" in settings else "categorical"
    return "int_uniform" if all(type(settings.get(key)) is int for key in _BOUNDS) else "uniform"


def _check_setting(key: str, value: Any) -> None:
    if key in ("values", "probabilities"):
        if not (isinstance(value, list) and value):
            raise InputError(f"{key} is {brief(value)}. Give a list.")
    elif key != "value" and type(value) not in (int, float):
        raise InputError(f"{key} is {brief(value)}. Give a number.")
    elif key in ("sigma", "a", "b", "q") and value <= 0:
        raise InputError(f"{key} is {value}. Give a number above 0.")


def _check_together(name: str, settings: Mapping[str, Any]) -> None:
    if "min" in settings and not settings["min"] < settings["max"]:
        raise InputError(f"min {settings['min']} is not below max {settings['max']}. Change one.")
    if name.endswith("_values") and settings["min"] <= 0:
        raise InputError(f"min is {settings['min']}, which has no logarithm. Give a min above 0.")
    if name.endswith("log_uniform") and max(abs(settings[key]) for key in _BOUNDS) > 700:
        raise InputError(f"{name} takes exponents of e as its bounds. You mean {name}_values.")
    if name == "int_uniform" and not all(type(settings[key]) is int for key in _BOUNDS):
        raise InputError("int_uniform needs a whole min and max. Change them, or use uniform.")
    if shares := settings.get("probabilities"):
        are_shares = all(type(share) in (int, float) and share >= 0 for share in shares)
        if len(shares) != len(settings["values"]) or not are_shares or abs(sum(shares) - 1) > 1e-6:
            raise InputError(
                f"probabilities is {shares}. Give one for each value, with a sum of 1."
            )


def flatten(given: Any, *, in_a_grid: bool, prefix: str = "") -> Iterator[tuple[str, Parameter]]:
    """Yield each parameter in the order of W&B's grid, with a path such as `model/width`."""
    if not (isinstance(given, Mapping) and given):
        raise InputError(f"parameters: {brief(given)} names none. Give a mapping of them.")
    for name in sorted(given, key=str):
        entry = given[name]
        if isinstance(entry, Mapping) and entry.keys() == {"parameters"}:
            yield from flatten(entry["parameters"], in_a_grid=in_a_grid, prefix=f"{prefix}{name}/")
        else:
            with prefix_errors(f"parameters.{prefix.replace('/', '.')}{name}: "):
                parameter = Parameter.of(entry, in_a_grid=in_a_grid)
            yield f"{prefix}{name}", parameter


def derived_space(parameters: Mapping[str, Parameter], trial: Any) -> dict[str, Any]:
    """A space function, for when some parameters have no plain range."""
    values = {}
    for name, parameter in parameters.items():
        plain = parameter.plain_range(in_a_grid=False)
        if plain is None:
            values[name] = parameter.derive(name, trial)
        elif "values" in plain:
            values[name] = trial.suggest_categorical(name, plain["values"])
        else:
            suggest_one = trial.suggest_int if type(plain["min"]) is int else trial.suggest_float
            values[name] = suggest_one(name, plain.pop("min"), plain.pop("max"), **plain)
    return values
