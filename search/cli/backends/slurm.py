"""The backend for a store whose sweeps may run as Slurm jobs."""

from collections.abc import Sequence
from functools import partial

from gensweep.data.errors import GensweepError
from gensweep.search.cli.backends.local import LocalBackend
from gensweep.search.cli.hints import print_next
from gensweep.search.cluster.slurm import submitting
from gensweep.search.cluster.slurm.submitting import Allocation
from gensweep.search.planning.files.sweep_files import load_plan
from gensweep.search.planning.start_options import StartOptions
from gensweep.search.results.status import print_status
from gensweep.search.store.database import Store
from gensweep.search.store.measurements import measured_in
from gensweep.search.terminal import print_line, say


class SlurmBackend(LocalBackend):
    """The nodes share the store with this machine, so only the jobs need Slurm's commands."""

    def submit(
        self,
        sweep: str,
        settings: Sequence[str],
        options: StartOptions,
        allocation: Allocation,
        *,
        follow: bool,
        dry_run: bool,
    ) -> None:
        plan = load_plan(sweep, settings, partial(measured_in, self._folder))
        for warning in plan.warnings:
            say(f"Warning: {warning}")
        if dry_run:
            print(submitting.preview(plan, self._folder, options, allocation), end="")
            return
        name, job = plan.spec.name, submitting.submit(plan, self._folder, options, allocation)
        print_line(f"Submitted {name} as the Slurm job {job}. It requeues itself until it is done.")
        if follow:
            self.logs(name, None, None, follow=True)
        steps = [
            ("watch", "a live page"),
            ("status", "how far it has got"),
            ("logs", "its output"),
            ("stop", "stop it"),
        ]
        print_next([((verb, name), purpose) for verb, purpose in steps], self._store)

    def status(self, name: str) -> None:
        with Store(self._folder) as store:
            try:
                job = submitting.queued_jobs(store).get(name)
            except GensweepError as error:  # the store still knows the rest
                job = None
                say(f"Warning: {error}")
        print_status(name, self._store, job)

    def stop(self, name: str) -> bool:
        with Store(self._folder) as store:
            return submitting.stop(store, store.sweep(name).name) or super().stop(name)

    def _print_job_output(self, name: str, *, follow: bool) -> bool:
        with Store(self._folder) as store:
            write = partial(print, end="", flush=True)
            return submitting.relay_output(store, name, write, follow=follow)
