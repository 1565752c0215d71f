"""Looking after the store: `sweeps`, `rm`, `gc`, `export` and `import`."""

import sys
from pathlib import Path

from gensweep.analysis.text import file_size
from gensweep.data.cache import store_folder
from gensweep.data.errors import GensweepError, InputError
from gensweep.search.cli.drafting import holds_runs
from gensweep.search.cli.hints import print_next
from gensweep.search.cluster.slurm.submitting import queued_jobs
from gensweep.search.questions.registry import StoredHistory
from gensweep.search.results.overview import print_sweeps
from gensweep.search.store import archive, drivers
from gensweep.search.store.cleaning import Inventory, remove_sweep
from gensweep.search.store.database import Store
from gensweep.search.terminal import print_line, print_table
from gensweep.search.tracking import location, tracker


def _for_writing(store: Path | None) -> Store:
    """A missing store is refused, and not created."""
    folder = store_folder(store)
    return Store(folder, write=Store.exists(folder))


def _ask(question: str, *, yes: bool) -> None:
    if yes:
        return
    print(f"{question} [y/N] ", end="", flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise GensweepError("Nothing was removed. Answer y, or add --yes.")


def sweeps(store: Path | None, output_format: str) -> None:
    with Store(store_folder(store)) as opened:
        print_sweeps(opened, queued_jobs(opened), output_format)


def remove(name: str, store: Path | None, *, yes: bool) -> None:
    with _for_writing(store) as opened, opened.lock_sweep(opened.sweep(name).name):
        if job := queued_jobs(opened).get(name):
            raise GensweepError(f"The sweep {name!r} is in {job}. First `gensweep stop` it.")
        sweep, inventory = opened.sweep(name), Inventory(opened)
        experiment = location.experiment_of(opened, sweep.uid, None)
        view = location.artifacts_of(opened.folder, sweep.uid)
        size, shared = inventory.only_used_by(sweep).size + view.size, inventory.shared_runs(sweep)
        print_line(f"{name} has {len(opened.runs(sweep.uid))} run(s); it frees {file_size(size)}.")
        if shared:
            print_line(f"{shared} of its runs or stages stay, since other sweeps use them.")
        _ask(f"Remove {name} for good?", yes=yes)
        remove_sweep(opened, sweep)
        if experiment:
            tracker.remove_experiment(opened.folder, experiment)
        view.remove(opened)
    print_line(f"Removed {name}.")


def collect(store: Path | None, *, yes: bool) -> None:
    with _for_writing(store) as opened:
        _require_idle(opened)
        sizes = {title: usage.size for title, usage in Inventory(opened).unused().items()}
        sizes["unused pages of the database"] = opened.unused_bytes()
        if not any(sizes.values()):
            print_line("There is nothing to free.")
            return
        print_table(["", "size"], ([title, file_size(n)] for title, n in sizes.items() if n))
        _ask(f"Free {file_size(sum(sizes.values()))}?", yes=yes)
        with opened.transaction():  # no run can begin meanwhile
            _require_idle(opened)
            for usage in Inventory(opened).unused().values():
                usage.remove(opened)
        opened.shrink()
    print_line(f"Freed {file_size(sum(sizes.values()))}.")


def _require_idle(store: Store) -> None:
    live = [sweep.name for sweep in store.sweeps() if store.is_live(sweep.name)]
    if live := live or drivers.live_sweeps(store.folder):
        raise GensweepError(f"The sweep {live[0]!r} is using the store. Wait for it, or stop it.")


def export(name: str, out: Path, store: Path | None) -> None:
    if out.exists():
        raise InputError(f"--out: {out} exists. Name a new file.")
    with Store(store_folder(store)) as opened:
        try:
            count = archive.export_sweep(opened, name, out)
        except OSError as error:
            raise GensweepError(f"{out} cannot be written: {error.strerror}.") from None
    print_line(f"Wrote {count} run(s) of {name} to {out} ({file_size(out.stat().st_size)}).")


def import_(file: Path, store: Path | None) -> None:
    if holds_runs(file):
        raise InputError(
            f"{file} is no file from `gensweep export`. To bring in runs that other tools have "
            f"made, give a sweep `runs_from`: `gensweep init {file}` writes one."
        )
    own, name = archive.import_sweep(
        store_folder(store), file, lambda ledger: StoredHistory(ledger).best()
    )
    why = "" if name == own else f" as {name}, since another sweep here has its name"
    print_line(f"Imported {own}{why}.")
    print_next([(("results", name), "its table"), (("report", name), "its report")], store)
