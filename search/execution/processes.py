"""The Executor that gives each run a process on this machine, without Ray."""

import os
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from gensweep.data.cache import cache_folder
from gensweep.search.execution.executor import Capacity, Executor, NodeKind
from gensweep.trainables.run.records import RunEvent, RunOrder, is_last
from gensweep.trainables.workers.supervisor import Supervisor


class ProcessExecutor(Executor):
    """Isolates and times runs as a Ray worker does, and starts in a fraction of the time.

    It uses no GPU. Each run's Supervisor is asked for its next event from a thread of its own.
    """

    def __init__(self, store: Path, sweep_uid: str) -> None:
        super().__init__(store, sweep_uid)
        self._threads = ThreadPoolExecutor(max_workers=100 * (os.cpu_count() or 1))
        self._idle: list[Supervisor] = []
        self._busy: dict[str, Supervisor] = {}
        self._events: dict[Future[RunEvent], str] = {}
        self._heard: str | None = None  # the ticket of the run that waits to go on

    def capacity(self) -> Capacity:
        return Capacity((NodeKind(os.cpu_count() or 1, 0, alive=1, most=1),))

    def start(self, ticket: str, order: RunOrder) -> None:
        supervisor = self._busy[ticket] = self._idle.pop() if self._idle else Supervisor()
        order = replace(order, cache=str(cache_folder(self.store)), variables=dict(os.environ))

        def first_event() -> RunEvent:
            supervisor.begin(order)
            return supervisor.advance()

        self._events[self._threads.submit(first_event)] = ticket

    def wait(self, seconds: float) -> tuple[str, RunEvent] | None:
        if self._heard:
            self._events[self._threads.submit(self._busy[self._heard].advance)] = self._heard
            self._heard = None
        for future in futures.wait(self._events, seconds, futures.FIRST_COMPLETED).done:
            ticket, event = self._events.pop(future), future.result()
            if is_last(event):
                self._idle.append(self._busy.pop(ticket))
            else:
                self._heard = ticket
            return ticket, event
        return None

    def stop(self, ticket: str) -> None:
        self._heard = None
        self._busy[ticket].end()
        self._idle.append(self._busy.pop(ticket))

    def close(self) -> None:
        self._threads.shutdown()
        for supervisor in (*self._idle, *self._busy.values()):
            supervisor.close()
