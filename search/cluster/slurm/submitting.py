"""On the login node: queueing a sweep, asking after it, and stopping it."""

import io
import json
import shlex
import shutil
import time
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from gensweep.analysis.text import printable
from gensweep.data.errors import GensweepError, InputError
from gensweep.data.files import write_atomically
from gensweep.search.cluster.parcel import pack
from gensweep.search.cluster.slurm.commands import slurm
from gensweep.search.planning.plan import Plan
from gensweep.search.planning.reconcile import StartOptions, open_sweep
from gensweep.search.planning.stored_values import plan_for_store
from gensweep.search.store.database import Store
from gensweep.search.store.drivers import check_shared_locks
from gensweep.trainables.runtime.helper_process import python_command

OUTPUT, TICKET = "output.txt", "job.json"
_JOB = "gensweep.search.cluster.slurm.job"
_POLL_SECONDS = 3.0
_OURS = ("--output", "-o", "--no-requeue", "--array", "-a", "--open-mode", "--chdir", "-D")


@dataclass
class Ticket:
    """What the store keeps of a sweep's latest job."""

    job: str
    store: str
    """A copy of the store elsewhere has no claim on the job."""
    reuse: bool
    progress: int = 0
    stalls: int = 0
    """Starts in a row that got no further."""

    @classmethod
    def read(cls, home: Path) -> "Ticket":
        return cls(**json.loads((home / TICKET).read_bytes()))

    def write(self, home: Path) -> None:
        write_atomically(home / TICKET, json.dumps(asdict(self)).encode())


@dataclass(frozen=True)
class Allocation:
    """What a user asks of Slurm."""

    nodes: int = 1
    options: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.nodes < 1:
            raise InputError(f"nodes: {self.nodes} is too few. Give at least 1.")
        for option in self.options:
            if not option.startswith("-") or not option.isprintable():
                raise InputError(
                    f"--sbatch: {option!r} is no option of sbatch. Give one, as in "
                    "--sbatch=--time=4:00:00."
                )
            if option.replace("=", " ").split()[0] in _OURS:
                raise InputError(f"--sbatch: gensweep needs its own {option!r}. Leave it out.")

    def script(self, name: str, folder: Path, home: Path) -> str:
        options = (
            f"--job-name={shlex.quote(f'gensweep-{name}')}",
            f"--nodes={self.nodes}",
            "--requeue",
            "--open-mode=append",
            f"--output={shlex.quote(str(home / OUTPUT).replace('%', '%%'))}",
            *self.options,
        )
        command = shlex.join(map(str, python_command(_JOB, folder, home)))
        return "\n".join(["#!/bin/sh", *(f"#SBATCH {o}" for o in options), f"exec {command}", ""])


def preview(plan: Plan, folder: Path, options: StartOptions, allocation: Allocation) -> str:
    """The batch script, with nothing changed."""
    check_shared_locks(folder)
    plan_for_store(plan, folder, options)
    return allocation.script(plan.spec.name, folder, folder / "slurm" / "SWEEP-ID")


def submit(plan: Plan, folder: Path, options: StartOptions, allocation: Allocation) -> str:
    """Returns the job's id. The job runs the code as it is now, however often it is requeued."""
    name, parcel = plan.spec.name, pack(plan, data_in_place=True)
    # Before the store changes, so that a refused option costs nothing.
    slurm("sbatch", "--test-only", script=preview(plan, folder, options, allocation))
    with Store(folder, write=True) as store:
        if job := queued_jobs(store).get(name):
            raise GensweepError(f"The sweep {name!r} is already in {job}. Stop it first.")
        with store.lock_sweep(name):
            # Here and only once, or each requeue would restart the sweep or retry its failures.
            sweep = open_sweep(store, plan_for_store(plan, folder, options), options)[0].sweep
            sweep.state, sweep.note = "interrupted", ""
            store.save_sweep(sweep)
            home = store.slurm_folder(sweep.uid)
            shutil.rmtree(home, ignore_errors=True)
            zipfile.ZipFile(io.BytesIO(parcel)).extractall(home)
            ticket = Ticket("", str(folder), options.borrows)
            ticket.write(home)
        answer = slurm("sbatch", "--parsable", script=allocation.script(name, folder, home))
    ticket.job = answer.splitlines()[-1].partition(";")[0]
    ticket.write(home)
    return ticket.job


def _job_of(store: Store, sweep: str) -> str | None:
    home = store.slurm_folder(sweep)
    ticket = Ticket.read(home) if (home / TICKET).exists() else None
    return ticket.job if ticket and ticket.store == str(store.folder) else None


def queued_jobs(store: Store) -> dict[str, str]:
    """By sweep, a description of its job if that is waiting or running."""
    jobs = {job: sweep.name for sweep in store.sweeps() if (job := _job_of(store, sweep.uid))}
    if not jobs or not shutil.which("squeue"):
        return {}
    found = {}
    for line in slurm("squeue", "--me", "--noheader", "--format=%i %T %R").splitlines():
        job, state, where = line.split(" ", 2)
        if job in jobs:
            found[jobs[job]] = f"Slurm job {job}, {state.lower()} {where}"
    return found


def stop(store: Store, name: str) -> bool:
    """Returns once the job has ended; False if there was none."""
    if name not in queued_jobs(store):
        return False
    slurm("scancel", _job_of(store, store.sweep(name).uid))
    while name in queued_jobs(store):
        time.sleep(1)
    return True


def relay_output(store: Store, name: str, write: Callable[[str], object], *, follow: bool) -> bool:
    """Pass on the latest job's output. False if the sweep was never given to Slurm."""
    home = store.slurm_folder(store.sweep(name).uid)
    if not home.exists():
        return False
    shown = 0
    while True:
        goes_on = follow and name in queued_jobs(store)
        text = (home / OUTPUT).read_text("utf-8", "replace") if (home / OUTPUT).exists() else None
        write(printable((text or "")[shown:]))
        shown = len(text or "")
        if not goes_on:
            break
        time.sleep(_POLL_SECONDS)
    if text is None:
        job = queued_jobs(store).get(name)
        lost = "The job has ended with no output. Do the compute nodes see the store's folder?"
        write(f"There is no output yet from {job}.\n" if job else f"{lost}\n")
    return True
