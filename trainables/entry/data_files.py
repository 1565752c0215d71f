"""The files and folders that a config names: their digest, and whether a run saw just that."""

import hashlib
import typing
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from gensweep.data.errors import InputError
from gensweep.data.files import digest
from gensweep.trainables.config import TaskConfig
from gensweep.trainables.observing.record import DataTouchedError
from gensweep.trainables.task import Task

_NO_INPUT = ("__pycache__", ".git")  # these change when code is merely run, or looked at


class DataChangedError(Exception):
    """The data no longer has the content that the sweep started with."""


@dataclass(frozen=True)
class DataDigest:
    """What some data files held when a sweep was planned."""

    digest: str
    stamp: str
    """Of their sizes and times. While it stays the same, they need not be read again."""
    params: dict[str, Any]
    """The config that the digest was taken with."""
    paths: tuple[str, ...] = ()


@dataclass(frozen=True)
class InputsDigest:
    """The same for a sweep's `inputs`."""

    digest: str
    stamp: str
    paths: dict[str, str]
    """Where each lies, by the name that the sweep gave it."""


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


def digest_data(task: type[Task[Any]], config: TaskConfig) -> DataDigest:
    """Reads the data. Raises InputError if it is missing or unusable."""
    paths = data_paths(config)
    for name, path in paths.items():
        if not path.exists():
            raise InputError(f"{name}: {path} does not exist. Check the path.")
    stamp = _stamp(paths)  # first, so that an edit during the reading shows
    content = task.check_data(config) or digest([(n, _content(p)) for n, p in paths.items()])
    # A study's check knows nothing of the files that a user's model or transform names.
    of_parts = getattr(config, "part_parameters", ())
    if more := [_content(p) for n, p in paths.items() if n.partition(".")[0] in of_parts]:
        content = digest([content, more])
    return DataDigest(content, stamp, config.parameters(), tuple(map(str, paths.values())))


def digest_inputs(paths: Mapping[str, Path]) -> InputsDigest:
    """Reads them. Raises InputError if one is missing."""
    for name, path in paths.items():
        if not path.exists():
            raise InputError(f"inputs: {name} does not exist. Check the path.")
    stamp = _stamp(paths, _NO_INPUT)
    content = digest([(path.name, _content(path, _NO_INPUT)) for path in paths.values()])
    return InputsDigest(content, stamp, {name: str(path) for name, path in paths.items()})


class DataCheck:
    """Makes sure that one run reads the data that was planned, from its start to its end."""

    def __init__(
        self,
        paths: Mapping[str, Path],
        planned: DataDigest | InputsDigest,
        digest_again: Callable[[], DataDigest | InputsDigest],
    ) -> None:
        """Raises DataChangedError."""
        self._paths = paths
        self._ignored = _NO_INPUT if isinstance(planned, InputsDigest) else ()
        self._stamp = _stamp(paths, self._ignored)
        if self._stamp == planned.stamp:
            return
        try:
            is_same = digest_again().digest == planned.digest
        except InputError as error:
            raise DataChangedError(f"{self._names()} ({error})") from None
        if not is_same:
            raise DataChangedError(self._names())

    @classmethod
    def of_config(cls, task: type[Task[Any]], planned: DataDigest) -> "DataCheck":
        config = task.config_class.model_validate(planned.params)
        return cls(data_paths(config), planned, lambda: digest_data(task, config))

    @classmethod
    def of_inputs(cls, planned: InputsDigest) -> "DataCheck":
        paths = {name: Path(path) for name, path in planned.paths.items()}
        return cls(paths, planned, lambda: digest_inputs(paths))

    def check(self) -> None:
        """Raises DataTouchedError. Call it before anything that the run made is kept."""
        if _stamp(self._paths, self._ignored) != self._stamp:
            raise DataTouchedError(self._names())

    def _names(self) -> str:
        return " or ".join(dict.fromkeys(map(str, self._paths.values())))


def _children(folder: Path, ignored: Container[str]) -> list[Path]:
    return [child for child in sorted(folder.iterdir()) if child.name not in ignored]


def _content(path: Path, ignored: Container[str] = ()) -> object:
    if path.is_dir():
        return [(child.name, _content(child, ignored)) for child in _children(path, ignored)]
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _stamp(paths: Mapping[str, Path], ignored: Container[str] = ()) -> str:
    return digest([_details(path, ignored) for path in paths.values()])


def _details(path: Path, ignored: Container[str]) -> object:
    try:
        if path.is_dir():
            return [(child.name, _details(child, ignored)) for child in _children(path, ignored)]
        found = path.stat()
    except OSError:
        return None
    # The change time cannot be set back, as `cp -p` and `rsync` set the modification time back.
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino
