"""The stages that runs are waiting for. However many runs need a stage, it is queued once."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from gensweep.search.definition.stage_plan import StageIdentity
from gensweep.search.scheduling.pruner import RunId
from gensweep.search.store.records import StageRecord


@dataclass
class OpenRun:
    """A run that has been taken from the scheduler, and has not ended."""

    id: RunId
    done: dict[str, StageRecord] = field(default_factory=dict)
    """Its finished stages, by name."""
    has_waited: bool = False
    """Whether it needed a stage that was not stored."""


@dataclass
class Job:
    """One stage for one set of values. It runs on behalf of the first of the runs that need it."""

    identity: StageIdentity
    position: int
    runs: deque[OpenRun] = field(default_factory=deque)


class StageQueue:
    """Hands out later stages first, so that runs which have begun end soon."""

    def __init__(self, stages: int) -> None:
        self._jobs: dict[str, Job] = {}  # by the stage's key
        self._ready = [deque[Job]() for _ in range(stages)]
        self._job_of: dict[RunId, Job] = {}

    def __len__(self) -> int:
        """Return the number of open runs."""
        return len(self._job_of)

    def __iter__(self) -> Iterator[RunId]:
        return iter(self._job_of)

    def job_of(self, run: RunId) -> Job:
        return self._job_of[run]

    def is_open(self, run: RunId) -> bool:
        return run in self._job_of

    def has(self, identity: StageIdentity) -> bool:
        return identity.key in self._jobs

    def add(self, run: OpenRun, identity: StageIdentity) -> None:
        """Have a run wait for its next stage."""
        if identity.key not in self._jobs:
            self._jobs[identity.key] = Job(identity, len(run.done))
            self._ready[len(run.done)].append(self._jobs[identity.key])
        run.has_waited = True
        self._job_of[run.id] = self._jobs[identity.key]
        self._job_of[run.id].runs.append(run)

    def pop(self, positions: Iterable[int]) -> Job | None:
        """Return the next job among the stages at these positions. It stays open."""
        for position in sorted(positions, reverse=True):
            if self._ready[position]:
                return self._ready[position].popleft()
        return None

    def put_back(self, job: Job) -> None:
        self._ready[job.position].appendleft(job)

    def close(self, job: Job) -> list[OpenRun]:
        """Forget a job that has been popped, and return the runs that waited for it."""
        del self._jobs[job.identity.key]
        for run in job.runs:
            del self._job_of[run.id]
        return list(job.runs)

    def drop_first_run(self, job: Job) -> OpenRun:
        run = job.runs.popleft()
        del self._job_of[run.id]
        return run
