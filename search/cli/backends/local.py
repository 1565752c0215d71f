"""The backend for a store on this machine."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import typer

from gensweep.data.cache import store_folder
from gensweep.data.errors import GensweepError
from gensweep.search.cli import serving
from gensweep.search.cli.backends.backend import Backend
from gensweep.search.cli.running import resumable
from gensweep.search.execution.follow_up import run_follow_up
from gensweep.search.execution.measure import find_measurement, measure_runs, print_measured
from gensweep.search.execution.options import ExecutionOptions
from gensweep.search.questions.answer import Row
from gensweep.search.questions.confirm.question import Confirm
from gensweep.search.questions.registry import read_history
from gensweep.search.results.main_table import print_main_table
from gensweep.search.results.output import print_output
from gensweep.search.results.status import exit_code, print_status
from gensweep.search.results.tables import print_results
from gensweep.search.results.vouch_list import print_edits
from gensweep.search.store.database import Store
from gensweep.search.store.drivers import last_driver
from gensweep.search.verifying.conclusion import print_verified
from gensweep.search.verifying.verification import Request, verify


class LocalBackend(Backend):
    """Reads the store directly, and trains here."""

    def __init__(self, store: Path | None) -> None:
        self._store, self._folder = store, store_folder(store)

    def status(self, name: str) -> None:
        print_status(name, self._store)

    def results(self, name: str, **which: Any) -> None:
        print_results(name, self._store, **which)

    def table(self, name: str, **which: Any) -> None:
        print_main_table(name, self._store, **which)

    def logs(self, name: str, config: int | None, seed: int | None, *, follow: bool) -> None:
        if (config, seed) != (None, None) or not self._print_job_output(name, follow=follow):
            print_output(name, self._store, config, seed, follow)
        if follow:
            raise typer.Exit(exit_code(read_history(name, self._store)))

    def stop(self, name: str) -> bool:
        with Store(self._folder) as store:
            if not store.is_live(store.sweep(name).name):
                return False
        driver = last_driver(self._folder, name) or "another process"
        raise GensweepError(
            f"{name} is in no job: {driver} runs it. Press Ctrl-C there, or send it SIGTERM."
        )

    def confirm(self, name: str, top: int, seeds: int, *, inline: bool) -> list[Row]:
        execution = ExecutionOptions.of(inline=inline)
        with resumable("confirm", name, "--top", top, "--seeds", seeds, store=self._store):
            return run_follow_up(Confirm(top, seeds), name, self._folder, execution)

    def measure(self, name: str, function: str, *, inline: bool) -> None:
        execution = ExecutionOptions.of(inline=inline)
        with resumable("measure", name, function, store=self._store):
            tally = measure_runs(name, find_measurement(function), self._folder, execution)
        if not print_measured(tally, read_history(name, self._store)):
            raise typer.Exit(1)

    def verify(self, name: str, request: Request, *, inline: bool) -> bool:
        found = verify(name, self._folder, request, ExecutionOptions.of(inline=inline))
        where = ["--store", str(self._store)] if self._store else []
        return print_verified(found, ["run", *where])

    def edits(self, take_back: int | None) -> None:
        print_edits(self._store, take_back)

    def fetch(self, names: Sequence[str], note: Callable[[str], object]) -> None:
        """The sweeps are here already."""

    def ui(self, port: int | None, *, with_ray: bool) -> None:
        serving.serve(self._store, port, with_ray=with_ray)

    def watch(self, name: str | None, port: int | None) -> None:
        from gensweep.search.watching.viewer import Viewer  # slow to import

        serving.serve_page(Viewer(self._folder), name, port)

    def _print_job_output(self, name: str, *, follow: bool) -> bool:
        """Print the output of the sweep's batch job, and return whether it had one."""
        return False
