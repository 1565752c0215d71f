"""The processor time and the wall time that a run has taken, over all of its resumes."""

import os
import time
from contextlib import suppress

import psutil


class Stopwatch:
    """Starts when it is made. `earlier` holds the CPU and wall seconds from before a resume."""

    def __init__(self) -> None:
        self.earlier = (0.0, 0.0)
        self._started = (_processor_time(), time.monotonic())

    def seconds(self) -> tuple[float, float]:
        """Return the CPU seconds and the wall seconds so far."""
        cpu, wall = _processor_time() - self._started[0], time.monotonic() - self._started[1]
        return self.earlier[0] + cpu, self.earlier[1] + wall

    def seconds_with_live_children(self) -> tuple[float, float]:
        """Return the same, with the CPU seconds of the child processes that are still running."""
        cpu, wall = self.seconds()
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                cpu += sum(child.cpu_times()[:4])
        return cpu, wall


def _processor_time() -> float:
    """Return the CPU seconds of this process and of the children that it has waited for."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system
