"""A sampler and its policies, joined into one queue of runs."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from gensweep.search.definition.plan import Plan
from gensweep.search.definition.task_plan import Candidate
from gensweep.search.store.database import Point
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.lending import Lender
from gensweep.search.store.records import OVER, Purpose, RunRecord
from gensweep.search.strategy.all_seeds import AllSeeds
from gensweep.search.strategy.grid import Grid
from gensweep.search.strategy.median_rule import MedianRule
from gensweep.search.strategy.optuna_search import OptunaSearch
from gensweep.search.strategy.policy import Policy, RunId
from gensweep.search.strategy.sampler import Sampler

log = logging.getLogger(__name__)

SAMPLERS: Mapping[str, Callable[[Plan, Ledger, Sequence[Candidate]], Sampler]] = {
    "grid": Grid,
    "random": OptunaSearch,
    "qmc": OptunaSearch,
    "tpe": OptunaSearch,
    "gp": OptunaSearch,
}


def policies_for(plan: Plan, ledger: Ledger) -> list[Policy]:
    policies: list[Policy] = [AllSeeds(plan.spec.seeds)]
    if plan.spec.early_stopping:
        policies.append(MedianRule(ledger, plan.spec.early_stopping))
    return policies


class Strategy:
    """Hands out the runs that are wanted, less those that are over or that can be borrowed.

    It writes new configs, borrowed runs and stopped configs to the ledger. It never trains.
    """

    def __init__(
        self,
        ledger: Ledger,
        sampler: Sampler | None,
        policies: Sequence[Policy],
        lender: Lender | None,
        purpose: Purpose = "sweep",
    ) -> None:
        """With no sampler it runs only the configs given to `begin`."""
        self.ledger, self.purpose = ledger, purpose
        self.borrowed: Counter[tuple[str, str]] = Counter()
        """How many runs came from each sweep, by the day on which they were made."""
        self._sampler, self._policies, self._lender = sampler, policies, lender
        self._queue: deque[RunId] = deque()
        self._numbered = max((config.number for config in ledger.configs.values()), default=0)

    @classmethod
    def of(
        cls, plan: Plan, ledger: Ledger, kept: Sequence[Candidate], lender: Lender | None
    ) -> "Strategy":
        """The one that a plan asks for, caught up with what the ledger holds."""
        sampler = SAMPLERS[plan.sampler](plan, ledger, kept)
        strategy = cls(ledger, sampler, policies_for(plan, ledger), lender)
        strategy.begin([candidate.key for candidate in kept], plan.cells)
        return strategy

    def begin(self, keys: Sequence[str], cells: Sequence[Candidate] = ()) -> None:
        """Queue what stored configs still need, together with a grid's new `cells`."""
        new = self._sampler.propose() if self._sampler and cells else ()
        self._take_on(new, [cell.key for cell in cells] or keys)

    def has_next(self) -> bool:
        while not self._has_waiting():
            self._enqueue(run for policy in self._policies for run in policy.follow_up())
            if self._has_waiting():
                break
            if not (proposed := self._sampler.propose() if self._sampler else ()):
                return False
            self._take_on(proposed, [candidate.key for candidate in proposed])
        return True

    def pop(self) -> RunId:
        """Call it only when `has_next`."""
        return self._queue.popleft()

    def put_back(self, run: RunId) -> None:
        self._queue.appendleft(run)

    def runs_left(self) -> int | None:
        """Those not yet handed out, if that is known."""
        configs = self._sampler.configs_left() if self._sampler else 0
        return None if configs is None else len(self._queue) + configs * len(self.ledger.seeds)

    def pause_step(self, run: RunId) -> int | None:
        steps = (policy.pause_step(run) for policy in self._policies)
        return min((step for step in steps if step is not None), default=None)

    @property
    def watches_curves(self) -> bool:
        return any(policy.watches_curves for policy in self._policies)

    def is_stopped(self, run: RunRecord, points: Sequence[Point]) -> bool:
        """Show a run's new points to the policies, and say whether its config is given up."""
        for policy in self._policies:
            step, config = policy.stop_step(run, points), self.ledger.configs[run.key]
            if step is not None and config.stopped_at is None:
                log.info(
                    "%s stops config %d at step %d", type(policy).__name__, config.number, step
                )
                self.ledger.save_config(replace(config, stopped_at=step))
        return self.ledger.configs[run.key].stopped_at is not None

    def ended(self, key: str) -> None:
        """A run of this config has ended or paused."""
        if self._sampler:
            self._sampler.observe(key)

    def closing_note(self) -> str:
        return self._sampler.closing_note() if self._sampler else ""

    def _take_on(self, new: Iterable[Candidate], keys: Sequence[str]) -> None:
        with self.ledger.store.transaction():
            for candidate in new:
                if candidate.key not in self.ledger.configs:
                    self._numbered += 1
                    self.ledger.add_config(candidate, self._numbered)
                    log.debug("config %d: %s", self._numbered, candidate.point.values)
            self._enqueue(run for policy in self._policies for run in policy.runs_for(keys))
        for key in keys:
            self.ended(key)  # its runs may all be stored or borrowed

    def _enqueue(self, runs: Iterable[RunId]) -> None:
        self._queue.extend(run for run in runs if self._is_needed(run) and not self._borrow(run))

    def _has_waiting(self) -> bool:
        while self._queue and not self._is_needed(self._queue[0]):
            self._queue.popleft()
        return bool(self._queue)

    def _is_needed(self, run: RunId) -> bool:
        key, seed = run
        stored = self.ledger.runs[key].get(seed)
        if self.ledger.configs[key].stopped_at is not None:
            return False
        if stored and stored.status == "paused":
            limit = self.pause_step(run)
            return limit is None or limit > stored.step
        return stored is None or stored.status not in (*OVER, "running")

    def _borrow(self, run: RunId) -> bool:
        key, seed = run
        if self._lender is None or seed in self.ledger.runs[key]:
            return False
        if copy := self._lender.borrow(key, seed, self.purpose):
            self.ledger.save_run(copy)
            self.borrowed[str(copy.reused_from), copy.day] += 1
        return copy is not None
