"""What the batch script runs: one start of the sweep, ended in time and then requeued."""

import math
import os
import signal
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

from gensweep.analysis.text import duration
from gensweep.data.cache import CACHE_VARIABLE, cache_folder
from gensweep.data.errors import GensweepError
from gensweep.search import terminal
from gensweep.search.cluster.parcel import unpack
from gensweep.search.cluster.slurm.commands import fields_of, slurm
from gensweep.search.cluster.slurm.nodes import ray_in_allocation
from gensweep.search.cluster.slurm.submitting import STOP, Ticket
from gensweep.search.execution.loop import run_sweep
from gensweep.search.execution.options import ExecutionOptions
from gensweep.search.planning.start_options import StartOptions
from gensweep.search.questions.registry import read_history
from gensweep.search.results.status import exit_code, print_summary
from gensweep.search.store.database import Store
from gensweep.search.store.drivers import check_shared_locks
from gensweep.search.store.records import OVER
from gensweep.search.terminal import say
from gensweep.trainables.run.records import SAVE_NOW_VARIABLE

_ASK_SECONDS = 10.0
_MARGIN_SHARE, _LEAST_MARGIN, _MOST_MARGIN = 0.1, 15.0, 300.0
_MOST_STALLS = 3
_OVER_WEIGHT = 10**12  # more than any run's steps, so that ending a run is always progress


class _Deadline:
    """Before Slurm ends the job, it has the runs save, and then interrupts the sweep.

    It keeps asking, since the limit may be changed, and pre-emption brings it forward.
    """

    def __init__(self, job: str, signal_file: Path) -> None:
        self._job, self._signal_file = job, signal_file
        self._has_come = self._is_preempted = False
        signal_file.unlink(missing_ok=True)
        os.environ[SAVE_NOW_VARIABLE] = str(signal_file)
        left = self._seconds_left()
        self._end = time.monotonic() + left
        self._margin = min(max(_MARGIN_SHARE * left, _LEAST_MARGIN), _MOST_MARGIN)
        threading.Thread(target=self._watch, daemon=True).start()

    def _seconds_left(self) -> float:
        job = fields_of("job", self._job)
        self._is_preempted = job.get("PreemptTime", "").isdecimal()
        ends = [float(job["EndTime"])] if job["EndTime"].isdecimal() else []
        if self._is_preempted and not ends:  # Slurm shows no end for a job without a limit
            ends.append(max(_end_of_grace(job), time.time() + _LEAST_MARGIN))
        return min(ends, default=math.inf) - time.time()

    def _watch(self) -> None:
        asked = time.monotonic()
        while self._end - self._margin - time.monotonic() > 1 and not self._is_preempted:
            time.sleep(1)
            # A node that Slurm has signalled makes the file, and so spares the wait.
            if time.monotonic() - asked > (2 if self._signal_file.exists() else _ASK_SECONDS):
                asked = time.monotonic()
                with suppress(GensweepError):  # the controller may be busy
                    if (left := self._seconds_left()) > 0:  # a cancelled job's end is in the past
                        self._end = time.monotonic() + left
        left = max(0.0, self._end - time.monotonic())
        say(f"Slurm ends the job in {duration(left)}, so the runs save their state.")
        self._has_come = True
        self._signal_file.touch()
        time.sleep(min(left, _MOST_MARGIN) / 3)
        os.kill(os.getpid(), signal.SIGTERM)

    def cause_of_end(self) -> Literal["time", "pre-emption", "user"]:
        """Return what ended the job. Requeueing one that a user cancelled would revive it."""
        job = fields_of("job", self._job)
        is_running = job["JobState"] == "RUNNING"
        if job.get("PreemptTime", "").isdecimal():
            has_ended_early = not is_running and float(job["EndTime"]) < _end_of_grace(job) - 1
            return "user" if has_ended_early else "pre-emption"
        return "time" if self._has_come and (is_running or job["Reason"] == "TimeLimit") else "user"


def _end_of_grace(job: Mapping[str, str]) -> float:
    return float(job["PreemptTime"]) + float(fields_of("partition", job["Partition"])["GraceTime"])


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
    if (home / STOP).exists():  # it was requeued at the moment when it was stopped
        return 1
    check_shared_locks(folder)
    os.environ[CACHE_VARIABLE] = str(cache_folder(folder))  # the nodes share it
    deadline, plan = _Deadline(job, home / "save-now"), unpack(home)
    name, options = plan.spec.name, StartOptions(reuse=Ticket.read(home).reuse)
    try:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with ray_in_allocation(home / "ray.log", plan.spec.resources):
            run_sweep(
                plan, folder, options, ExecutionOptions(), partial(print_summary, name, folder)
            )
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
    except KeyboardInterrupt:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if (cause := deadline.cause_of_end()) == "user" or (home / STOP).exists():
            say("Stopped. Finished runs and checkpoints are saved; submit it again to carry on.")
            return 1
        if read_history(name, folder).sweep.state != "done":  # else only MLflow was cut short
            _requeue(job, name, folder, home, was_preempted=cause == "pre-emption")
            return 0
    return exit_code(read_history(name, folder))


def main() -> None:
    terminal.prepare_output()
    try:
        sys.exit(_work(Path(sys.argv[1]), Path(sys.argv[2])))
    except GensweepError as error:
        say(f"Error: {error}")
        sys.exit(error.exit_code)
