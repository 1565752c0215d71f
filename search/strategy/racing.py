"""Racing: the policy that gives further seeds to the configs that could still be best."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from gensweep.search.definition.plan import Plan
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.race import judge
from gensweep.search.store.records import OVER
from gensweep.search.strategy.policy import Policy, RunId

_FIRST_RUNS = 15  # go to the sampler, so that there is something to race
_TURNS = 4  # then one run in so many goes to the race
_FINAL_SHARE = 0.15  # and so does this part of `budget.runs`, at its end
_IN_THE_RUNNING = 0.01  # the chance of being best below which a config gets no more seeds


class Racing(Policy):
    """A config gets one seed when it is proposed, and another each time that it is proposed again.

    Between the sampler's turns, and once it has no more, the likeliest winners get theirs.
    """

    def __init__(self, plan: Plan, ledger: Ledger) -> None:
        self._ledger, self._budget = ledger, plan.spec.budget.runs
        self._has_news = True

    def runs_for(self, keys: Sequence[str]) -> Iterable[RunId]:
        return [(key, seed) for key in keys for seed in unused_seeds(self._ledger, key)[:1]]

    def resume(self, keys: Sequence[str]) -> Iterable[RunId]:
        unstarted = self.runs_for([key for key in keys if not self._ledger.runs[key]])
        return [*((run.key, run.seed) for run in self._ledger.counted_runs()), *unstarted]

    def observe(self, key: str) -> None:
        self._has_news = True

    def follow_up(self) -> Iterable[RunId]:
        made = len(self._ledger.counted_runs())
        is_final = self._budget is not None and made >= (1 - _FINAL_SHARE) * self._budget
        return self.last_resort() if is_final or (made >= _FIRST_RUNS and not made % _TURNS) else ()

    def last_resort(self) -> Iterable[RunId]:
        if self._has_news and len(self._ledger.counted_runs()) < (self._budget or math.inf):
            runs = Counter(
                self._ledger.configs[run.key].task for run in self._ledger.counted_runs()
            )
            for task in sorted(runs, key=lambda label: runs[label]):
                if key := self._contender(task):
                    return self.runs_for([key])
        self._has_news = False
        return ()

    def _contender(self, task: str) -> str | None:
        """The config whose next seed could change the recommendation most."""
        ledger, goals = self._ledger, self._ledger.goals
        scored = [s for s in ledger.summaries() if s.config.task == task and s.status == "finished"]
        if not scored:
            return None
        judged, belief = judge(goals, scored)
        feasible = [place for place, summary in enumerate(judged) if goals.feasible(summary)]
        if not feasible:
            return None
        worth = {}
        for place, chance in zip(
            feasible, belief.among(feasible).chances_of_being_best(), strict=True
        ):
            key = judged[place].config.key
            runs = ledger.runs[key].values()
            if chance >= _IN_THE_RUNNING and unused_seeds(ledger, key):
                in_flight = sum(run.status not in OVER for run in runs)
                worth[key] = chance / len(runs) / (1 + in_flight)
        return max(worth, key=lambda key: worth[key], default=None)


def unused_seeds(ledger: Ledger, key: str) -> list[int]:
    """None if a run has failed, which no further seed can make good."""
    runs = ledger.runs[key]
    if any(ledger.problem(run) for seed, run in runs.items() if seed in ledger.seeds):
        return []
    return [seed for seed in ledger.seeds if seed not in runs]
