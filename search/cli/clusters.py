"""The commands that reach a cluster."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TextIO

import typer

from gensweep.data.cache import store_folder
from gensweep.search.cli import serving
from gensweep.search.cli.hints import print_next
from gensweep.search.cli.running import print_confirmed
from gensweep.search.cluster.parcel import pack, with_measurement
from gensweep.search.cluster.remote import Remote, connect
from gensweep.search.cluster.tunnel import MLFLOW_PORT, tunnel
from gensweep.search.definition.files.sweep_files import load_plan
from gensweep.search.execution.measure import find_measurement
from gensweep.search.store.database import Store
from gensweep.search.store.reconcile import StartOptions
from gensweep.search.terminal import say
from gensweep.search.tracking import location, tracker


def _flags(cluster: Path | None, address: str | None) -> tuple[object, ...]:
    return ("--cluster", cluster) if cluster else ("--address", address)


def submit(
    sweep: str,
    settings: Sequence[str],
    cluster: Path | None,
    address: str | None,
    options: StartOptions,
    *,
    follow: bool,
    data_in_place: bool,
) -> None:
    plan = load_plan(sweep, settings, lambda name: None)  # only the head knows its measurements
    name, parcel, where = (
        plan.spec.name,
        pack(plan, data_in_place=data_in_place),
        _flags(cluster, address),
    )
    for warning in plan.warnings:
        say(f"Warning: {warning}")
    with connect(cluster, address) as remote:
        job = remote.submit(name, parcel, options)
        print(
            f"Submitted {name} as the Ray job {job}. It goes on without this machine.", flush=True
        )
        status = _relay(remote, name, follow=True) if follow else None
    steps = [(("pull", name, *where), "copy the results here"), (("ui", *where), "MLflow")]
    if not follow:
        steps.insert(0, (("logs", name, "--follow", *where), "watch it"))
    print_next(steps, None)
    if status not in (None, "SUCCEEDED"):
        raise typer.Exit(1)


def _relay(remote: Remote, name: str, *, follow: bool, to: TextIO | None = None) -> str:
    try:
        return remote.logs(
            name, lambda text: print(text, end="", file=to, flush=True), follow=follow
        )
    except KeyboardInterrupt:
        say("\nNo longer following. The sweep goes on; `gensweep stop` stops it.")
        raise


def logs(name: str, cluster: Path | None, address: str | None, *, follow: bool) -> None:
    with connect(cluster, address) as remote:
        if _relay(remote, name, follow=follow) != "SUCCEEDED" and follow:
            raise typer.Exit(1)


def confirm(
    name: str, top: int, seeds: int, cluster: Path | None, address: str | None, output_format: str
) -> None:
    with connect(cluster, address) as remote:
        job = remote.start(name, remote.parcel_of(name), "confirm", top=top, seeds=seeds)
        if _relay(remote, name, follow=True, to=sys.stderr) != "SUCCEEDED":
            raise typer.Exit(1)
        rows = remote.result_of(job)
    print_confirmed(rows, seeds, output_format)


def measure(name: str, reference: str, cluster: Path | None, address: str | None) -> None:
    function = find_measurement(reference)
    with connect(cluster, address) as remote:
        remote.start(name, with_measurement(remote.parcel_of(name), function), "measure")
        if _relay(remote, name, follow=True) != "SUCCEEDED":
            raise typer.Exit(1)


def stop(name: str, cluster: Path | None, address: str | None) -> None:
    with connect(cluster, address) as remote:
        stopped = remote.stop(name)
    print(f"Stopped {name}. Submit it again to resume." if stopped else f"{name} is not running.")


def show(verb: str, cluster: Path | None, address: str | None, **arguments: Any) -> None:
    """`status`, `results` or a run's `logs`, as the head prints them."""
    with connect(cluster, address) as remote:
        print(remote.ask(verb, **arguments), end="")


def pull(
    names: Sequence[str] | None,
    cluster: Path | None,
    address: str | None,
    store: Path | None,
    note: Callable[[str], object] = print,
) -> None:
    """None pulls every sweep."""
    folder = store_folder(store)
    with connect(cluster, address) as remote, Store(folder, write=True) as opened:
        for name in remote.ask("experiments") if names is None else names:
            remote.pull(name, opened, note)
    tracker.catch_up(folder, location.users_uri())


def ui(cluster: Path | None, address: str | None, store: Path | None, port: int | None) -> None:
    if cluster is None:
        # The Jobs API carries no other port, so the results come here to be served.
        pull(None, cluster, address, store)
        serving.serve(store, port)
        return
    serving.exit_on_signals()
    with connect(cluster, address) as remote:
        experiments = remote.ask("experiments")
    with tunnel(cluster, MLFLOW_PORT, port) as (url, process):
        serving.print_links(url, {name: found for name, found in experiments.items() if found})
        print("Press Ctrl-C to stop.", flush=True)
        process.wait()
        raise process.death()
