"""The sampler for a race, which hears of every run and may propose a config again."""

from collections import Counter
from collections.abc import Sequence

from gensweep.search.definition.plan import Plan
from gensweep.search.definition.sections import MAX_CONFIGS
from gensweep.search.definition.task_plan import Candidate
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import OVER
from gensweep.search.store.scores import Summary
from gensweep.search.strategy.optuna_study import StudySettings, TaskStudy
from gensweep.search.strategy.racing import unused_seeds
from gensweep.search.strategy.sampler import Sampler


class RacingSearch(Sampler):
    """Each run is one trial of Optuna's, so its Gaussian process can tell noise from difference."""

    def __init__(self, plan: Plan, ledger: Ledger, kept: Sequence[Candidate]) -> None:
        super().__init__(plan, ledger, kept)
        settings = StudySettings.of(plan)
        self._studies = {label: TaskStudy(task, settings) for label, task in plan.tasks.items()}
        self._open = list(plan.tasks)  # the tasks whose spaces may hold more runs
        self._candidates = {candidate.key: candidate for candidate in kept}
        for candidate in kept:
            self._studies[candidate.task].remember(candidate)

    def propose(self) -> Sequence[Candidate]:
        ledger = self.ledger
        runs = Counter(ledger.configs[run.key].task for run in ledger.counted_runs())
        spent = {
            k for k in ledger.configs if k not in self._candidates or not unused_seeds(ledger, k)
        }
        while self._open and len(self._candidates) < (self.plan.spec.configs or MAX_CONFIGS):
            task = min(self._open, key=lambda label: runs[label])
            if candidate := self._studies[task].propose(spent):
                return [self._candidates.setdefault(candidate.key, candidate)]
            self._open.remove(task)
        return []

    def observe(self, key: str) -> None:
        ledger, goals = self.ledger, self.ledger.goals
        config = ledger.configs[key]
        study = self._studies[config.task]
        for seed, run in ledger.runs[key].items():
            if run.status not in OVER or seed not in ledger.seeds or run.out_of_memory:
                continue
            if ledger.problem(run):
                study.tell(key, None, {}, seed)
            else:
                alone = Summary(config, "finished", [run])
                study.tell(key, goals.costs(alone), goals.shortfalls(alone), seed)

    def configs_left(self) -> None:
        """It depends on which it proposes again."""
