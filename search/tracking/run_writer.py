"""Writing entries to the runs of one MLflow experiment.

MLflow itself records how far it has got: each run carries the uid of its record and a digest of
what was last written to it. So whatever dies, and whenever, no run is created twice.

MLflow cannot take back a metric or a parameter. A run that holds one which is no longer true is
deleted, and written anew.
"""

import logging
import marshal
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from mlflow import MlflowClient, MlflowException
from mlflow.entities import Metric, Param, Run, RunTag, ViewType
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from gensweep.search.store.database import Store
from gensweep.search.store.records import OVER, RunRecord
from gensweep.search.tracking import location
from gensweep.search.tracking.curves import Thinner, closing_point, leading_copies, milliseconds
from gensweep.search.tracking.entries import READING_TAG, Entry, safe_name
from gensweep.trainables.metrics.curve import CurvePoint
from gensweep.trainables.metrics.loggers import LOGGED_FILE
from gensweep.trainables.observing.record import LOG_FILE, READS_FILE
from gensweep.trainables.project import run_files
from gensweep.trainables.project.run_files import LAYER_FILE, OUTPUT_FILE
from gensweep.trainables.run.journal import REPORTS_FILE, SECONDS_FILE
from gensweep.trainables.run.records import CHECKPOINT_FILE, WEIGHTS_FILE

log = logging.getLogger(__name__)

_UID_TAG, _PARENT_TAG = "gensweep.uid", "mlflow.parentRunId"
_STATE_TAG, _POINTS_TAG, _CURVE_TAG = "gensweep.state", "gensweep.points", "gensweep.curve"
# How many points the run will have when the batch that is being sent has arrived.
_SENDING_TAG = "gensweep.sending"
_MOST_BYTES = 10_000_000  # of a run's files and output; the store has it all
_NOT_SHOWN = (
    CHECKPOINT_FILE,
    WEIGHTS_FILE,
    REPORTS_FILE,
    SECONDS_FILE,
    READS_FILE,
    LOG_FILE,
    OUTPUT_FILE,
    LOGGED_FILE,
    LAYER_FILE,
)


@dataclass
class _Followed:
    """The curve of a run that this writer has seen running."""

    edits: int | None
    """Its `curve_edits` at that time. None if MLflow had points by then, which may be outdated."""
    thinner: Thinner = field(default_factory=Thinner)
    shown: list[CurvePoint] = field(default_factory=list)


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
    curve: str = ""
    """A digest of its points."""
    has_uncounted_points: bool = False
    """Whether a batch was cut off, so that it may hold more points than `points` says."""
    deleted: bool = False
    name: str = ""
    followed: _Followed | None = None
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
            tags={name: text for name, text in tags.items() if name == READING_TAG},
            means={} if _PARENT_TAG in tags else run.data.metrics,
            points=points,
            curve=tags.get(_CURVE_TAG, "") if points else "",
            has_uncounted_points=int(tags.get(_SENDING_TAG, 0)) > points,
            name=run.info.run_name,
            deleted=run.info.lifecycle_stage == "deleted",
        )


class RunWriter:
    """Brings each run in an experiment up to date with its entry."""

    def __init__(
        self,
        client: MlflowClient,
        store: Store,
        experiment: str,
        uri: str | None,
        warn: Callable[[str], None],
    ) -> None:
        self._client, self._store, self._experiment = client, store, experiment
        self._uri, self._warn = uri, warn
        self._written = {
            run.data.tags[_UID_TAG]: _Written.of(run)
            for run in self._existing_runs()
            if _UID_TAG in run.data.tags
        }
        self.refusal = ""
        """Why the server refused an upload. No other is tried until the next start."""

    def _existing_runs(self) -> Iterator[Run]:
        token = None
        while True:
            page = self._client.search_runs([self._experiment], "", ViewType.ALL, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def shown_running(self) -> set[str]:
        """Return the uids of the entries that MLflow shows as running."""
        return {uid for uid, written in self._written.items() if written.status == "RUNNING"}

    def delete_all_but(self, known: set[str]) -> bool:
        """Delete the runs whose entries' uids are not among these. Returns whether any was."""
        gone = [self._written.pop(uid) for uid in self._written.keys() - known]
        for written in gone:
            if not written.deleted:
                self._delete(written)
        return not all(written.deleted for written in gone)

    def _delete(self, written: _Written) -> None:
        """Without its uid, it does not pass for a run that the user deleted."""
        self._client.set_tag(written.run_id, _UID_TAG, f"outdated {written.run_id}")
        self._client.delete_run(written.run_id)

    def write(self, entry: Entry, parent: str | None) -> str:
        """Create or update the entry's run, and return its id."""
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
        if written.has_uncounted_points:  # the run may have taken them back since
            return True
        if any(entry.params.get(name) != value for name, value in written.params.items()):
            return True
        if written.tags.get(READING_TAG) != entry.tags.get(READING_TAG):
            return True
        run = entry.run
        if run and run.status in OVER and written.curve:
            if written.followed and written.followed.edits == run.curve_edits and not run.stages:
                return False
            # A run that started again need not have repeated its first points.
            return _chain("", islice(self._store.each_point(run), written.points)) != written.curve
        return not written.means.items() <= _by_safe_name(entry.means).items()

    def _retire(self, written: _Written, entry: Entry) -> dict[str, str]:
        """Delete a run, and return the tags and notes that a user had given it."""
        log.info("replacing the run of %s", entry.name)
        tags = self._client.get_run(written.run_id).data.tags
        self._delete(written)
        ours = ("gensweep.", "version.", "missing.", "stage.", "mlflow.runName", _PARENT_TAG)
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
        had_refused, has_files = bool(self.refusal), self._write_files(entry, written)
        points, curve, shown = self._new_points(written, entry)
        metrics = [
            Metric(safe_name(name), value, milliseconds(moment), step)
            for step, moment, values in (*shown, *entry.means)
            for name, value in values.items()
        ]
        params = [Param(*pair) for pair in entry.params.items() if pair[0] not in written.params]
        tags = {name: text for name, text in entry.tags.items() if written.tags.get(name) != text}
        tags[_STATE_TAG] = state if has_files else "without its files"
        if points:
            tags |= {_POINTS_TAG: str(points), **({_CURVE_TAG: curve} if curve else {})}
        if points > written.points and entry.status != "FINISHED":
            # MLflow commits a batch's metrics before its tags, and may die between the two.
            self._client.set_tag(written.run_id, _SENDING_TAG, points)
        self._log(written.run_id, metrics, params, [RunTag(*pair) for pair in tags.items()])
        written.state, written.params, written.tags = state, entry.params, entry.tags
        written.points, written.curve, written.means = points, curve, _by_safe_name(entry.means)
        if self.refusal and not had_refused:
            self._warn(
                f"{self.refusal} when it was sent a run's files. It still gets every metric. The "
                "files are in the store, and are offered again at the next start."
            )

    def _new_points(self, written: _Written, entry: Entry) -> tuple[int, str, list[CurvePoint]]:
        """Return the length and the digest of the whole curve, and what MLflow lacks of it."""
        run, count, digest_so_far = entry.run, written.points, written.curve
        if run is None:
            return count, digest_so_far, []
        if written.followed is None:
            written.followed = _Followed(None if count else run.curve_edits)
            earlier = islice(self._store.each_point(run), count) if count else ()
            written.followed.shown += written.followed.thinner.thin(earlier)
        followed, later = written.followed, list[CurvePoint]()
        for page in self._store.pages_of_points(run, count):
            count, digest_so_far = count + len(page), _chain(digest_so_far, page)
            later += followed.thinner.thin(page)
        followed.shown += later
        if run.status in OVER:
            written.followed, curve = None, followed.shown
            later = [*later, *leading_copies(curve, entry.leading), closing_point(run, curve)]
        return count, digest_so_far, later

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
        if self.refusal:
            return False
        with tempfile.TemporaryDirectory() as staging:
            files = self._files_of(entry.run)
            files |= {name: text.encode(errors="replace") for name, text in entry.texts.items()}
            for name, content in files.items():
                Path(staging, name).parent.mkdir(parents=True, exist_ok=True)
                Path(staging, name).write_bytes(content)
            # The client would first fetch the whole run, only to learn this address.
            try:
                files_there = get_artifact_repository(written.artifacts, self._client.tracking_uri)
                files_there.log_artifacts(staging)
            except Exception as error:  # each kind of storage has errors of its own
                self.refusal = location.explain_failure(self._uri, error)
        return not self.refusal

    def _files_of(self, run: RunRecord) -> dict[str, bytes]:
        """Return its output and files. Of the stages before its last, only the output is shown."""
        uids = {f"{name}/": uid for name, uid in run.stages.items()} or {"": run.storage_uid}
        files = {}
        for prefix, uid in uids.items():
            folder = self._store.folder_of(uid)
            output = _tail(folder / OUTPUT_FILE, _MOST_BYTES // 2 // len(uids))
            if output:
                files[prefix + OUTPUT_FILE] = output
        room = _MOST_BYTES - sum(map(len, files.values()))
        last = run_files.read_within(folder, room, _NOT_SHOWN)
        return files | {prefix + name: content for name, content in last.items()}


def _tail(path: Path, most: int) -> bytes:
    """Return the last `most` bytes of a run's output."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        if file.seek(max(0, path.stat().st_size - most)) == 0:
            return file.read()
        return b"[The start is left out here; `gensweep logs` has it.]\n" + file.read()


def _by_safe_name(points: Sequence[CurvePoint]) -> dict[str, float]:
    return {safe_name(name): value for _, _, metrics in points for name, value in metrics.items()}


def _chain(earlier: str, points: Iterable[CurvePoint]) -> str:
    """A checksum of a curve that can be carried on from point to point. Times do not count."""
    checksum = int(earlier, 16) & 0xFFFFFFFF if earlier else 0
    for step, _, metrics in points:
        checksum = zlib.crc32(marshal.dumps((step, metrics), 2), checksum)
        earlier = f"{checksum:x}"
    return earlier
