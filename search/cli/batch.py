"""`submit --slurm`, and `status`, `logs` and `stop` for the sweeps of the local store."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import typer

from gensweep.data.cache import store_folder
from gensweep.data.errors import GensweepError
from gensweep.search.cli.hints import print_next
from gensweep.search.cluster.slurm import submitting
from gensweep.search.cluster.slurm.submitting import Allocation
from gensweep.search.definition.files.sweep_files import load_plan
from gensweep.search.results.output import print_output
from gensweep.search.results.status import exit_code, print_status
from gensweep.search.store.database import Store
from gensweep.search.store.drivers import last_driver
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.measurements import measured_in
from gensweep.search.store.reconcile import StartOptions
from gensweep.search.terminal import print_line, say


def submit(
    sweep: str,
    settings: Sequence[str],
    store: Path | None,
    options: StartOptions,
    allocation: Allocation,
    *,
    follow: bool,
    dry_run: bool,
) -> None:
    folder = store_folder(store)
    plan = load_plan(sweep, settings, partial(measured_in, folder))
    for warning in plan.warnings:
        say(f"Warning: {warning}")
    if dry_run:
        print(submitting.preview(plan, folder, options, allocation), end="")
        return
    name, job = plan.spec.name, submitting.submit(plan, folder, options, allocation)
    print_line(f"Submitted {name} as the Slurm job {job}. It requeues itself until it is done.")
    if follow:
        logs(name, store, None, None, follow=True)
        return
    steps = [("status", "how far it has got"), ("logs", "its output"), ("stop", "stop it")]
    print_next([((verb, name), purpose) for verb, purpose in steps], store)


def status(name: str, store: Path | None) -> None:
    with Store(store_folder(store)) as opened:
        try:
            job = submitting.queued_jobs(opened).get(name)
        except GensweepError as error:  # the store still knows the rest
            job = None
            say(f"Warning: {error}")
    print_status(name, store, job)


def logs(
    name: str, store: Path | None, config: int | None, seed: int | None, *, follow: bool
) -> None:
    with Store(store_folder(store)) as opened:
        write = partial(print, end="", flush=True)
        wants_all = config is None and seed is None
        if not (wants_all and submitting.relay_output(opened, name, write, follow=follow)):
            print_output(name, store, config, seed, follow)
        if follow:
            raise typer.Exit(exit_code(Ledger.read(opened, name)))


def stop(name: str, store: Path | None) -> None:
    with Store(store_folder(store)) as opened:
        if submitting.stop(opened, opened.sweep(name).name):
            print_line(f"Stopped {name}. Submit it again to resume.")
        elif opened.is_live(name):
            driver = last_driver(opened.folder, name) or "another process"
            raise GensweepError(
                f"{name} is in no job: {driver} runs it. Press Ctrl-C there, or send it SIGTERM."
            )
        else:
            print_line(f"{name} is not running.")
