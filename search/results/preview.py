"""What starting a sweep would do, worked out without changing the store."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median

from gensweep.data.files import digest
from gensweep.search.definition.candidate import Candidate
from gensweep.search.planning.plan import Plan
from gensweep.search.planning.reconcile import StartOptions, reconcile
from gensweep.search.store.database import Store
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import FAILURES, ConfigRecord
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


def preview(plan: Plan, folder: Path, options: StartOptions) -> Preview:
    """Return what `run` would do with a plan, after `check_against_store`."""
    if not Store.exists(folder):
        return Preview(new=plan.planned_runs)
    seeds = plan.spec.seeds
    with Store(folder) as store:
        ledgers = {sweep.name: Ledger(store, sweep) for sweep in store.sweeps()}
        statuses = {}
        if not options.restart and (own := ledgers.get(plan.spec.name)):
            kept = reconcile(plan, own, keep_runs=options.keep_runs).kept
            statuses = {
                (kept[run.key].key, run.seed): run.status
                for run in own.all_runs()
                if run.key in kept
                and (
                    run.seed in seeds
                    or (plan.design.groups and run.purpose in plan.question.purposes)
                )
                if not (options.retry_failed and run.status in FAILURES)
            }
        cache = RunCache(store, plan.tasks, store.find_sweep(plan.spec.name))
        reused = {
            (cell.key, seed)
            for cell in (plan.design.cells if options.borrows else ())
            for seed in seeds
            if (cell.key, seed) not in statuses and cache.find(cell.task, cell.key, seed)
        }
    over = {run for run, status in statuses.items() if status in ("finished", *FAILURES)}
    finished = Counter(statuses.values())["finished"]
    done = over | reused
    due = [cell for cell in plan.design.cells for seed in seeds if (cell.key, seed) not in done]
    examples = due or [task.example() for task in plan.tasks.values()]
    return Preview(
        finished,
        len(over) - finished,
        len(reused),
        plan.planned_runs and max(0, plan.planned_runs - len(done)),
        _expected_seconds(plan, examples, list(ledgers.values())),
    )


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
            if run.status == "finished" and not run.source:
                for group in (run.key, family(ledger.configs[run.key])):
                    times[group].append(run.metrics["time/wall_s"])
    typical = {group: median(seconds) for group, seconds in times.items()}
    expected = [typical.get(config.key, typical.get(family(config))) for config in due]
    known = [seconds for seconds in expected if seconds is not None]
    return fmean(known) if len(known) == len(due) else None
