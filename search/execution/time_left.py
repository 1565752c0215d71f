"""How long a sweep has yet to go, judged by the runs that have finished."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from statistics import mean

from gensweep.search.store.records import RunRecord

_OVERDUE = 1.5  # a run that has taken so much longer than any other says that those mislead
_NOTICEABLE_SECONDS = 10


class TimeLeft:
    """Times each run from the order to the result, so that starting up and evaluating count."""

    def __init__(self, tasks: Collection[str], clock: Callable[[], float] = time.monotonic) -> None:
        self._tasks, self._clock = tasks, clock
        self._began: dict[str, tuple[str, float, bool]] = {}
        self._at_once = 1
        self._durations: defaultdict[str, list[float]] = defaultdict(list)
        self._last_steps: defaultdict[str, set[int]] = defaultdict(set)
        self.is_held_up = False
        """Whether the last estimate failed because a run is taking longer than all others."""

    def recall(self, run: RunRecord, task: str) -> None:
        """Count a run of an earlier start, if it was trained here in one piece."""
        is_own = not (run.source or run.brought_from or run.resumed or run.stages)
        if is_own and run.status == "finished" and "time/wall_s" in run.metrics:
            self._durations[task].append(run.metrics["time/wall_s"])
            self._last_steps[task].add(run.step)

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
            self._last_steps[task].add(run.step)

    def _steps_of(self, run: RunRecord, task: str) -> int | None:
        """Return a run's last step. A script that does not say takes what the others did."""
        usual = self._last_steps[task]
        return run.steps or (max(usual) if len(usual) == 1 and run.step < max(usual) else None)

    def seconds(self, running: Sequence[RunRecord], waiting: int) -> float | None:
        """None until a run of each task has finished."""
        self.is_held_up = False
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
            steps = self._steps_of(run, task)
            if taken > max(finished) and is_whole and run.step and steps:
                # Short runs finish first, so the long ones that are under way must count too.
                known[task].append(expected := taken * steps / run.step)
            elif taken > _OVERDUE * max(finished):
                self.is_held_up = taken > _NOTICEABLE_SECONDS
                return None
            rests.append(max(0.0, expected - taken))
        queued = waiting * mean(mean(durations) for durations in known.values())
        return max([(sum(rests) + queued) / max(self._at_once, len(running)), *rests])
