"""`run --dry-run`."""

import os
from collections.abc import Sequence
from pathlib import Path

from gensweep.analysis.text import describe, duration
from gensweep.data.cache import store_folder
from gensweep.search.plan import Plan
from gensweep.search.preview import Preview, preview
from gensweep.search.ranges import Choice, Range
from gensweep.search.sweep_files import load_plan


def dry_run(sweep: str, settings: Sequence[str], store: Path | None, **options: bool) -> None:
    plan = load_plan(sweep, settings)
    spec, found = plan.spec, preview(plan, store_folder(store), **options)
    size = f"{plan.planned_configs} configs × {len(spec.seeds)} seeds = {plan.planned_runs} runs"
    print(
        f"{spec.name}: {plan.sampler}, {size if plan.planned_runs else 'until its budget is spent'}"
    )
    goals = [f"{way} {name}" for name, way in plan.objective.items()]
    print(f"Objective: {', '.join([*goals, *map(str, spec.constraints)]) or 'none'}")
    for label, task in plan.tasks.items():
        print(f"{label}: preset {task.section.preset} {describe(task.fixed)}".rstrip())
        for name, allowed in task.ranges().items():
            print(f"  {name} ({_type_of(allowed)}): {allowed}")
    if plan.skipped:
        print(f"{len(plan.skipped)} impossible combination(s) will be skipped: {plan.skipped[0]}")
    counts = {"new": found.new, "reused": found.reused, "finished": found.finished}
    if plan.sampler != "grid":
        del counts["reused"]
    listed = ", ".join(f"{count} {word}" for word, count in counts.items() if count is not None)
    print(f"Runs: {listed}" + f", {found.failed} failed (see --retry-failed)" * bool(found.failed))
    gpu = spec.resources.gpu
    share = "a share of a GPU if there is one" if gpu is None else f"{gpu:g} GPU"
    print(f"Resources for each run: {spec.resources.cpu:g} CPU, and {share}")
    if found.new != 0:
        print(f"Time: {_time(plan, found)}")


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
