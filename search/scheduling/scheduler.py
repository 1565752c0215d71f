"""The queue between a question, which asks for runs, and the dispatcher, which starts them."""

import logging
import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from gensweep.search.definition.candidate import Candidate
from gensweep.search.definition.settings import COST_SIGN, MAX_RUNS, EarlyStopping
from gensweep.search.questions.history import History
from gensweep.search.questions.question import Question, RunRequest
from gensweep.search.scheduling.halving import Halving
from gensweep.search.scheduling.ladders import Ladders
from gensweep.search.scheduling.median_rule import MedianRule
from gensweep.search.scheduling.pruner import Pruner, RunId
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import OVER, RunRecord
from gensweep.search.store.reuse import RunCache
from gensweep.trainables.metrics.curve import CurvePoint

log = logging.getLogger(__name__)

PRUNERS: Mapping[str, Callable[[History, EarlyStopping], Pruner]] = {
    "median": MedianRule,
    "halving": Halving,
}


class Scheduler:
    """Hands out the runs that are wanted, less those that are over or that can be reused.

    It writes new configs, reused runs and stopped configs to the ledger. It never trains.
    """

    def __init__(
        self,
        ledger: Ledger,
        history: History,
        cache: RunCache | None,
        question: Question[Any] | None = None,
    ) -> None:
        """Without a question it runs only what `take` is given, with no budget and no pruning."""
        self.ledger, self.history, self.question, self.cache = ledger, history, question, cache
        self.reused: Counter[tuple[str, str | None, str]] = Counter()
        """How many runs came from each sweep, by their stage and the day of their making."""
        self.newly_reused: list[RunRecord] = []
        """For whoever checks finished runs, who takes them from here."""
        early = history.spec.early_stopping if question else None
        self.pruner = PRUNERS[early.method](history, early) if early else Pruner()
        self._most_runs = history.spec.budget.runs if question else None
        self._was_refused = False
        self._on_target: set[str] = set()  # the configs with a run that reached `budget.target`
        for key in ledger.configs:
            self._check_target(key)
        self._granted = {
            (run.key, run.seed)
            for run in ledger.all_runs()
            if run.purpose in history.rules.purposes and not ledger.configs[run.key].dropped
        }
        self._queue: deque[RunId] = deque()
        self._purposes: dict[RunId, str] = {}
        self.ladders = Ladders(history.spec.continues)
        self._taken: set[RunId] = set()  # those that this start has queued
        self._held: dict[str, list[RunId]] = {}  # until a shorter run ends; by their ladder
        for config in ledger.configs.values():
            self.ladders.add(config)
        if cache and history.spec.continues:
            for config in cache.configs():
                self.ladders.add(config)
        self._numbered = max((config.number for config in ledger.configs.values()), default=0)

    @classmethod
    def resuming(
        cls,
        ledger: Ledger,
        question: Question[Any],
        stored: Sequence[Candidate],
        cache: RunCache | None,
    ) -> Self:
        """Return a scheduler that has caught up with what the ledger holds."""
        scheduler = cls(ledger, History(ledger, question), cache, question)
        scheduler.take(question.resume(scheduler.history, stored))
        return scheduler

    def has_next(self) -> bool:
        while not self.has_queued():
            if not (
                self._enqueue(self.pruner.promotions())
                or self._ask_question()
                or self._enqueue(self.pruner.last_promotions())
            ):
                return False
        return True

    def pop(self) -> RunId:
        """Return the next run. Call it only when `has_next`."""
        return self._queue.popleft()

    def put_back(self, run: RunId) -> None:
        self._queue.appendleft(run)

    def purpose_of(self, run: RunId) -> str:
        return self._purposes.get(run, "sweep")

    def take(self, requests: Sequence[RunRequest]) -> bool:
        """Record their configs, and queue or reuse their runs. Returns whether anything was new."""
        if not requests:
            return False
        with self.ledger.store.transaction():
            recorded = [self._record(r.config) for r in requests if not isinstance(r.config, str)]
            wanted = {(r.key, r.seed): r.purpose for r in requests if r.seed is not None}
            self._purposes |= wanted
            has_taken = self._enqueue(wanted)
        is_new = has_taken or any(recorded)
        for key in dict.fromkeys(request.key for request in requests):
            self.run_ended(key)  # its runs may all be stored already
        return is_new

    def runs_left(self) -> int | None:
        """Return how many runs have yet to be handed out, if that is known."""
        unasked = self.question.runs_left(self.history) if self.question else 0
        if self._most_runs is not None and (unasked is None or self.history.rules.seeds_vary):
            unasked = self._most_runs
        waiting = len(self._queue) + sum(map(len, self._held.values()))
        return None if unasked is None else waiting + min(unasked, self._room())

    def is_stopped(self, run: RunRecord, points: Sequence[CurvePoint]) -> bool:
        """Show a run's new points to the pruner, and return whether its config is given up."""
        step, config = self.pruner.stop_step(run, points), self.ledger.configs[run.key]
        if step is not None and config.stopped_at is None:
            log.info("the pruner stops config %d at step %d", config.number, step)
            self.ledger.save_config(replace(config, stopped_at=step))
        return self.ledger.configs[run.key].stopped_at is not None

    def run_ended(self, key: str) -> None:
        """Tell the pruner and the question that a run of this config has ended or paused."""
        self._release_longer_runs(key)
        self.pruner.run_ended(key)
        self._check_target(key)
        if self.question:
            self.question.run_ended(self.history, key)

    def closing_note(self) -> str:
        if (question := self.question) is None:
            return ""
        if self._on_target:
            return f"A run has reached the target of {self.history.spec.budget.target:g}."
        is_short = self._room() < question.smallest_request
        if self._was_refused or (is_short and question.runs_left(self.history) != 0):
            return f"The budget is spent (runs: {self._most_runs}). Raise it to go on."
        return question.closing_note()

    def _check_target(self, key: str) -> None:
        spec, config = self.history.spec, self.ledger.configs[key]
        if self.question and (target := spec.budget.target) is not None and not config.dropped:
            name, way = next(iter(spec.objective.items()))
            runs = (run for run in self.ledger.runs[key].values() if run.status == "finished")
            values = (run.metrics[name] for run in runs if name in run.metrics)
            if any(COST_SIGN[way] * (value - target) <= 0 for value in values):
                self._on_target.add(key)

    def _room(self) -> int:
        return max(0, (self._most_runs or MAX_RUNS) - len(self._granted))

    def _ask_question(self) -> bool:
        if (
            self.question is None
            or self._on_target
            or self._held  # the question could not know of those
            or self._room() < self.question.smallest_request
        ):
            return False
        return self.take(self.question.next_runs(self.history))

    def _record(self, candidate: Candidate) -> bool:
        """Store a config that is new, back in the space or in a new role. Returns whether it is."""
        if (known := self.ledger.configs.get(candidate.key)) is None:
            self._numbered += 1
            self.ledger.add_config(candidate, self._numbered)
            self.ladders.add(self.ledger.configs[candidate.key])
            log.debug("config %d: %s", self._numbered, candidate.point.values)
        elif known.dropped or known.role != candidate.role:
            picked, varied = candidate.point.values, list(candidate.point.params)
            self.ledger.save_config(
                replace(
                    known,
                    role=candidate.role,
                    dropped=False,
                    picked=picked,
                    varied=varied,
                    axes=candidate.axes,
                )
            )
        else:
            return False
        return True

    def _enqueue(self, runs: Iterable[RunId]) -> bool:
        """Queue or reuse those that are needed and in budget. Returns whether there was any."""
        taken = [run for run in runs if self._is_needed(run) and self._grant(run)]
        self._taken.update(taken)
        reused = {run for run in taken if self._reuse(run)}
        self._queue.extend(run for run in taken if run not in reused)
        for key in dict.fromkeys(run[0] for run in taken if run in reused):
            self.run_ended(key)
        return bool(taken)

    def _grant(self, run: RunId) -> bool:
        """Count a run against `budget.runs`, and return whether that allows it."""
        if run not in self._granted and len(self._granted) >= (self._most_runs or math.inf):
            self._was_refused = True
            return False
        self._granted.add(run)
        return True

    def has_queued(self) -> bool:
        """Return whether `pop` has a run, without asking the question or the pruner for more."""
        while self._queue:
            key, _ = run = self._queue[0]
            if not self._is_needed(run):
                self._queue.popleft()
                self._release_longer_runs(key)
            elif self._awaits_a_shorter_run(run):
                ladder = self.ladders.ladder_of(self.ledger.configs[key])
                self._held.setdefault(ladder, []).append(self._queue.popleft())
            else:
                return True
        return False

    def _awaits_a_shorter_run(self, run: RunId) -> bool:
        key, seed = run
        for _, other in self.ladders.below(self.ledger.configs[key]):
            if (other, seed) in self._taken:
                stored = self.ledger.runs[other].get(seed)
                if self._is_needed((other, seed)) or (stored and stored.status == "running"):
                    return True
        return False

    def _release_longer_runs(self, key: str) -> None:
        if self._held:
            held = self._held.pop(self.ladders.ladder_of(self.ledger.configs[key]), [])
            self._queue.extendleft(reversed(held))

    def is_given_up(self, run: RunId) -> bool:
        """Return whether the pruner has stopped its config, or another has reached the target."""
        key, seed = run
        is_beaten = bool(self._on_target) and key not in self._on_target
        if is_beaten and seed not in self.ledger.runs[key]:
            return True
        return self.ledger.configs[key].stopped_at is not None

    def _is_needed(self, run: RunId) -> bool:
        if self.is_given_up(run) or self.history.is_stood_in_for(*run):
            return False
        stored = self.ledger.runs[run[0]].get(run[1])
        if stored and stored.status == "paused":
            limit = self.pruner.pause_step(run)
            return limit is None or limit > self.pruner.reached(stored)
        return stored is None or stored.status not in (*OVER, "running")

    def _reuse(self, run: RunId) -> bool:
        (key, seed), ledger = run, self.ledger
        stored = ledger.runs[key].get(seed)
        has_begun = stored and (stored.status != "killed" or stored.step or stored.stages)
        loan = self.cache.find(ledger.configs[key], seed) if self.cache and not has_begun else None
        if not (self.cache and loan):
            return False
        with ledger.store.transaction():
            if not self.cache.is_still_there(loan):
                return False
            if stored:
                ledger.forget_run(stored)
            purpose = stored.purpose if stored else self.purpose_of(run)
            copy = ledger.save_run(replace(self.cache.accept(loan), purpose=purpose))
        self.newly_reused.append(copy)
        self.reused[str(copy.reused_from), None, copy.day] += 1
        return True
