"""What `gensweep sweeps` prints: a row for each sweep in a store."""

from collections.abc import Container
from datetime import datetime
from typing import Any

from gensweep.analysis.text import file_size
from gensweep.search.questions.registry import StoredHistory
from gensweep.search.results.status import state_of
from gensweep.search.store.cleaning import Inventory
from gensweep.search.store.database import Store
from gensweep.search.store.records import FAILURES
from gensweep.search.terminal import print_rows, print_table


def print_sweeps(store: Store, queued: Container[str], output_format: str) -> None:
    """The newest comes last. A run that sweeps share counts in the size of each."""
    inventory, rows = Inventory(store), []
    for sweep in sorted(store.sweeps(), key=lambda sweep: sweep.created):
        history = StoredHistory.read(store, sweep.name)
        statuses = [run.status for run in history.all_runs()]
        row: dict[str, Any] = {
            "sweep": sweep.name,
            "date": f"{datetime.fromtimestamp(sweep.created):%Y-%m-%d %H:%M}",
            "task": ", ".join(sweep.spec.tasks),
            "state": state_of(history, store.is_live(sweep.name), is_queued=sweep.name in queued),
            "finished": statuses.count("finished"),
            "failed": sum(status in FAILURES for status in statuses),
            "best": "; ".join(map(history.scores, history.best().values())),
            "bytes": inventory.used_by(sweep).size,
        }
        rows.append(row)
    if output_format != "table":
        print_rows(rows, output_format)
        return
    print_table(
        ["sweep", "date", "task", "state", "finished", "failed", "best", "size"],
        ([*map(str, [*row.values()][:-1]), file_size(row["bytes"])] for row in rows),
    )
