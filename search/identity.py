"""When two configs are the same: one task, version, data and parameters, wherever files lie."""

import hashlib
import typing
from pathlib import Path

from gensweep.data.errors import InputError
from gensweep.data.files import digest
from gensweep.trainables.config import TaskConfig
from gensweep.trainables.function_task import FunctionTask
from gensweep.trainables.loading import Loaded


def path_parameters(config_class: type[TaskConfig]) -> list[str]:
    return [
        name
        for name, info in config_class.model_fields.items()
        if Path in (info.annotation, *typing.get_args(info.annotation))
    ]


def config_key(task: str, version: str, config: TaskConfig, data: str | None) -> str:
    """Values at their defaults are left out, so a task can gain a parameter and keep its runs."""
    left_out = {*path_parameters(type(config)), *config.implied()}
    values = config.model_dump(mode="json", exclude_defaults=True, exclude=left_out)
    return digest([task, version, data, values])


class DataDigests:
    """Digests of the files that configs name, each set of files read once."""

    def __init__(self) -> None:
        self._known: dict[tuple[tuple[str, Path], ...], str] = {}

    def of(self, task: Loaded, config: TaskConfig) -> str | None:
        names = path_parameters(type(config))
        paths = tuple((name, getattr(config, name)) for name in names if getattr(config, name))
        if not paths or isinstance(task, FunctionTask):
            return None
        if paths not in self._known:
            for name, path in paths:
                if not path.exists():
                    raise InputError(f"{name}: {path} does not exist. Check the path.")
            own = task.check_data(config)
            self._known[paths] = own or digest([(name, _content(path)) for name, path in paths])
        return self._known[paths]


def _content(path: Path) -> object:
    if path.is_dir():
        return [(child.name, _content(child)) for child in sorted(path.iterdir())]
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
