"""Recording the files that a function or a Task reads, in the process where it trains."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from gensweep.data.cache import STORE_DATABASE, cache_folder
from gensweep.trainables.runtime.outside_reads import OutsideReads
from gensweep.trainables.runtime.records import RunOrder
from gensweep.trainables.runtime.startup.gensweep_files import Observer
from gensweep.trainables.runtime.startup.gensweep_imports import ImportHooks


@cache
def _observer() -> Observer:
    """Return the process's one Observer, since an audit hook can never be removed."""
    sys.meta_path.insert(0, hooks := ImportHooks())
    observer = Observer(lambda *_: None, hooks)
    observer.is_on = False
    return observer


def reads_of(order: RunOrder) -> OutsideReads:
    """Return an empty record, which leaves out what the run's key already covers."""
    known = [source.path for source in order.task.files.values()]
    known += order.inputs.paths.values() if order.inputs else ()
    known += order.data.paths if order.data else ()
    if order.folder:  # a run may look up earlier results, in a database that every run changes
        known += [order.folder, str(Path(order.folder).parent.parent / STORE_DATABASE)]
    return OutsideReads([*known, str(cache_folder()), *filter(None, [order.cache])])


@contextmanager
def recording(reads: OutsideReads | None) -> Iterator[None]:
    if reads is None:
        yield
        return
    observer = _observer()
    observer.note, observer.is_on = reads.note, True
    try:
        yield
    finally:
        observer.is_on = False
