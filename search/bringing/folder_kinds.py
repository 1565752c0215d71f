"""Which tool has written a run's folder, and what that tool says there of the run's parameters."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from gensweep.data.errors import InputError
from gensweep.data.files import read_text
from gensweep.search.bringing.found import FoundRun, flattened


class _WithoutTags(SafeConstructor):
    """Reads what stands under a tag such as `!!python/object` as plain data, and runs nothing."""


def _untagged(constructor: SafeConstructor, suffix: str, node: Node) -> Any:
    if isinstance(node, MappingNode):
        return constructor.construct_mapping(node, deep=True)
    if isinstance(node, SequenceNode):
        return constructor.construct_sequence(node, deep=True)
    return node.value or suffix.rpartition(":")[2]


_WithoutTags.add_multi_constructor("", _untagged)


def load(path: Path) -> Any:
    """Return what a JSON or YAML file holds. Raises InputError for one that is damaged."""
    try:
        if path.suffix == ".json":
            return json.loads(read_text(path))
        reader = YAML(typ="safe", pure=True)
        reader.Constructor = _WithoutTags
        return reader.load(read_text(path))
    except (ValueError, YAMLError, RecursionError, TypeError):
        raise InputError(f"have a {path.name} that cannot be read") from None


def _mapping_in(path: Path) -> dict[str, Any]:
    found = load(path)
    return dict(found) if isinstance(found, Mapping) else {}


def _of_hydra(folder: Path, run: FoundRun) -> None:
    config = folder / ".hydra/config.yaml"
    run.values = flattened(_mapping_in(config), ".") if config.exists() else {}
    for word in load(folder / ".hydra/overrides.yaml") or ():
        name, _, text = str(word).partition("=")
        if not name.startswith(("~", "hydra")):  # the choice of a group stands only here
            run.values.setdefault(name.lstrip("+"), text.strip("'\""))


def _of_lightning(folder: Path, run: FoundRun) -> None:
    run.values = flattened(_mapping_in(folder / "hparams.yaml"), ".")


def _of_ray(folder: Path, run: FoundRun) -> None:
    run.values = flattened(_mapping_in(folder / "params.json"), ".")
    states = sorted(folder.parent.glob("experiment_state-*.json"))
    status = _statuses_in(states[-1], states[-1].stat().st_mtime_ns) if states else {}
    if (folder / "error.txt").exists():
        run.problem = "have crashed"
    elif status.get(folder.name, "TERMINATED") != "TERMINATED":
        run.problem = f"have the status {status[folder.name]}"


@cache
def _statuses_in(state: Path, stamp: int) -> dict[str, str]:
    """Return the status of each of Tune's trials, by its folder. No pickle in there is read."""
    with suppress(InputError, ValueError, LookupError, TypeError):
        trials = [json.loads(trial[0]) for trial in load(state)["trial_data"]]
        return {trial["relative_logdir"]: trial["status"] for trial in trials}
    return {}


def _of_wandb(folder: Path, run: FoundRun) -> None:
    config, summary = folder / "files/config.yaml", folder / "files/wandb-summary.json"
    if not (config.exists() and summary.exists()):
        run.problem = "are offline or unfinished runs of W&B, with no config.yaml and summary"
        return
    entries = _mapping_in(config).items()
    values = {n: own.get("value") for n, own in entries if isinstance(own, Mapping) and n[0] != "_"}
    run.values = flattened(values, ".")
    for name, value in flattened(_mapping_in(summary), ".").items():
        if type(value) in (int, float) and not name.startswith("_"):
            run.metrics[name] = float(value)


def _of_any_config(folder: Path, run: FoundRun) -> None:
    (path, *_) = (folder / name for name in _CONFIG_FILES if (folder / name).is_file())
    run.values = flattened(_mapping_in(path), ".")


_CONFIG_FILES = ("config.json", "config.yaml", "args.json", "params.json", "params.yaml")


@dataclass(frozen=True)
class FolderKind:
    """One tool's way to lay a run out."""

    name: str
    marks: tuple[tuple[str, ...], ...]
    """It is such a folder if, for one of these, each pattern matches something in it."""
    read: Callable[[Path, FoundRun], None]
    """Fills in a run's values, and its problem if it has one."""


KINDS = (
    FolderKind("Hydra", ((".hydra/overrides.yaml",),), _of_hydra),
    FolderKind("Tune", (("params.json", "result.json"), ("params.json", "error.txt")), _of_ray),
    FolderKind("Lightning", (("hparams.yaml",),), _of_lightning),
    FolderKind("W&B", (("files/config.yaml",), ("run-*.wandb",)), _of_wandb),
)
ANY_CONFIG = FolderKind("a config file", tuple((name,) for name in _CONFIG_FILES), _of_any_config)


def is_of(kind: FolderKind, folder: Path) -> bool:
    return any(all(any(folder.glob(mark)) for mark in marks) for marks in kind.marks)
