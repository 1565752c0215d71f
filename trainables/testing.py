"""The Task contract as a check that any test suite can call."""

import math
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gensweep.trainables.entry.kinds import find_parts
from gensweep.trainables.entry.runnable import ClassTask
from gensweep.trainables.entry.source import with_parts
from gensweep.trainables.run.tensor_files import load, save
from gensweep.trainables.task import Metrics, Missing, Task


def check_task(
    task: type[Task[Any]], preset: str = "small", /, *, seed: int = 0, **values: Any
) -> None:
    """Raise AssertionError, saying which rule is broken, unless `task` keeps the contract.

    It trains the config a few times over, so choose one that takes seconds. Use a CPU: GPU kernels
    need not repeat exactly.
    """
    task = with_parts(task, find_parts(ClassTask(task), [values], Path.cwd()))
    config = task.config_class.build(preset, **values)
    again = task.config_class.model_validate(config.parameters())
    _require(again == config, "the config does not survive a round trip through JSON")

    first = task(config, seed)
    _require(first.steps >= 2, f"steps is {first.steps}; check a config with at least 2")
    early, late = first.steps // 2, first.steps - first.steps // 2
    trained = first.train(early)
    try:
        with tempfile.TemporaryDirectory() as folder:
            save(first.state_dict(), path := Path(folder, "state"))
            state = load(path)
    except Exception as error:
        raise AssertionError(
            "state_dict holds more than tensors, arrays and plain values"
        ) from error
    expected = _finish(first, late)

    reported, declared = {*trained, *expected}, {*task.metrics, *task.data_metrics(config)}
    _require(reported <= declared, f"`metrics` lacks {sorted(reported - declared)}")
    _require(reported >= declared, f"never reported: {sorted(declared - reported)}")
    for name, value in expected.items():
        is_sound = isinstance(value, Missing) or math.isfinite(value)
        _require(is_sound, f"{name} is {value}; report an undefined value as Missing(reason)")

    repeated = task(config, seed)
    repeated.train(early)
    _same(expected, _finish(repeated, late), "one seed gives two results")

    measured = task(config, seed)
    measured.train(early)
    _measure(measured, final=False)
    _same(expected, _finish(measured, late), "measuring changes later training")

    resumed = task(config, seed)
    resumed.load_state_dict(state)
    _same(expected, _finish(resumed, late), "resuming differs from never stopping")

    other = task(config, seed + 1)
    other.train(early)
    _require(_finish(other, late) != expected, "another seed gives the very same result")

    is_files = all(isinstance(content, bytes) for content in first.samples().values())
    _require(is_files, "samples must map file names to bytes")


def _measure(task: Task[Any], *, final: bool) -> Metrics:
    return {**task.evaluate(final), **task.geometry(), **task.audit()}


def _finish(task: Task[Any], steps: int) -> Metrics:
    return {**task.train(steps), **_measure(task, final=True)}


def _same(expected: Mapping[str, Any], found: Mapping[str, Any], problem: str) -> None:
    for name, value in expected.items():
        _require(found.get(name) == value, f"{problem}: {name} is {value} and {found.get(name)}")


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise AssertionError(problem)
