"""`list` and `describe`."""

from pathlib import Path

from gensweep.data.cache import store_folder
from gensweep.search.cluster.slurm.submitting import queued_jobs
from gensweep.search.planning.files.sweep_files import bundled_sweeps, read_keys
from gensweep.search.questions.registry import StoredHistory
from gensweep.search.results.status import state_of
from gensweep.search.store.database import Store
from gensweep.search.terminal import print_line, print_table
from gensweep.trainables.entry.kinds import BUILT_IN, find_task, registered_tasks
from gensweep.trainables.parameter_table import parameter_table
from gensweep.trainables.task import TIME_METRICS


def list_all(store: Path | None) -> None:
    tasks = ((name, find_task(name, Path.cwd()).outline().description) for name in BUILT_IN)
    installed = ((name, f"Installed: {e[0].value}") for name, e in registered_tasks().items())
    print_table(["task", ""], [*tasks, *installed], wrap_last=True)
    print()
    sweeps = ((name, read_keys(path)["description"]) for name, path in bundled_sweeps().items())
    print_table(["bundled sweep", ""], sweeps, wrap_last=True)
    if Store.exists(store_folder(store)):
        with Store(store_folder(store)) as opened:
            jobs = queued_jobs(opened)
            rows = [
                (
                    name,
                    state_of(
                        StoredHistory.read(opened, name),
                        opened.is_live(name),
                        is_queued=name in jobs,
                    ),
                )
                for name in (sweep.name for sweep in opened.sweeps())
            ]
        print()
        print_table(["in the store", ""], rows)


def describe(task: str) -> None:
    source = find_task(task, Path.cwd())
    loaded = source.outline()
    if not loaded.is_typed:
        print_line(f"{source.label}: {loaded.description}".rstrip(": "))
        print("A plain function: it takes any parameters, and declares no presets or metrics.")
        return
    print_line(f"{source.label}, version {loaded.version}: {loaded.description}\n")
    headers, *rows = parameter_table(loaded.config_class)
    print_table(headers, rows, wrap_last=True)
    print()
    print_table(["metric", "meaning"], {**loaded.metrics, **TIME_METRICS}.items(), wrap_last=True)
