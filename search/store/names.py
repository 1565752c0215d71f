"""Giving a sweep a numbered name when its own is needed for another."""

from dataclasses import replace

from gensweep.search.store.database import Store
from gensweep.search.store.records import SweepRecord


def set_aside(store: Store, sweep: SweepRecord) -> str:
    """Free a sweep's name, and return the numbered one under which its results stay."""
    name = numbered_name(store, sweep.name)
    store.save_sweep(replace(sweep, name=name))
    # Its runs are in doubt, in whichever sweep they also stand.
    doubted = {run.storage_uid for run in (*store.runs(sweep.uid), *store.stages(sweep.uid))}
    for other in store.sweeps():
        for run in store.runs(other.uid):
            if run.lendable and run.storage_uid in doubted:
                store.save_run(other.uid, replace(run, lendable=False))
        for stage in store.stages(other.uid):
            if stage.lendable and stage.storage_uid in doubted:
                store.save_stage(other.uid, replace(stage, lendable=False))
    return name


def numbered_name(store: Store, name: str) -> str:
    """Return the first of NAME.1, NAME.2 and so on that is free."""
    number = 1
    while store.find_sweep(f"{name}.{number}"):
        number += 1
    return f"{name}.{number}"
