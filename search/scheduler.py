"""Which run comes next. It knows the store and Optuna, and nothing of Ray."""

from collections import Counter, deque
from collections.abc import Iterable, Mapping
from dataclasses import replace

from gensweep.search.ledger import Ledger
from gensweep.search.plan import Plan
from gensweep.search.proposer import Proposer
from gensweep.search.records import FAILURES, UNFINISHED, ConfigRecord, new_uid
from gensweep.search.spec import MAX_CONFIGS
from gensweep.search.task_plan import Candidate

RunId = tuple[str, int]  # a config's key and a seed


class RunQueue:
    """A list of runs, less those that are done or that another sweep has made."""

    def __init__(self, ledger: Ledger, *, reuse: bool, confirms: bool = False) -> None:
        self.ledger = ledger
        self.confirms = confirms
        self.reused = 0
        self._reuse = reuse
        self._queue: deque[RunId] = deque()

    def extend(self, runs: Iterable[RunId]) -> None:
        with self.ledger.store.transaction():
            self._queue.extend(
                run for run in runs if self._is_needed(run) and not self._borrow(run)
            )

    def put_back(self, run: RunId) -> None:
        self._queue.appendleft(run)

    def has_next(self) -> bool:
        while self._queue and not self._is_needed(self._queue[0]):
            self._queue.popleft()
        return bool(self._queue)

    def pop(self) -> RunId:
        return self._queue.popleft()

    def remaining(self) -> int | None:
        """Runs not yet handed out, if that is known."""
        return len(self._queue)

    def ended(self, key: str) -> None:
        """A run of this config has reached its last status."""

    def _is_needed(self, run: RunId) -> bool:
        key, seed = run
        stored = self.ledger.runs[key].get(seed)
        is_open = stored is None or stored.status in (*UNFINISHED, "stopped")
        return is_open and self.ledger.configs[key].stopped_at is None

    def _borrow(self, run: RunId) -> bool:
        found = self.ledger.store.finished_elsewhere(*run) if self._reuse else None
        if found is None or run[1] in self.ledger.runs[run[0]]:
            return False
        sweep, made = found
        origin = made.reused_from or sweep
        copy = replace(
            made, uid=new_uid(), source=made.home, reused_from=origin, confirms=self.confirms
        )
        self.ledger.save_run(copy)
        self.reused += 1
        return True


class Scheduler(RunQueue):
    """A sweep's runs: a grid a seed at a time, so that every cell has a first answer early; a
    search a config at a time, so that the sampler learns early."""

    def __init__(
        self, ledger: Ledger, plan: Plan, kept: Mapping[str, Candidate], *, reuse: bool
    ) -> None:
        super().__init__(ledger, reuse=reuse)
        self._plan, seeds = plan, plan.spec.seeds
        self._proposers: dict[str, Proposer] = {}
        self._counts = Counter(candidate.task for candidate in kept.values())
        self._numbered = max((config.number for config in ledger.configs.values()), default=0)
        self._exhausted: set[str] = set()
        if plan.sampler == "grid":
            with ledger.store.transaction():
                for cell in plan.cells:
                    self._add_config(cell)
                self.extend((cell.key, seed) for seed in seeds for cell in plan.cells)
            return
        self._proposers = {label: Proposer(plan, task) for label, task in plan.tasks.items()}
        self.extend((key, seed) for key in kept for seed in seeds)
        for key, candidate in kept.items():
            self._proposers[candidate.task].remember(candidate)
            self.ended(key)

    @property
    def exhausted(self) -> bool:
        return bool(self._proposers) and len(self._exhausted) == len(self._proposers)

    def has_next(self) -> bool:
        while not super().has_next():
            if not self._configs_left():
                return False
            self._propose()
        return True

    def remaining(self) -> int | None:
        if self._plan.spec.configs is None and self._configs_left():
            return None
        return len(self._queue) + self._configs_left() * len(self._plan.spec.seeds)

    def _configs_left(self) -> int:
        if not self._proposers or self.exhausted:
            return 0
        return max(0, (self._plan.spec.configs or MAX_CONFIGS) - self._counts.total())

    def _propose(self) -> None:
        open_tasks = (label for label in self._proposers if label not in self._exhausted)
        task = min(open_tasks, key=lambda label: self._counts[label])
        candidate = self._proposers[task].propose(self.ledger.configs)
        if candidate is None:
            self._exhausted.add(task)
            return
        self._counts[task] += 1
        with self.ledger.store.transaction():
            self._add_config(candidate)
            self.extend((candidate.key, seed) for seed in self._plan.spec.seeds)
        self.ended(candidate.key)  # all its runs may have been reused

    def _add_config(self, candidate: Candidate) -> None:
        if candidate.key not in self.ledger.configs:
            self._numbered += 1
            point = candidate.point
            self.ledger.save_config(
                ConfigRecord(
                    candidate.key,
                    self._numbered,
                    candidate.task,
                    candidate.version,
                    candidate.data,
                    candidate.params,
                    point.values,
                    list(point.params),
                )
            )

    def ended(self, key: str) -> None:
        ledger = self.ledger
        proposer = self._proposers.get(ledger.configs[key].task)
        if proposer is None or (summary := ledger.summary(key)).status == "incomplete":
            return
        failures = [run for run in ledger.runs[key].values() if run.status in FAILURES]
        if failures and all(run.out_of_memory for run in failures):
            proposer.withdraw(key)
        elif summary.status == "finished":
            gaps = {str(r): r.shortfall(summary.value(r.name) or 0.0) for r in ledger.constraints}
            proposer.tell(key, ledger.costs(summary), gaps)
        else:
            proposer.tell(key, None, {})
