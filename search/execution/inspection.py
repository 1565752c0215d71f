"""Looking at each outcome as it comes: what the run read, who observed it, and what it reported."""

import difflib
import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from gensweep.data.errors import GensweepError, first_few
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.execution.consistency import Consistency
from gensweep.search.execution.progress import ProgressView
from gensweep.search.store.database import Store
from gensweep.trainables.observing.fingerprints import LISTING, Reads, is_code, is_of_content
from gensweep.trainables.observing.notes import ABSENT, PYTHON, TRACER
from gensweep.trainables.project import run_files
from gensweep.trainables.run.records import Outcome

_INCOMPLETE = "No other sweep reuses them. List under `inputs` what else they read."
_NOT_TRACED = (
    "Runs are not traced, so only Python's own reads and writes are seen, and not those of native "
    f"code or other programs. {_INCOMPLETE}"
)


class Inspection:
    """Checks outcomes against each other, and says once what the first ones show."""

    def __init__(self, store: Store, view: ProgressView) -> None:
        self._store, self._view = store, view
        self._consistency = defaultdict[str, Consistency](Consistency)  # by task
        self._kept_code, self._observers = set[str](), set[str]()

    def add_stored(self, task: TaskPlan, reads: Reads) -> None:
        """Take in what a stored run read, but for what the start has found changed and let pass."""
        changed = {*task.changed_reads(reads)}
        if "RAY_ADDRESS" in os.environ and task.current:  # only the nodes may have these
            changed = {name for name in changed if task.current.fingerprint(name) != ABSENT}
        self._consistency[task.label].add(
            {n: then for n, then in reads.items() if n not in changed}
        )

    def check(self, task: TaskPlan, outcome: Outcome, folder: Path) -> None:
        """Keep the run's code for later diffs. Raises GensweepError if it may not count."""
        if outcome.status == "finished":
            try:
                self._consistency[task.label].check(outcome)
            except GensweepError:
                run_files.start_afresh(folder)  # its checkpoint rests on the change
                raise
            self._keep_code(task, outcome.reads)
        self._tell_of_observer(outcome.environment.get("observer"))

    def _keep_code(self, task: TaskPlan, reads: Reads) -> None:
        for name in reads.keys() - self._kept_code:
            self._kept_code.add(name)
            is_worth_it = is_code(name) or name.endswith(LISTING)
            if task.current and is_worth_it and is_of_content(reads[name]):
                text = task.current.text_of(name)
                if text and task.current.fingerprint(name) == reads[name]:
                    self._store.keep_code(reads[name], text)

    def _tell_of_observer(self, observer: str | None) -> None:
        if observer is None or observer in self._observers:
            return
        self._observers.add(observer)
        if observer == TRACER:
            self._view.tell(["Runs are traced, so all that they read and write is seen."])
        elif observer == PYTHON:
            self._view.tell([_NOT_TRACED])
        else:
            self._view.tell([f"Runs are observed by the {observer}. {_INCOMPLETE}"])

    def hear(
        self,
        sources: Mapping[str, list[str]],
        needed: Sequence[str],
        others: Collection[str],
        prefix: str = "",
    ) -> str:
        """Say what a script's first run has reported, and return why the sweep must stop, if so.

        `others` are the names that need no report. A stage's metrics get its `prefix`.
        """
        sources = {source: [prefix + name for name in names] for source, names in sources.items()}
        heard = [name for names in sources.values() for name in names]
        self._view.tell(
            f"Heard from {source}: {first_few(names, 20)}." for source, names in sources.items()
        )
        lacking = [n for n in needed if n.startswith(prefix) and n not in (*heard, *others)]
        if not (heard or prefix):
            return "The first run reported no metric, so the sweep stopped."
        if not (heard and lacking):
            return ""
        plain = lacking[0].removeprefix(prefix)
        if f"{prefix}mean/{plain}" in heard:
            return (
                f"The script logs {plain} to several runs of its own, as a loop over folds does, "
                f"so the sweep stopped. Use {prefix}mean/{plain} for their mean, or one of them, "
                f"such as {prefix}run1/{plain}, and run the sweep again."
            )
        nearest = difflib.get_close_matches(lacking[0], heard, 5, 0)
        return (
            f"The first run did not report {lacking[0]}, so the sweep stopped. The nearest names "
            f"are {', '.join(nearest)}. Use one of them, and run the sweep again."
        )
