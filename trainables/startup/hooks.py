"""Installing the hooks in a Python that runs a user's code."""

from __future__ import annotations

import functools
import json
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..observing import notes
from ..observing.audit import LISTING_EVENTS, AuditObserver, is_housekeeping
from ..observing.places import library_of
from ..observing.rules import Rules
from . import loggers, parsers, quiet, signals
from .imports import ProjectImports
from .variables import VariableObserver


def install_from_environment() -> None:
    """Install the hooks for good, if this Python belongs to a run and can see its settings."""
    if not os.path.exists(os.environ.get(notes.SETTINGS_VARIABLE, "")):
        return
    with open(os.environ[notes.SETTINGS_VARIABLE], encoding="utf-8") as file:
        settings = json.load(file)
    imports = install(settings)
    if "logged" in settings:
        loggers.listen(settings, imports)
        parsers.listen(settings, imports)
        if not os.access(notes.IS_TRACED, os.F_OK):
            signals.listen(settings, imports)


def install(settings: dict[str, Any]) -> ProjectImports:
    """Install the hooks for as long as this process lives."""
    imports = _project_imports(settings)
    sys.path[:] = map(imports.in_the_copy, sys.path)
    sys.meta_path.insert(0, imports)
    VariableObserver(settings).start()
    if os.access(notes.IS_TRACED, os.F_OK):
        sys.addaudithook(_announce_housekeeping)
        quiet.spare_the_tracer(imports)
    else:
        AuditObserver().rules = Rules(settings, sees_everything=False)
    return imports


def _announce_housekeeping(event: str, arguments: tuple[Any, ...]) -> None:
    """Tell the tracer when a folder is listed only to find modules, say, which it cannot see."""
    if event not in LISTING_EVENTS or library_of(f"{arguments[0]}/"):
        return
    if is_housekeeping(sys._getframe().f_back):
        os.access(notes.IGNORE_LISTING, os.F_OK)


def _project_imports(settings: dict[str, Any]) -> ProjectImports:
    return ProjectImports(settings["roots"], notes.Log(settings))


class BorrowedProcess:
    """The hooks for a run that shares its process with the sweep, as `--inline` has it."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._imports = _project_imports(settings)
        self._variables = VariableObserver(settings)
        self._rules = Rules(settings, sees_everything=False)
        own = threading.current_thread()
        self._other_threads = {t.ident for t in threading.enumerate() if t is not own}
        self._rules.log.note("observer", notes.PYTHON)

    @contextmanager
    def observed(self) -> Iterator[None]:
        """Within the block, all that the process does is the run's doing."""
        observer, path = _audit_observer(), sys.path[:]
        twins = {self._imports.in_the_copy(entry): entry for entry in path}
        sys.path[:] = twins
        sys.meta_path.insert(0, self._imports)
        self._variables.start()
        observer.rules, observer.other_threads = self._rules, self._other_threads
        try:
            yield
        finally:
            observer.rules = None
            self._variables.stop()
            sys.meta_path.remove(self._imports)
            sys.path[:] = [twins.get(entry, entry) for entry in sys.path]


@functools.lru_cache(maxsize=None)  # noqa: UP033
def _audit_observer() -> AuditObserver:
    return AuditObserver()
