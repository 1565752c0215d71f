"""The one validated description of a sweep, behind YAML, `.py` files and the Python API."""

import re
from collections.abc import Mapping, Sized
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from gensweep.analysis.claims import Claim, Published
from gensweep.analysis.conditions import Constraint, FitRule, parse_constraint
from gensweep.data.errors import InputError
from gensweep.search.definition.ranges import plain
from gensweep.search.definition.sections import (
    MAX_CONFIGS,
    MAX_SEED,
    MAX_SEEDS,
    Budget,
    EarlyStopping,
    Objective,
    Resources,
    TaskSection,
    Threshold,
    Tune,
)
from gensweep.trainables.refusals import explain

SamplerName = Literal["grid", "random", "qmc", "tpe", "gp"]

SWEEP_NAME = re.compile(r"\w[\w.\- ]{0,99}")
_RACING_SEEDS = 10
_NUMBER = r"([-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?|[-+]?(?i:nan|inf))"
_ABOUT_TASKS = ("task", "tasks", "command", "metrics", "metrics_file")

# Keys that make no sense beside another, and why.
_CLASHES = {
    "threshold": {
        "objective": "a threshold has its `success` and no objective",
        "constraints": "a threshold has its `success` and no constraints",
        "sampler": "a threshold chooses its own runs",
        "configs": "a threshold is limited by `budget.runs`",
        "seeds": "each run of a threshold gets a fresh seed; give `budget.runs`",
        "claims": "claims compare configs on shared seeds, which a threshold's runs do not have",
        "baseline": "a threshold's configs are not compared with each other",
        "tune": "each run of a threshold would need a search of its own",
        "racing": "a threshold has no best config to race for",
        "early_stopping": "a run that is stopped early neither succeeds nor fails",
    },
    "tune": {
        "configs": "every config of the space is tuned; give `tune.configs`",
        "racing": "a fair comparison gives every config the same seeds",
        "early_stopping": "a fair comparison trains every config to its end",
    },
    "racing": {"early_stopping": "a race learns from whole runs"},
}


class SweepSpec(TaskSection):
    """The keys of a sweep, checked on their own. A Plan checks them against the tasks."""

    name: str
    """The sweep's name in the store and in MLflow."""
    description: str = ""
    """What the sweep asks; shown by `gensweep list` and in MLflow."""
    task: Any = None
    """A built-in task, `file.py:object` or `module:object`; in Python also a class or function."""
    command: Any = None
    """In place of `task`: a program to run, as text or as a list of words. No shell runs it."""
    metrics: dict[str, str] = Field(default_factory=dict)
    """For a `command` that prints prose: each metric with a pattern, as in `"loss: {number}"`."""
    metrics_file: str | None = None
    """For a `command`: the CSV or JSON-lines file in `{dir}` that it writes its metrics to."""
    inputs: list[str] = Field(default_factory=list)
    """Further files or folders that the task reads. Their content is part of a run's identity."""
    tasks: dict[Any, TaskSection] = Field(default_factory=dict)
    """In place of `task`: a mapping from each task to its own `preset`, `fixed` and `space`."""
    objective: Objective = Field(default_factory=dict)
    """Metrics or parameters, each with `max` or `min`. Unset: `ood/accuracy`, if there is one."""
    constraints: list[Constraint] = Field(default_factory=list)
    """Conditions on a config's means, such as `"id/accuracy >= 0.9"`."""
    sampler: SamplerName | None = None
    """`grid`, `random`, `qmc`, `tpe` or `gp`. Unset: `gp` for `racing`, `tpe` given
    `configs` or a `budget`, else `grid`."""
    sampler_seed: int = Field(0, ge=0, le=MAX_SEED)
    """Seeds the sampler; it has no effect on training."""
    configs: int | None = Field(None, ge=1, le=MAX_CONFIGS)
    """How many configs to train, over all tasks. A grid needs none."""
    seeds: list[Annotated[int, Field(ge=0, le=MAX_SEED, strict=True)]] = Field([0], min_length=1)
    """The seeds that every config trains on: a list, or a count n for 0 to n − 1."""
    threshold: Threshold | None = None
    """Asks how much of a parameter is enough."""
    tune: Tune | None = None
    """Parameters that are searched anew for each config, so that each is compared at its best."""
    racing: bool = False
    """Seeds go only to configs that could still be best. `seeds` is then the most that a config
    gets, 10 if unset."""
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
    fit: str | None = None
    """What holds of a run that has fitted its training data, such as `"id/accuracy >= 0.95"`;
    join several with `and`. Unset: what the task says."""
    labels: dict[str, str] = Field(default_factory=dict)
    """Metrics and parameters, each with the words that the report calls it by."""
    baseline: dict[str, Any] = Field(default_factory=dict)
    """Values of the config that the report compares the others with. Unset: the first of a grid."""
    claims: list[Claim] = Field(default_factory=list, max_length=200)
    """Statements for the report to answer."""
    published: Published | None = None
    """A `source` and its `values`, for the report to show beside the measured ones."""

    @model_validator(mode="before")
    @classmethod
    def _seeds_for_a_race(cls, keys: Any) -> Any:
        is_race = isinstance(keys, Mapping) and keys.get("racing") is True
        return {**keys, "seeds": _RACING_SEEDS} if is_race and keys.get("seeds") is None else keys

    @field_validator("name", mode="before")
    @classmethod
    def _check_name(cls, name: Any) -> Any:
        name = str(name).strip() if isinstance(name, str | int) else name
        if isinstance(name, str) and not SWEEP_NAME.fullmatch(name):
            raise ValueError(
                "use up to 100 letters, digits, spaces, '_', '-' and '.', from a letter"
            )
        return name

    @field_validator("inputs", mode="before")
    @classmethod
    def _listed_inputs(cls, given: Any) -> Any:
        return plain(given if isinstance(given, list | tuple) else [given])

    @field_validator("metrics")
    @classmethod
    def _check_patterns(cls, patterns: dict[str, str]) -> dict[str, str]:
        full = {name: text.replace("{number}", _NUMBER) for name, text in patterns.items()}
        for name, pattern in full.items():
            try:
                groups = re.compile(pattern).groups
            except re.error as error:
                raise ValueError(
                    f"the pattern of {name} is no regular expression: {error}"
                ) from None
            if groups != 1:
                raise ValueError(f"mark the value of {name} once, with {{number}} or with (...)")
        return full

    @field_validator("metrics_file")
    @classmethod
    def _check_metrics_file(cls, name: str) -> str:
        path = PurePath(name.removeprefix("{dir}/"))
        if path.is_absolute() or ".." in path.parts or not path.name:
            raise ValueError("name a file inside {dir}, as in metrics.csv")
        return str(path)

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

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.task is not None) + bool(self.tasks) + (self.command is not None) != 1:
            raise ValueError(
                "task: give either `task` or `tasks` or `command`, as in `task: seq2seq`."
            )
        if self.command is None and (self.metrics or self.metrics_file):
            key = "metrics" if self.metrics else "metrics_file"
            raise ValueError(
                f"{key}: it says how to read a `command`, and there is none. Remove it."
            )
        if self.tasks and self.space:
            raise ValueError("space: with `tasks`, each task has its own. Move it under the task.")
        self._check_goals()
        self._check_clashes()
        self._check_limits()
        return self

    def _check_goals(self) -> None:
        names = [*self.objective, *(constraint.name for constraint in self.constraints)]
        names += [self.threshold.rule.name] if self.threshold else []
        names += [rule.name for rule in FitRule(self.fit).conditions] if self.fit else []
        for name in [*names, *(self.tune.objective if self.tune else ())]:
            if name.startswith("test/"):
                raise ValueError(
                    f"{name}: a test metric cannot steer a search, or it would no longer be a "
                    "test. Use its ood/ twin, and `gensweep confirm` at the end."
                )

    def _check_clashes(self) -> None:
        def is_set(key: str) -> bool:
            default = type(self).model_fields[key].get_default(call_default_factory=True)
            return bool(getattr(self, key) != default)

        for key, clashes in _CLASHES.items():
            for other, reason in clashes.items():
                if is_set(key) and is_set(other):
                    raise ValueError(
                        f"{other}: it cannot go with `{key}`, since {reason}. Remove one."
                    )
        if self.tune and self.sampler not in (None, "grid"):
            raise ValueError(f"sampler: `tune` lists its space as a grid. Remove {self.sampler}.")
        if self.racing and len(self.seeds) < 2:
            raise ValueError("seeds: `racing` needs at least 2 to give. Raise it, or leave it out.")

    def _check_limits(self) -> None:
        if self.threshold and not (self._limited or self.threshold.within):
            raise ValueError("budget: a `threshold` needs one, as in {runs: 36}, or a `within`.")
        if not (self._limited or self.threshold or self.tune or self.chosen_sampler == "grid"):
            raise ValueError(
                f"configs: sampler {self.chosen_sampler} needs `configs` or a `budget`."
            )

    @property
    def _limited(self) -> bool:
        return self.configs is not None or self.budget != Budget()

    @property
    def chosen_sampler(self) -> str:
        if self.threshold or self.tune:
            return "threshold" if self.threshold else "tune"
        return self.sampler or ("gp" if self.racing else "tpe" if self._limited else "grid")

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
        written = self.model_dump(mode="json", exclude={*_ABOUT_TASKS, *TaskSection.model_fields})
        texts = [f"{rule.name} {rule.operator} {rule.bound!r}" for rule in self.constraints]
        return {**written, "constraints": texts}


def validate(values: Mapping[str, Any]) -> SweepSpec:
    try:
        return SweepSpec.model_validate(values)
    except ValidationError as error:
        raise InputError(explain(error, SweepSpec)) from None
