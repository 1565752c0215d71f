"""Writing new runs into the store's own MLflow database, many in one transaction.

Through MLflow's client a run takes a dozen transactions, and more time than all else that a sweep
spends on it. This writes the same rows; a test compares the two.
"""

import math
import sqlite3
import sys
import time
import uuid
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import mlflow
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunData, RunInfo, RunTag

from gensweep.search.tracking import location

_KNOWN_TABLES = "3.18."  # other versions are written through their client
_MOST_WAITING = 200


@dataclass
class _NewRun:
    """A run that MLflow does not have yet."""

    info: RunInfo
    tags: dict[str, str]
    status: str = "RUNNING"
    ended: int | None = None
    params: dict[str, str] = field(default_factory=dict)
    metrics: list[Metric] = field(default_factory=list)


def own_client(folder: Path) -> MlflowClient:
    is_known = mlflow.__version__.startswith(_KNOWN_TABLES)
    return BulkClient(folder) if is_known else MlflowClient(location.own_uri(folder))


class BulkClient(MlflowClient):
    """Until `flush`, a run that it has created can only be logged to and ended."""

    def __init__(self, folder: Path) -> None:
        super().__init__(location.own_uri(folder))
        self._database = folder / location.DATABASE
        self._waiting: dict[str, _NewRun] = {}
        self._experiment = cache(self.get_experiment)

    def create_run(
        self, experiment_id: str, start_time: Any = None, tags: Any = None, run_name: Any = None
    ) -> Run:
        if len(self._waiting) >= _MOST_WAITING:
            self.flush()
        run_id = uuid.uuid4().hex
        artifacts = f"{self._experiment(experiment_id).artifact_location}/{run_id}/artifacts"
        info = RunInfo(
            run_id,
            experiment_id,
            "unknown",
            "RUNNING",
            start_time,
            None,
            "active",
            artifacts,
            run_name,
        )
        self._waiting[run_id] = _NewRun(info, {**tags, "mlflow.runName": run_name})
        return Run(info, RunData())

    def set_terminated(self, run_id: str, status: Any = None, end_time: int | None = None) -> None:
        if (run := self._waiting.get(run_id)) is None:
            super().set_terminated(run_id, status, end_time)
        else:
            run.status, run.ended = status, end_time or int(1000 * time.time())

    def log_batch(
        self,
        run_id: str,
        metrics: Sequence[Metric] = (),
        params: Sequence[Param] = (),
        tags: Sequence[RunTag] = (),
        synchronous: bool | None = None,
    ) -> None:
        if (run := self._waiting.get(run_id)) is None:
            super().log_batch(run_id, metrics, params, tags, synchronous)
        else:
            run.metrics += metrics
            run.params |= {param.key: param.value for param in params}
            run.tags |= {tag.key: tag.value for tag in tags}

    def flush(self) -> None:
        if self._waiting:
            with closing(sqlite3.connect(self._database, timeout=60)) as database, database:
                for run in self._waiting.values():
                    _insert(database, run)
            self._waiting = {}


def _insert(database: sqlite3.Connection, run: _NewRun) -> None:
    info, run_id = run.info, run.info.run_id
    database.execute(
        "INSERT INTO runs (run_uuid, name, experiment_id, user_id, status, start_time, end_time, "
        "artifact_uri, lifecycle_stage, source_type, source_name, entry_point_name, "
        "source_version) VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'active', 'UNKNOWN', '', '', '')",
        (
            run_id,
            info.run_name,
            int(info.experiment_id),
            info.user_id,
            run.status,
            info.start_time,
            run.ended,
            info.artifact_uri,
        ),
    )
    for table, pairs in (("tags", run.tags), ("params", run.params)):
        rows = ((run_id, *pair) for pair in pairs.items())
        database.executemany(f'INSERT INTO {table} (run_uuid, "key", value) VALUES (?, ?, ?)', rows)
    # MLflow shows the last of a metric's points in this order.
    points = sorted({(m.key, m.step, m.timestamp, *_storable(m.value)) for m in run.metrics})
    latest = {point[0]: point for point in points}
    for table, chosen in (("metrics", points), ("latest_metrics", latest.values())):
        database.executemany(
            f'INSERT INTO {table} (run_uuid, "key", step, timestamp, value, is_nan) '
            "VALUES (?, ?, ?, ?, ?, ?)",
            ((run_id, *point) for point in chosen),
        )


def _storable(value: float) -> tuple[float, bool]:
    is_nan = math.isnan(value)
    return 0.0 if is_nan else min(max(value, -sys.float_info.max), sys.float_info.max), is_nan
