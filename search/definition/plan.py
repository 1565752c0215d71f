"""A spec checked against its tasks: which configs it can mean, and how they are judged."""

import logging
import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from gensweep.data.errors import InputError
from gensweep.search.definition import questions
from gensweep.search.definition import space as spaces
from gensweep.search.definition.about import about
from gensweep.search.definition.assertions import check_assertions
from gensweep.search.definition.commit import commit_of
from gensweep.search.definition.doubts import command_doubts, doubts
from gensweep.search.definition.groups import Group
from gensweep.search.definition.recognising import is_sweep_file
from gensweep.search.definition.sections import MAX_CONFIGS, MAX_RUNS, Direction
from gensweep.search.definition.space import NotFiniteError, Point
from gensweep.search.definition.spec import SweepSpec
from gensweep.search.definition.task_plan import Candidate, ImpossibleError, TaskPlan, naming
from gensweep.trainables.loading.command_line import CommandLine
from gensweep.trainables.loading.command_task import Command, CommandReference, CommandTask
from gensweep.trainables.loading.kinds import find_task, locate
from gensweep.trainables.loading.source import TaskSource

log = logging.getLogger(__name__)

DEFAULT_OBJECTIVE = "ood/accuracy"
_TUNING_OBJECTIVE = "id/accuracy"  # choosing on it keeps `ood` clean
_MOST_COUNTED = 5000  # a larger space is taken to hold as many configs as a search asks for


def task_named(spec: SweepSpec, task: object) -> object:
    """What `find_task` is given for one of the spec's sections."""
    if spec.command is None:
        return task
    if not isinstance(spec.command, str | list | tuple):
        raise InputError(f"command: {spec.command!r} is no command. Give text, or a list of words.")
    left_out = [name[1:].rstrip("/") for name in spec.inputs if name.startswith("!")]
    command = Command(CommandLine.parse(spec.command), spec.metrics, spec.metrics_file, left_out)
    return CommandReference(command, is_sweep_file)


def _with_inputs(source: TaskSource, inputs: Sequence[str], folder: Path) -> TaskSource:
    start = Path(source.target.home) if isinstance(source.target, CommandTask) else folder
    names = sorted({name for name in inputs if not name.startswith("!")})
    places = {name: str(locate(Path(name), start)) for name in names}
    return replace(source, inputs=source.inputs or places) if names else source


class Plan:
    """A sweep, ready to be run. Building one raises InputError for all that can be known now."""

    def __init__(
        self, spec: SweepSpec, folder: Path, measured: Collection[str] | None = ()
    ) -> None:
        """`measured` are the metrics that `measure` has added to its runs; None if unknown."""
        self.spec, self._folder = spec, folder
        self.sampler = spec.chosen_sampler
        self.tasks: dict[str, TaskPlan] = {}
        for task, section in spec.sections().items():
            source = _with_inputs(find_task(task_named(spec, task), folder), spec.inputs, folder)
            if source.label in self.tasks:
                raise InputError(f"tasks: two tasks are called {source.label!r}. Rename one.")
            prefix = f"tasks.{source.label}." if spec.tasks else ""
            tuned = spec.tune.space if spec.tune else {}
            self.tasks[source.label] = TaskPlan(source, section, folder, prefix, tuned, measured)
        self.searched = questions.searched_names(spec)
        self.skipped: list[str] = []
        self.groups = self._list_groups() if self.searched else []
        examples = {label: task.example() for label, task in self.tasks.items()}
        self.objective = spec.objective or (
            {} if spec.threshold else self._maximum_of(DEFAULT_OBJECTIVE)
        )
        self.tuning_objective = self._settle_tuning_objective()
        self._check_goals(examples)
        check_assertions(spec, self.tasks)
        self.cells = self._list_cells() if self.sampler == "grid" else []
        self.planned_configs, self.planned_runs = self._count()
        log.info("planned %s: %s, %s runs", spec.name, self.sampler, self.planned_runs or "endless")
        self.warnings = [
            warning
            for task in self.tasks.values()
            for warning in (
                *doubts(task),
                *command_doubts(task, spec),
                *questions.biased_objectives(spec, task),
            )
        ]

    @cached_property
    def commit(self) -> str | None:
        """Of the user's task, or else of the sweep's own folder."""
        own = (task.source.folder for task in self.tasks.values())
        return commit_of(Path(next(filter(None, own), self._folder)))

    def _maximum_of(self, metric: str) -> dict[str, Direction]:
        """As an objective, if every task has that metric."""
        known = all(metric in (task.known_names() or ()) for task in self.tasks.values())
        return {metric: "max"} if known else {}

    def _settle_tuning_objective(self) -> dict[str, Direction]:
        if self.spec.tune is None:
            return {}
        objective = (
            self.spec.tune.objective or self._maximum_of(_TUNING_OBJECTIVE) or self.objective
        )
        with naming("tune.objective: "):
            if len(objective) != 1:
                raise InputError("name the one metric that picks the winner, as in {loss: min}.")
            for task in self.tasks.values():
                questions.check_is_metric(next(iter(objective)), task)
        return objective

    def _list_groups(self) -> list[Group]:
        groups = []
        for task in self.tasks.values():
            if self.spec.threshold:
                questions.check_threshold(self.spec.threshold, task)
            own, refusals = questions.list_groups(self.sampler, task, self.searched)
            groups += own
            self.skipped += refusals
        return groups

    def _count(self) -> tuple[int | None, int | None]:
        """The configs that results will have, and the most runs, where they are known."""
        spec, each = self.spec, len(self.spec.seeds)
        if spec.tune:
            configs: int | None = len(self.groups)
            each += spec.tune.configs * spec.tune.seeds
        elif spec.threshold:
            configs = None
        else:
            configs = len(self.cells) if self.sampler == "grid" else self._count_configs()
        runs = min(filter(None, (configs and configs * each, spec.budget.runs)), default=None)
        if (runs or 0) > MAX_RUNS:
            raise InputError(
                f"seeds: {each} runs for each of {configs:,} configs are more than {MAX_RUNS:,} "
                "runs. Use fewer seeds or configs."
            )
        if spec.budget.runs and spec.budget.runs < len(spec.seeds) and not spec.racing:
            raise InputError(
                f"budget.runs: {spec.budget.runs} is less than one config's {len(spec.seeds)} "
                "seeds. Raise it."
            )
        return configs, runs

    def _check_goals(self, examples: Mapping[str, Candidate]) -> None:
        spec = self.spec
        if not self.objective and self.sampler in ("tpe", "gp"):
            raise InputError(f"objective: sampler {self.sampler} needs one, as in {{loss: min}}.")
        goals = [("objective", name) for name in self.objective]
        for key, name in goals + [("constraints", rule.name) for rule in spec.constraints]:
            for label, task in self.tasks.items():
                with naming(f"{key}: "):
                    task.check_name(name)
                if not isinstance(value := examples[label].params.get(name, 0), int | float):
                    raise InputError(f"{key}: {name} is {value!r}, not a number. Name a metric.")
        name = next(iter(self.objective), "")
        is_parameter = any(name in example.params for example in examples.values())
        is_one_metric = len(self.objective) == 1 and not is_parameter
        if spec.early_stopping and (not is_one_metric or name.startswith("time/")):
            raise InputError("early_stopping: it needs one objective, which has a curve.")
        if spec.racing and not is_one_metric:
            raise InputError("racing: it needs one objective, which is a metric.")

    def _count_configs(self) -> int | None:
        """What a search will train: `configs`, or all that the spaces hold if that is fewer."""
        most, keys = self.spec.configs, set[str]()
        try:
            for task in self.tasks.values():
                for tried, point in enumerate(task.space.grid()):
                    if (
                        len(keys) >= min(most or _MOST_COUNTED, _MOST_COUNTED)
                        or tried > MAX_CONFIGS
                    ):
                        return most
                    with suppress(ImpossibleError):
                        keys.add(task.candidate(point).key)
        except NotFiniteError:
            return most
        return len(keys)

    def _list_cells(self) -> list[Candidate]:
        cells: dict[str, Candidate] = {}
        for task in self.tasks.values():
            for point in self._grid_points(task):
                try:
                    candidate = task.candidate(point)
                    cells.setdefault(candidate.key, candidate)
                except ImpossibleError as error:
                    self.skipped.append(str(error))
        return list(cells.values())[: self.spec.configs]

    def _grid_points(self, task: TaskPlan) -> list[Point]:
        too_many = InputError(
            f"{task.prefix}space: the grid has more than {MAX_CONFIGS:,} cells. Use fewer values, "
            "or `sampler: tpe` with `configs`."
        )
        try:
            first = next(task.space.grid())
            if math.prod(spaces.size(r) or 1 for r in first.ranges.values()) > MAX_CONFIGS:
                raise too_many
            points = list(islice(task.space.grid(), MAX_CONFIGS + 1))
        except NotFiniteError as error:
            raise InputError(
                f"{task.prefix}space.{error}: a grid cannot list a continuous range. Give it a "
                "step or a list of values, or search it with `sampler: tpe` and `configs`."
            ) from None
        if len(points) > MAX_CONFIGS:
            raise too_many
        return points

    def as_written(self) -> dict[str, Any]:
        """The sweep as the store keeps it: each task's section in full, defaults settled."""
        tasks = {
            label: {
                "reference": task.source.reference,
                "folder": task.source.folder,
                "inputs": task.inputs.paths if task.inputs else {},
                "parts": [[*key, s.reference, s.folder] for key, s in task.source.parts.items()],
                "files": task.file_digests(),
                "about": about(task.loaded),
                "metric_ranges": task.metric_ranges(),
                **task.as_written(),
            }
            for label, task in self.tasks.items()
        }
        settled = {"objective": self.objective, "sampler": self.sampler, "commit": self.commit}
        written = self.spec.as_written()
        if self.spec.tune:
            written["tune"]["objective"] = self.tuning_objective
        planned = {
            "planned_configs": self.planned_configs,
            "planned_runs": self.planned_runs,
            "groups": [[group.task.label, group.values] for group in self.groups],
        }
        return {**written, **settled, **planned, "tasks": tasks}
