"""Linux's inotify, through which a run learns what any program has read or written."""

import ctypes
import os
import select
import struct
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress

ACCESS, MODIFY, CLOSE_NOWRITE, OPEN = 0x1, 0x2, 0x10, 0x20
CHANGES = MODIFY | 0x40 | 0x80 | 0x100 | 0x200  # also moved from, moved to, created and deleted
_OVERFLOW = 0x4000
_HEADER = struct.Struct("iIII")


class Inotify:
    """Calls `hear(label, mask, name)` from a thread. A watch ends when `hear` returns False."""

    def __init__(self, hear: Callable[[Hashable, int, str], bool]) -> None:
        self._hear, self._labels = hear, dict[int, Hashable]()
        self._libc, self._lock = ctypes.CDLL(None, use_errno=True), threading.Lock()
        start = getattr(self._libc, "inotify_init1", lambda flags: -1)
        self._descriptor: int = start(os.O_NONBLOCK | os.O_CLOEXEC)
        self.is_complete = self._descriptor >= 0
        """False if any event may have been missed."""
        self._is_closed = threading.Event()
        self._thread = threading.Thread(target=self._listen, daemon=True)
        if self.is_complete:
            self._thread.start()

    def watch(self, path: str, mask: int, label: Hashable) -> None:
        if self.is_complete:
            with self._lock:
                number = self._libc.inotify_add_watch(self._descriptor, os.fsencode(path), mask)
                self._labels[number] = label
            self.is_complete = number >= 0 or not os.access(path, os.R_OK)

    def catch_up(self) -> None:
        """Pass on every event that has happened so far."""
        with self._lock, suppress(BlockingIOError):
            while self._descriptor >= 0:
                self._pass_on(os.read(self._descriptor, 1 << 16))

    def close(self) -> None:
        if self._descriptor >= 0:
            self._is_closed.set()
            self._thread.join()
            os.close(self._descriptor)
            self._descriptor = -1

    def _listen(self) -> None:
        waiting = select.poll()
        waiting.register(self._descriptor, select.POLLIN)
        while not self._is_closed.is_set():
            if waiting.poll(20):
                self.catch_up()

    def _pass_on(self, events: bytes) -> None:
        place = 0
        while place < len(events):
            number, mask, _, length = _HEADER.unpack_from(events, place)
            place += _HEADER.size + length
            name = os.fsdecode(events[place - length : place].rstrip(b"\0"))
            if mask & _OVERFLOW:
                self.is_complete = False
            elif number in self._labels and not self._hear(self._labels[number], mask, name):
                del self._labels[number]
                self._libc.inotify_rm_watch(self._descriptor, number)
