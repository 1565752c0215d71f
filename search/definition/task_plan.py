"""One task of a sweep: its checked values, and the config that a point of its space means."""

import math
import typing
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import TypeAdapter, ValidationError

from gensweep.data.errors import InputError, brief, suggest
from gensweep.search.definition import space as spaces
from gensweep.search.definition.identity import Version, config_key
from gensweep.search.definition.ranges import Choice, Range, plain, to_mapping, to_range
from gensweep.search.definition.sections import TaskSection
from gensweep.search.definition.space import Point, Space
from gensweep.trainables.config import TaskConfig
from gensweep.trainables.loading import data_files
from gensweep.trainables.loading.data_files import DataSeal
from gensweep.trainables.loading.function_task import FunctionTask
from gensweep.trainables.loading.kinds import locate
from gensweep.trainables.loading.source import TaskSource
from gensweep.trainables.refusals import check_preset, reason
from gensweep.trainables.task import TIME_METRICS

# Under `tune`, each config is a trial, and the best trial for each setting of the space a winner.
Role = Literal["config", "trial", "winner"]

_PROBES = 300  # random points tried, to see that some of a space is possible


class ImpossibleError(InputError):
    """The task refuses this combination of values, though each may be fine alone."""


@dataclass(frozen=True)
class Candidate:
    """A config that the sweep could train."""

    key: str
    task: str
    params: dict[str, Any]
    point: Point
    version: Version
    data: str | None
    role: Role = "config"


@contextmanager
def naming(where: str) -> Iterator[None]:
    """Put the key that is being checked in front of each line of an InputError."""
    try:
        yield
    except InputError as error:
        lines = str(error).splitlines()
        raise type(error)("\n".join(f"{where}{line}" for line in lines)) from None


@dataclass
class TaskPlan:
    """One task with its section of the sweep. Building one raises InputError for a bad value."""

    source: TaskSource
    section: TaskSection
    folder: Path
    prefix: str = ""  # of its keys in the sweep file, for messages
    tuned: Mapping[str, Any] = field(default_factory=dict)  # `tune.space`, which joins its own

    def __post_init__(self) -> None:
        self._seals: dict[tuple[tuple[str, Path], ...], DataSeal] = {}
        self.label = self.source.label
        self.loaded = self.source.outline()
        self.config_class: type[TaskConfig] = self.loaded.config_class
        self.is_function = isinstance(self.loaded, FunctionTask)
        self.version = Version.of(self.source, getattr(self.loaded, "version", "1"))
        self.path_parameters = data_files.path_parameters(self.config_class)
        with naming(self.prefix):
            check_preset(self.section.preset, self.config_class.presets)
        self.fixed = {}
        for name, value in self.section.fixed.items():
            with naming(f"{self.prefix}fixed.{name}: "):
                self.fixed[name] = self.check_value(name, plain(value))
        self.space = self._make_space(self.section.space)

    def _make_space(self, given: Any) -> Space:
        if callable(given):
            return Space(given)
        if not isinstance(given, Mapping):
            raise InputError(
                f"{self.prefix}space: {brief(given)} is no mapping of parameters to values."
            )
        ranges: dict[str, Range] = {}
        keys = [(f"{self.prefix}space", *pair) for pair in given.items()]
        for key, name, value in [*keys, *(("tune.space", *pair) for pair in self.tuned.items())]:
            with naming(f"{key}.{name}: "):
                if name in self.fixed or name in ranges:
                    other = "fixed" if name in self.fixed else "space"
                    raise InputError(f"it is also under `{other}`. Remove one of the two.")
                kinds = self._types(name)
                allowed = to_range(
                    value, None if self.is_function else float not in kinds and int in kinds
                )
                if isinstance(allowed, Choice):
                    checked = [self.check_value(name, value) for value in allowed.values]
                    allowed = Choice(checked, when=allowed.when)
                else:
                    self.check_value(name, allowed.min)
                    self.check_value(name, allowed.max)
                _check_conditions(allowed, ranges)
                ranges[str(name)] = allowed
        return Space(ranges)

    def _types(self, name: str) -> tuple[Any, ...]:
        if self.is_function:
            return ()
        fields = self.config_class.model_fields
        if name not in fields:
            raise InputError(f"{self.label} has no such parameter. {suggest(name, fields)}")
        return typing.get_args(fields[name].annotation) or (fields[name].annotation,)

    def check_value(self, name: str, value: Any) -> Any:
        """One value against its own field; rules between fields come in `candidate`."""
        kinds = self._types(name)
        if self.is_function:
            if isinstance(value, float) and not math.isfinite(value):
                raise InputError(f"{value} is refused. Give a finite number.")
            return value
        if isinstance(value, bool) and bool not in kinds and Any not in kinds:
            raise InputError(f"{value} is refused: it should not be true or false.")
        info = self.config_class.model_fields[name]
        annotated: Any = Annotated[info.annotation, *info.metadata, ...]
        adapter: TypeAdapter[Any] = TypeAdapter(annotated)
        try:
            checked = adapter.validate_python(value)
        except ValidationError as error:
            raise InputError(f"{brief(value)} is refused: {reason(error.errors()[0])}.") from None
        return self._located(name, adapter.dump_python(checked, mode="json"))

    def _located(self, name: str, value: Any) -> Any:
        if name not in self.path_parameters:
            return value
        return data_files.map_paths(value, lambda path: str(locate(Path(path), self.folder)))

    def candidate(self, point: Point) -> Candidate:
        """Raises ImpossibleError for a refused combination, and InputError for bad data files."""
        preset, given = self.section.preset, {**self.fixed, **point.params}
        given = {name: self._located(name, value) for name, value in given.items()}
        # Where another varied parameter makes one moot, its values are one config, not an error.
        for name in self.config_class.unused(given):
            if name in self._ever_used:
                given.pop(name, None)
        try:
            config = self.config_class.build(preset, **given)
        except InputError as error:
            raise ImpossibleError(str(error)) from None
        sealed = self.seal(config)
        data = sealed.digest if sealed else None
        key = self.key_of(config, data)
        return Candidate(key, self.label, config.parameters(), point, self.version, data)

    def key_of(self, config: TaskConfig, data: str | None) -> str:
        return config_key(self.label, self.version.text, config, data)

    def seal(self, config: TaskConfig) -> DataSeal | None:
        """Of the config's data files, if it has any. Each set of files is read once."""
        paths = tuple(data_files.data_paths(config).items())
        if not paths or isinstance(self.loaded, FunctionTask):
            return None
        if paths not in self._seals:
            self._seals[paths] = data_files.seal(self.loaded, config)
        return self._seals[paths]

    def stored_config(self, params: Mapping[str, Any]) -> TaskConfig | None:
        """The config that stored values mean today; None if the task now refuses them."""
        try:
            return self.config_class.model_validate(params)
        except ValidationError:
            return None

    @cached_property
    def _probes(self) -> list[Point]:
        rng = np.random.default_rng(0)
        return [self.space.draw(rng) for _ in range(_PROBES)]

    @cached_property
    def _ever_used(self) -> set[str]:
        used: set[str] = set()
        for point in self._probes:
            given = {**self.fixed, **point.params}
            used |= given.keys() - self.config_class.unused(given).keys()
        return used

    def example(self) -> Candidate:
        """Some possible config. Raises the first refusal if a few hundred tries find none."""
        refusals = []
        for point in self._probes:
            try:
                return self.candidate(point)
            except ImpossibleError as error:
                refusals.append(error)
        raise InputError(f"{self.prefix}{refusals[0]}")

    def gpu_memory(self, config: TaskConfig) -> int | None:
        return None if isinstance(self.loaded, FunctionTask) else self.loaded.gpu_memory(config)

    def describe_data(self, candidate: Candidate) -> Sequence[str]:
        if isinstance(self.loaded, FunctionTask):
            return ()
        return self.loaded.describe_data(self.config_class.model_validate(candidate.params))

    def ranges(self) -> dict[str, Range]:
        return {name: allowed for point in self._probes for name, allowed in point.ranges.items()}

    def metric_ranges(self) -> dict[str, list[float] | None]:
        declared = getattr(self.loaded, "metric_ranges", {})
        return {name: plain(bounds) for name, bounds in declared.items()}

    def known_names(self) -> list[str] | None:
        """What an objective can name; None if the task does not say which metrics it has."""
        metrics = getattr(self.loaded, "metrics", None)
        return [*metrics, *TIME_METRICS, *self.config_class.model_fields] if metrics else None

    def check_name(self, name: str) -> None:
        if (known := self.known_names()) is not None and name not in known:
            raise InputError(f"{self.label} has no {name!r}. {suggest(name, known)}")

    def as_written(self) -> dict[str, Any]:
        definition = self.space.definition
        ranges = definition if isinstance(definition, Mapping) else {}
        space = {
            name: to_mapping(allowed) for name, allowed in ranges.items() if name not in self.tuned
        }
        return {"preset": self.section.preset, "fixed": self.fixed, "space": space}


def _check_conditions(allowed: Range, earlier: Mapping[str, Range]) -> None:
    for other, wanted in allowed.when.items():
        if other not in earlier:
            raise InputError(
                f"when names {other!r}, which is not above it in the space. Move it up."
            )
        for value in spaces.alternatives(wanted):
            if not spaces.contains(earlier[other], value):
                raise InputError(f"when asks for {other}={value!r}, which the space never has.")
