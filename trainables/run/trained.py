"""A finished run's task, built again with the weights that it kept."""

from copy import deepcopy
from pathlib import Path
from typing import Any

from gensweep.data.errors import GensweepError, InputError
from gensweep.trainables.run import process, tensor_files
from gensweep.trainables.run.records import WEIGHTS_FILE
from gensweep.trainables.task import Task


def read_weights(folder: Path) -> dict[str, Any]:
    path = folder / WEIGHTS_FILE
    if not path.exists():
        raise InputError("The run has no weights. Only a Task with a `weights` method keeps any.")
    try:
        return tensor_files.load(path)
    except tensor_files.DamagedError as error:
        raise GensweepError(f"{path} is damaged, or holds more than tensors: {error}") from None


def trained_task(
    task: type[Task[Any]], params: dict[str, Any], seed: int, folder: Path
) -> Task[Any]:
    """Its data is made anew from the seed, as the run made it."""
    weights = read_weights(folder)
    process.seed_globals(seed)
    built = task(task.config_class.model_validate(deepcopy(params)), seed)
    built.load_weights(weights)
    return built
