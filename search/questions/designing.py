"""Listing or counting the configs of a space, for the questions that take them from a sampler."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice

from gensweep.data.errors import InputError
from gensweep.search.definition import space as spaces
from gensweep.search.definition.candidate import Candidate, ImpossibleError
from gensweep.search.definition.groups import list_groups
from gensweep.search.definition.samplers import GRID, SAMPLERS
from gensweep.search.definition.settings import MAX_CONFIGS, Direction
from gensweep.search.definition.space import NotFiniteError, Sample
from gensweep.search.definition.spec import SharedKeys
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.questions.design import Design, Tasks

_DEFAULT_OBJECTIVE = "ood/accuracy"
_MOST_COUNTED = 5000  # a larger space is taken to hold as many configs as a search asks for


def maximum_of(metric: str, tasks: Tasks) -> dict[str, Direction]:
    """Return that metric as an objective, or no objective unless every task has it."""
    known = all(metric in (task.known_names() or ()) for task in tasks.values())
    return {metric: "max"} if known else {}


def objective_of(spec: SharedKeys, tasks: Tasks) -> dict[str, Direction]:
    return spec.objective or maximum_of(_DEFAULT_OBJECTIVE, tasks)


def is_one_metric(objective: Mapping[str, Direction], tasks: Tasks) -> bool:
    parameters = {name for task in tasks.values() for name in task.example().params}
    return len(objective) == 1 and parameters.isdisjoint(objective)


def check_budget_covers_a_config(spec: SharedKeys) -> None:
    if spec.budget.runs and spec.budget.runs < len(spec.seeds):
        raise InputError(
            f"budget.runs: {spec.budget.runs} is less than one config's {len(spec.seeds)} seeds. "
            "Raise it."
        )


def design_groups(key: str, tasks: Tasks, searched: Sequence[str]) -> Design:
    """Return a design with a group for each setting of the parameters that are not `searched`."""
    design = Design()
    for task in tasks.values():
        groups, refusals = list_groups(key, task, searched)
        design.groups += groups
        design.skipped += refusals
    return design


def design_search(spec: SharedKeys, tasks: Tasks, sampler: str) -> Design:
    """Return the design in which that sampler's configs get all of the sweep's seeds."""
    design = Design(objective_of(spec, tasks), sampler)
    if sampler == GRID:
        design.cells = _list_cells(tasks, design.skipped)[: spec.configs]
        design.configs = len(design.cells)
    elif not spec.is_limited:
        raise InputError(f"configs: sampler {sampler} needs `configs` or a `budget`.")
    elif SAMPLERS[sampler].is_adaptive and not design.objective:
        raise InputError(f"objective: sampler {sampler} needs one, as in {{loss: min}}.")
    else:
        design.configs = _count_configs(tasks, spec.configs)
    design.runs = design.configs and design.configs * len(spec.seeds)
    return design


def _list_cells(tasks: Tasks, skipped: list[str]) -> list[Candidate]:
    cells: dict[str, Candidate] = {}
    for task in tasks.values():
        for point in _grid_points(task):
            try:
                candidate = task.candidate(point)
                cells.setdefault(candidate.key, candidate)
            except ImpossibleError as error:
                skipped.append(str(error))
    return list(cells.values())


def _grid_points(task: TaskPlan) -> list[Sample]:
    too_many = InputError(
        f"{task.prefix}space: the grid has more than {MAX_CONFIGS:,} cells. Use fewer values, "
        "or `sampler: tpe` with `configs`."
    )
    try:
        first = next(task.space.grid())
        cells = math.prod(spaces.size(r) or 1 for r in first.ranges.values())
        if cells > MAX_CONFIGS and task.space.listed is None:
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


def _count_configs(tasks: Tasks, most: int | None) -> int | None:
    """Return how many configs a search will train: `most`, or all if the spaces hold fewer."""
    keys = set[str]()
    try:
        for task in tasks.values():
            for tried, point in enumerate(task.space.grid()):
                if len(keys) >= min(most or _MOST_COUNTED, _MOST_COUNTED) or tried > MAX_CONFIGS:
                    return most
                with suppress(ImpossibleError):
                    keys.add(task.candidate(point).key)
    except NotFiniteError:
        return most
    return len(keys)
