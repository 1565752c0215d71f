"""Telling the files that describe sweeps, or hold their results, from a script's own."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gensweep.data.errors import InputError
from gensweep.data.files import read_text
from gensweep.search.planning.files import yaml_text
from gensweep.search.questions.registry import SweepFile
from gensweep.trainables.loading.kinds import BUILT_IN

_LONGEST_SWEEP = 100_000
_SWEEP_WORDS = re.compile(r"\b(command|tasks?|parameters|cluster_name)\"?\s*:")
_RESULTS = re.compile(rb'\s*(\[\s*\{\s*"config": \d+,\s*"task": |$)')


def is_wandb(keys: Mapping[Any, Any]) -> bool:
    return "parameters" in keys and ("method" in keys or "program" in keys) and "task" not in keys


def is_sweep_file(path: Path, content: bytes) -> bool:
    """Such a file changes whenever a sweep is extended or read, and is no part of its script."""
    if path.suffix == ".py":
        return b"gensweep.search" in content and bool(
            re.search(rb"\b(Sweep|load_results)\(", content)
        )
    if path.suffix == ".json" and _RESULTS.match(content):
        return True
    if path.suffix not in (".yaml", ".yml", ".json") or len(content) > _LONGEST_SWEEP:
        return False
    try:
        text = read_text(path)
        keys = yaml_text.parse(text, "") if _SWEEP_WORDS.search(text) else None
    except InputError:
        return False
    if not isinstance(keys, dict):
        return False
    task = str(keys.get("task"))
    names_a_task = "command" in keys or "tasks" in keys or task in BUILT_IN or ":" in task
    is_ours = names_a_task and keys.keys() <= SweepFile.model_fields.keys()
    return is_ours or is_wandb(keys) or {"cluster_name", "provider"} <= keys.keys()
