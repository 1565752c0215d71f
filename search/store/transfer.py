"""Pulling a sweep from a cluster's store, as one archive for each page of changes."""

import base64
import io
import zipfile
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from gensweep.search.store.archive import Archive, Records, at_rest, write_archive
from gensweep.search.store.database import Store
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.measurements import forget_other_versions, with_measurements_of
from gensweep.search.store.names import set_aside
from gensweep.search.store.records import ConfigRecord, RunRecord, StageRecord, VouchRecord, as_json
from gensweep.search.store.superseding import give_up, keep_earlier_results
from gensweep.trainables.project import run_files

_PAGE_BYTES = 30_000_000
MOST_BYTES = 200_000_000  # of a run's `{dir}`
PULLED = "pulled"  # the key in the `tracking` table for the last revision that was pulled


def export(store: Store, name: str, seen: dict[str, int]) -> dict[str, Any]:
    """Return a page of the runs and stages that changed after the revision `seen[sweep's uid]`."""
    with store.transaction(write=False):
        sweep = store.sweep(name)
        configs, revision = store.configs(sweep.uid), store.revision(sweep.uid)
        changes = store.changes(sweep.uid, seen.get(sweep.uid, 0))
    page, room = Records(sweep, configs, [], []), _PAGE_BYTES
    has_more = False
    for count, (changed, run) in enumerate(changes, 1):
        if isinstance(run, StageRecord):
            page.stages.append(run)
        else:
            page.runs.append(run)
        room -= sum(file.st_size for file in run_files.list_files(store.files(run)).values())
        if room < 0 and count < len(changes):
            revision, has_more = changed, True
            break
    left_behind = write_archive(store, page, file := io.BytesIO(), MOST_BYTES)
    return {
        "archive": base64.b64encode(file.getvalue()).decode(),  # a job's log carries only text
        "left_behind": [*map(str, left_behind)],
        "revision": revision,
        "more": has_more,
        "vouches": [*map(as_json, store.vouches())],
    }


def merge(store: Store, page: dict[str, Any], note: Callable[[str], object]) -> None:
    """Take in a page. A run that has finished here is kept, and gains any new measurements."""
    content = base64.b64decode(page["archive"])
    archive = Archive(zipfile.ZipFile(io.BytesIO(content)))
    sweep = archive.records.sweep
    if sweep.state == "running":
        sweep.state, sweep.note = "interrupted", "It was pulled while it ran on the cluster."
    with store.transaction():
        if (holder := store.find_sweep(sweep.name)) and holder.uid != sweep.uid:
            note(
                f"Another sweep here was called {sweep.name}; it is now {set_aside(store, holder)}."
            )
        _merge_vouches(store, [VouchRecord(**fields) for fields in page["vouches"]])
        if holder and holder.uid == sweep.uid:
            _give_up_the_replaced(Ledger(store, holder), set(sweep.replaced), note)
        store.save_sweep(sweep)
        ledger = Ledger(store, sweep)
        keys = _merge_configs(ledger, archive.records.configs)
        runs = [replace(run, key=keys[run.key]) for run in archive.records.runs]
        measured = {name: noted["code"] for run in runs for name, noted in run.measurements.items()}
        for name, code in measured.items():
            if forget_other_versions(ledger, name, code):
                note(f"The cluster's measurement {name} replaces the one that was made here.")
        for number, stage in enumerate(archive.records.stages, len(runs)):
            archive.unpack_files(number, store.files(stage))
            store.save_points(stage, 0, curve := archive.curve(number))
            store.cut_points(stage, len(curve))
            for renamed in [s for s in ledger.stages.values() if s.uid == stage.uid]:
                ledger.forget_stage(renamed)
            if not _is_taken(ledger, stage):
                ledger.save_stage(at_rest(stage))
            else:  # both stores ran it, and each one's runs keep their own
                ledger.save_stage(replace(at_rest(stage), key=f"{stage.key} {stage.layer}"))
        for number, run in enumerate(runs):
            here = ledger.runs[run.key].get(run.seed)
            is_read_again = here and here.uid == run.uid and _curves(here) != _curves(run)
            if here is None or here.status != "finished" or is_read_again:
                archive.unpack_files(number, store.files(run))
                store.save_points(run, 0, archive.curve(number))
                ledger.save_run(at_rest(run))
                store.drop_checkpoint_if_over(run)
            elif here.uid == run.uid:
                merged = replace(with_measurements_of(here, run), trained_as=run.trained_as)
                if merged != here:
                    ledger.save_run(merged)
        ledger.derive_anew()
        store.save_tracked(sweep.uid, PULLED, "", page["revision"])
    note(f"Pulled {len(runs)} new or changed run(s) of {sweep.name}.")


def _is_taken(ledger: Ledger, stage: StageRecord) -> bool:
    here = ledger.stages.get(stage.key)
    return here is not None and here.status == "finished" and here.layer != stage.layer


def _curves(run: RunRecord) -> list[str | None]:
    return [run.curve, *run.stage_curves.values()]


def _merge_vouches(store: Store, vouches: list[VouchRecord]) -> None:
    """Save the cluster's vouches. One that was taken back here stays so."""
    taken_back = {vouch.uid for vouch in store.vouches() if vouch.taken_back}
    for vouch in vouches:
        if vouch.uid not in taken_back:
            store.save_vouch(vouch)


def _give_up_the_replaced(ledger: Ledger, uids: set[str], note: Callable[[str], object]) -> None:
    """Take out what an earlier pull brought, and the cluster has trained again since."""
    replaced = [r for r in (*ledger.all_runs(), *ledger.stages.values()) if r.uid in uids]
    if any(run.status == "finished" and not run.stages for run in replaced):
        name = keep_earlier_results(ledger, uids)
        note(f"The cluster has replaced some runs. The earlier results stay here, as {name}.")
    for record in replaced:
        give_up(ledger, record)


def _merge_configs(ledger: Ledger, configs: list[ConfigRecord]) -> dict[str, str]:
    """Save the configs, and return each one's key here by its key on the cluster."""
    numbers = {config.number: key for key, config in ledger.configs.items()}
    by_uid = {config.uid: key for key, config in ledger.configs.items()}
    keys = {}  # one side may have been run again, and given a config today's key
    for config in configs:
        keys[config.key] = by_uid.get(config.uid, config.key)
        config.key = keys[config.key]
        if config.key in ledger.configs:
            own = ledger.configs[config.key]
            config.number, config.uid = own.number, own.uid
        elif config.number in numbers:  # both sides have added configs
            config.number = max(numbers) + 1
        numbers[config.number] = config.key
        if ledger.configs.get(config.key) != config:
            ledger.save_config(config)
    return keys
