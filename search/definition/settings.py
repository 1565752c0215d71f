"""The mappings that a sweep's keys hold, each checked on its own."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from gensweep.trainables.config import DEFAULT_PRESET
from gensweep.trainables.metrics.patterns import compile_pattern

MAX_CONFIGS = MAX_RUNS = 100_000
MAX_SEEDS = 1000
MAX_STAGES = 20
MAX_SEED = 2**32 - 1
Direction = Literal["max", "min"]
COST_SIGN = {"max": -1, "min": 1}  # an objective times this is a cost, of which less is better

_DIRECTIONS = {"maximize": "max", "maximise": "max", "minimize": "min", "minimise": "min"}


def _spell_directions(objective: Any) -> Any:
    if not isinstance(objective, Mapping):
        raise ValueError("give each metric a direction, as in {ood/accuracy: max}")
    spelled = {name: str(way).lower() for name, way in objective.items()}
    return {name: _DIRECTIONS.get(way, way) for name, way in spelled.items()}


Objective = Annotated[dict[str, Direction], BeforeValidator(_spell_directions)]


class Settings(BaseModel):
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


class Resources(Settings):
    """What each run holds."""

    cpu: float = Field(1, ge=0.01, le=1024)
    """CPUs for each run; its threads match."""
    gpu: float | None = Field(None, ge=0, le=64)
    """Share of one GPU for each run; for a `command` also several whole ones. Unset: by the task's
    memory estimate, if there are GPUs."""

    @field_validator("gpu")
    @classmethod
    def _check_whole(cls, gpu: float) -> float:
        if gpu > 1 and gpu % 1:
            raise ValueError("give a share up to 1, or a whole number of cards")
        return gpu


class Budget(Settings):
    """Limits on what a sweep may spend, over all its starts."""

    runs: int | None = Field(None, ge=1, le=MAX_RUNS)
    """Runs of the configs that the space holds, reused ones and trials included."""
    hours: float | None = Field(None, gt=0)
    """Wall time, summed over every start of the sweep."""
    cpu_hours: float | None = Field(None, gt=0)
    """CPUs held by runs × time."""
    gpu_hours: float | None = Field(None, gt=0)
    """GPU shares held by runs × time."""
    target: float | None = None
    """Once a run's objective is this good, only its config gets further runs."""


class EarlyStopping(Settings):
    """When configs that lag are given up."""

    method: Literal["median", "halving"] = "median"
    """`median` stops configs that are below the median by more than noise. `halving` pauses every
    config at rungs, and lets the best go on."""
    min_steps: int = Field(0, ge=0)
    """No config is stopped before this step. For `halving` it is the first rung; at 0, that is
    where the objective is first reported."""
    min_configs: int = Field(5, ge=1)
    """For `median`: how many other configs must have reached a step before it is judged."""
    factor: float = Field(3, ge=1.5, le=100)
    """For `halving`: one config in so many goes on, to a rung so many times as far."""
    count: Literal["steps", "reports"] = "steps"
    """For `halving`: whether rungs count steps, or how often the objective was reported."""


class Reports(Settings):
    """What a script's logs leave open. A sweep that needs one of these stops, and names it."""

    step: str | None = None
    """The column or key that holds the step, if it has none of the usual names."""
    split_by: list[str] = Field(default_factory=list)
    """Columns whose cells go into the metrics' names. `order` numbers the reports of one step."""
    repeats: Literal["last"] | None = None
    """`last`: where a metric has several values for a step, or rows have none, the last counts."""
    source: str | None = None
    """The source that counts where several give one metric, such as `wandb` or `printed JSON`."""

    @field_validator("split_by", mode="before")
    @classmethod
    def _listed(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given


class CommandSection(Settings):
    """A command, and how its metrics are read."""

    command: Any = None
    """In place of `task`: a program to run, as text or as a list of words. No shell runs it."""
    metrics: dict[str, str] = Field(default_factory=dict)
    """For a `command` that prints prose: each metric with a pattern, as in `"loss: {number}"`."""
    metrics_file: str | None = None
    """For a `command`: the CSV or JSON file that it writes its metrics to; `*` is allowed."""
    reports: Reports = Reports()
    """For a `command`: how to read logs that could mean two things."""

    @field_validator("metrics")
    @classmethod
    def _check_patterns(cls, patterns: dict[str, str]) -> dict[str, str]:
        for name, text in patterns.items():
            compile_pattern(name, text)
        return patterns

    @field_validator("metrics_file")
    @classmethod
    def _check_metrics_file(cls, name: str) -> str:
        path = PurePath(name.removeprefix("{dir}/"))
        if path.is_absolute() or ".." in path.parts or not path.name:
            raise ValueError("name a file inside {dir}, as in metrics.csv")
        return str(path)


class StageSection(CommandSection):
    """What a sweep says about one of its stages."""

    resources: Resources = Resources()
    """What the stage holds, where that differs from the sweep's `resources`."""


class TaskSection(Settings):
    """What a sweep says about one of its tasks."""

    preset: str = DEFAULT_PRESET
    """The task's starting values."""
    fixed: dict[str, Any] = Field(default_factory=dict)
    """Parameters that every config shares."""
    space: Any = Field(default_factory=dict)
    """Parameters that vary, and how."""
