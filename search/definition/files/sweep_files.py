"""Finding a sweep by name or path, and applying `--set` to it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from gensweep.data.errors import InputError, suggest
from gensweep.data.files import read_text
from gensweep.search.definition import spec, yaml_text
from gensweep.search.definition.files import hydra, wandb
from gensweep.search.definition.plan import Plan
from gensweep.search.definition.ranges import RANGE_KEYS
from gensweep.search.definition.recognising import is_wandb
from gensweep.trainables.loading import snapshots

_BUNDLED = Path(__file__).parents[2] / "bundled"


class SweepInPython:
    """The keys of a sweep that a program describes. `Sweep` adds the means to run it."""

    def __init__(self, keys: dict[str, Any]) -> None:
        self._keys = keys


def bundled_sweeps() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_BUNDLED.glob("*.yaml"))}


def load_plan(
    sweep: str,
    settings: Sequence[str] = (),
    measured: Callable[[str], Collection[str] | None] = lambda name: (),
) -> Plan:
    """`sweep` is a bundled name, a YAML file or a Python file; `settings` are `PATH=VALUE`.

    `measured` gives the metrics that `measure` has added to the stored sweep of a name.
    """
    path = _find(sweep)
    keys, translation = read_keys(path), None
    if is_wandb(keys):
        keys = (translation := wandb.Translation(keys)).keys
    elif hydra.is_hydra(keys):
        raise hydra.refusal(keys, path)
    keys = {"name": path.stem, **keys}
    for setting in settings:
        keys = _apply(keys, *parse_setting(setting))
    if translation:
        wandb.check_it_ends(keys)
    checked = spec.validate(keys)
    plan = Plan(checked, path.parent, measured(checked.name))
    if translation and translation.notes:
        plan.warnings.append("\n  ".join([f"{path.name} is a W&B sweep.", *translation.notes]))
    return plan


def _find(sweep: str) -> Path:
    path, bundled = Path(sweep).expanduser(), bundled_sweeps()
    if path.is_file() and (path.suffix or sweep not in bundled):
        return path.resolve()
    if sweep in bundled:
        return bundled[sweep]
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"There is no file {path}. Check the path.")
    raise InputError(f"{sweep!r} is no bundled sweep and no file. {suggest(sweep, bundled)}")


def read_keys(path: Path) -> dict[str, Any]:
    if path.suffix == ".py":
        return dict(_sweep_in(path)._keys)
    keys = yaml_text.parse(read_text(path), str(path))
    if not isinstance(keys, dict):
        raise InputError(f"{path} holds no sweep. It needs at least a line like `task: seq2seq`.")
    return {str(key): value for key, value in keys.items()}


def _sweep_in(path: Path) -> SweepInPython:
    name = snapshots.module_name(path)
    files = snapshots.snapshot(name, path, path.parent)
    snapshots.serve(files)
    module = snapshots.import_user_module(name, files)
    found = {
        label: value for label, value in vars(module).items() if isinstance(value, SweepInPython)
    }
    if "sweep" in found or len(found) == 1:
        return found.get("sweep") or next(iter(found.values()))
    raise InputError(
        f"{path} defines {len(found)} sweeps at its top level. Name one `sweep = Sweep(...)`."
    )


def parse_setting(setting: str) -> tuple[str, Any]:
    path, equals, text = setting.partition("=")
    if not equals or not path.strip():
        raise InputError(f"--set {setting!r} has no name or no value. Write it as --set seeds=3.")
    # Only what looks like YAML is read as such, so that a path with `#` or `: ` stays whole.
    value = (
        yaml_text.parse(text, f"--set {path}")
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
    if head not in spec.SweepSpec.model_fields:
        raise InputError(
            f"--set {path}: a sweep has no such key. {suggest(head, spec.SweepSpec.model_fields)} "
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
