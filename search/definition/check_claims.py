"""What a sweep says about its results, checked against its tasks before any run."""

from collections.abc import Iterator, Mapping
from typing import Any

from gensweep.analysis.claims import FITTED, Claim, Published
from gensweep.analysis.conditions import FitRule, parse_constraint
from gensweep.data.errors import InputError, suggest
from gensweep.search.definition.ranges import Choice
from gensweep.search.definition.space import are_numbers
from gensweep.search.definition.spec import SweepSpec
from gensweep.search.definition.task_plan import TaskPlan, prefix_errors


def check_report_keys(spec: SweepSpec, tasks: Mapping[str, TaskPlan]) -> None:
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
    if all(names is not None and name not in names for names in known):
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
    for name in filter(None, (claim.metric, claim.against, claim.along, claim.holding, *required)):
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
