"""What an exception in a run means, and how it is put to the user."""

import errno
import re
import signal
import traceback
from contextlib import suppress
from pathlib import Path

from gensweep.data.errors import shorten
from gensweep.trainables.entry.data_files import DataChangedError
from gensweep.trainables.metrics.curve import DivergedError
from gensweep.trainables.observing.record import DataTouchedError
from gensweep.trainables.observing.violations import UnsafeRunError
from gensweep.trainables.run.records import Outcome, OutcomeStatus
from gensweep.trainables.training.cards import UnusableCardError

_LONGEST_CAUSE, _LONGEST_ERROR = 500, 20_000
_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

# torch raises most of these as a plain RuntimeError.
_OUT_OF_MEMORY = re.compile(
    r"out of memory|can't allocate memory|not enough memory|std::bad_alloc|_ALLOC_FAILED"
    r"|_ALLOCATION_FAILED|cudaErrorMemoryAllocation",
    re.IGNORECASE,
)


class CommandError(RuntimeError):
    """A user's process ended without a result."""

    def __init__(self, cause: str, output: str) -> None:
        super().__init__(cause)
        self.output = output


class CommandKilledError(CommandError):
    """It was killed. Another attempt may well succeed."""


class UntrustedRunError(UnsafeRunError):
    """A run's numbers could be wrong, and so would the others'. The message says what to add."""


class NoProgressError(RuntimeError):
    """What earlier attempts left has kept this one from training."""


def failure(error: BaseException) -> Outcome:
    if isinstance(error, UnsafeRunError):
        return Outcome("unsafe", cause=str(error), error=str(error))
    if isinstance(error, NoProgressError):
        return Outcome("no_progress", cause=str(error), error=str(error))
    if isinstance(error, CommandError):
        cause, output = shorten(str(error), _LONGEST_CAUSE), shorten(error.output, _LONGEST_ERROR)
        lines = f"Its last output:\n{output}\n" if output else ""
        return Outcome(_status(error), cause=cause, error=lines + cause)
    for inner in (error, error.__context__):  # importing a user's file wraps it
        if isinstance(inner, UnusableCardError):
            return Outcome("no_card", cause=str(inner), error=str(inner))
    text = shorten(_users_traceback(error), _LONGEST_ERROR)
    first_line = shorten(str(error).strip().partition("\n")[0], _LONGEST_CAUSE)
    status = _status(error)
    if status in ("data_changed", "data_touched"):
        return Outcome(status, cause=first_line, error=text)
    name = "Diverged" if status == "diverged" else type(error).__name__
    return Outcome(status, cause=f"{name}: {first_line}" if first_line else name, error=text)


def _users_traceback(error: BaseException) -> str:
    """Return an error's traceback, less the frames through which gensweep called the task."""
    described = traceback.TracebackException.from_exception(error)
    ours = tuple(f"{Path(__file__).parents[1] / name}/" for name in ("run", "entry", "metrics"))
    while described.stack and described.stack[0].filename.startswith(ours):
        del described.stack[0]
    return "".join(described.format())


def _status(error: BaseException) -> OutcomeStatus:
    if isinstance(error, CommandKilledError):
        return "lost"
    if isinstance(error, DivergedError):
        return "diverged"
    if isinstance(error, DataChangedError):
        return "data_changed"
    if isinstance(error, DataTouchedError):
        return "data_touched"
    if isinstance(error, OSError) and error.errno in _NO_SPACE:
        return "no_space"
    return "out_of_memory" if _is_out_of_memory(error) else "failed"


def _is_out_of_memory(error: BaseException) -> bool:
    # By name, since a run of a plain function need not have torch.
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    return isinstance(error, RuntimeError) and bool(_OUT_OF_MEMORY.search(str(error)))


def count_oom_kills() -> int:
    """Return how many processes the kernel has killed for want of memory."""
    with suppress(OSError):
        if found := re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE):
            return int(found[1])
    return 0


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was ended by {names.get(-code, 'a signal')} ({signal.strsignal(-code)})"
