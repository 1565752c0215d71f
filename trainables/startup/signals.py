"""Noting that a script was told to stop, where there is no tracer to see the signal."""

from __future__ import annotations

import sys
from typing import Any

from ..observing.notes import Log
from .imports import ImportHooks
from .patching import around


def listen(settings: dict[str, Any], hooks: ImportHooks) -> None:
    log = Log(settings)

    def patch(signal: Any) -> None:
        stopping = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)

        @around(signal, "signal")
        def install(real: Any, signalnum: Any, handler: Any) -> Any:
            if signalnum not in stopping or not callable(handler):
                return real(signalnum, handler)

            def note_and_handle(*arguments: Any) -> Any:
                if not _is_a_worker():
                    log.note("told to stop", signal.Signals(signalnum).name)
                return handler(*arguments)

            return real(signalnum, note_and_handle)

    hooks.after_import("signal", patch)


def _is_a_worker() -> bool:
    """A pool ends its workers with SIGTERM."""
    multiprocessing = sys.modules.get("multiprocessing")
    return bool(multiprocessing and multiprocessing.parent_process())
