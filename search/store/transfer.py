"""Copying a sweep from one store into another, a page of changes at a time."""

import base64
from dataclasses import asdict, replace
from typing import Any

from gensweep.search.store import migrations
from gensweep.search.store.database import Store
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.reconcile import set_aside
from gensweep.search.store.records import ConfigRecord, RunRecord, SweepRecord

_PAGE_BYTES = 30_000_000
MOST_BYTES = 200_000_000  # of a run's `{dir}`
PULLED = "pulled"  # stands for the head in the store's table of what others have been sent


def export(store: Store, name: str, seen: dict[str, int]) -> dict[str, Any]:
    """The runs that changed after revision `seen[sweep's uid]`, as many as fit a page."""
    with store.transaction(write=False):
        sweep = store.sweep(name)
        configs, revision = store.configs(sweep.uid), store.revision(sweep.uid)
        changes = store.changes(sweep.uid, seen.get(sweep.uid, 0))
    runs: list[dict[str, Any]] = []
    left_behind: list[str] = []
    room = _PAGE_BYTES
    for changed, run in changes:
        files, too_large = store.read_files(run, MOST_BYTES)
        left_behind += [str(store.files(run) / name) for name in too_large]
        encoded = {name: base64.b64encode(content).decode() for name, content in files.items()}
        runs.append({"run": asdict(run), "points": store.points(run), "files": encoded})
        room -= sum(map(len, files.values()))
        if room < 0 and len(runs) < len(changes):
            revision = changed
            break
    return {
        "format": migrations.FORMAT_VERSION,
        "sweep": asdict(sweep),
        "configs": [asdict(config) for config in configs],
        "runs": runs,
        "left_behind": left_behind,
        "revision": revision,
        "more": len(runs) < len(changes),
    }


def merge(store: Store, page: dict[str, Any]) -> str | None:
    """Take in a page. A run that has finished here is kept.

    If another sweep here has the name, it is set aside, and its new name is returned.
    """
    page = page if "format" in page else _from_format_1(page)
    sweep, moved = SweepRecord(**page["sweep"]), None
    if sweep.state == "running":
        sweep.state, sweep.note = "interrupted", "It was pulled while it ran on the cluster."
    with store.transaction():
        if (holder := store.find_sweep(sweep.name)) and holder.uid != sweep.uid:
            moved = set_aside(store, holder)
        store.save_sweep(sweep)
        ledger = Ledger(store, sweep)
        numbers = {config.number: key for key, config in ledger.configs.items()}
        by_uid = {config.uid: key for key, config in ledger.configs.items()}
        keys = {}  # one side may have been run again, and given a config today's key
        for config in (ConfigRecord(**record) for record in page["configs"]):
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
        for entry in page["runs"]:
            run = RunRecord(**{**entry["run"], "key": keys[entry["run"]["key"]]})
            here = ledger.runs[run.key].get(run.seed)
            if here is None or here.status != "finished":
                files = {name: base64.b64decode(text) for name, text in entry["files"].items()}
                store.save_files(run, files)
                store.save_points(run, 0, entry["points"])
                ledger.save_run(replace(run, status="killed") if run.status == "running" else run)
                store.drop_checkpoint_if_over(run)
        store.save_tracked(sweep.uid, PULLED, "", page["revision"])
    return moved


def _from_format_1(page: dict[str, Any]) -> dict[str, Any]:
    """A page from a cluster that still runs the release with that format."""
    configs = {config["key"]: migrations.config_from_format_1(config) for config in page["configs"]}
    runs = [
        {**entry, "run": migrations.run_from_format_1(entry["run"], configs[entry["run"]["key"]])}
        for entry in page["runs"]
    ]
    sweep = migrations.sweep_from_format_1(page["sweep"])
    return {**page, "sweep": sweep, "configs": list(configs.values()), "runs": runs}
