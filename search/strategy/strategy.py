"""A sampler and its policies, joined into one queue of runs."""

import logging
import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from gensweep.search.definition.plan import Plan
from gensweep.search.definition.sections import MAX_RUNS
from gensweep.search.definition.task_plan import Candidate
from gensweep.search.store.database import Point
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.lending import Lender
from gensweep.search.store.records import OVER, Purpose, RunRecord
from gensweep.search.strategy.all_seeds import AllSeeds
from gensweep.search.strategy.grid import Grid
from gensweep.search.strategy.halving import Halving
from gensweep.search.strategy.median_rule import MedianRule
from gensweep.search.strategy.optuna_search import OptunaSearch
from gensweep.search.strategy.policy import Policy, RunId
from gensweep.search.strategy.racing import Racing
from gensweep.search.strategy.racing_search import RacingSearch
from gensweep.search.strategy.sampler import Sampler
from gensweep.search.strategy.threshold_search import FreshSeeds, ThresholdSearch
from gensweep.search.strategy.tuning import TuningSearch, TuningSeeds

_Question = Callable[[Policy], Iterable[RunId]]

log = logging.getLogger(__name__)

SAMPLERS: Mapping[str, Callable[[Plan, Ledger, Sequence[Candidate]], Sampler]] = {
    "grid": Grid,
    "random": OptunaSearch,
    "qmc": OptunaSearch,
    "tpe": OptunaSearch,
    "gp": OptunaSearch,
    "threshold": ThresholdSearch,
    "tune": TuningSearch,
}
_STOPPERS = {"median": MedianRule, "halving": Halving}


def sampler_for(plan: Plan, ledger: Ledger, kept: Sequence[Candidate]) -> Sampler:
    chosen = SAMPLERS[plan.sampler]
    return (RacingSearch if plan.spec.racing and chosen is OptunaSearch else chosen)(
        plan, ledger, kept
    )


def policies_for(plan: Plan, ledger: Ledger) -> list[Policy]:
    spec = plan.spec
    if spec.threshold:
        return [FreshSeeds(plan, ledger)]
    if spec.tune:
        return [TuningSeeds(ledger)]
    if spec.racing:
        return [Racing(plan, ledger)]
    if spec.early_stopping:
        return [
            AllSeeds(spec.seeds),
            _STOPPERS[spec.early_stopping.method](ledger, spec.early_stopping),
        ]
    return [AllSeeds(spec.seeds)]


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
        most_runs: int | None = None,
    ) -> None:
        """With no sampler it runs only the configs given to `begin`."""
        self.ledger, self.purpose = ledger, purpose
        self.borrowed: Counter[tuple[str, str]] = Counter()
        """How many runs came from each sweep, by the day on which they were made."""
        self._sampler, self._policies, self._lender = sampler, policies, lender
        self._most_runs, self._was_refused = most_runs, False
        self._granted = {
            (run.key, run.seed)
            for run in ledger.all_runs()
            if run.purpose != "confirm" and not ledger.configs[run.key].dropped
        }
        self._queue: deque[RunId] = deque()
        self._numbered = max((config.number for config in ledger.configs.values()), default=0)

    @classmethod
    def of(
        cls, plan: Plan, ledger: Ledger, kept: Sequence[Candidate], lender: Lender | None
    ) -> "Strategy":
        """The one that a plan asks for, caught up with what the ledger holds."""
        sampler, policies = sampler_for(plan, ledger, kept), policies_for(plan, ledger)
        strategy = cls(ledger, sampler, policies, lender, most_runs=plan.spec.budget.runs)
        strategy.begin([candidate.key for candidate in kept])
        return strategy

    def begin(self, stored: Sequence[str]) -> None:
        """Queue what the stored configs with these keys still need, and the sampler's opening."""
        opening = self._sampler.opening() if self._sampler else ()
        keys = list(dict.fromkeys([*(candidate.key for candidate in opening), *stored]))
        self._take_on(opening, keys, lambda policy: policy.resume(keys))

    def has_next(self) -> bool:
        while not self._has_waiting():
            if self._ask_policies(lambda policy: policy.follow_up()):
                continue
            if self._sampler and self._has_room() and (proposed := self._sampler.propose()):
                self._take_proposal(proposed)
            elif not self._ask_policies(lambda policy: policy.last_resort()):
                return False
        return True

    def pop(self) -> RunId:
        """Call it only when `has_next`."""
        return self._queue.popleft()

    def put_back(self, run: RunId) -> None:
        self._queue.appendleft(run)

    def runs_left(self) -> int | None:
        """Those not yet handed out, if that is known."""
        unproposed = self._sampler.runs_left() if self._sampler else 0
        if self._most_runs is not None and (unproposed is None or self.ledger.seeds_vary):
            unproposed = self._most_runs
        if unproposed is None:
            return None
        room = max(0, (self._most_runs or MAX_RUNS) - len(self._granted))
        return len(self._queue) + min(unproposed, room)

    def purpose_of(self, run: RunId) -> Purpose:
        return next(filter(None, (policy.purpose(run) for policy in self._policies)), self.purpose)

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
        for listener in (*self._policies, self._sampler):
            if listener:
                listener.observe(key)

    def closing_note(self) -> str:
        wants_more = self._sampler is not None and self._sampler.runs_left() != 0
        if self._was_refused or (wants_more and not self._has_room()):
            return f"The budget is spent (runs: {self._most_runs}). Raise it to go on."
        return self._sampler.closing_note() if self._sampler else ""

    def _take_proposal(self, proposed: Sequence[Candidate]) -> None:
        keys = [candidate.key for candidate in proposed]
        self._take_on(proposed, keys, lambda policy: policy.runs_for(keys))

    def _take_on(self, new: Iterable[Candidate], keys: Sequence[str], ask: _Question) -> None:
        with self.ledger.store.transaction():
            for candidate in new:
                self._record(candidate)
            self._ask_policies(ask)
        for key in keys:
            self.ended(key)  # its runs may all be stored already

    def _record(self, candidate: Candidate) -> None:
        if (known := self.ledger.configs.get(candidate.key)) is None:
            self._numbered += 1
            self.ledger.add_config(candidate, self._numbered)
            log.debug("config %d: %s", self._numbered, candidate.point.values)
        elif known.dropped or known.role != candidate.role:
            point = candidate.point
            self.ledger.save_config(
                replace(
                    known,
                    role=candidate.role,
                    dropped=False,
                    picked=point.values,
                    varied=list(point.params),
                )
            )

    def _ask_policies(self, ask: _Question) -> bool:
        """Queue or borrow the runs that they name. Returns whether there was any such."""
        named = [run for policy in self._policies for run in ask(policy)]
        taken = [run for run in named if self._is_needed(run) and self._grant(run)]
        borrowed = {run for run in taken if self._borrow(run)}
        self._queue.extend(run for run in taken if run not in borrowed)
        for key in dict.fromkeys(run[0] for run in taken if run in borrowed):
            self.ended(key)
        return bool(taken)

    def _grant(self, run: RunId) -> bool:
        """Count a run against `budget.runs`, if that allows it."""
        if run not in self._granted and len(self._granted) >= (self._most_runs or math.inf):
            self._was_refused = True
            return False
        self._granted.add(run)
        return True

    def _has_room(self) -> bool:
        """For one more config. Half of one would have no score."""
        is_whole_by_seeds = not (self.ledger.seeds_vary or self.ledger.sweep.spec["tune"])
        needed = len(self.ledger.seeds) if is_whole_by_seeds else 1
        return len(self._granted) + needed <= (self._most_runs or math.inf)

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
        if not self._lender.borrow(key, seed):
            return False
        with self.ledger.store.transaction():  # again, or `rm` could take it meanwhile
            if copy := self._lender.borrow(key, seed, self.purpose_of(run)):
                self.ledger.save_run(copy)
                self.borrowed[str(copy.reused_from), copy.day] += 1
        return copy is not None
