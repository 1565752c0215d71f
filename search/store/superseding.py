"""Taking outdated runs and stages out of a sweep, while a numbered sweep keeps them."""

import shutil
from collections.abc import Collection
from dataclasses import replace

from gensweep.search.store.ledger import Ledger
from gensweep.search.store.names import numbered_name
from gensweep.search.store.records import OVER, RunRecord, StageRecord, new_uid


def keep_earlier_results(ledger: Ledger, leaving: Collection[str]) -> str:
    """Copy a sweep's results under a numbered name, and return that name.

    `leaving` are the uids of the runs and stages that the sweep is about to give up. Of the others
    only the finished ones are copied, since only one sweep may train a run on.
    """
    store, sweep = ledger.store, ledger.sweep
    name = numbered_name(store, sweep.name)
    note = f"These are the results of {sweep.name} from before some of its runs were replaced."
    earlier = replace(sweep, name=name, uid=new_uid(), state="done", note=note, in_mlflow=False)
    store.save_sweep(replace(earlier, replaced=[], redoing=None))
    for config in ledger.configs.values():
        store.save_config(earlier.uid, config)
    for record in (*ledger.stages.values(), *ledger.all_runs()):
        if record.status == "finished" or (record.status in OVER and record.uid in leaving):
            copy = replace(record, uid=new_uid(), source=record.storage_uid)
            if isinstance(copy, StageRecord):
                store.save_stage(earlier.uid, copy)
            else:
                store.save_run(earlier.uid, copy)
    shutil.rmtree(store.report_folder([sweep.name]), ignore_errors=True)  # it shows the old numbers
    return name


def give_up(ledger: Ledger, record: RunRecord) -> None:
    """Take a run or a stage out of the sweep. The caller saves the sweep's record."""
    if isinstance(record, StageRecord):
        ledger.forget_stage(record)
    else:
        ledger.unlist_run(record)
    ledger.sweep.replaced.append(record.uid)
