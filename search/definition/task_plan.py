"""One task of a sweep: its checked values, and the config that a point of its space means."""

import difflib
import math
import shlex
import typing
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import TypeAdapter, ValidationError

from gensweep.data.errors import InputError, brief, shorten, suggest
from gensweep.data.files import digest
from gensweep.search.definition import space as spaces
from gensweep.search.definition.identity import Version, config_key
from gensweep.search.definition.ranges import Choice, Range, plain, to_mapping, to_range
from gensweep.search.definition.sections import TaskSection
from gensweep.search.definition.space import Point, Space
from gensweep.trainables.config import TaskConfig
from gensweep.trainables.loading import data_files
from gensweep.trainables.loading.command_task import CommandTask
from gensweep.trainables.loading.data_files import DataSeal
from gensweep.trainables.loading.kinds import find_parts, locate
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
    measured: Collection[str] | None = ()  # see `Plan`

    def __post_init__(self) -> None:
        self._seals: dict[tuple[tuple[str, Path], ...], DataSeal] = {}
        self.label = self.source.label
        self.loaded = self.source.outline()
        self._find_parts()
        places = {
            name: locate(Path(path), self.folder) for name, path in self.source.inputs.items()
        }
        self.inputs = data_files.seal_inputs(places) if places else None
        self.config_class: type[TaskConfig] = self.loaded.config_class
        self.is_free = not isinstance(self.loaded, type)
        self.version = Version.of(self.source, getattr(self.loaded, "version", "1"))
        self.path_parameters = data_files.path_parameters(self.config_class)
        with naming(self.prefix):
            check_preset(self.section.preset, self.config_class.presets)
        self.fixed = {}
        for name, value in self.section.fixed.items():
            with naming(f"{self.prefix}fixed.{name}: "):
                self.fixed[name] = self.check_value(name, plain(value))
        self.space = self._make_space(self.section.space)

    def _find_parts(self) -> None:
        """A user's model or transform brings parameters, so it is loaded before any is checked."""
        space = self.section.space
        parameters = getattr(self.loaded.config_class, "part_interfaces", ())
        settings: list[Mapping[str, Any]] = [self.section.fixed]
        if callable(space) and parameters:
            settings += [point.params for point in _probe(Space(space))]
        for ranges in (space, self.tuned):
            for name in ranges.keys() & {*parameters} if isinstance(ranges, Mapping) else ():
                with naming(f"{self.prefix}space.{name}: "):
                    allowed = to_range(ranges[name], None)
                settings += [{name: value} for value in getattr(allowed, "values", ())]
        if not self.source.parts and (parts := find_parts(self.loaded, settings, self.folder)):
            self.source = replace(self.source, parts=parts)
            self.loaded = self.source.outline()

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
                    value, None if self.is_free else float not in kinds and int in kinds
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
        if self.is_free:
            return ()
        fields = self.config_class.model_fields
        if name not in fields:
            raise InputError(f"{self.label} has no such parameter. {suggest(name, fields)}")
        return typing.get_args(fields[name].annotation) or (fields[name].annotation,)

    def check_value(self, name: str, value: Any) -> Any:
        """One value against its own field; rules between fields come in `candidate`."""
        kinds = self._types(name)
        if self.is_free:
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
        located = self._located(name, adapter.dump_python(checked, mode="json"))
        # Again, since a field may complete a path with the file that lies beside it.
        again = adapter.validate_python(located) if name in self.path_parameters else checked
        return adapter.dump_python(again, mode="json")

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
        if isinstance(self.loaded, CommandTask):
            self.loaded.line.check(config.parameters())
        data = self.data_digest(config)
        key = self.key_of(config, data)
        return Candidate(key, self.label, config.parameters(), point, self.version, data)

    def key_of(self, config: TaskConfig, data: str | None) -> str:
        return config_key(self.label, self.version.text, config, data)

    def data_digest(self, config: TaskConfig) -> str | None:
        """Of all that a config reads: its data files, the `inputs`, and its parts' code."""
        sealed, parts = self.seal(config), self.source.for_run(config.parameters()).parts
        data = sealed.digest if sealed else None
        more = [parts[key].code for key in sorted(parts)]
        if isinstance(self.loaded, CommandTask):
            more += self.loaded.named_by(config.parameters())
        more += [self.inputs.digest] if self.inputs else []
        return digest([data, more]) if more else data

    def file_digests(self) -> dict[str, str]:
        """Of a command's files, so that a later start can say which one was edited."""
        return self.loaded.digests if isinstance(self.loaded, CommandTask) else {}

    def seal(self, config: TaskConfig) -> DataSeal | None:
        """Of the config's data files, if it has any. Each set of files is read once."""
        paths = tuple(data_files.data_paths(config).items())
        if not paths or not isinstance(self.loaded, type):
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
        return _probe(self.space)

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
        return self.loaded.gpu_memory(config)

    def describe_data(self, candidate: Candidate) -> Sequence[str]:
        if isinstance(self.loaded, CommandTask):
            first = shlex.join(self.loaded.line.fill(candidate.params, 0, Path("DIR")))
            counted = shorten(", ".join(list(self.loaded.digests)[:-1]) or "no file", 300)
            return [f"in {self.loaded.home}, such as: {first}", f"known by {counted}"]
        if not isinstance(self.loaded, type):
            return ()
        return self.loaded.describe_data(self.config_class.model_validate(candidate.params))

    def ranges(self) -> dict[str, Range]:
        return {name: allowed for point in self._probes for name, allowed in point.ranges.items()}

    def metric_ranges(self) -> dict[str, list[float] | None]:
        declared = getattr(self.loaded, "metric_ranges", {})
        return {name: plain(bounds) for name, bounds in declared.items()}

    def known_names(self) -> list[str] | None:
        """What an objective can name; None if the task does not say which metrics it has."""
        return self._known_names

    @cached_property
    def _known_names(self) -> list[str] | None:
        if not (isinstance(self.loaded, type) and self.loaded.metrics):
            return None
        of_data = self.loaded.data_metrics(self.config_class.model_validate(self.example().params))
        metrics = [*self.loaded.metrics, *of_data, *(self.measured or ()), *TIME_METRICS]
        return [*metrics, *self.config_class.model_fields]

    def check_name(self, name: str) -> None:
        if (known := self.known_names()) is None or name in known:
            return
        # Until the store is known, a name that is like no other may be that of a measurement.
        if self.measured is not None or difflib.get_close_matches(name, known, 1, 0.8):
            raise InputError(f"{self.label} has no {name!r}. {suggest(name, known)}")

    def as_written(self) -> dict[str, Any]:
        definition = self.space.definition
        ranges = definition if isinstance(definition, Mapping) else {}
        space = {
            name: to_mapping(allowed) for name, allowed in ranges.items() if name not in self.tuned
        }
        return {"preset": self.section.preset, "fixed": self.fixed, "space": space}


def _probe(space: Space) -> list[Point]:
    rng = np.random.default_rng(0)
    return [space.draw(rng) for _ in range(_PROBES)]


def _check_conditions(allowed: Range, earlier: Mapping[str, Range]) -> None:
    for other, wanted in allowed.when.items():
        if other not in earlier:
            raise InputError(
                f"when names {other!r}, which is not above it in the space. Move it up."
            )
        for value in spaces.alternatives(wanted):
            if not spaces.contains(earlier[other], value):
                raise InputError(f"when asks for {other}={value!r}, which the space never has.")
