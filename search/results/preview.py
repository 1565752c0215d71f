"""What starting a sweep would do, worked out without changing the store."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean, median

from gensweep.data.files import digest
from gensweep.search.definition.candidate import Candidate
from gensweep.search.planning.opening import remarks_on
from gensweep.search.planning.plan import Plan
from gensweep.search.planning.reconcile import Comparison, Reconciliation, ledger_for
from gensweep.search.planning.start_options import StartOptions
from gensweep.search.planning.taking_in import Placing
from gensweep.search.questions.history import History
from gensweep.search.results.stage_preview import StagePreview, preview_stages
from gensweep.search.store.database import Store
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import FAILURES, ConfigRecord, RunStatus, StageRecord
from gensweep.search.store.reuse import RunCache


@dataclass(frozen=True)
class Preview:
    """Counts of runs. A search learns what it can reuse only as it proposes."""

    finished: int = 0
    failed: int = 0
    reused: int = 0
    new: int | None = None
    """None if only a budget ends the sweep."""
    seconds: float | None = None
    """The mean wall time to expect of a new run, if the store has comparable ones for all."""
    stages: StagePreview = field(default_factory=StagePreview)
    """For the configs that are known beforehand."""
    remarks: Sequence[str] = ()
    """Sentences on which stored runs and stages would run anew or be read again, and why."""


def preview(plan: Plan, folder: Path, options: StartOptions) -> Preview:
    """Return what `run` would do with a plan, after `check_against_store`."""
    brought = _brought_in(plan)
    if not Store.exists(folder):
        new = plan.planned_runs and max(0, plan.planned_runs - len(brought))
        return Preview(len(brought), new=new, stages=_stages(plan, Comparison(), {}, None))
    seeds = plan.spec.seeds
    with Store(folder) as store:
        ledgers = [Ledger(store, sweep) for sweep in store.sweeps()]
        own = ledger_for(store, plan, options)
        comparison = Reconciliation(plan, own, options).found
        statuses = brought | _statuses(plan, own, comparison, options)
        own.sweep = replace(own.sweep, spec=plan.for_the_store())
        cache = RunCache(own, plan.tasks, History(own, plan.question).needs)
        usable = _usable_stages(own, comparison, options)
        stages = _stages(plan, comparison, usable, cache if options.borrows else None)
        redone = {
            (comparison.kept[r.key].key, r.seed)
            for r in comparison.redone
            if r.key in comparison.kept
        }
        reused = {
            (cell.key, seed)
            for cell in (plan.design.cells if options.borrows else ())
            for seed in seeds
            if (cell.key, seed) not in statuses and (cell.key, seed) not in redone
            if cache.find(cell, seed)
        }
    over = {run for run, status in statuses.items() if status in ("finished", *FAILURES)}
    reused |= stages.complete - over
    finished = Counter(statuses.values())["finished"]
    done = over | reused
    due = [cell for cell in plan.design.cells for seed in seeds if (cell.key, seed) not in done]
    examples = due or [task.example() for task in plan.tasks.values()]
    return Preview(
        finished,
        len(over) - finished,
        len(reused),
        plan.planned_runs and max(0, plan.planned_runs - len(done)),
        None if plan.stage_names else _expected_seconds(plan, examples, ledgers),
        stages,
        list(remarks_on(plan, comparison)),
    )


def _brought_in(plan: Plan) -> dict[tuple[str, int], RunStatus]:
    """Return the runs that those of `runs_from` stand for, by key and seed."""
    if plan.brought is None:
        return {}
    (task,) = plan.tasks.values()
    placing, seeds = Placing(task, plan.design, plan.brought.parameters), defaultdict(list)
    for run in plan.brought.runs:
        config = placing.of(run.params)
        if config:
            seeds[config.key].append(run.seed)
    found: dict[tuple[str, int], RunStatus] = {}
    for key, own in seeds.items():
        in_order = sorted(plan.spec.seeds, key=lambda seed: seed not in own)
        if plan.question.seeds_vary:
            in_order = [-1 - place if seed is None else seed for place, seed in enumerate(own)]
        found |= {(key, seed): "finished" for seed in in_order[: len(own)]}
    return found


def _statuses(
    plan: Plan, own: Ledger, comparison: Comparison, options: StartOptions
) -> dict[tuple[str, int], RunStatus]:
    """Return the status of each stored run that would count, by its key today and its seed."""
    outdated = {run.uid for run in comparison.leaving}
    return {
        (comparison.kept[run.key].key, run.seed): run.status
        for run in own.all_runs()
        if run.key in comparison.kept and run.uid not in outdated
        if run.seed in plan.spec.seeds
        or (plan.design.groups and run.purpose in plan.question.purposes)
        if not (options.retry_failed and run.status in FAILURES)
    }


def _usable_stages(
    own: Ledger, comparison: Comparison, options: StartOptions
) -> dict[str, StageRecord]:
    edits, usable = comparison.stages, {}
    for key, stage in own.stages.items():
        if key not in edits.outdated and not (options.retry_failed and stage.status in FAILURES):
            usable[edits.renamed[key].key if key in edits.renamed else key] = stage
    return usable


def _stages(
    plan: Plan, comparison: Comparison, own: dict[str, StageRecord], cache: RunCache | None
) -> StagePreview:
    task = next(iter(plan.tasks.values()))
    if not task.stages:
        return StagePreview()
    configs = plan.design.cells or comparison.kept.values()
    runs = [(config, seed) for seed in plan.spec.seeds for config in configs]
    return preview_stages(task, runs[: plan.planned_runs], own, cache)


def _expected_seconds(plan: Plan, due: list[Candidate], ledgers: list[Ledger]) -> float | None:
    """By other seeds of each config, else by runs that differ only in what the sweep varies."""
    varied = {label: task.ranges().keys() for label, task in plan.tasks.items()}

    def family(config: Candidate | ConfigRecord) -> str:
        shared = {n: v for n, v in config.params.items() if n not in varied.get(config.task, ())}
        version = config.version if isinstance(config, ConfigRecord) else config.version.text
        return digest([config.task, version, shared])

    times = defaultdict(list)
    for ledger in ledgers:
        for run in ledger.all_runs():
            if run.status == "finished" and not (run.source or run.brought_from):
                for group in (run.key, family(ledger.configs[run.key])):
                    times[group].append(run.metrics["time/wall_s"])
    typical = {group: median(seconds) for group, seconds in times.items()}
    expected = [typical.get(config.key, typical.get(family(config))) for config in due]
    known = [seconds for seconds in expected if seconds is not None]
    return fmean(known) if len(known) == len(due) else None
