"""Bringing a stored sweep in line with the plan that it is run with now."""

import logging
import time
from collections.abc import Iterator
from dataclasses import replace

from gensweep.data.files import digest
from gensweep.search.definition.candidate import Candidate
from gensweep.search.planning import stage_edits
from gensweep.search.planning.plan import Plan
from gensweep.search.planning.readings import read_again, save_readings
from gensweep.search.planning.reconcile import Comparison, Reconciliation, ledger_for
from gensweep.search.planning.start_options import StartOptions
from gensweep.search.planning.taking_in import Bringing
from gensweep.search.questions.history import History
from gensweep.search.store.database import Store
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.names import set_aside
from gensweep.search.store.records import FAILURES, RunRecord
from gensweep.search.store.superseding import give_up, keep_earlier_results
from gensweep.search.terminal import say

log = logging.getLogger(__name__)


def open_sweep(store: Store, plan: Plan, options: StartOptions) -> tuple[Ledger, list[Candidate]]:
    """Return the sweep's ledger, ready to be run, and its configs that the space holds.

    The caller holds the sweep's lock. The store takes all the changes, or none.
    """
    ledger = ledger_for(store, plan, options)
    reconciliation = Reconciliation(plan, ledger, options)
    found, sweep = reconciliation.found, ledger.sweep
    readings = read_again(plan, ledger, found.to_read, retries=options.retry_failed)
    remarks = list(remarks_on(plan, found))
    log.info("%s: %d of %d stored configs kept", sweep.name, len(found.kept), len(ledger.configs))
    with store.transaction():
        stored = store.find_sweep(sweep.name)
        if stored and stored.uid != sweep.uid:
            set_aside(store, stored)
        before = replace(sweep, vouches=dict(sweep.vouches), replaced=list(sweep.replaced))
        if found.stages.loses_results or any(run.status == "finished" for run in found.redone):
            earlier = keep_earlier_results(ledger, {run.uid for run in found.leaving})
            remarks.append(f"The earlier results stay in the store, as the sweep {earlier}.")
        replaced = [*found.redone, *found.stages.redone]
        reconciliation.vouching.save([run.storage_uid for run in replaced])
        _take_the_spec(plan, ledger, options)
        _clear_outdated(plan, ledger, found)
        save_readings(ledger, readings)
        stage_edits.apply(found.stages, plan, ledger, found.kept)
        for key in list(ledger.configs):
            candidate = found.kept.get(key)
            _reopen_runs(ledger, key, retry_failed=options.retry_failed and candidate is not None)
            _update_config(ledger, key, candidate, plan)
        for stage in list(ledger.stages.values()):
            if stage.status == "running":
                ledger.save_stage(replace(stage, status="killed"))
        kept = {candidate.key: candidate for candidate in found.kept.values()}
        if plan.brought:
            (task,) = plan.tasks.values()
            history = History(ledger, plan.question)
            bringing = Bringing(ledger, history, task, plan.design, plan.brought)
            remarks += bringing.apply()
            kept |= {config.key: config for config, _ in bringing.wanted}
        else:
            remarks += _without_brought_runs(ledger)
        if sweep != before or sweep != stored:
            store.save_sweep(sweep)
        ledger.derive_anew()
    for remark in remarks:
        say(remark)
    return ledger, [config for key, config in kept.items() if key in ledger.configs]


def remarks_on(plan: Plan, found: Comparison) -> Iterator[str]:
    """Yield what the user should hear about what a start does with the stored runs."""
    yield from found.stages.sentences(plan.stage_names)
    if found.redone:
        configs = len({run.key for run in found.redone})
        yield f"--redo replaces {len(found.redone)} run(s) of {configs} config(s)."
    if found.to_read:
        yield f"The kept output of {len(found.to_read)} run(s) is read again, with no training."
    if found.new_options:
        was = " ".join(f"--was {name}=VALUE" for name in found.new_options)
        yield (
            f"The stored runs have no value of {' or '.join(found.new_options)}, so they no longer "
            f"count. If they had one, stop with Ctrl-C and add {was}."
        )


def _without_brought_runs(ledger: Ledger) -> list[str]:
    """Take out the runs of a `runs_from` that the sweep no longer has, and say so."""
    brought = [run for run in ledger.all_runs() if run.brought_from]
    if not brought:
        return []
    earlier = keep_earlier_results(ledger, ())
    for run in brought:
        give_up(ledger, run)
    ledger.sweep.left_out, ledger.sweep.crashed = [], {}
    return [f"Without `runs_from`, {len(brought)} run(s) no longer count. They stay in {earlier}."]


def _take_the_spec(plan: Plan, ledger: Ledger, options: StartOptions) -> None:
    sweep, written = ledger.sweep, plan.for_the_store()
    if ledger.revision == 0:  # its claims were stated before any of its runs
        sweep.spec = written
    if sweep.spec != written:
        for claims, since in ((sweep.spec.claims, 0.0), (written.claims, time.time())):
            sweep.claims_stated = {c.identity: since for c in claims} | sweep.claims_stated
        sweep.spec = written
    sweep.started_with = options.started_with or sweep.started_with
    if options.redo is not None:
        sweep.redoing = str(options.condition())
    for task in plan.tasks.values():
        for text in task.public_code_files().values():
            ledger.store.keep_code(digest(text), text)


def _clear_outdated(plan: Plan, ledger: Ledger, found: Comparison) -> None:
    for run in found.stale:
        ledger.forget_run(run)
    for key in found.clashing:
        for run in list(ledger.runs[key].values()):
            ledger.forget_run(run)
        ledger.forget_config(key)
    for run in found.redone:
        give_up(ledger, run)
        if run.key in found.kept and run.purpose in plan.question.purposes:
            # As an interrupted run, it is one that every question asks for again.
            ledger.save_run(RunRecord(run.key, run.seed, "killed", run.purpose))
        if ledger.configs[run.key].stopped_at is not None:  # that was decided by the old curves
            ledger.save_config(replace(ledger.configs[run.key], stopped_at=None))


def _reopen_runs(ledger: Ledger, key: str, *, retry_failed: bool) -> None:
    for run in list(ledger.runs[key].values()):
        if retry_failed and run.status in FAILURES:
            ledger.forget_failure(run)
        elif run.status == "running":
            ledger.save_run(replace(run, status="killed"))


def _update_config(ledger: Ledger, key: str, candidate: Candidate | None, plan: Plan) -> None:
    config, spec = ledger.configs[key], plan.spec
    updated = replace(config, dropped=candidate is None)
    if not (spec.early_stopping and spec.early_stopping.method == "median"):
        updated.stopped_at = None
    if candidate:
        updated.version, updated.aliases = candidate.version.text, list(candidate.version.aliases)
        updated.params, updated.picked = candidate.params, candidate.point.values
        updated.data = candidate.data
        updated.role = plan.question.role_of(config, candidate) or "config"
        updated.varied, updated.axes = list(candidate.point.params), candidate.axes
    if updated != config:
        ledger.save_config(updated)
    if candidate and candidate.key != key:
        for run in list(ledger.runs[key].values()):
            has_begun = run.step or run.status != "killed"
            if has_begun and not (run.stages or run.brought_from):
                ledger.save_run(run.moved(config.setup, updated.setup))
        ledger.change_key(key, candidate.key)
