"""Ctrl-C and SIGTERM, held back until stopping is safe."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped the sweep. All is saved."""

    def __init__(self, number: int) -> None:
        super().__init__(
            "Stopped. Finished runs and checkpoints are saved; run it again to carry on."
        )
        self.exit_code = 128 + number


class HeldSignals:
    """While entered, a signal is noted and not raised, so it cannot land inside a write."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._is_let_through = False
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._handlers[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    @contextmanager
    def let_through(self) -> Iterator[None]:
        """A signal cuts this block short, and is noted."""
        try:
            self._is_let_through = True
            yield
            self._is_let_through = False
        except KeyboardInterrupt:
            self.received = self.received or signal.SIGINT
        finally:
            self._is_let_through = False

    def _note(self, number: int, _: object) -> None:
        self.received = number
        if self._is_let_through:
            self._is_let_through = False
            raise KeyboardInterrupt
