"""Metrics that were added to finished runs. They stand among the runs' own."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from gensweep.data.errors import InputError
from gensweep.search.store.database import Store
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import RunRecord

Record = TypeVar("Record", bound=RunRecord)


def with_measurement(
    run: Record,
    name: str,
    origin: Mapping[str, Any],
    metrics: Mapping[str, float],
    missing: Mapping[str, str],
) -> Record:
    """`origin` has its `code` and its `reads`. Raises InputError rather than replace a metric."""
    for metric in (*metrics, *missing):
        if metric in run.metrics or metric in run.missing:
            raise InputError(f"{name} returns {metric!r}, which the runs have already. Rename it.")
    noted = {**origin, "metrics": [*metrics, *missing]}
    return replace(
        run,
        metrics={**run.metrics, **metrics},
        missing={**run.missing, **missing},
        measurements={**run.measurements, name: noted},
    )


def without_measurements(run: Record, names: Collection[str]) -> Record:
    gone = {metric for name in names for metric in run.measurements[name]["metrics"]}
    return replace(
        run,
        metrics={n: value for n, value in run.metrics.items() if n not in gone},
        missing={n: reason for n, reason in run.missing.items() if n not in gone},
        measurements={n: noted for n, noted in run.measurements.items() if n not in names},
    )


def measured_names(runs: Collection[RunRecord]) -> list[str]:
    notes = (noted for run in runs for noted in run.measurements.values())
    return list(dict.fromkeys(metric for noted in notes for metric in noted["metrics"]))


def measured_in(folder: Path, name: str) -> list[str]:
    """Of the stored sweep with that name, if there is one."""
    if not Store.exists(folder):
        return []
    with Store(folder) as store:
        sweep = store.find_sweep(name)
        return measured_names(store.runs(sweep.uid)) if sweep else []


def with_measurements_of(run: Record, copy: RunRecord) -> Record:
    """Return the run with the measurements that its copy from another store has."""
    for name in copy.measurements:
        run = without_measurements(run, run.measurements.keys() & {name})
        names = copy.measurements[name]["metrics"]
        metrics = {n: value for n, value in copy.metrics.items() if n in names}
        missing = {n: reason for n, reason in copy.missing.items() if n in names}
        run = with_measurement(run, name, copy.measurements[name], metrics, missing)
    return run


def forget_other_versions(ledger: Ledger, name: str, code: str) -> bool:
    """Remove what other code of that name has measured, so that no mean mixes the two.

    Returns whether there was any.
    """
    others = [
        r for r in ledger.all_runs() if r.measurements.get(name, {}).get("code", code) != code
    ]
    for run in others:
        ledger.save_run(without_measurements(run, [name]))
    return bool(others)
