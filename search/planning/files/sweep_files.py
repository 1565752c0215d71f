"""Finding a sweep by name or path, and applying `--set` to it."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from gensweep.data.errors import InputError, suggest
from gensweep.data.files import read_text
from gensweep.search.planning.files import hydra, wandb, yaml_text
from gensweep.search.planning.files.overrides import with_settings
from gensweep.search.planning.files.wandb import is_wandb
from gensweep.search.planning.plan import Plan
from gensweep.search.questions.registry import read_sweep
from gensweep.trainables.entry import modules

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
    """Return the plan of a sweep.

    `sweep` is a bundled name, a YAML file or a Python file; `settings` are `PATH=VALUE`.
    `measured` gives the metrics that `measure` has added to the stored sweep of a name.
    """
    path = _find(sweep)
    keys = read_keys(path)
    translation = None
    if is_wandb(keys):
        translation = wandb.Translation(keys)
        keys = translation.keys
    elif hydra.is_hydra(keys):
        raise hydra.refusal(keys, path)
    keys = with_settings({"name": path.stem, **keys}, settings)
    if translation:
        wandb.check_it_ends(keys)
    plan = Plan(keys, path.parent, measured(read_sweep(keys)[0].name))
    if translation and translation.notes:
        plan.warnings.append("\n  ".join([f"{path.name} is a W&B sweep.", *translation.notes]))
    return plan


def origin_of(sweep: str, settings: Sequence[str]) -> list[str]:
    """Return what `load_plan` needs to find the same sweep from any folder."""
    path = _find(sweep)
    return [sweep if path.parent == _BUNDLED else str(path), *settings]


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
    keys = yaml_text.parse(text := read_text(path), str(path), as_wandb=True)
    if not (isinstance(keys, dict) and is_wandb(keys)):
        keys = yaml_text.parse(text, str(path))
    if not isinstance(keys, dict):
        raise InputError(f"{path} holds no sweep. It needs at least a line like `task: seq2seq`.")
    return {str(key): value for key, value in keys.items()}


def _sweep_in(path: Path) -> SweepInPython:
    name = modules.module_name(path)
    modules.serve({name: modules.Source.read(path, path.parent)}, [str(path.parent)])
    module = modules.import_user_module(name)
    found = {
        label: value for label, value in vars(module).items() if isinstance(value, SweepInPython)
    }
    if "sweep" in found or len(found) == 1:
        return found.get("sweep") or next(iter(found.values()))
    raise InputError(
        f"{path} defines {len(found)} sweeps at its top level. Name one `sweep = Sweep(...)`."
    )
