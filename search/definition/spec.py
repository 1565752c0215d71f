"""The one validated description of a sweep, behind YAML, `.py` files and the Python API."""

import re
from collections.abc import Mapping, Sized
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from gensweep.analysis.claims import Claim, Published
from gensweep.data.errors import InputError, brief
from gensweep.search.definition.ranges import plain
from gensweep.trainables.config import DEFAULT_PRESET
from gensweep.trainables.refusals import explain

MAX_CONFIGS = MAX_RUNS = 100_000
MAX_SEEDS = 1000
MAX_SEED = 2**32 - 1
Direction = Literal["max", "min"]
SamplerName = Literal["grid", "random", "qmc", "tpe", "gp"]

_NAME = re.compile(r"\w[\w.\- ]{0,99}")
_CONSTRAINT = re.compile(
    r"(?P<name>[^<>]++)(?P<operator>[<>]=?)\s*+"
    r"(?P<bound>[-+]?(\d++\.?\d*+|\.\d++)([eE][-+]?\d++)?)\s*+"
)
_DIRECTIONS = {"maximize": "max", "maximise": "max", "minimize": "min", "minimise": "min"}


class _Section(BaseModel):
    """A mapping in a sweep file. A key with no value counts as left out."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_means_unset(cls, values: Any) -> Any:
        if values is None:
            return {}
        if not isinstance(values, Mapping):
            return values
        known = cls.model_fields
        return {key: v for key, v in values.items() if v is not None or key not in known}


class Resources(_Section):
    """What each run holds."""

    cpu: float = Field(1, ge=0.01, le=1024)
    """CPUs for each run; its threads match."""
    gpu: float | None = Field(None, ge=0, le=1)
    """Share of one GPU for each run. Unset: by the task's memory estimate, if there are GPUs."""


class Budget(_Section):
    """Limits on what a sweep may spend, over all its starts."""

    hours: float | None = Field(None, gt=0)
    """Wall time, summed over every start of the sweep."""
    cpu_hours: float | None = Field(None, gt=0)
    """CPUs held by runs × time."""
    gpu_hours: float | None = Field(None, gt=0)
    """GPU shares held by runs × time."""


class EarlyStopping(_Section):
    """When configs that lag are given up."""

    min_steps: int = Field(0, ge=0)
    """No config is stopped before this step."""
    min_configs: int = Field(5, ge=1)
    """How many other configs must have reached a step before it is judged."""


class Constraint(_Section):
    """A bound on a metric or a parameter."""

    name: str
    operator: Literal[">=", "<=", ">", "<"]
    bound: float

    def shortfall(self, value: float) -> float:
        """At most 0 where the constraint holds."""
        gap = self.bound - value if ">" in self.operator else value - self.bound
        return 1e-12 if gap == 0 and "=" not in self.operator else gap

    def __str__(self) -> str:
        return f"{self.name} {self.operator} {self.bound:g}"


@cache
def parse_constraint(text: str) -> Constraint:
    match = _CONSTRAINT.fullmatch(text.replace("≥", ">=").replace("≤", "<="))
    if not match:
        raise ValueError(f'write {brief(text)} in the form "id/accuracy >= 0.9"')
    return Constraint.model_validate({**match.groupdict(), "name": match["name"].strip()})


class TaskSection(_Section):
    """What a sweep says about one of its tasks."""

    preset: str = DEFAULT_PRESET
    """The task's starting values."""
    fixed: dict[str, Any] = Field(default_factory=dict)
    """Parameters that every config shares."""
    space: Any = Field(default_factory=dict)
    """Parameters that vary, and how."""


class SweepSpec(TaskSection):
    """The keys of a sweep, checked on their own. A Plan checks them against the tasks."""

    name: str
    """The sweep's name in the store and in MLflow."""
    description: str = ""
    """What the sweep asks; shown by `gensweep list` and in MLflow."""
    task: Any = None
    """A built-in task, `file.py:object` or `module:object`; in Python also a class or function."""
    tasks: dict[Any, TaskSection] = Field(default_factory=dict)
    """In place of `task`: a mapping from each task to its own `preset`, `fixed` and `space`."""
    objective: dict[str, Direction] = Field(default_factory=dict)
    """Metrics or parameters, each with `max` or `min`. Unset: `ood/accuracy`, if there is one."""
    constraints: list[Constraint] = Field(default_factory=list)
    """Conditions on a config's means, such as `"id/accuracy >= 0.9"`."""
    sampler: SamplerName | None = None
    """`grid`, `random`, `qmc`, `tpe` or `gp`. Unset: `tpe` given `configs` or a `budget`, else
    `grid`."""
    sampler_seed: int = Field(0, ge=0, le=MAX_SEED)
    """Seeds the sampler; it has no effect on training."""
    configs: int | None = Field(None, ge=1, le=MAX_CONFIGS)
    """How many configs to train, over all tasks. A grid needs none."""
    seeds: list[Annotated[int, Field(ge=0, le=MAX_SEED, strict=True)]] = Field([0], min_length=1)
    """The seeds that every config trains on: a list, or a count n for 0 to n − 1."""
    resources: Resources = Resources()
    """What each run holds."""
    budget: Budget = Budget()
    """Limits on time. When one is spent the sweep stops, and can be resumed with a larger one."""
    early_stopping: EarlyStopping | None = None
    """`true` or a mapping stops configs that are below the median at equal steps."""
    checkpoint_seconds: float = Field(60, ge=0)
    """How often a run saves its state to the store."""
    retries: int = Field(3, ge=0, le=100)
    """How often a run may lose its worker, with no checkpoint in between, before it fails."""
    timeout_minutes: float | None = Field(None, gt=0)
    """A run that trains for longer than this at a stretch is ended, and fails with its stack."""
    metric_ranges: dict[str, tuple[float, float] | None] = Field(default_factory=dict)
    """Metrics, each with `[least, greatest]` for its intervals to respect, or `null` for no
    bounds. Accuracies need no entry."""
    baseline: dict[str, Any] = Field(default_factory=dict)
    """Values of the config that the report compares the others with. Unset: the first config."""
    claims: list[Claim] = Field(default_factory=list, max_length=200)
    """Statements for the report to answer."""
    published: Published | None = None
    """A `source` and its `values`, for the report to show beside the measured ones."""

    @field_validator("name", mode="before")
    @classmethod
    def _check_name(cls, name: Any) -> Any:
        name = str(name).strip() if isinstance(name, str | int) else name
        if isinstance(name, str) and not _NAME.fullmatch(name):
            raise ValueError(
                "use up to 100 letters, digits, spaces, '_', '-' and '.', from a letter"
            )
        return name

    @field_validator("tasks", mode="before")
    @classmethod
    def _listed_tasks(cls, tasks: Any) -> Any:
        listed = isinstance(tasks, list | tuple) and all(isinstance(t, str) for t in tasks)
        return dict.fromkeys(tasks) if listed else tasks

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

    @field_validator("objective", mode="before")
    @classmethod
    def _spell_directions(cls, objective: Any) -> Any:
        if not isinstance(objective, Mapping):
            raise ValueError("give each metric a direction, as in {ood/accuracy: max}")
        spelled = {name: str(way).lower() for name, way in objective.items()}
        return {name: _DIRECTIONS.get(way, way) for name, way in spelled.items()}

    @field_validator("constraints", mode="before")
    @classmethod
    def _parse_constraints(cls, given: Any) -> Any:
        texts = given if isinstance(given, list | tuple) else [given]
        return [parse_constraint(str(text)) for text in texts]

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

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.task is None) == (not self.tasks):
            raise ValueError("task: give either `task` or `tasks`, as in `task: seq2seq`.")
        if self.tasks and self.space:
            raise ValueError("space: with `tasks`, each task has its own. Move it under the task.")
        for name in (*self.objective, *(constraint.name for constraint in self.constraints)):
            if name.startswith("test/"):
                raise ValueError(
                    f"{name}: a test metric cannot be an objective or a constraint, or it would no "
                    "longer be a test. Use its ood/ twin, and `gensweep confirm` at the end."
                )
        if self.chosen_sampler != "grid" and not self._limited:
            raise ValueError(f"configs: sampler {self.sampler} needs `configs` or a `budget`.")
        return self

    @property
    def _limited(self) -> bool:
        return self.configs is not None or self.budget != Budget()

    @property
    def chosen_sampler(self) -> SamplerName:
        return self.sampler or ("tpe" if self._limited else "grid")

    def sections(self) -> dict[Any, TaskSection]:
        """Each task's section. With `tasks`, the top-level `preset` and `fixed` apply to all."""
        return {
            task: TaskSection(
                preset=own.preset if "preset" in own.model_fields_set else self.preset,
                fixed={**self.fixed, **own.fixed},
                space=own.space,
            )
            for task, own in (self.tasks or {self.task: TaskSection(space=self.space)}).items()
        }

    def as_written(self) -> dict[str, Any]:
        """All but the tasks, as a sweep file would say it."""
        written = self.model_dump(mode="json", exclude={"task", "tasks", *TaskSection.model_fields})
        texts = [f"{rule.name} {rule.operator} {rule.bound!r}" for rule in self.constraints]
        return {**written, "constraints": texts}


def validate(values: Mapping[str, Any]) -> SweepSpec:
    try:
        return SweepSpec.model_validate(values)
    except ValidationError as error:
        raise InputError(explain(error, SweepSpec)) from None
