"""The process that a worker forks its runs from.

It has imported the slow libraries and done nothing else: it has no threads, has never touched
CUDA, and has seen none of a user's code. So each fork is as clean as a new process, and costs
milliseconds. It answers three requests from its Supervisor: `fork`, `poll` and `end`.
"""

import faulthandler
import fcntl
import gc
import logging
import os
import signal
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from typing import NoReturn

import psutil

from gensweep.trainables.run import process
from gensweep.trainables.run.records import STACK_SIGNAL, Progress
from gensweep.trainables.run.run import Run
from gensweep.trainables.workers.helper_process import link_to_parent


def main() -> None:
    supervisor = link_to_parent()
    logging.getLogger("gensweep").setLevel(logging.WARNING)  # a run's output is the task's own
    for library in ("numpy.random", *sys.argv[1:]):
        with suppress(ImportError):  # the run that needs it will say so
            import_module(library)
    del sys.argv[1:]
    process.installation()
    gc.freeze()  # or each fork's first collection would copy every page
    with suppress(EOFError, OSError):
        while True:
            request, child = supervisor.recv()
            if request == "fork":
                supervisor.send(_fork(supervisor))
            else:
                supervisor.send(_end(child) if request == "end" else _poll(child))


def _fork(supervisor: Connection) -> int:
    link, output, lifeline = handles = [recv_handle(supervisor) for _ in range(3)]
    if (child := os.fork()) == 0:
        supervisor.close()
        _be_a_run_process(link, output, lifeline)
    for handle in handles:
        os.close(handle)
    with suppress(OSError):  # the child does the same; whoever comes first
        os.setpgid(child, child)
    return child


def _poll(child: int) -> bool:
    """Whether it has ended. It stays a zombie, so that its id cannot pass to another process."""
    return psutil.Process(child).status() == psutil.STATUS_ZOMBIE


def _end(child: int) -> int:
    """Kill it and all that it started, and return its exit code."""
    with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
        os.killpg(child, signal.SIGKILL)
    os.kill(child, signal.SIGKILL)  # it may have left its group
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _be_a_run_process(link: int, output: int, lifeline: int) -> NoReturn:
    try:
        os.setpgid(0, 0)
        for standard in (1, 2):
            os.dup2(output, standard)
        for handle in (link, output, lifeline):
            os.set_inheritable(handle, False)
        # When the supervisor dies the lifeline closes, and the kernel sends our group SIGIO. That
        # ends even a process that hangs in native code.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        _outlast_sigterm_if_ray_does()
        faulthandler.enable()
        faulthandler.register(STACK_SIGNAL)
        _make_runs(Connection(link))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _outlast_sigterm_if_ray_does() -> None:
    """Go on after Slurm's warning, to save. The run's own children must still obey SIGTERM."""
    if signal.SIGTERM in signal.pthread_sigmask(signal.SIG_BLOCK, []):
        signal.signal(signal.SIGTERM, lambda *_: None)
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])


def _make_runs(supervisor: Connection) -> NoReturn:
    def report(progress: Progress) -> None:
        supervisor.send(progress)
        supervisor.recv()  # stay at most one report ahead of the driver

    def tell(note: str) -> None:
        report(Progress(run.last.step, run.last.steps, [], notes=(note,)))

    while True:
        run = Run(supervisor.recv(), tell, may_fork=True)
        while not (progress := run.advance()).outcome:
            report(progress)
        run.close()
        supervisor.send(progress)
