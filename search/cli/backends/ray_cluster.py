"""The backend for a Ray cluster, whose head has a store of its own."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import urlsplit

import typer

from gensweep.data.cache import store_folder
from gensweep.data.errors import GensweepError, InputError
from gensweep.search.cli import serving
from gensweep.search.cli.backends.backend import Backend
from gensweep.search.cli.hints import print_next
from gensweep.search.cluster.parcel import pack, with_measurement
from gensweep.search.cluster.remote import Remote, connect
from gensweep.search.cluster.tunnel import tunnel
from gensweep.search.execution.measure import find_measurement
from gensweep.search.planning.files.sweep_files import load_plan
from gensweep.search.planning.start_options import StartOptions
from gensweep.search.questions.answer import Row
from gensweep.search.results.code_changes import CodeOnRecord, changes_since
from gensweep.search.store.database import Store
from gensweep.search.terminal import print_line, say
from gensweep.search.tracking import location, tracker
from gensweep.search.verifying.finding_code import plan_from
from gensweep.search.verifying.verification import Request


class RayBackend(Backend):
    """Does everything through jobs on the head, so nothing else need be reachable."""

    def __init__(self, store: Path | None, cluster: Path | None, address: str | None) -> None:
        self._store, self._cluster = store, cluster
        self._connect = partial(connect, cluster, address)
        self._flags = ("--cluster", cluster) if cluster else ("--address", address)

    def submit(
        self,
        sweep: str,
        settings: Sequence[str],
        options: StartOptions,
        *,
        follow: bool,
        data_in_place: bool,
    ) -> None:
        plan = load_plan(sweep, settings, lambda name: None)  # only the head knows its measurements
        name, parcel, where = plan.spec.name, pack(plan, data_in_place=data_in_place), self._flags
        for warning in plan.warnings:
            say(f"Warning: {warning}")
        with self._connect() as remote:
            job = remote.submit(name, parcel, options)
            print_line(f"Submitted {name} as the Ray job {job}. It goes on without this machine.")
            has_failed = follow and not _relay(remote, name, follow=True)
        steps = [(("pull", name, *where), "copy the results here"), (("ui", *where), "MLflow")]
        if not follow:
            steps.insert(0, (("logs", name, "--follow", *where), "its output"))
            steps.insert(0, (("watch", name, *where), "a live page"))
        print_next(steps, None)
        if has_failed:
            raise typer.Exit(1)

    def status(self, name: str) -> None:
        self._print_from_the_head("status", name=name)

    def results(self, name: str, **which: Any) -> None:
        self._print_from_the_head("results", name=name, **which)

    def table(self, name: str, **which: Any) -> None:
        self._print_from_the_head("table", name=name, **which)

    def logs(self, name: str, config: int | None, seed: int | None, *, follow: bool) -> None:
        if (config, seed) != (None, None):
            self._print_from_the_head("logs", name=name, config=config, seed=seed)
            return
        with self._connect() as remote:
            if not _relay(remote, name, follow=follow) and follow:
                raise typer.Exit(1)

    def stop(self, name: str) -> bool:
        with self._connect() as remote:
            return remote.stop(name)

    def confirm(self, name: str, top: int, seeds: int, *, inline: bool) -> list[Row]:
        with self._connect() as remote:
            job = remote.start(name, remote.parcel_of(name), "confirm", top=top, seeds=seeds)
            if not _relay(remote, name, follow=True, to=sys.stderr):
                raise typer.Exit(1)
            return list(remote.result_of(job))

    def measure(self, name: str, function: str, *, inline: bool) -> None:
        source = find_measurement(function)
        with self._connect() as remote:
            remote.start(name, with_measurement(remote.parcel_of(name), source), "measure")
            if not _relay(remote, name, follow=True):
                raise typer.Exit(1)

    def verify(self, name: str, request: Request, *, inline: bool) -> bool:
        with self._connect() as remote:
            plan = plan_from(remote.ask("started_with", name=name))
            if plan is None:
                raise InputError(
                    f"The file that {name!r} was submitted with is not here, so today's code "
                    f"cannot be sent. Run `gensweep pull {name}`, and verify it on this machine."
                )
            parcel = pack(plan, data_in_place=False)
            start = ["submit", *map(str, self._flags)]
            remote.start(name, parcel, "verify", sweep=name, request=asdict(request), start=start)
            return _relay(remote, name, follow=True)

    def edits(self, take_back: int | None) -> None:
        self._print_from_the_head("edits", take_back=take_back)

    def fetch(self, names: Sequence[str] | None, note: Callable[[str], object]) -> None:
        """With None it fetches every sweep."""
        folder = store_folder(self._store)
        with self._connect() as remote, Store(folder, write=True) as store:
            for name in remote.ask("experiments") if names is None else names:
                remote.pull(name, store, note)
        tracker.catch_up(folder, location.users_uri())

    def ui(self, port: int | None, *, with_ray: bool) -> None:
        if self._cluster is None:
            # The Jobs API carries no other port, so the results come here to be served.
            self.fetch(None, print)
            serving.serve(self._store, port)
            return
        serving.exit_on_signals()
        with self._connect() as remote:
            experiments, on_the_head = remote.ask("experiments"), remote.ask("ui")
        if not on_the_head:
            raise GensweepError(
                "MLflow is not up on the head. It takes a minute after `ray up`; if it stays "
                "down, ~/gensweep-ui.log on the head says why."
            )
        address = urlsplit(on_the_head)
        with tunnel(self._cluster, address.port, port) as (url, process):
            known = {name: found for name, found in experiments.items() if found}
            serving.print_links(f"{url}/?{address.query}", known)
            print("Press Ctrl-C to stop.", flush=True)
            process.wait()
            raise process.death()

    def watch(self, name: str | None, port: int | None) -> None:
        serving.exit_on_signals()
        with self._connect() as remote:
            serving.serve_page(remote, name, port)

    def _print_from_the_head(self, verb: str, **arguments: Any) -> None:
        with self._connect() as remote:
            answer = remote.ask(verb, **arguments)
        print(answer["text"], end="")
        # The head cannot see the user's files.
        records = [CodeOnRecord(**fields) for fields in answer["code"]]
        for warning in changes_since(arguments.get("name", ""), records):
            if warning not in answer["text"]:
                say(f"Warning: {warning}")


def _relay(remote: Remote, name: str, *, follow: bool, to: TextIO | None = None) -> bool:
    """Print the output of the sweep's latest job, and return whether the job has succeeded."""
    try:
        write = partial(print, end="", file=to, flush=True)
        return remote.logs(name, write, follow=follow) == "SUCCEEDED"
    except KeyboardInterrupt:
        say("\nNo longer following. The sweep goes on; `gensweep stop` stops it.")
        raise
