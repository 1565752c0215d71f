"""What a sweep says about its results, checked against its tasks before any run."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gensweep.analysis.claims import FITTED, Claim, Published
from gensweep.analysis.conditions import FitRule, parse_constraint
from gensweep.data.errors import InputError, prefix_errors, suggest
from gensweep.search.definition.ranges import Choice
from gensweep.search.definition.space import are_numbers
from gensweep.search.definition.spec import SweepSpec
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.trainables.task import TIME_METRICS


def check_derived(spec: SweepSpec, tasks: Mapping[str, TaskPlan]) -> None:
    """Raise InputError for a derived metric whose name is taken, or whose curve cannot exist."""
    parameters = {name for task in tasks.values() for name in task.example().params}
    for name, how in spec.derive.items():
        with prefix_errors(f"derive.{name}: "):
            if name in parameters or any(name in task.runnable.metrics for task in tasks.values()):
                raise InputError("the task has a metric or a parameter of that name. Rename it.")
            for curve in how.curves:
                if curve in {*parameters, *spec.derive, *TIME_METRICS}:
                    raise InputError(f"{curve} has no curve. Name a metric that the task reports.")
                _check_some_task_has(curve, tasks)


def check_report_keys(
    spec: SweepSpec, tasks: Mapping[str, TaskPlan], estimates: Sequence[str]
) -> None:
    """Raise InputError for a key that makes no sense. `estimates` are the question's quantities."""
    for name, value in spec.baseline.items():
        owners = [task for task in tasks.values() if name in task.ranges()]
        with prefix_errors(f"baseline.{name}: "):
            if not owners:
                varied = [name for task in tasks.values() for name in task.ranges()]
                raise InputError(f"the space does not vary it. {suggest(name, varied)}")
            owners[0].check_level(name, value)
    for key, names in (("metric_ranges", spec.metric_ranges), ("labels", spec.labels)):
        with prefix_errors(f"{key}: "):
            for name in names:
                _check_some_task_has(name, tasks)
    for task in tasks.values():
        if fit := _fit_of(spec, task):
            with prefix_errors("fit: "):
                for rule in FitRule(fit).conditions:
                    task.check_goal(rule.name)
                if FITTED in {*task.fixed, *task.ranges()}:
                    raise InputError(f"results get a column {FITTED!r}. Rename that parameter.")
    for place, claim in enumerate(spec.claims):
        with prefix_errors(f"claims.{place}: "):
            if claim.estimate and claim.estimate not in estimates:
                hint = suggest(claim.estimate, estimates) if estimates else "Claim a `mean`."
                raise InputError(f"the sweep's question estimates no {claim.estimate!r}. {hint}")
            for task in _meant(claim, tasks):
                _check_claim(claim, task)
                if FITTED in claim.requires and not _fit_of(spec, task):
                    raise InputError(
                        f"requires: {task.label} does not say when it has fitted its data. Add the "
                        'key `fit`, as in "accuracy >= 0.95".'
                    )
    if spec.published:
        with prefix_errors("published: "):
            for task in _meant(spec.published, tasks):
                for name in (name for row in spec.published.values for name in row):
                    task.check_name(name)


def _check_some_task_has(name: str, tasks: Mapping[str, TaskPlan]) -> None:
    known = (task.known_names() for task in tasks.values())
    has_stages = any(task.stages for task in tasks.values())
    if has_stages or all(names is not None and name not in names for names in known):
        next(iter(tasks.values())).check_name(name)


def _fit_of(spec: SweepSpec, task: TaskPlan) -> str | None:
    return spec.fit or task.runnable.fit


def _meant(assertion: Claim | Published, tasks: Mapping[str, TaskPlan]) -> Iterator[TaskPlan]:
    if assertion.task is not None and assertion.task not in tasks:
        raise InputError(
            f"the sweep has no task {assertion.task!r}. {suggest(assertion.task, tasks)}"
        )
    return (task for label, task in tasks.items() if assertion.task in (None, label))


def _check_claim(claim: Claim, task: TaskPlan) -> None:
    required = (parse_constraint(text).name for text in claim.requires if text != FITTED)
    metric = None if claim.estimate else claim.metric
    for name in filter(None, (metric, claim.against, claim.along, claim.holding, *required)):
        task.check_name(name)
    for key, name in (("along", claim.along or ""), ("against", claim.against or "")):
        allowed = task.ranges().get(name)
        if isinstance(allowed, Choice) and not any(are_numbers([v]) for v in allowed.values):
            raise InputError(
                f"{key}: {name} takes the values {allowed}, which are not numbers. Claim a "
                "`difference` between two of them."
            )
    settings: tuple[Mapping[str, Any], ...] = (claim.where, claim.of or {}, claim.minus or {})
    for name, value in (pair for values in settings for pair in values.items()):
        with prefix_errors(f"{name}: "):
            task.check_level(name, value)
