"""Waiting for a process for as long as it makes progress, however busy the machine is."""

import time
from collections.abc import Callable
from contextlib import suppress

import psutil

IDLE_SECONDS = 300.0
_LEAST_WORK = 0.2  # processor seconds, which mere polling does not add up to quickly
_LOOK_SECONDS, _TELL_SECONDS = 1.0, 15.0


class Patience:
    """Follows a process and its descendants. Call `lasts` again and again while waiting."""

    def __init__(
        self,
        pid: int,
        awaited: str,
        tell: Callable[[str], object],
        idle_seconds: float = IDLE_SECONDS,
    ) -> None:
        """`awaited` ends the sentence "Waiting for ...", which `tell` is given now and then."""
        self._pid, self._awaited, self._tell, self._idle_seconds = pid, awaited, tell, idle_seconds
        self._began = self._looked = self._told = self._progressed = time.monotonic()
        self._work_by_process: dict[int, float] = {}
        self._marked = 0.0

    @property
    def work(self) -> float:
        """The processor seconds that they have been seen to use."""
        return sum(self._work_by_process.values())

    def lasts(self) -> bool:
        """Return False once they have neither computed nor waited for a disk for a long time."""
        now = time.monotonic()
        if now - self._looked > _LOOK_SECONDS:
            self._looked = now
            if self._look() or self.work - self._marked > _LEAST_WORK:
                self._progressed, self._marked = now, self.work
        if now - self._told > max(_TELL_SECONDS, (now - self._began) / 2):
            self._told = now
            self._tell(f"Waiting for {self._awaited}, for {now - self._began:.0f} s so far.")
        return now - self._progressed < self._idle_seconds

    def _look(self) -> bool:
        """Note their work, and return whether any is waiting for a disk."""
        is_on_disk = False
        for process in family_of(self._pid):
            with suppress(psutil.Error):
                self._work_by_process[process.pid] = sum(process.cpu_times()[:2])
                is_on_disk |= process.status() == psutil.STATUS_DISK_SLEEP
        return is_on_disk


def family_of(pid: int) -> list[psutil.Process]:
    """Return a process and all that descend from it, or nothing if it has ended."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return [process, *process.children(recursive=True)]
    return []
