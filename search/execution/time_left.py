"""How long a sweep has yet to go, judged by the runs that have finished."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from statistics import mean

from gensweep.search.store.records import RunRecord

_OVERDUE = 1.5  # a run that has taken so much longer than any other says that those mislead


class TimeLeft:
    """Times each run from the order to the result, so that starting up and evaluating count."""

    def __init__(self, tasks: Collection[str], clock: Callable[[], float] = time.monotonic) -> None:
        self._tasks, self._clock = tasks, clock
        self._began: dict[str, tuple[str, float, bool]] = {}
        self._at_once = 1
        self._durations: defaultdict[str, list[float]] = defaultdict(list)

    def started(self, run: RunRecord, task: str) -> None:
        if len(run.stages) < 2 or run.uid not in self._began:  # its earlier stages count too
            self._began[run.uid] = task, self._clock(), run.step == 0

    def ended(self, run: RunRecord) -> None:
        """Only whole runs count: one that failed or resumed was quicker than the rest will be."""
        if run.uid not in self._began:  # its stages ran on behalf of other runs
            return
        self._at_once = len(self._began)
        task, began, is_whole = self._began.pop(run.uid)
        if is_whole and run.status == "finished":
            self._durations[task].append(self._clock() - began)

    def seconds(self, running: Sequence[RunRecord], waiting: int) -> float | None:
        """None until a run of each task has finished."""
        if not self._durations or (waiting and any(t not in self._durations for t in self._tasks)):
            return None
        known = {task: list(durations) for task, durations in self._durations.items()}
        rests = []
        for run in running:
            task, began, is_whole = self._began[run.uid]
            if task not in known:
                return None
            taken, finished = self._clock() - began, self._durations[task]
            expected = mean(finished)
            if taken > max(finished) and is_whole and run.step and run.steps:
                # Short runs finish first, so the long ones that are under way must count too.
                known[task].append(expected := taken * run.steps / run.step)
            elif taken > _OVERDUE * max(finished):
                return None
            rests.append(max(0.0, expected - taken))
        queued = waiting * mean(mean(durations) for durations in known.values())
        return max([(sum(rests) + queued) / max(self._at_once, len(running)), *rests])
