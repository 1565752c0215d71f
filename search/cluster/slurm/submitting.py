"""On the login node: queueing a sweep, asking after it, and stopping it."""

import io
import json
import re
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
from gensweep.search.planning.opening import open_sweep
from gensweep.search.planning.plan import Plan
from gensweep.search.planning.reconcile import check_against_store
from gensweep.search.planning.start_options import StartOptions
from gensweep.search.store.database import Store
from gensweep.search.store.drivers import check_shared_locks
from gensweep.search.terminal import say
from gensweep.trainables.workers.helper_process import python_command

OUTPUT, TICKET, STOP = "output.txt", "job.json", "stop"
MORE_CPUS = "Each run needs a CPU, so ask for more, as in --sbatch=--cpus-per-gpu=8."
_JOB = "gensweep.search.cluster.slurm.job"
# A site's own sbatch may print more, before or after.
_JOB_ID = re.compile(r"^(?:Submitted batch job )?(\d+)(?:;(\S+))?\s*$", re.MULTILINE)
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
    cluster: str = ""
    """Where the job went, if sbatch was told to choose among clusters."""

    @property
    def where(self) -> list[str]:
        return [f"--clusters={self.cluster}"] if self.cluster else []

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

    @property
    def lacks_cpus(self) -> bool:
        """Whether it asks for cards, and leaves each node with Slurm's one CPU."""
        given = " ".join(["", *self.options])
        has_cpus = re.search(r" (--(cpus|mincpus|exclusive|ntasks|cores)|-[cn])", given)
        return not has_cpus and bool(re.search(r" (--gpus|--gres.gpu|-G)", given))

    def _options(self, name: str, home: Path) -> tuple[str, ...]:
        return (
            f"--job-name={shlex.quote(f'gensweep-{name}')}",
            f"--nodes={self.nodes}",
            "--requeue",
            "--open-mode=append",
            f"--output={shlex.quote(str(home / OUTPUT).replace('%', '%%'))}",
            *self.options,
        )

    def script(self, name: str, folder: Path, home: Path) -> str:
        command = shlex.join(map(str, python_command(_JOB, folder, home)))
        options = (f"#SBATCH {option}" for option in self._options(name, home))
        return "\n".join(["#!/bin/sh", *options, f"exec {command}", ""])

    def sbatch(self, mode: str, name: str, folder: Path, home: Path) -> str:
        """Run sbatch. The options stand on its command line too, where they beat `SBATCH_*`."""
        words = (word for option in self._options(name, home) for word in shlex.split(option))
        return slurm("sbatch", mode, *words, script=self.script(name, folder, home))


def preview(plan: Plan, folder: Path, options: StartOptions, allocation: Allocation) -> str:
    """The batch script, with nothing changed."""
    check_shared_locks(folder)
    check_against_store(plan, folder, options)
    return allocation.script(plan.spec.name, folder, folder / "slurm" / "SWEEP-ID")


def submit(plan: Plan, folder: Path, options: StartOptions, allocation: Allocation) -> str:
    """Returns the job's id. The job runs the code as it is now, however often it is requeued."""
    name, parcel = plan.spec.name, pack(plan, data_in_place=True, is_for_the_store=True)
    # Before the store changes, so that a refused option costs nothing.
    preview(plan, folder, options, allocation)
    allocation.sbatch("--test-only", name, folder, folder)
    if allocation.lacks_cpus:
        say(f"Warning: the job asks for GPUs, but Slurm may give it one CPU a node. {MORE_CPUS}")
    with Store(folder, write=True) as store:
        if job := queued_jobs(store).get(name):
            raise GensweepError(f"The sweep {name!r} is already in {job}. Stop it first.")
        with store.lock_sweep(name):
            # Here and only once, or each requeue would restart the sweep or retry its failures.
            sweep = open_sweep(store, plan, options)[0].sweep
            sweep.state, sweep.note = "interrupted", ""
            store.save_sweep(sweep)
            home = store.slurm_folder(sweep.uid)
            shutil.rmtree(home, ignore_errors=True)
            zipfile.ZipFile(io.BytesIO(parcel)).extractall(home)
            ticket = Ticket("", str(folder), options.borrows)
            ticket.write(home)
        answer = allocation.sbatch("--parsable", name, folder, home)
    found = _JOB_ID.search(answer)
    if found is None:
        raise GensweepError(f"`sbatch` named no job: {answer[:300]!r}. Check `squeue --me` for it.")
    ticket.job, ticket.cluster = found[1], found[2] or ""
    ticket.write(home)
    return ticket.job


def _ticket_of(store: Store, sweep: str) -> Ticket | None:
    home = store.slurm_folder(sweep)
    ticket = Ticket.read(home) if (home / TICKET).exists() else None
    return ticket if ticket and ticket.job and ticket.store == str(store.folder) else None


def queued_jobs(store: Store) -> dict[str, str]:
    """Return, by sweep, a description of its job if that is waiting or running."""
    tickets = {s.name: ticket for s in store.sweeps() if (ticket := _ticket_of(store, s.uid))}
    clusters = {ticket.cluster: ticket.where for ticket in tickets.values()}
    found = {}
    for cluster, where in clusters.items() if shutil.which("squeue") else ():
        listed = slurm("squeue", "--me", "--all", "--noheader", "--format=%i %T %R", *where)
        jobs = {job: rest for job, *rest in re.findall(r"^(\d+) (\S+) (.*)", listed, re.MULTILINE)}
        for name, ticket in tickets.items():
            if ticket.cluster == cluster and ticket.job in jobs:
                state, place = jobs[ticket.job]
                found[name] = f"Slurm job {ticket.job}, {state.lower()} {place}"
    return found


def stop(store: Store, name: str) -> bool:
    """Return once the job has ended; False if there was none."""
    uid = store.sweep(name).uid
    if name not in queued_jobs(store) or (ticket := _ticket_of(store, uid)) is None:
        return False
    (store.slurm_folder(uid) / STOP).touch()
    slurm("scancel", *ticket.where, ticket.job)
    while job := queued_jobs(store).get(name):
        if "pending" in job:  # it requeued itself at that moment
            slurm("scancel", *ticket.where, ticket.job)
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
