"""The Executor that trains in the calling process, one run at a time, so that a debugger works."""

import os
import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from gensweep.data.cache import cache_folder
from gensweep.search.execution.executor import Capacity, Executor, NodeKind
from gensweep.search.terminal import say
from gensweep.trainables.run import process
from gensweep.trainables.run.records import RunEvent, RunOrder
from gensweep.trainables.run.run import Run
from gensweep.trainables.training.cards import size_seen_by_torch


class InlineExecutor(Executor):
    """Each run imports the user's modules anew, and what it commonly changes is put back.

    That is less than a process of its own gives: a crash or a hang takes the driver with it.
    """

    shares_terminal = True

    def __init__(self, store: Path, sweep_uid: str) -> None:
        super().__init__(store, sweep_uid)
        self._current: tuple[str, Run] | None = None
        self._undo = ExitStack()
        self._has_warned = False

    def capacity(self) -> Capacity:
        return self._this_machine

    @cached_property
    def _this_machine(self) -> Capacity:
        size = size_seen_by_torch()
        cards = sys.modules["torch"].cuda.device_count() if size else 0
        machine = NodeKind(os.cpu_count() or 1, cards, size, alive=1, most=1)
        return Capacity((machine,), most_runs=1)

    def start(self, ticket: str, order: RunOrder) -> None:
        if order.timeout_seconds and not self._has_warned:
            self._has_warned = True
            say(
                "Warning: timeout_minutes has no effect inline, where a run may wait in a debugger."
            )
        self._undo.enter_context(process.left_as_found())
        run = Run(
            replace(order, cache=str(cache_folder(self.store)), variables=dict(os.environ)), say
        )
        self._undo.callback(run.close)
        self._current = ticket, run

    def wait(self, seconds: float) -> tuple[str, RunEvent] | None:
        if self._current is None:
            return None
        ticket, run = self._current
        progress = run.advance()
        if progress.outcome:
            self.close()
        return ticket, progress

    def stop(self, ticket: str) -> None:
        self.close()

    def close(self) -> None:
        self._current = None
        self._undo.close()
