"""Planning a sweep around runs that other tools have made."""

from collections.abc import Collection
from pathlib import Path

from gensweep.data.errors import InputError, first_few, prefix_errors
from gensweep.search.bringing.choosing import Brought
from gensweep.search.bringing.columns import hashable
from gensweep.search.bringing.found import Source, no_curves
from gensweep.search.bringing.sources import read_source
from gensweep.search.definition.settings import TaskSection
from gensweep.search.definition.space import Space
from gensweep.search.definition.spec import SweepSpec
from gensweep.search.definition.stored_spec import NO_TASK
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.planning.taking_in import identity_of
from gensweep.trainables.entry.runnable import NoTraining
from gensweep.trainables.entry.source import TaskSource


def _read(spec: SweepSpec, folder: Path) -> Source:
    assert spec.runs_from
    with prefix_errors("runs_from.path: "):
        return read_source(spec.runs_from, folder, spec)


def alone(
    spec: SweepSpec, folder: Path, metrics: Collection[str], parameters: Collection[str]
) -> tuple[TaskPlan, Brought]:
    """Return the runs, with a task that trains nothing and whose space is what they hold."""
    assert spec.runs_from
    source = _read(spec, folder)
    brought = Brought(source, spec.runs_from, metrics, known=parameters)
    if spec.derive and source.curves is no_curves:
        raise InputError(
            f"derive: it needs curves, and {source.title} has only final values. Remove it, or "
            "bring in the runs' folders or their experiment in MLflow."
        )
    names = [*brought.metrics, *brought.parameters, *spec.derive]
    for name in metrics:
        if name not in names and name not in {claim.estimate for claim in spec.claims}:
            listed = first_few([*source.columns, *source.metrics], 60)
            raise InputError(
                f"{source.title} has no numbers under {name!r}. Its columns are {listed}."
            )
    points = list({identity_of(run.params): run.params for run in brought.runs}.values())
    task = TaskSource(NO_TASK, None, NoTraining(brought.metrics))
    section = TaskSection(space=Space.of_points(points))
    return TaskPlan(task, section, folder, derived=spec.derive), brought


def beside(task: TaskPlan, spec: SweepSpec, folder: Path, metrics: Collection[str]) -> Brought:
    """Return the runs that may count as this task's."""
    assert spec.runs_from
    own = [*task.parameter_names(), *task.ranges(), *task.example().params]
    brought = Brought(_read(spec, folder), spec.runs_from, metrics, known=own)
    title = brought.source.title
    for name in brought.parameters:
        values = {hashable(run.params.get(name)) for run in brought.runs}
        if name not in own and len(values) > 1:
            raise InputError(
                f"runs_from: {name} varies in {title}, and the sweep has no such parameter. Add it "
                "to `space`, pick one value with `runs_from.where`, or list it under "
                "`runs_from.ignore` if it is no parameter."
            )
    for name, allowed in task.ranges().items():
        names = [name, *(n for s in getattr(allowed, "settings", {}).values() for n in s)]
        if set(names).isdisjoint(brought.parameters):
            raise InputError(
                f"runs_from: the sweep varies {name}, and {title} has no such column. Say what "
                f"those runs had, as in `runs_from: {{fixed: {{{name}: VALUE}}}}`. Its columns are "
                f"{first_few(brought.source.columns, 60)}."
            )
    return brought
