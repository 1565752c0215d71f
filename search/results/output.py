"""What `gensweep logs` prints: what a sweep's runs printed, and how they ended."""

import time
from pathlib import Path

from gensweep.analysis.text import printable
from gensweep.data.cache import store_folder
from gensweep.data.errors import InputError
from gensweep.search.questions.registry import StoredHistory
from gensweep.search.results.stages import state_of_stage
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
                    _print_run(history, run, shown, in_full=config is not None)
            if not goes_on:
                break
            time.sleep(_POLL_SECONDS)
    if not shown:
        raise InputError(f"{name} has no such run. `gensweep results {name} --runs` lists them.")


def _print_run(history: StoredHistory, run: RunRecord, shown: set[str], *, in_full: bool) -> None:
    """`shown` has the uids of the stages that were printed under an earlier run."""
    print_line(
        f"== config {history.configs[run.key].number}, {history.describe_run(run)}: {run.status}"
    )
    lines = [] if run.stages else _output(history.files(run), in_full=in_full)
    for name, stage in history.stages_of(run).items():
        lines.append(f"-- stage {history.describe_stage(name, stage)}: {state_of_stage(stage)}")
        if stage.uid in shown:
            lines.append("[It is shared with a run above.]")
        else:
            lines += _output(history.files(stage), in_full=in_full)
        if stage.status != "running":
            shown.add(stage.uid)
    if problem := (run.error if in_full and not run.stages else None) or history.problem(run):
        lines.append(problem)
    if lines:
        print(printable("\n".join(lines)))


def _output(folder: Path, *, in_full: bool) -> list[str]:
    path = folder / OUTPUT_FILE
    lines = path.read_text("utf-8", "replace").splitlines() if path.is_file() else []
    if not in_full and len(lines) > _LAST_LINES:
        return ["[... give --config for all of it ...]", *lines[-_LAST_LINES:]]
    return lines
