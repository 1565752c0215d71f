"""What `gensweep logs` prints: what a sweep's runs printed, and how they ended."""

import time
from pathlib import Path

from gensweep.analysis.text import printable
from gensweep.data.cache import store_folder
from gensweep.data.errors import InputError
from gensweep.search.questions.registry import StoredHistory
from gensweep.search.store.database import Store
from gensweep.search.store.records import RunRecord
from gensweep.search.terminal import print_line
from gensweep.trainables.project.run_files import OUTPUT_FILE

_LAST_LINES = 20
_POLL_SECONDS = 1.0


def print_output(
    name: str, store: Path | None, config: int | None, seed: int | None, follow: bool = False
) -> None:
    """A config's runs in full; without one, the last lines of each run.

    With `follow`, each run is shown when it ends, for as long as the sweep is live.
    """
    shown: set[str] = set()
    with Store(store_folder(store)) as opened:
        while True:
            goes_on, history = follow and opened.is_live(name), StoredHistory.read(opened, name)
            for run in history.all_runs():
                is_chosen = config in (None, history.configs[run.key].number) and seed in (
                    None,
                    run.seed,
                )
                if is_chosen and run.uid not in shown and not (goes_on and run.status == "running"):
                    shown.add(run.uid)
                    _print_run(history, run, in_full=config is not None)
            if not goes_on:
                break
            time.sleep(_POLL_SECONDS)
    if not shown:
        raise InputError(f"{name} has no such run. `gensweep results {name} --runs` lists them.")


def _print_run(history: StoredHistory, run: RunRecord, *, in_full: bool) -> None:
    print_line(
        f"== config {history.configs[run.key].number}, {history.describe_run(run)}: {run.status}"
    )
    path = history.files(run) / OUTPUT_FILE
    lines = path.read_text("utf-8", "replace").splitlines() if path.is_file() else []
    if not in_full and len(lines) > _LAST_LINES:
        lines = ["[... give --config for all of it ...]", *lines[-_LAST_LINES:]]
    if problem := (run.error if in_full else None) or history.problem(run):
        lines.append(problem)
    if lines:
        print(printable("\n".join(lines)))
