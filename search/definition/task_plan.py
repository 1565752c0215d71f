"""One task of a sweep: its checked values, and the config that a point of its space means."""

import difflib
import math
import typing
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import TypeAdapter, ValidationError

from gensweep.data.errors import InputError, brief, suggest
from gensweep.data.files import digest
from gensweep.search.definition import space as spaces
from gensweep.search.definition.derive import Derivation
from gensweep.search.definition.identity import Version, config_key
from gensweep.search.definition.ranges import (
    Choice,
    NamedSettings,
    Range,
    plain,
    to_mapping,
    to_range,
)
from gensweep.search.definition.settings import TaskSection
from gensweep.search.definition.space import Sample, Space
from gensweep.trainables.config import TaskConfig
from gensweep.trainables.loading import data_files, fingerprints
from gensweep.trainables.loading.data_files import DataSeal
from gensweep.trainables.loading.fingerprints import Reads
from gensweep.trainables.loading.kinds import find_parts, locate
from gensweep.trainables.loading.source import TaskSource
from gensweep.trainables.refusals import check_preset, reason
from gensweep.trainables.task import TIME_METRICS

# A trial is a config that only helps a question to choose, and that results leave out. A winner is
# a trial that was chosen.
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
    point: Sample
    version: Version
    data: str | None
    role: Role = "config"
    axes: dict[str, Any] = field(default_factory=dict)
    """What was picked, if that sets several parameters together; see `ConfigRecord.setting`."""


@dataclass(frozen=True)
class AddedSpace:
    """Parameters that a question varies beside those of the sweep's `space`."""

    key: str = ""
    """Where they stand in the sweep file, for messages."""
    ranges: Mapping[str, Any] = field(default_factory=dict)


@contextmanager
def prefix_errors(where: str) -> Iterator[None]:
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
    added: AddedSpace = field(default_factory=AddedSpace)
    measured: Collection[str] | None = ()  # see `Plan`
    kept: Mapping[str, Any] = field(default_factory=dict)  # stored values, in place of defaults
    derived: Mapping[str, Derivation] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._seals: dict[tuple[tuple[str, Path], ...], DataSeal] = {}
        self.label = self.source.label
        self.warnings: list[str] = []
        self.runnable = self.source.outline()
        self._find_parts()
        self.fingerprint = cache(self.runnable.fingerprint)
        places = {
            name: locate(Path(path), self.folder) for name, path in self.source.inputs.items()
        }
        self.inputs = data_files.seal_inputs(places) if places else None
        self.config_class: type[TaskConfig] = self.runnable.config_class
        self.is_untyped = not self.runnable.is_typed
        self.version = Version.of(self.source, self.runnable.version)
        self.path_parameters = data_files.path_parameters(self.config_class)
        with prefix_errors(self.prefix):
            check_preset(self.section.preset, self.config_class.presets)
        self.fixed = {}
        for name, value in self.section.fixed.items():
            with prefix_errors(f"{self.prefix}fixed.{name}: "):
                self.fixed[name] = self.check_value(name, plain(value))
        self.space = self._make_space(self.section.space)

    def _find_parts(self) -> None:
        """A user's model or transform brings parameters, so it is loaded before any is checked."""
        space = self.section.space
        parameters = getattr(self.runnable.config_class, "part_interfaces", ())
        settings: list[Mapping[str, Any]] = [self.section.fixed]
        if callable(space) and parameters:
            settings += [point.params for point in _probe(Space(space))]
        for given in space.values() if isinstance(space, Mapping) else ():
            if isinstance(given, Mapping) and isinstance(named := given.get("settings"), Mapping):
                settings += [values for values in named.values() if isinstance(values, Mapping)]
        for ranges in (space, self.added.ranges):
            for name in ranges.keys() & {*parameters} if isinstance(ranges, Mapping) else ():
                with prefix_errors(f"{self.prefix}space.{name}: "):
                    allowed = to_range(ranges[name], None)
                settings += [{name: value} for value in getattr(allowed, "values", ())]
        if not self.source.parts and (parts := find_parts(self.runnable, settings, self.folder)):
            self.source = replace(self.source, parts=parts)
            self.runnable = self.source.outline()

    def _make_space(self, given: Any) -> Space:
        if callable(given):
            return Space(given)
        if not isinstance(given, Mapping):
            raise InputError(
                f"{self.prefix}space: {brief(given)} is no mapping of parameters to values."
            )
        ranges: dict[str, Range] = {}
        keys = [(f"{self.prefix}space", *pair) for pair in given.items()]
        taken = {*self.fixed, *given, *self.added.ranges}
        for key, name, value in [
            *keys,
            *((self.added.key, *pair) for pair in self.added.ranges.items()),
        ]:
            with prefix_errors(f"{key}.{name}: "):
                if name in self.fixed or name in ranges:
                    other = "fixed" if name in self.fixed else "space"
                    raise InputError(f"it is also under `{other}`. Remove one of the two.")
                is_named = isinstance(value, Mapping) and "settings" in value
                kinds = () if is_named else self._types(name)
                allowed = to_range(value, float not in kinds and int in kinds if kinds else None)
                if isinstance(allowed, NamedSettings):
                    allowed = self._checked_settings(allowed, taken)
                elif isinstance(allowed, Choice):
                    checked = [self.check_value(name, value) for value in allowed.values]
                    allowed = Choice(checked, when=allowed.when)
                else:
                    self.check_value(name, allowed.min)
                    self.check_value(name, allowed.max)
                _check_conditions(allowed, ranges)
                ranges[str(name)] = allowed
        return Space(ranges)

    def _checked_settings(self, named: NamedSettings, taken: set[str]) -> NamedSettings:
        """Return the settings with checked values, and add their parameters to `taken`."""
        names = {name for values in named.settings.values() for name in values}
        for name in sorted(names & taken):
            raise InputError(f"{name} is also set elsewhere in the sweep. Remove one of the two.")
        taken |= names
        checked: dict[Any, dict[str, Any]] = {label: {} for label in named.values}
        for label, values in checked.items():
            for name, value in named.settings[str(label)].items():
                with prefix_errors(f"{label}.{name}: "):
                    values[name] = self.check_value(name, value)
        return NamedSettings(checked, when=named.when)

    def check_level(self, name: str, value: Any) -> None:
        """Raise InputError unless a parameter, or an axis of named settings, can have a value."""
        if not isinstance(allowed := self.ranges().get(name), NamedSettings):
            self.check_value(name, value)
        elif value not in allowed.values:
            raise InputError(f"{value!r} is unknown. {suggest(value, allowed.settings)}")

    def _types(self, name: str) -> tuple[Any, ...]:
        if self.is_untyped:
            return ()
        fields = self.config_class.model_fields
        if name not in fields:
            raise InputError(f"{self.label} has no such parameter. {suggest(name, fields)}")
        return typing.get_args(fields[name].annotation) or (fields[name].annotation,)

    def check_value(self, name: str, value: Any) -> Any:
        """One value against its own field; rules between fields come in `candidate`."""
        kinds = self._types(name)
        if self.is_untyped:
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

    def candidate(self, point: Sample) -> Candidate:
        """Raises ImpossibleError for a refused combination, and InputError for bad data files."""
        preset, given = self.section.preset, {**self.fixed, **point.params}
        given = {name: self._located(name, value) for name, value in given.items()}
        # Where another varied parameter makes one moot, its values are one config, not an error.
        for name in self.config_class.unused(given):
            if name in self._ever_used:
                given.pop(name, None)
        try:
            config = self.config_class.build(preset, **given)
            kept = {name: value for name, value in self.kept.items() if name not in given}
            if kept:
                values = {**config.parameters(), **kept}
                unused = self.config_class.unused(values)
                config = self.config_class.build(
                    preset, **{n: v for n, v in {**kept, **given}.items() if n not in unused}
                )
        except InputError as error:
            raise ImpossibleError(str(error)) from None
        self.runnable.check(config.parameters())
        data = self.data_digest(config)
        key = self.key_of(config, data)
        axes = dict(point.values) if self._sets_several_at_once else {}
        return Candidate(key, self.label, config.parameters(), point, self.version, data, axes=axes)

    @cached_property
    def _sets_several_at_once(self) -> bool:
        """Whether one pick moves several parameters, whose effects then cannot be told apart."""
        if isinstance(definition := self.space.definition, Mapping):
            return any(isinstance(allowed, NamedSettings) for allowed in definition.values())
        for first, second in pairwise(self._probes[:40]):
            for name in first.values.keys() & second.values.keys():
                picks = {**first.values, name: second.values[name]}
                moved = self.space.walk(partial(spaces.nearest, picks)).params
                if sum(first.params.get(n, value) != value for n, value in moved.items()) > 1:
                    return True
        return False

    def key_of(self, config: TaskConfig, data: str | None) -> str:
        return config_key(self.label, self.version.text, config, data)

    def data_digest(self, config: TaskConfig) -> str | None:
        """Of all that a config reads: its data files, the `inputs`, and its parts' code."""
        sealed, parts = self.seal(config), self.source.for_run(config.parameters()).parts
        data = sealed.digest if sealed else None
        more = [parts[key].code for key in sorted(parts)]
        more += [self.inputs.digest] if self.inputs else []
        return digest([data, more]) if more else data

    def changed_reads(self, reads: Reads) -> list[str]:
        """Return the names of what a run read that a new run would find otherwise."""
        return fingerprints.changed(reads, self.fingerprint)

    def code_files(self) -> dict[str, bytes]:
        """Return the text of each module that identifies a function or a class, by its path."""
        return {source.path: source.text.encode() for source in self.source.files.values()}

    def seal(self, config: TaskConfig) -> DataSeal | None:
        """Of the config's data files, if it has any. Each set of files is read once."""
        paths = tuple(data_files.data_paths(config).items())
        if not paths:
            return None
        if paths not in self._seals:
            self._seals[paths] = data_files.seal(self.runnable.task_class(), config)
        return self._seals[paths]

    def stored_config(self, params: Mapping[str, Any]) -> TaskConfig | None:
        """The config that stored values mean today; None if the task now refuses them."""
        try:
            return self.config_class.model_validate(params)
        except ValidationError:
            return None

    @cached_property
    def _probes(self) -> list[Sample]:
        return _probe(self.space)

    @cached_property
    def _ever_used(self) -> set[str]:
        used: set[str] = set()
        for point in self._probes:
            given = {**self.fixed, **point.params}
            used |= given.keys() - self.config_class.unused(given).keys()
        return used

    def example(self) -> Candidate:
        """Return some possible config, or raise the first refusal if a few hundred tries fail."""
        return self._example

    @cached_property
    def _example(self) -> Candidate:
        refusals = []
        for point in self._probes:
            try:
                return self.candidate(point)
            except ImpossibleError as error:
                refusals.append(error)
        raise InputError(f"{self.prefix}{refusals[0]}")

    def gpu_memory(self, config: TaskConfig) -> int | None:
        return self.runnable.gpu_memory(config)

    def describe_data(self, candidate: Candidate) -> Sequence[str]:
        return self.runnable.describe_data(self.config_class.model_validate(candidate.params))

    def ranges(self) -> dict[str, Range]:
        return {name: allowed for point in self._probes for name, allowed in point.ranges.items()}

    def known_names(self) -> list[str] | None:
        """What an objective can name; None if the task does not say which metrics it has."""
        return self._known_names

    @cached_property
    def _known_names(self) -> list[str] | None:
        if not self.runnable.metrics:
            return None
        of_data = self.runnable.data_metrics(
            self.config_class.model_validate(self.example().params)
        )
        metrics = [
            *self.runnable.metrics,
            *of_data,
            *(self.measured or ()),
            *self.derived,
            *TIME_METRICS,
        ]
        return [*metrics, *self.config_class.model_fields, *self.example().axes]

    def check_name(self, name: str) -> None:
        if (known := self.known_names()) is None or name in known:
            return
        # `measure` may have added this metric. Without the store we cannot tell, so we refuse
        # only likely typos.
        if self.measured is not None or difflib.get_close_matches(name, known, 1, 0.8):
            raise InputError(f"{self.label} has no {name!r}. {suggest(name, known)}")

    def check_goal(self, name: str) -> None:
        """Check a name by which a sweep chooses. Choosing by a test metric spoils the test."""
        for curve in self.derived[name].curves if name in self.derived else ():
            self.check_goal(curve)
        if (
            name.startswith("test/")
            and f"ood/{name.removeprefix('test/')}" in self.runnable.metrics
        ):
            raise InputError(
                f"{name}: a test metric cannot steer a search, or it would no longer be a test. "
                "Use its ood/ twin, and look at the test metric only at the end."
            )
        self.check_name(name)
        if name.startswith("test/"):
            self.warnings.append(
                f"the sweep chooses by {name}, so the chosen value of it is too good for a test "
                "score. If the task reports a validation metric, choose by that."
            )

    def check_metric_goal(self, name: str) -> None:
        """Do as `check_goal`, and refuse a parameter."""
        self.check_goal(name)
        if name in self.example().params:
            raise InputError(f"{name} is a parameter. Name a metric.")

    def as_written(self) -> dict[str, Any]:
        definition = self.space.definition
        ranges = definition if isinstance(definition, Mapping) else {}
        space = {
            name: to_mapping(allowed)
            for name, allowed in ranges.items()
            if name not in self.added.ranges
        }
        return {"preset": self.section.preset, "fixed": self.fixed, "space": space}


def _probe(space: Space) -> list[Sample]:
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
