"""What the batch script runs: one start of the sweep, ended in time and then requeued."""

import math
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from gensweep.analysis.text import duration
from gensweep.data.cache import CACHE_VARIABLE, cache_folder
from gensweep.data.errors import GensweepError
from gensweep.search import terminal
from gensweep.search.cluster.parcel import unpack
from gensweep.search.cluster.slurm.commands import slurm, times_of
from gensweep.search.cluster.slurm.nodes import ray_in_allocation
from gensweep.search.cluster.slurm.submitting import Ticket
from gensweep.search.execution.loop import run_sweep
from gensweep.search.execution.options import ExecutionOptions
from gensweep.search.planning.reconcile import StartOptions
from gensweep.search.questions.registry import read_history
from gensweep.search.results.status import exit_code, print_summary
from gensweep.search.store.database import Store
from gensweep.search.store.drivers import check_shared_locks
from gensweep.search.store.records import OVER
from gensweep.search.terminal import say
from gensweep.trainables.runtime.records import SAVE_NOW_VARIABLE

_ASK_SECONDS = 20.0
_MARGIN_SHARE, _LEAST_MARGIN, _MOST_MARGIN = 0.1, 15.0, 300.0
_MOST_STALLS = 3
_OVER_WEIGHT = 10**12  # more than any run's steps, so that ending a run is always progress


class _Deadline:
    """Before Slurm ends the job, it has the runs save, and then interrupts the sweep.

    It keeps asking, since the limit may be changed, and pre-emption brings it forward.
    """

    def __init__(self, job: str, signal_file: Path) -> None:
        self._job, self._signal_file = job, signal_file
        self._has_come = False
        signal_file.unlink(missing_ok=True)
        os.environ[SAVE_NOW_VARIABLE] = str(signal_file)
        left = self._seconds_left()
        self._end = time.monotonic() + left
        self._margin = min(max(_MARGIN_SHARE * left, _LEAST_MARGIN), _MOST_MARGIN)
        threading.Thread(target=self._watch, daemon=True).start()

    def _seconds_left(self) -> float:
        times = times_of(self._job)
        if "EndTime" in times:
            return times["EndTime"] - time.time()
        # Slurm shows no end for a job without a limit, even once it is pre-empted.
        return _LEAST_MARGIN if "PreemptTime" in times else math.inf

    def _watch(self) -> None:
        while (wait := self._end - self._margin - time.monotonic()) > 1:
            time.sleep(min(wait, _ASK_SECONDS))
            with suppress(GensweepError):  # the controller may be busy
                if (left := self._seconds_left()) > 0:  # a cancelled job's end is in the past
                    self._end = time.monotonic() + left
        left = max(0.0, self._end - time.monotonic())
        say(f"Slurm ends the job in {duration(left)}, so the runs save their state.")
        self._has_come = True
        self._signal_file.touch()
        time.sleep(left / 3)
        os.kill(os.getpid(), signal.SIGTERM)

    def has_ended_it(self) -> bool:
        """Not if the job was cancelled meanwhile: requeueing would bring that back to life."""
        about = slurm("scontrol", "show", "job", self._job).split()
        return self._has_come and bool({"JobState=RUNNING", "Reason=TimeLimit"} & {*about})

    def is_preempted(self) -> bool:
        return "PreemptTime" in times_of(self._job)


def _progress(name: str, folder: Path) -> int:
    runs = read_history(name, folder).all_runs()
    return sum(_OVER_WEIGHT if run.status in (*OVER, "stopped") else run.step for run in runs)


def _requeue(job: str, name: str, folder: Path, home: Path, *, was_preempted: bool) -> None:
    ticket, progress = Ticket.read(home), _progress(name, folder)
    if progress > ticket.progress:
        ticket.progress, ticket.stalls = progress, 0
    elif not was_preempted:
        ticket.stalls += 1
    ticket.write(home)
    if ticket.stalls >= _MOST_STALLS:
        with Store(folder, write=True) as store:
            sweep = store.sweep(name)
            sweep.note = (
                f"It got no further in {ticket.stalls} jobs, so it is not requeued. Ask for more "
                "time, as in --sbatch=--time=8:00:00, or have the task keep a checkpoint."
            )
            store.save_sweep(sweep)
        raise GensweepError(sweep.note)
    say(f"Requeueing job {job}. The sweep goes on when Slurm starts it again.")
    slurm("scontrol", "requeue", job)


def _work(folder: Path, home: Path) -> int:
    job = os.environ["SLURM_JOB_ID"]
    start = int(os.environ.get("SLURM_RESTART_COUNT", 0)) + 1
    say(f"Slurm job {job}, start {start}, on {os.environ['SLURM_JOB_NODELIST']}.")
    check_shared_locks(folder)
    os.environ[CACHE_VARIABLE] = str(cache_folder(folder))  # the nodes share it
    deadline, plan = _Deadline(job, home / "save-now"), unpack(home)
    name, options = plan.spec.name, StartOptions(reuse=Ticket.read(home).reuse)
    try:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with ray_in_allocation(home / "ray.log"):
            run_sweep(
                plan, folder, options, ExecutionOptions(), partial(print_summary, name, folder)
            )
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
    except KeyboardInterrupt:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        was_preempted = deadline.is_preempted()
        if not (was_preempted or deadline.has_ended_it()):
            say("Stopped. Finished runs and checkpoints are saved; submit it again to carry on.")
            return 1
        if read_history(name, folder).sweep.state != "done":  # else only MLflow was cut short
            _requeue(job, name, folder, home, was_preempted=was_preempted)
            return 0
    return exit_code(read_history(name, folder))


def main() -> None:
    terminal.prepare_output()
    try:
        sys.exit(_work(Path(sys.argv[1]), Path(sys.argv[2])))
    except GensweepError as error:
        say(f"Error: {error}")
        sys.exit(error.exit_code)
