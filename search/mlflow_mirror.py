"""One sweep's experiment in MLflow, rebuilt from the store wherever it lags.

MLflow itself records how far it has got: each run carries the uid of its record and a digest of
what was last written to it. So whatever dies, and whenever, no run is created twice.
"""

import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType

from gensweep.search import mlflow_location
from gensweep.search.ledger import Ledger
from gensweep.search.mlflow_entries import Entry, config_entry, run_entry, safe_name
from gensweep.search.store import Store
from gensweep.trainables.records import CHECKPOINT_FILE, WEIGHTS_FILE

_SWEEP_TAG, _UID_TAG = "gensweep.sweep", "gensweep.uid"
_STATE_TAG, _POINTS_TAG = "gensweep.state", "gensweep.points"


@dataclass
class _Written:
    run_id: str
    status: str = "RUNNING"
    state: str = ""
    points: int = 0
    deleted: bool = False


class Mirror:
    def __init__(self, client: MlflowClient, store: Store, name: str, uri: str | None) -> None:
        self._client, self._store, self._uri = client, store, uri
        self._ledger = Ledger(store, store.sweep(name))
        self._experiment = self._find_experiment()
        self._written = {
            run.data.tags[_UID_TAG]: _Written(
                run.info.run_id,
                run.info.status,
                run.data.tags.get(_STATE_TAG, ""),
                int(run.data.tags.get(_POINTS_TAG, 0)),
                run.info.lifecycle_stage == "deleted",
            )
            for run in self._existing_runs()
            if _UID_TAG in run.data.tags
        }
        self._due = set(self._ledger.configs)
        self._delete_forgotten()

    def _find_experiment(self) -> str:
        client, sweep = self._client, self._ledger.sweep
        query = f"tags.`{_SWEEP_TAG}` = '{sweep.uid}'"
        for found in client.search_experiments(ViewType.ALL, filter_string=query):
            if found.lifecycle_stage == "deleted":
                client.restore_experiment(found.experiment_id)
            return str(found.experiment_id)
        name = sweep.name
        if holder := client.get_experiment_by_name(name):
            ours = {other.uid: other.name for other in self._store.sweeps()}
            renamed = ours.get(holder.tags.get(_SWEEP_TAG, ""))
            if (
                renamed
                and holder.lifecycle_stage == "active"
                and not client.get_experiment_by_name(renamed)
            ):
                client.rename_experiment(holder.experiment_id, renamed)  # it was set aside
            else:
                name = f"{name}-{sweep.uid[:6]}"
        own = (self._store.folder / mlflow_location.ARTIFACTS / sweep.uid).as_uri()
        tags = {_SWEEP_TAG: sweep.uid, "mlflow.note.content": sweep.spec["description"]}
        return str(client.create_experiment(name, None if self._uri else own, tags))

    def _existing_runs(self) -> Iterator[Run]:
        token = None
        while True:
            page = self._client.search_runs([self._experiment], "", ViewType.ALL, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _delete_forgotten(self) -> None:
        """Failed runs that have been retried."""
        ledger = self._ledger
        known = {*ledger.configs, *(run.uid for run in ledger.all_runs())}
        for uid in self._written.keys() - known:
            if not (written := self._written.pop(uid)).deleted:
                self._client.delete_run(written.run_id)

    def sync(self, driver_gone: threading.Event) -> None:
        """Write what has changed. If the driver goes meanwhile, return, to be called again."""
        ledger, live = self._ledger, not driver_gone.is_set()
        self._due |= ledger.refresh()
        shown_running = {
            uid for uid, written in self._written.items() if written.status == "RUNNING"
        }
        urgent = {key for key in ledger.configs if key in shown_running}
        urgent |= {run.key for run in ledger.all_runs() if run.uid in shown_running}
        if not live:
            self._due |= urgent
        for key in sorted(self._due, key=lambda k: (k not in urgent, ledger.configs[k].number)):
            if live and driver_gone.is_set():
                return
            if ledger.runs[key]:
                parent = self._write(config_entry(ledger, key, live=live), None)
                for run in ledger.runs[key].values():
                    self._write(run_entry(ledger, run, live=live), parent)
            self._due.discard(key)
        # While a sweep is live it never counts as fully written: its runs still need closing.
        tracked = (self._experiment, 0 if live else ledger.revision)
        server = mlflow_location.server_name(self._uri)
        if self._store.tracked(ledger.sweep.uid, server) != tracked:
            self._store.save_tracked(ledger.sweep.uid, server, *tracked)

    def _write(self, entry: Entry, parent: str | None) -> str:
        client, written, state = self._client, self._written.get(entry.uid), entry.state
        if written is None:
            tags = {_UID_TAG: entry.uid, **({"mlflow.parentRunId": parent} if parent else {})}
            created = client.create_run(
                self._experiment, _ms(entry.started), tags, entry.name[:240]
            )
            written = self._written[entry.uid] = _Written(created.info.run_id)
        if written.state == state or written.deleted:  # what a user deletes stays deleted
            return written.run_id
        if entry.status != written.status:
            if entry.status == "RUNNING":
                client.update_run(written.run_id, "RUNNING")
            else:
                client.set_terminated(
                    written.run_id, entry.status, _ms(entry.ended) if entry.ended else None
                )
            written.status = entry.status
        self._write_files(entry, written.run_id)
        curve = self._store.points(entry.run, written.points) if entry.run else []
        metrics = [
            Metric(safe_name(name), value, _ms(time), step)
            for step, time, values in (*curve, *entry.points)
            for name, value in values.items()
        ]
        params = [] if written.state else [Param(*pair) for pair in entry.params.items()]
        tags = {**entry.tags, _POINTS_TAG: str(written.points + len(curve)), _STATE_TAG: state}
        self._log(written.run_id, metrics, params, [RunTag(*pair) for pair in tags.items()])
        written.state, written.points = state, written.points + len(curve)
        return written.run_id

    def _log(
        self, run_id: str, metrics: list[Metric], params: list[Param], tags: list[RunTag]
    ) -> None:
        # The client would split a large batch itself, but the tags that say "done" must come last.
        if len(metrics) + len(params) + len(tags) > 1000 or max(len(params), len(tags)) > 100:
            self._client.log_batch(run_id, metrics, params)
            metrics, params = [], []
        self._client.log_batch(run_id, metrics, params, tags)

    def _write_files(self, entry: Entry, run_id: str) -> None:
        if not entry.texts or entry.run is None:
            return
        with tempfile.TemporaryDirectory() as staging:
            files = self._store.read_files(entry.run, leave_out=(CHECKPOINT_FILE, WEIGHTS_FILE))
            files |= {name: text.encode(errors="replace") for name, text in entry.texts.items()}
            for name, content in files.items():
                Path(staging, name).write_bytes(content)
            self._client.log_artifacts(run_id, staging)


def _ms(seconds: float) -> int:
    return int(seconds * 1000)
