"""The files and folders that a config names: their digest, and whether a run saw just that."""

import hashlib
import typing
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from gensweep.data.errors import InputError
from gensweep.data.files import digest
from gensweep.trainables.config import TaskConfig
from gensweep.trainables.task import Task


class DataChangedError(Exception):
    """The data no longer has the content that the sweep started with."""


class DataTouchedError(Exception):
    """The data was written to while a run used it, so nobody knows what the run read."""


@dataclass(frozen=True)
class DataSeal:
    """What some data files held when a sweep was planned."""

    digest: str
    stamp: str
    """Of their sizes and times. While it stays the same, they need not be read again."""
    params: dict[str, Any]
    """The config that the digest was taken with."""


@cache
def path_parameters(config_class: type[TaskConfig]) -> tuple[str, ...]:
    """The fields that hold a `Path`, or a collection of them."""
    fields = config_class.model_fields.items()
    return tuple(name for name, info in fields if _holds_paths(info.annotation))


def _holds_paths(annotation: Any) -> bool:
    return annotation is Path or any(map(_holds_paths, typing.get_args(annotation)))


def map_paths(value: Any, change: Callable[[str], Any]) -> Any:
    """The JSON value of a path parameter, with `change` applied to each path in it."""
    if isinstance(value, Mapping):
        return {key: map_paths(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_paths(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def data_paths(config: TaskConfig) -> dict[str, Path]:
    """Every file and folder that the config names, by its parameter."""
    names = path_parameters(type(config))
    return dict(pair for name in names for pair in _paths_in(name, getattr(config, name)))


def _paths_in(name: str, value: Any) -> Iterator[tuple[str, Path]]:
    if isinstance(value, Path):
        yield name, value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _paths_in(f"{name}.{key}", item)
    elif isinstance(value, list | tuple | set | frozenset):
        items = value if isinstance(value, list | tuple) else sorted(value)
        yield from _paths_in(name, dict(enumerate(items)))


def seal(task: type[Task[Any]], config: TaskConfig) -> DataSeal:
    """Reads the data. Raises InputError if it is missing or unusable."""
    paths = data_paths(config)
    for name, path in paths.items():
        if not path.exists():
            raise InputError(f"{name}: {path} does not exist. Check the path.")
    stamp = _stamp(paths)  # first, so that an edit during the reading shows
    content = task.check_data(config) or digest([(n, _content(p)) for n, p in paths.items()])
    return DataSeal(content, stamp, config.parameters())


class DataWatch:
    """Makes sure that one run reads the data that was sealed, from its start to its end."""

    def __init__(self, task: type[Task[Any]], sealed: DataSeal) -> None:
        """Raises DataChangedError."""
        config = task.config_class.model_validate(sealed.params)
        self._paths = data_paths(config)
        self._stamp = _stamp(self._paths)
        if self._stamp == sealed.stamp:
            return
        try:
            is_same = seal(task, config).digest == sealed.digest
        except InputError as error:
            raise DataChangedError(f"{self._names()} ({error})") from None
        if not is_same:
            raise DataChangedError(self._names())

    def check(self) -> None:
        """Raises DataTouchedError. Call it before anything that the run made is kept."""
        if _stamp(self._paths) != self._stamp:
            raise DataTouchedError(self._names())

    def _names(self) -> str:
        return " or ".join(dict.fromkeys(map(str, self._paths.values())))


def _content(path: Path) -> object:
    if path.is_dir():
        return [(child.name, _content(child)) for child in sorted(path.iterdir())]
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _stamp(paths: Mapping[str, Path]) -> str:
    return digest([_details(path) for path in paths.values()])


def _details(path: Path) -> object:
    try:
        if path.is_dir():
            return [(child.name, _details(child)) for child in sorted(path.iterdir())]
        found = path.stat()
    except OSError:
        return None
    # The change time cannot be set back, as `cp -p` and `rsync` set the modification time back.
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino
