"""Applying `--set PATH=VALUE` to a sweep's keys."""

from collections.abc import Mapping, Sequence
from typing import Any

from gensweep.data.errors import InputError, suggest
from gensweep.search.definition.ranges import RANGE_KEYS
from gensweep.search.planning.files import yaml_text
from gensweep.search.questions.registry import SweepFile


def with_settings(keys: dict[str, Any], settings: Sequence[str]) -> dict[str, Any]:
    for setting in settings:
        keys = _apply(keys, *parse_setting(setting))
    return keys


def values_in(was: Sequence[str]) -> dict[str, Any]:
    """Return the values that --was gives, by name."""
    return dict(parse_setting(setting, "--was", "wd=0") for setting in was)


def parse_setting(setting: str, flag: str = "--set", example: str = "seeds=3") -> tuple[str, Any]:
    path, equals, text = setting.partition("=")
    if not equals or not path.strip():
        raise InputError(
            f"{flag} {setting!r} has no name or no value. Write it as {flag} {example}."
        )
    # Only what looks like YAML is read as such, so that a path with `#` or `: ` stays whole.
    value = (
        yaml_text.parse(text, f"{flag} {path}")
        if text.strip()[:1] in "[{\"'" or len(text.split()) < 2
        else text
    )
    return path.strip(), value


def _apply(keys: dict[str, Any], path: str, value: Any) -> dict[str, Any]:
    """A parameter set under `fixed` leaves `space`, and the other way round."""
    head, _, rest = path.partition(".")
    if head == "tasks" and isinstance(keys.get("tasks"), Mapping) and rest:
        for task, section in keys["tasks"].items():
            label = task if isinstance(task, str) else task.__name__
            if rest.startswith(f"{label}."):
                changed = _apply(dict(section or {}), rest.removeprefix(f"{label}."), value)
                return {**keys, "tasks": {**keys["tasks"], task: changed}}
        raise InputError(
            f"--set {path}: it names no task's key. Write tasks.TASK.fixed.NAME=VALUE."
        )
    if head not in SweepFile.model_fields:
        raise InputError(
            f"--set {path}: a sweep has no such key. {suggest(head, SweepFile.model_fields)} "
            f"A task's parameter is set as fixed.{path}=VALUE."
        )
    if head == "space" and rest and callable(keys.get("space")):
        raise InputError(f"--set {path}: this sweep's space is a function. Change it in the file.")
    if head in ("preset", "fixed") and isinstance(keys.get("tasks"), Mapping):
        sections = {
            task: _apply(dict(own or {}), path, value) for task, own in keys["tasks"].items()
        }
        return {**keys, "tasks": sections}
    name = _parameter_in(keys, head, rest)
    keys = _put(keys, [head, *filter(None, [name, *rest.removeprefix(name).split(".")])], value)
    other = {"fixed": "space", "space": "fixed"}.get(head)
    if other and isinstance(keys.get(other), Mapping):
        keys[other] = {n: v for n, v in keys[other].items() if n != name}
    return keys


def _parameter_in(keys: Mapping[str, Any], head: str, rest: str) -> str:
    """A command's parameters may have dots in their names, as Hydra's do."""
    if keys.get("command") is None or head not in ("fixed", "space", "metrics"):
        return rest.partition(".")[0]
    name, _, last = rest.rpartition(".")
    return name if head == "space" and name and last in RANGE_KEYS else rest


def _put(mapping: Any, path: Sequence[str], value: Any) -> dict[str, Any]:
    copy = dict(mapping) if isinstance(mapping, Mapping) else {}
    head, *rest = path
    copy[head] = _put(copy.get(head), rest, value) if rest else value
    return copy
