"""The one validated description of a sweep, behind YAML, `.py` files and the Python API."""

import json
import re
from collections.abc import Mapping, Sized
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    Field,
    ValidationError,
    field_serializer,
    field_validator,
    model_validator,
)

from gensweep.analysis.claims import Claim, Published
from gensweep.analysis.conditions import Constraint, FitRule, parse_constraint
from gensweep.data.errors import InputError, shorten, suggest
from gensweep.search.definition.derive import Derivation
from gensweep.search.definition.own_keys import named_settings_in, without_own_keys
from gensweep.search.definition.ranges import plain
from gensweep.search.definition.runs_from import RunsFrom
from gensweep.search.definition.samplers import SAMPLERS
from gensweep.search.definition.settings import (
    MAX_CONFIGS,
    MAX_SEED,
    MAX_SEEDS,
    MAX_STAGES,
    Budget,
    CommandSection,
    EarlyStopping,
    Objective,
    Resources,
    Settings,
    StageSection,
    TaskSection,
)
from gensweep.trainables.refusals import explain

Model = TypeVar("Model", bound=BaseModel)
SWEEP_NAME = re.compile(r"\w[\w.\- ]{0,99}")
_ONLY_FOR_TRAINING = (
    *("space", "fixed", "preset", "seeds", "sampler", "configs", "budget", "early_stopping"),
    *("continues", "inputs", "shared", "unchecked"),
)
_STAGE_NAME = re.compile(r"[^\W\d][\w-]{0,39}")


class SharedKeys(Settings):
    """The keys of a sweep that name neither its tasks nor its question."""

    name: str
    """The sweep's name in the store and in MLflow."""
    description: str = ""
    """What the sweep asks; shown by `gensweep list` and in MLflow."""
    inputs: list[str] = Field(default_factory=list)
    """Further files or folders that the task reads. Their content is part of a run's identity.
    `!name` hides a file from the runs, or empties a folder."""
    shared: list[str] = Field(default_factory=list)
    """Folders that all runs may write to, such as a download cache."""
    observe: Literal["tracer", "python"] = "tracer"
    """`python` has runs observed by Python's audit hook alone, for programs that cannot be
    traced. It sees less, so no other sweep reuses those runs."""
    continues: str | None = None
    """A parameter such as `steps`. A run or stage that takes it starts with the files of the same
    config and seed at its next smaller value."""
    runs_from: RunsFrom | None = None
    """Finished runs that other tools have made. With no `command` or `task`, nothing is trained."""
    across: str | None = None
    """A parameter such as `dataset`, whose values are compared within, never with each other."""
    derive: dict[str, Derivation] = Field(default_factory=dict, max_length=100)
    """Further metrics, each computed from a run's curves, as in `{best: {max: val/accuracy}}`."""
    objective: Objective = Field(default_factory=dict)
    """Metrics or parameters, each with `max` or `min`. Unset: `ood/accuracy`, if there is one."""
    constraints: list[Constraint] = Field(default_factory=list)
    """Conditions on a config's means, such as `"id/accuracy >= 0.9"`."""
    sampler: str | None = None
    """`grid`, `random`, `qmc`, `tpe` or `gp`. Unset: what the question prefers, which is
    usually `tpe` given `configs` or a `budget`, and else `grid`."""
    sampler_seed: int = Field(0, ge=0, le=MAX_SEED)
    """Seeds the sampler; it has no effect on training."""
    configs: int | None = Field(None, ge=1, le=MAX_CONFIGS)
    """How many configs to train, over all tasks. A grid needs none."""
    seeds: list[Annotated[int, Field(ge=0, le=MAX_SEED, strict=True)]] = Field([0], min_length=1)
    """The seeds that every config trains on: a list, or a count n for 0 to n − 1; or
    `{until: settled, max: 30}`, which adds seeds where a claim is open."""
    unchecked: list[str] = Field(default_factory=list)
    """Parameters, or `seed`, that may have no effect. Without this, two runs that differ in them
    and have the same curves stop the sweep, and so does an option that the script leaves over."""
    resources: Resources = Resources()
    """What each run holds."""
    budget: Budget = Budget()
    """Limits on runs and time. When one is spent the sweep stops; a larger one resumes it."""
    early_stopping: EarlyStopping | None = None
    """`true` or a mapping gives up configs that lag."""
    checkpoint_seconds: float = Field(60, ge=0)
    """How often a run saves its state to the store."""
    retries: int = Field(3, ge=0, le=100)
    """How often a run may lose its worker, with no checkpoint in between, before it fails."""
    timeout_minutes: float | None = Field(None, gt=0)
    """A run that trains for longer than this at a stretch is ended, and fails with its stack."""
    metric_ranges: dict[str, tuple[float, float] | None] = Field(default_factory=dict)
    """Metrics, each with `[least, greatest]` for its intervals to respect, or `null` for no
    bounds. Accuracies need no entry."""
    intervals: Literal["student", "cautious"] = "student"
    """`cautious` makes every interval of a metric with a range allow for seeds that fail
    outright. That takes many more seeds."""
    fit: str | None = None
    """What holds of a run that has fitted its training data, such as `"id/accuracy >= 0.95"`;
    join several with `and`. Unset: what the task says."""
    labels: dict[str, str] = Field(default_factory=dict)
    """Metrics and parameters, each with the words that the report calls it by."""
    baseline: dict[str, Any] = Field(default_factory=dict)
    """Values of the config that the report compares the others with. Unset: the first of a grid."""
    claims: list[Claim] = Field(default_factory=list, max_length=200)
    """Statements about the results, each of which gets a verdict."""
    published: Published | None = None
    """A `source` and its `values`, for the report to show beside the measured ones."""

    @field_validator("name", mode="before")
    @classmethod
    def _check_name(cls, name: Any) -> Any:
        name = str(name).strip() if isinstance(name, str | int) else name
        if isinstance(name, str) and not SWEEP_NAME.fullmatch(name):
            raise ValueError(
                "use up to 100 letters, digits, spaces, '_', '-' and '.', from a letter"
            )
        return name

    @field_validator("inputs", "shared", "unchecked", mode="before")
    @classmethod
    def _listed_inputs(cls, given: Any) -> Any:
        return plain(given if isinstance(given, list | tuple) else [given])

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_seeds(cls, seeds: Any) -> Any:
        seeds = int(seeds) if isinstance(seeds, str) and seeds.strip().isdecimal() else seeds
        count = len(seeds) if isinstance(seeds, Sized) else plain(seeds)
        if (
            isinstance(seeds, str | Mapping)
            or type(count) is not int
            or not 1 <= count <= MAX_SEEDS
        ):
            raise ValueError(f"give a count from 1 to {MAX_SEEDS}, or a list of that many")
        listed = plain(seeds if isinstance(seeds, Sized) else range(count))
        if len(set(map(repr, listed))) < count:
            raise ValueError("list each seed once")
        return listed

    @field_validator("constraints", mode="before")
    @classmethod
    def _parse_constraints(cls, given: Any) -> Any:
        texts = given if isinstance(given, list | tuple) else [given]
        return [parse_constraint(str(text)) for text in texts]

    @field_validator("fit")
    @classmethod
    def _check_fit(cls, text: str) -> str:
        FitRule(text)
        return text

    @field_validator("metric_ranges")
    @classmethod
    def _check_ranges(cls, ranges: dict[str, Any]) -> dict[str, Any]:
        for name, bounds in ranges.items():
            if bounds and bounds[0] >= bounds[1]:
                raise ValueError(f"give {name} its least value first, as in [0, 1]")
        return ranges

    @field_validator("baseline")
    @classmethod
    def _storable(cls, values: dict[str, Any]) -> Any:
        return plain(values)

    @field_validator("early_stopping", mode="before")
    @classmethod
    def _switch(cls, given: Any) -> Any:
        return {} if given is True else None if given is False else given

    @field_validator("sampler")
    @classmethod
    def _check_sampler(cls, name: str) -> str:
        if name not in SAMPLERS:
            raise ValueError(f"it is unknown. {suggest(name, SAMPLERS)}")
        return name

    @field_serializer("constraints")
    def _constraints_as_text(self, rules: list[Constraint]) -> list[str]:
        return [f"{rule.name} {rule.operator} {rule.bound!r}" for rule in rules]

    @property
    def is_limited(self) -> bool:
        """Whether `configs` or a `budget` would end a search."""
        return self.configs is not None or self.budget != Budget()

    @property
    def hidden(self) -> list[str]:
        """The patterns for what no run sees."""
        return [name[1:].rstrip("/") for name in self.inputs if name.startswith("!")]

    def curve_behind(self, name: str, way: str) -> str | None:
        """Return the curve that shows how an objective fares while a run trains, if one does."""
        if name in self.derive:  # the highest value so far is no worse than the present one
            return self.derive[name].max if way == "max" else self.derive[name].min
        return None if name.startswith("time/") else name

    def is_set(self, key: str) -> bool:
        """Return whether a key has another value than its default."""
        default = type(self).model_fields[key].get_default(call_default_factory=True)
        return bool(getattr(self, key) != default)

    def as_written(self) -> dict[str, Any]:
        """Return the shared keys as a sweep file would say them."""
        return self.model_dump(mode="json", include=set(SharedKeys.model_fields))


class SweepSpec(CommandSection, SharedKeys, TaskSection):
    """The keys of a sweep, checked on their own. A Plan checks them against the tasks."""

    task: Any = None
    """A built-in task, `file.py:object` or `module:object`; in Python also a class or function."""
    stages: dict[str, StageSection] = Field(default_factory=dict, max_length=MAX_STAGES)
    """In place of `task`: commands by name, which run in order. Each is a command, or a mapping
    with its `command`, `metrics`, `metrics_file`, `reports` and `resources`."""
    tasks: dict[Any, TaskSection] = Field(default_factory=dict)
    """In place of `task`: a mapping from each task to its own `preset`, `fixed` and `space`."""

    @field_validator("stages", mode="before")
    @classmethod
    def _named_stages(cls, stages: Any) -> Any:
        if not isinstance(stages, Mapping):
            raise ValueError(f"give each command a name, as in {_as_stages(stages)}")
        sections = {}
        for name, given in stages.items():
            if not _STAGE_NAME.fullmatch(str(name)) or name == "time":
                raise ValueError(
                    f"{name!r} cannot start a metric's name. Call the stage by a word other than "
                    "`time`, such as `train`"
                )
            sections[name] = given if isinstance(given, Mapping) else {"command": given}
            if sections[name].get("command") is None:
                raise ValueError(f"{name} has no command. Write `{name}: python {name}.py`")
        return sections

    @field_validator("tasks", mode="before")
    @classmethod
    def _listed_tasks(cls, tasks: Any) -> Any:
        listed = isinstance(tasks, list | tuple) and all(isinstance(t, str) for t in tasks)
        return dict.fromkeys(tasks) if listed else tasks

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = (self.task, self.tasks or None, self.command, self.stages or None)
        count = sum(value is not None for value in given)
        if count > 1 or not (count or self.runs_from or self.own_commands):
            raise ValueError(
                "task: give either `task` or `tasks` or `command` or `stages`, as in "
                "`task: seq2seq`."
            )
        for key in _ONLY_FOR_TRAINING if self.trains_nothing else ():
            if self.is_set(key):
                raise ValueError(
                    f"{key}: the sweep has no `command` or `task`, so it trains nothing, and has "
                    "the configs and seeds that its runs have. Remove it, or pick runs with "
                    "`runs_from.where`."
                )
        if _is_several_commands(self.command):
            raise ValueError(
                "command: a list is the words of one command, and these look like several "
                f"commands. Write them as `stages: {_as_stages(self.command)}`."
            )
        for key in ("metrics", "metrics_file"):
            if self.stages and self.is_set(key):
                raise ValueError(
                    f"{key}: each stage has its own. Move it under the stage that reports them, as "
                    f"in `eval: {{command: ..., {key}: ...}}`."
                )
        has_commands = self.command is not None or bool(self.stages or self.own_commands)
        for key in ("metrics", "metrics_file", "reports"):
            if not (has_commands or self.runs_from) and self.is_set(key):
                raise ValueError(
                    f"{key}: it says how to read a `command`, and there is none. Remove it."
                )
        if not has_commands and (self.resources.gpu or 0) > 1:
            raise ValueError("resources.gpu: only a `command` can use several cards. Give up to 1.")
        if self.runs_from and len(self.tasks) > 1:
            raise ValueError("runs_from: its runs must be of one task. Give `task`, not `tasks`.")
        spaces = [self.space, *(own.space for own in self.tasks.values())]
        if self.tasks and self.space and any(map(callable, spaces)) and any(spaces[1:]):
            raise ValueError("space: a function cannot be joined with a task's own. Give just one.")
        return self

    @property
    def own_commands(self) -> dict[str, dict[str, Mapping[str, Any]]]:
        """By the name of an axis, its named settings, if any of them holds a command."""
        if self.task is not None or self.tasks or self.stages:
            return {}
        axes = named_settings_in(self.space).items()
        return {axis: own for axis, own in axes if any("command" in s for s in own.values())}

    @property
    def trains_nothing(self) -> bool:
        has_a_task = self.task is not None or self.command is not None
        return not (has_a_task or self.tasks or self.stages or self.own_commands)

    def named_metrics(self) -> list[str]:
        """Return the names that its shared keys use as those of metrics."""
        names = [*self.objective, *(rule.name for rule in self.constraints), *self.metric_ranges]
        names += [curve for how in self.derive.values() for curve in how.curves]
        names += [rule.name for rule in FitRule(self.fit).conditions] if self.fit else []
        return [*names, *(claim.metric for claim in self.claims)]

    def sections(self) -> dict[Any, TaskSection]:
        """Each task's section. With `tasks`, the top-level keys hold for all that do not differ."""
        if not self.tasks:
            space = without_own_keys(self.space, self.own_commands)
            return {self.task: TaskSection(preset=self.preset, fixed=self.fixed, space=space)}
        return {task: self._with_the_shared(own) for task, own in self.tasks.items()}

    def _with_the_shared(self, own: TaskSection) -> TaskSection:
        space = own.space or self.space
        if isinstance(self.space, Mapping) and isinstance(own.space, Mapping):
            space = {name: given for name, given in self.space.items() if name not in own.fixed}
            space = without_own_keys(space | dict(own.space), {})
        varied = own.space if isinstance(own.space, Mapping) else ()
        return TaskSection(
            preset=own.preset if "preset" in own.model_fields_set else self.preset,
            fixed={name: v for name, v in self.fixed.items() if name not in varied} | own.fixed,
            space=space,
        )


def _is_several_commands(given: Any) -> bool:
    """Return whether a `command` is a list whose first word is a whole command line."""
    if not isinstance(given, list | tuple) or len(given) < 2:
        return False
    return isinstance(given[0], list) or bool(re.match(r"[\w.-]+ +\S|\./\S+ +-", str(given[0])))


def _as_stages(given: Any) -> str:
    commands = given if isinstance(given, list | tuple) else [given]
    named = {f"stage{number}": command for number, command in enumerate(commands, 1)}
    return shorten(json.dumps(named, default=str), 300)


def validated(model: type[Model], values: Mapping[str, Any]) -> Model:
    """Return the values as a `model`, or raise an InputError that names each bad key."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise InputError(explain(error, model)) from None
