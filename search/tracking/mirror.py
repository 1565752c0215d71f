"""One sweep's experiment in MLflow, rebuilt from the store wherever it lags.

MLflow itself records how far it has got: each run carries the uid of its record and a digest of
what was last written to it. So whatever dies, and whenever, no run is created twice.

MLflow cannot take back a metric or a parameter. A run that holds one which is no longer true is
deleted, and written anew.
"""

import logging
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mlflow import MlflowClient, MlflowException
from mlflow.entities import Experiment, Metric, Param, Run, RunTag, ViewType
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from gensweep.data.errors import GensweepError
from gensweep.data.files import digest
from gensweep.search.questions.registry import StoredHistory
from gensweep.search.store.database import Store
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import OVER, RunRecord
from gensweep.search.tracking import entries, location, views
from gensweep.search.tracking.curves import Thinner, closing_point, leading_copies, milliseconds
from gensweep.search.tracking.entries import Entry, safe_name
from gensweep.search.tracking.location import SWEEP_TAG
from gensweep.trainables.runtime.journal import READS_FILE, REPORTS_FILE, SECONDS_FILE
from gensweep.trainables.runtime.readers.loggers import LOGGED_FILE
from gensweep.trainables.runtime.records import (
    CHECKPOINT_FILE,
    OUTPUT_FILE,
    WEIGHTS_FILE,
    CurvePoint,
)

log = logging.getLogger(__name__)

_UID_TAG, _PARENT_TAG = "gensweep.uid", "mlflow.parentRunId"
_STATE_TAG, _POINTS_TAG, _CURVE_TAG = "gensweep.state", "gensweep.points", "gensweep.curve"
_NOTE_DIGEST_TAG = "gensweep.note"
_YOUNG_SECONDS = 3.0
_MOST_BYTES = 10_000_000  # of a run's files and output; the store has it all
_NOT_SHOWN = (
    CHECKPOINT_FILE,
    WEIGHTS_FILE,
    REPORTS_FILE,
    SECONDS_FILE,
    READS_FILE,
    OUTPUT_FILE,
    LOGGED_FILE,
)


@dataclass
class _Written:
    """What one run in MLflow holds."""

    run_id: str
    parent: str | None
    artifacts: str
    started: int
    """In milliseconds."""
    status: str = "RUNNING"
    state: str = ""
    params: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    means: dict[str, float] = field(default_factory=dict)
    points: int = 0
    curve: str | None = ""
    """A digest of its points; None if an earlier release wrote them."""
    deleted: bool = False
    name: str = ""
    thinner: Thinner | None = None
    """One that has seen its points."""

    @classmethod
    def of(cls, run: Run) -> "_Written":
        tags = run.data.tags
        points = int(tags.get(_POINTS_TAG, 0))
        return cls(
            run_id=run.info.run_id,
            parent=tags.get(_PARENT_TAG),
            artifacts=run.info.artifact_uri,
            started=run.info.start_time,
            status=run.info.status,
            state=tags.get(_STATE_TAG, ""),
            params=run.data.params,
            means={} if _PARENT_TAG in tags else run.data.metrics,
            points=points,
            curve=tags.get(_CURVE_TAG) if points else "",
            name=run.info.run_name,
            deleted=run.info.lifecycle_stage == "deleted",
        )


class Mirror:
    """Writes what has changed in a sweep to its experiment."""

    def __init__(
        self,
        client: MlflowClient,
        store: Store,
        name: str,
        uri: str | None,
        warn: Callable[[str], None],
        tell_progress: Callable[[int, int], object] = lambda done, total: None,
    ) -> None:
        self._tell_progress = tell_progress
        self._client, self._store, self._uri, self._warn = client, store, uri, warn
        self._ledger = Ledger(store, store.sweep(name))
        self._history = StoredHistory(self._ledger)
        self._experiment = self._find_experiment()
        self._experiment_tags = dict(client.get_experiment(self._experiment).tags)
        self._written = {
            run.data.tags[_UID_TAG]: _Written.of(run)
            for run in self._existing_runs()
            if _UID_TAG in run.data.tags
        }
        self._due = set(self._ledger.configs)
        self._refusal = ""  # of an upload; no other is tried until the next start
        self._delete_forgotten()

    def _find_experiment(self) -> str:
        client, sweep = self._client, self._ledger.sweep
        name = location.experiment_name(sweep.name, self._uri)
        for found in experiments_of(client, sweep.uid):
            if found.lifecycle_stage == "deleted":
                client.restore_experiment(found.experiment_id)
            is_named = found.name in (name, f"{name}-{sweep.uid[:6]}")
            if not is_named and not client.get_experiment_by_name(name):
                client.rename_experiment(found.experiment_id, name)
            return str(found.experiment_id)
        if holder := client.get_experiment_by_name(name):
            ours = {
                other.uid: location.experiment_name(other.name, self._uri)
                for other in self._store.sweeps()
            }
            renamed = ours.get(holder.tags.get(SWEEP_TAG, ""))
            if (
                renamed
                and holder.lifecycle_stage == "active"
                and not client.get_experiment_by_name(renamed)
            ):
                client.rename_experiment(holder.experiment_id, renamed)  # it was set aside
            else:
                name = f"{name}-{sweep.uid[:6]}"
        own = (self._store.folder / location.ARTIFACTS / sweep.uid).as_uri()
        tags = {SWEEP_TAG: sweep.uid}
        return str(client.create_experiment(name, None if self._uri else own, tags))

    def _existing_runs(self) -> Iterator[Run]:
        token = None
        while True:
            page = self._client.search_runs([self._experiment], "", ViewType.ALL, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _delete_forgotten(self) -> None:
        """Failed runs that have been retried, and outdated ones that a kill kept from going."""
        ledger = self._ledger
        known = {record.uid for record in ledger.configs.values()}
        known |= {run.uid for run in ledger.all_runs()}
        known |= {entry.uid for entry in entries.finding_entries(self._history)}
        for uid in self._written.keys() - known:
            if not (written := self._written.pop(uid)).deleted:
                self._client.delete_run(written.run_id)

    def sync(self, driver_gone: threading.Event) -> None:
        """Write what has changed. If the driver goes meanwhile, return, to be called again."""
        ledger, live = self._ledger, not driver_gone.is_set()
        self._write_changes(live, driver_gone)
        self._write_views(live)
        # While a sweep is live it never counts as fully written: its runs still need closing.
        tracked = (self._experiment, 0 if live or self._refusal else ledger.revision)
        server = location.server_name(self._uri)
        if self._store.tracked(ledger.sweep.uid, server) != tracked:
            self._store.save_tracked(ledger.sweep.uid, server, *tracked)
        if not self._store.tracked(ledger.sweep.uid, marker := location.with_views(self._uri)):
            self._store.save_tracked(ledger.sweep.uid, marker, *tracked)

    def _write_views(self, live: bool) -> None:
        known = self._experiment_tags
        wanted = views.experiment_tags(self._history, self._experiment, live=live)
        note = digest(wanted[views.NOTE_TAG])
        if known.get(_NOTE_DIGEST_TAG) == note:  # what a user has written there since then stays
            del wanted[views.NOTE_TAG]
        for name, text in {**wanted, _NOTE_DIGEST_TAG: note}.items():
            if known.get(name) != text:
                self._client.set_experiment_tag(self._experiment, name, text)
                known[name] = text

    def _write_changes(self, live: bool, driver_gone: threading.Event) -> None:
        ledger, history = self._ledger, self._history
        self._due |= ledger.refresh()
        if self._uri and (self._due or not live):
            owner = self._client.get_experiment(self._experiment).tags.get(SWEEP_TAG)
            if owner != ledger.sweep.uid:
                raise GensweepError("its database was replaced")
        shown_running = {
            uid for uid, written in self._written.items() if written.status == "RUNNING"
        }
        urgent = {key for key, config in ledger.configs.items() if config.uid in shown_running}
        urgent |= {run.key for run in ledger.all_runs() if run.uid in shown_running}
        best, front = set[str](), set[str]()
        if not live:  # which config is best, and means over varying seeds, are written at the end
            best = {summary.config.key for summary in history.best().values()}
            front = {summary.config.key for summary in history.goals.front(history.summaries())}
            self._due |= ledger.configs.keys()
        due = sorted(self._due, key=lambda k: (k not in urgent, ledger.configs[k].number))
        for done, key in enumerate(due):
            self._tell_progress(done, len(due))
            if live and driver_gone.is_set():
                return
            if live and any(map(_has_just_begun, ledger.runs[key].values())):
                continue
            if ledger.runs[key]:
                marks = {"is_best": key in best, "on_front": key in front}
                parent = self._write(entries.config_entry(history, key, live=live, **marks), None)
                for run in ledger.runs[key].values():
                    self._write(entries.run_entry(history, run, live=live), parent)
            self._due.discard(key)
        for entry in () if live else entries.finding_entries(self._history):
            self._write(entry, None)

    def _write(self, entry: Entry, parent: str | None) -> str:
        """Returns the id of the entry's run."""
        written, state = self._written.get(entry.uid), entry.state
        if written and written.deleted:  # what a user deletes stays deleted
            return written.run_id
        if written and written.state != state and self._is_outdated(written, entry):
            written = self._create(entry, parent, self._retire(written, entry))
        written = written or self._create(entry, parent, {})
        if written.parent != parent:
            self._client.set_tag(written.run_id, _PARENT_TAG, parent)
            written.parent = parent
        if written.state != state:
            try:
                self._update(written, entry, state)
            except MlflowException as error:
                if error.error_code != "INVALID_PARAMETER_VALUE":
                    raise
                written.state = state  # one run that MLflow refuses must not hold up the others
                self._warn(f"{location.explain_failure(self._uri, error)} for {entry.name}.")
        return written.run_id

    def _is_outdated(self, written: _Written, entry: Entry) -> bool:
        if any(entry.params.get(name) != value for name, value in written.params.items()):
            return True
        if entry.run and entry.run.status in OVER and written.curve:
            # A run that started again need not have repeated its first points.
            return _chain("", self._store.points(entry.run)[: written.points]) != written.curve
        return not written.means.items() <= _by_safe_name(entry.means).items()

    def _retire(self, written: _Written, entry: Entry) -> dict[str, str]:
        """Delete a run, and return the tags and notes that a user had given it."""
        log.info("replacing the run of %s", entry.name)
        tags = self._client.get_run(written.run_id).data.tags
        self._client.set_tag(written.run_id, _UID_TAG, f"outdated {written.run_id}")
        self._client.delete_run(written.run_id)
        ours = ("gensweep.", "version.", "missing.", "mlflow.runName", _PARENT_TAG)
        return {name: value for name, value in tags.items() if not name.startswith(ours)}

    def _create(self, entry: Entry, parent: str | None, tags: dict[str, str]) -> _Written:
        tags = {**tags, **entry.tags, _UID_TAG: entry.uid}
        if parent:
            tags[_PARENT_TAG] = parent
        started = milliseconds(entry.started)
        info = self._client.create_run(self._experiment, started, tags, entry.name).info
        written = _Written(
            info.run_id, parent, info.artifact_uri, started, tags=entry.tags, name=entry.name
        )
        self._written[entry.uid] = written
        return written

    def _update(self, written: _Written, entry: Entry, state: str) -> None:
        if entry.status == "RUNNING" and written.status != "RUNNING":
            self._client.update_run(written.run_id, "RUNNING")
        elif entry.status != written.status:
            ended = None if entry.seconds is None else written.started + milliseconds(entry.seconds)
            self._client.set_terminated(written.run_id, entry.status, ended)
        if entry.name != written.name:
            self._client.update_run(written.run_id, name=entry.name)
        written.status, written.name = entry.status, entry.name
        had_refused, has_files = bool(self._refusal), self._write_files(entry, written)
        new, shown = self._new_points(written, entry)
        metrics = [
            Metric(safe_name(name), value, milliseconds(moment), step)
            for step, moment, values in (*shown, *entry.means)
            for name, value in values.items()
        ]
        params = [Param(*pair) for pair in entry.params.items() if pair[0] not in written.params]
        points = written.points + len(new)
        curve = None if written.curve is None else _chain(written.curve, new)
        tags = {name: text for name, text in entry.tags.items() if written.tags.get(name) != text}
        tags[_STATE_TAG] = state if has_files else "without its files"
        if points:
            tags |= {_POINTS_TAG: str(points), **({_CURVE_TAG: curve} if curve else {})}
        self._log(written.run_id, metrics, params, [RunTag(*pair) for pair in tags.items()])
        written.state, written.params, written.tags = state, entry.params, entry.tags
        written.points, written.curve, written.means = points, curve, _by_safe_name(entry.means)
        if self._refusal and not had_refused:
            self._warn(
                f"{self._refusal} when it was sent a run's files. It still gets every metric. The "
                "files are in the store, and are offered again at the next start."
            )

    def _new_points(
        self, written: _Written, entry: Entry
    ) -> tuple[list[CurvePoint], list[CurvePoint]]:
        """The part of the curve that is new, and the points that MLflow is to be given for it."""
        if (run := entry.run) is None:
            return [], []
        if written.thinner and run.status not in OVER:
            new = self._store.points(run, written.points)
            return new, written.thinner.thin(new)
        whole, written.thinner = self._store.points(run), Thinner()
        earlier = written.thinner.thin(whole[: written.points])
        later = written.thinner.thin(new := whole[written.points :])
        if run.status not in OVER:
            return new, later
        written.thinner, curve = None, earlier + later
        return new, [*later, *leading_copies(curve, entry.leading), closing_point(run, curve)]

    def _log(
        self, run_id: str, metrics: list[Metric], params: list[Param], tags: list[RunTag]
    ) -> None:
        # The client would split a large batch itself, but the tags that say "done" must come last.
        if len(metrics) + len(params) + len(tags) > 1000 or max(len(params), len(tags)) > 100:
            self._client.log_batch(run_id, metrics, params)
            metrics, params = [], []
        self._client.log_batch(run_id, metrics, params, tags)

    def _write_files(self, entry: Entry, written: _Written) -> bool:
        """Upload a run's files if it is over, and return whether MLflow has all that it should."""
        if not entry.texts or entry.run is None:
            return True
        if self._refusal:
            return False
        with tempfile.TemporaryDirectory() as staging:
            output = _tail(self._store.files(entry.run) / OUTPUT_FILE)
            files = self._store.read_files(entry.run, _MOST_BYTES - len(output), _NOT_SHOWN)
            files |= {OUTPUT_FILE: output} if output else {}
            files |= {name: text.encode(errors="replace") for name, text in entry.texts.items()}
            for name, content in files.items():
                Path(staging, name).parent.mkdir(parents=True, exist_ok=True)
                Path(staging, name).write_bytes(content)
            # The client would first fetch the whole run, only to learn this address.
            try:
                files_there = get_artifact_repository(written.artifacts, self._client.tracking_uri)
                files_there.log_artifacts(staging)
            except Exception as error:  # each kind of storage has errors of its own
                self._refusal = location.explain_failure(self._uri, error)
        return not self._refusal


def experiments_of(client: MlflowClient, sweep: str) -> list[Experiment]:
    """Return the experiment that carries this sweep's uid, if the server has one."""
    return client.search_experiments(ViewType.ALL, filter_string=f"tags.`{SWEEP_TAG}` = '{sweep}'")


def _tail(path: Path) -> bytes:
    """Return the end of a run's output, which may take half of what MLflow gets of the run."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        start = file.seek(max(0, path.stat().st_size - _MOST_BYTES // 2))
        return (
            b"[The start is left out here; `gensweep logs` has it.]\n" * bool(start) + file.read()
        )


def _has_just_begun(run: RunRecord) -> bool:
    """A run that ends within seconds is written once, and never as running."""
    return run.status == "running" and 0 <= time.time() - run.started < _YOUNG_SECONDS


def _by_safe_name(points: Sequence[CurvePoint]) -> dict[str, float]:
    return {safe_name(name): value for _, _, metrics in points for name, value in metrics.items()}


def _chain(earlier: str, points: Sequence[CurvePoint]) -> str:
    """A digest of a curve that can be carried on from point to point. Times do not count."""
    for step, _, metrics in points:
        earlier = digest([earlier, step, metrics])
    return earlier
