"""One sweep's experiment in MLflow, rebuilt from the store wherever it lags."""

import threading
import time
from collections.abc import Callable

from mlflow import MlflowClient

from gensweep.data.errors import GensweepError
from gensweep.data.files import digest
from gensweep.search.questions.registry import StoredHistory
from gensweep.search.store.database import Store
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import RunRecord
from gensweep.search.tracking import entries, location, views
from gensweep.search.tracking.experiments import open_experiment
from gensweep.search.tracking.location import SWEEP_TAG
from gensweep.search.tracking.run_writer import RunWriter

_NOTE_DIGEST_TAG = "gensweep.note"
_YOUNG_SECONDS = 3.0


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
        self._client, self._store, self._uri = client, store, uri
        self._ledger = Ledger(store, store.sweep(name))
        self._history = StoredHistory(self._ledger)
        self._experiment = open_experiment(client, store, self._ledger.sweep, uri)
        self._experiment_tags = dict(client.get_experiment(self._experiment).tags)
        self._runs = RunWriter(client, store, self._experiment, uri, warn)
        self._due = set(self._ledger.configs)
        self._delete_forgotten()

    def _delete_forgotten(self) -> None:
        """Delete failed runs that were retried, and outdated ones that a kill left behind."""
        ledger = self._ledger
        known = {record.uid for record in ledger.configs.values()}
        known |= {run.uid for run in ledger.all_runs()}
        known |= {entry.uid for entry in entries.finding_entries(self._history)}
        if self._runs.delete_all_but(known) and ledger.sweep.replaced:
            for report in self._client.search_runs([self._experiment], "tags.kind = 'report'"):
                self._client.delete_run(report.info.run_id)  # it shows the replaced runs

    def sync(self, driver_gone: threading.Event) -> None:
        """Write what has changed. If the driver goes meanwhile, return, to be called again."""
        ledger, live = self._ledger, not driver_gone.is_set()
        self._write_changes(live, driver_gone)
        self._write_views(live)
        # While a sweep is live it never counts as fully written: its runs still need closing.
        tracked = (self._experiment, 0 if live or self._runs.refusal else ledger.revision)
        server = location.server_name(self._uri)
        if self._store.tracked(ledger.sweep.uid, server) != tracked:
            self._store.save_tracked(ledger.sweep.uid, server, *tracked)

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
        shown_running = self._runs.shown_running()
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
                parent = self._runs.write(
                    entries.config_entry(history, key, live=live, **marks), None
                )
                for run in ledger.runs[key].values():
                    self._runs.write(entries.run_entry(history, run, live=live), parent)
            self._due.discard(key)
        for entry in () if live else entries.finding_entries(self._history):
            self._runs.write(entry, None)


def _has_just_begun(run: RunRecord) -> bool:
    """A run that ends within seconds is written once, and never as running."""
    return run.status == "running" and 0 <= time.time() - run.started < _YOUNG_SECONDS
