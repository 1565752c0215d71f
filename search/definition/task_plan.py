"""One task of a sweep: its checked values, and the config that a point of its space means."""

import difflib
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from gensweep.data.errors import InputError, prefix_errors, suggest
from gensweep.data.files import digest
from gensweep.search.definition import space as spaces
from gensweep.search.definition.candidate import Candidate, ImpossibleError
from gensweep.search.definition.derive import Derivation
from gensweep.search.definition.identity import Version, config_key
from gensweep.search.definition.parameter_checks import AddedSpace, ParameterChecks
from gensweep.search.definition.ranges import (
    NamedSettings,
    Range,
    plain,
    to_mapping,
    to_range,
)
from gensweep.search.definition.settings import TaskSection
from gensweep.search.definition.space import Sample, Space
from gensweep.trainables.config import TaskConfig
from gensweep.trainables.entry import data_files
from gensweep.trainables.entry.code_digests import code_digest
from gensweep.trainables.entry.command_task import Command
from gensweep.trainables.entry.data_files import DataDigest
from gensweep.trainables.entry.kinds import find_parts, locate
from gensweep.trainables.entry.source import TaskSource
from gensweep.trainables.observing.fingerprints import Reads
from gensweep.trainables.observing.inputs import Inputs
from gensweep.trainables.project.private import is_private
from gensweep.trainables.refusals import check_preset
from gensweep.trainables.task import TIME_METRICS

_PROBES = 300  # random points tried, to see that some of a space is possible


@dataclass
class TaskPlan:
    """One task with its section of the sweep. Building one raises InputError for a bad value."""

    source: TaskSource
    section: TaskSection
    folder: Path
    prefix: str = ""  # of its keys in the sweep file, for messages
    added: AddedSpace = field(default_factory=AddedSpace)
    measured: Collection[str] | None = ()  # see `Plan`
    derived: Mapping[str, Derivation] = field(default_factory=dict)
    hidden: Sequence[str] = ()
    shared: Sequence[str] = ()

    def __post_init__(self) -> None:
        self._data: dict[tuple[tuple[str, Path], ...], DataDigest] = {}
        self.label = self.source.label
        self.warnings: list[str] = []
        self.runnable = self.source.outline()
        self._find_parts()
        self.source = self.source.in_project(self.folder, self.hidden, self.shared)
        self.project = self.source.project
        self.current = Inputs(self.project, dict(os.environ)) if self.project else None
        """What a new run would read."""
        places = {
            name: locate(Path(path), self.folder) for name, path in self.source.inputs.items()
        }
        self.inputs = data_files.digest_inputs(places) if places else None
        self.stages = self.source.stages
        self.config_class: type[TaskConfig] = self.runnable.config_class
        self.is_untyped = not self.runnable.is_typed
        self.version = Version.of(self.source, self.runnable.version)
        self._checks = ParameterChecks(
            self.label, self.config_class, self.is_untyped, self.folder, self.prefix
        )
        self.path_parameters = self._checks.path_parameters
        with prefix_errors(self.prefix):
            check_preset(self.section.preset, self.config_class.presets)
        self.fixed = {}
        for name, value in self.section.fixed.items():
            with prefix_errors(f"{self.prefix}fixed.{name}: "):
                self.fixed[name] = self._checks.check_value(name, plain(value))
        self.space = self._checks.space(self.section.space, self.fixed, self.added)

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

    def check_level(self, name: str, value: Any) -> None:
        """Raise InputError unless a parameter, or an axis of named settings, can have a value."""
        if not isinstance(allowed := self.ranges().get(name), NamedSettings):
            self._checks.check_value(name, value)
        elif value not in allowed.values:
            raise InputError(f"{value!r} is unknown. {suggest(value, allowed.settings)}")

    def candidate(self, point: Sample) -> Candidate:
        """Raises ImpossibleError for a refused combination, and InputError for bad data files."""
        preset, given = self.section.preset, {**self.fixed, **point.params}
        given = {name: self._checks.located(name, value) for name, value in given.items()}
        # Where another varied parameter makes one moot, its values are one config, not an error.
        for name in self.config_class.unused(given):
            if name in self._ever_used:
                given.pop(name, None)
        try:
            config = self.config_class.build(preset, **given)
        except InputError as error:
            raise ImpossibleError(str(error)) from None
        self.runnable.check(config.parameters())
        data = self.data_digest(config)
        key = self.key_of(config, data)
        axes = dict(point.values) if self._sets_several_at_once else {}
        params = config.parameters()
        return Candidate(key, self.label, params, point, self.version_of(params), data, axes=axes)

    def version_of(self, params: Mapping[str, Any]) -> Version:
        """Return a config's version, which is the task's unless it has a command of its own."""
        if not self.source.is_command or self.stages:
            return self.version
        return Version.of(self.source.for_run(params), self.runnable.version)

    def command_of(self, params: Mapping[str, Any]) -> Command | None:
        return self.source.for_run(params).command if self.source.is_command else None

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
        return config_key(self.label, self.version_of(config.parameters()).text, config, data)

    def data_digest(self, config: TaskConfig) -> str | None:
        """Of all that a config reads: its data files, the `inputs`, and its parts' code."""
        planned, parts = self.data_of(config), self.source.for_run(config.parameters()).parts
        data = planned.digest if planned else None
        more = [parts[key].code for key in sorted(parts)]
        more += [self.inputs.digest] if self.inputs else []
        return digest([data, more]) if more else data

    def changed_reads(self, reads: Reads) -> list[str]:
        """Return the names of what a run read that a new run would find otherwise."""
        return self.current.changed(reads) if self.current else []

    def code_files(self) -> dict[str, bytes]:
        """Return the text of the file that defines a function or a class, by its path."""
        return {source.path: source.text.encode() for source in self.source.files.values()}

    def code_digests(self) -> dict[str, str]:
        """Return the digest of what each of `code_files` does, by its path."""
        return {source.path: code_digest(source) for source in self.source.files.values()}

    def public_code_files(self) -> dict[str, bytes]:
        """Return those of `code_files` that may be kept and shown."""
        return {
            path: text for path, text in self.code_files().items() if not is_private(Path(path))
        }

    def remarks(self) -> list[str]:
        """Return what the user should hear once, before its runs start."""
        return list(self.project.remarks()) if self.project else []

    def data_of(self, config: TaskConfig) -> DataDigest | None:
        """Of the config's data files, if it has any. Each set of files is read once."""
        paths = tuple(data_files.data_paths(config).items())
        if not paths:
            return None
        if paths not in self._data:
            self._data[paths] = data_files.digest_data(self.runnable.task_class(), config)
        return self._data[paths]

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

    def parameter_names(self) -> list[str]:
        """Return those that the sweep sets, in any of its configs."""
        varied = (name for point in self._probes for name in point.params)
        return list(dict.fromkeys([*self.fixed, *varied]))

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
        parameters = self.parameter_names() if self.is_untyped else self.config_class.model_fields
        return [*metrics, *parameters, *self.example().axes]

    def _check_stage_in(self, name: str) -> None:
        """A stage's metrics begin with its name, so no run could report any other."""
        stages = [stage.name for stage in self.stages]
        others = [*(self.measured or ()), *self.derived, *self.parameter_names()]
        is_known = name in others or name in self.example().axes
        if is_known or self.measured is None or name.partition("/")[0] in (*stages, "time"):
            return
        choices = " or ".join(f"{stage}/{name}" for stage in reversed(stages))
        raise InputError(f"{name!r} names no stage. A metric is called by its stage: {choices}.")

    def check_name(self, name: str) -> None:
        if self.stages:
            self._check_stage_in(name)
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
    if space.listed is not None:  # one for each set of parameters
        return list(map(space.at, {tuple(point): point for point in space.listed}.values()))
    rng = np.random.default_rng(0)
    return [space.draw(rng) for _ in range(_PROBES)]
