"""`run --dry-run`."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from gensweep.analysis.text import duration, format_params
from gensweep.data.cache import store_folder
from gensweep.data.errors import first_few
from gensweep.search.bringing.choosing import Brought
from gensweep.search.definition.candidate import Candidate
from gensweep.search.definition.ranges import Choice, Range
from gensweep.search.definition.settings import Resources
from gensweep.search.definition.stage_plan import resources_of
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.planning.files.sweep_files import load_plan
from gensweep.search.planning.plan import Plan
from gensweep.search.planning.reconcile import check_against_store
from gensweep.search.planning.start_options import StartOptions
from gensweep.search.results.preview import Preview, preview
from gensweep.search.store.measurements import measured_in
from gensweep.search.terminal import print_line, say

_MOST_DATA = 20


def dry_run(sweep: str, settings: Sequence[str], store: Path | None, options: StartOptions) -> None:
    plan = load_plan(sweep, settings, partial(measured_in, store_folder(store)))
    check_against_store(plan, store_folder(store), options)
    if plan.brought:
        _describe_brought(plan.spec.name, plan.brought)
    if plan.spec.trains_nothing:
        for line in (*_aims(plan), "Nothing is trained."):
            print_line(line)
        return
    spec, found = plan.spec, preview(plan, store_folder(store), options)
    for warning in plan.warnings:
        say(f"Warning: {warning}")
    print_line(f"{spec.name}: {plan.design.sampler or plan.question.name}, {_size(plan)}")
    for line in _aims(plan):
        print_line(line)
    for label, task in plan.tasks.items():
        preset = f" preset {task.section.preset}" if len(task.config_class.presets) > 1 else ""
        print_line(f"{label}:{preset} {format_params(task.fixed)}".rstrip())
        for name, allowed in task.ranges().items():
            print_line(f"  {name} ({_type_of(allowed)}): {allowed}")
        for line in (*_data_lines(plan, task), *task.remarks()):
            print_line(f"  {line}")
    if skipped := plan.design.skipped:
        print_line(f"{len(skipped)} impossible combination(s) will be skipped: {skipped[0]}")
    print_line(f"Runs: {_counts(plan, found)}")
    for line in _stage_lines(plan, found):
        print_line(line)
    if not plan.stage_names:
        print_line(f"Resources for each run: {_resources(spec.resources)}")
        if found.new != 0:
            print_line(f"Time: {_time(plan, found)}")


def _data_lines(plan: Plan, task: TaskPlan) -> Iterator[str]:
    """Yield what the task says of each set of data files that its configs have."""
    configs = [cell for cell in plan.design.cells if cell.task == task.label] or [task.example()]
    by_data = dict[str | None, Candidate]()
    for config in configs:
        by_data.setdefault(config.data, config)
    for config in [*by_data.values()][:_MOST_DATA]:
        lines = task.describe_data(config)
        if lines and len(by_data) > 1:
            yield f"With {format_params(config.axes or config.point.values)}:"
        yield from (f"  {line}" if len(by_data) > 1 else line for line in lines)
    if len(by_data) > _MOST_DATA:
        yield f"{len(by_data) - _MOST_DATA} more sets of files are not shown."


def _describe_brought(name: str, brought: Brought) -> None:
    title = brought.source.title
    print_line(f"{name}: {len(brought.runs):,} finished run(s) of {title}")
    print_line(f"  parameters: {first_few(brought.parameters, 20)}")
    print_line(f"  metrics: {first_few(brought.metrics, 20)}")
    for line in (*brought.left_out.sentences(title), *brought.remarks):
        print_line(f"  {line}")


def _resources(resources: Resources) -> str:
    gpu = resources.gpu
    share = "a share of a GPU if there is one" if gpu is None else f"{gpu:g} GPU"
    return f"{resources.cpu:g} CPU, and {share}"


def _stage_lines(plan: Plan, found: Preview) -> Iterator[str]:
    for stage in (stage for task in plan.tasks.values() for stage in task.stages):
        counts = found.stages.counts[stage.name]
        kinds = ["new", "reused", *(kind for kind in ("finished", "failed") if counts[kind])]
        listed = ", ".join(f"{counts[kind]} {kind}" for kind in kinds)
        if not plan.design.cells:
            listed += " for the configs that are stored" if counts else " until the search proposes"
        held = resources_of(stage, plan.spec.resources)
        if held.gpu is None and stage.gpu_memory is None:
            held = held.model_copy(update={"gpu": 0})
        yield f"Stage {stage.name}: {listed}; each holds {_resources(held)}"
    yield from found.remarks
    for name, changed in found.stages.changed.items():
        if changed and not found.remarks:
            names = first_few(list(dict.fromkeys(changed)))
            yield f"The stage {name} is not reused, since {names} changed."


def _size(plan: Plan) -> str:
    by_budget = (
        f"up to {plan.planned_runs} runs" if plan.planned_runs else "until its budget is spent"
    )
    return plan.design.size or by_budget


def _aims(plan: Plan) -> Iterator[str]:
    spec = plan.spec
    if not plan.question.finding_columns:
        goals = [f"{way} {name}" for name, way in plan.design.objective.items()]
        yield f"Objective: {', '.join([*goals, *map(str, spec.constraints)]) or 'none'}"
    yield from plan.design.aims
    yield from (f"Derived: {name} is {how}" for name, how in spec.derive.items())
    if (early := spec.early_stopping) and early.method == "halving":
        first = f"step {early.min_steps}" if early.min_steps else "the first report"
        factor = f"{early.factor:g}"
        yield f"Halving: from {first} on, 1 config in {factor} trains {factor} times as far"
    elif early:
        yield f"Early stopping: by the median rule, from step {early.min_steps} on"


def _counts(plan: Plan, found: Preview) -> str:
    counts = {"new": found.new, "reused": found.reused, "finished": found.finished}
    if not plan.design.cells:
        del counts["reused"]
    if found.failed:
        counts["failed (see --retry-failed)"] = found.failed
    return ", ".join(f"{count} {word}" for word, count in counts.items() if count is not None)


def _type_of(allowed: Range) -> str:
    values = allowed.values if isinstance(allowed, Choice) else ()
    kinds = [type(value).__name__ for value in values] or [type(allowed).__name__.lower()]
    return " or ".join(dict.fromkeys(kinds))


def _time(plan: Plan, found: Preview) -> str:
    if found.seconds is None:
        return "unknown, since the store has no comparable runs"
    each = f"about {duration(found.seconds)} a run"
    if found.new is None:
        return each
    at_once = max(1, min(found.new, int((os.cpu_count() or 1) / plan.spec.resources.cpu)))
    whole = duration(found.seconds * -(-found.new // at_once))
    return f"{each}, so {whole} with {at_once} at a time on this machine's CPUs"
