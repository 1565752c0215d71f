"""The samplers that Optuna has: `random`, `qmc`, `tpe` and `gp`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from gensweep.search.definition.plan import Plan
from gensweep.search.definition.sections import MAX_CONFIGS
from gensweep.search.definition.task_plan import Candidate
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import FAILURES
from gensweep.search.strategy.optuna_study import StudySettings, TaskStudy
from gensweep.search.strategy.sampler import Sampler


class OptunaSearch(Sampler):
    """Proposes one new config at a time, so that it learns early. The tasks take turns."""

    def __init__(self, plan: Plan, ledger: Ledger, kept: Sequence[Candidate]) -> None:
        super().__init__(plan, ledger, kept)
        self._studies = {
            label: TaskStudy(task, StudySettings.of(plan)) for label, task in plan.tasks.items()
        }
        self._open = list(plan.tasks)  # the tasks whose spaces may hold more configs
        self._counts = Counter(candidate.task for candidate in kept)
        for candidate in kept:
            self._studies[candidate.task].remember(candidate)

    def propose(self) -> Sequence[Candidate]:
        while self._open and self._counts.total() < (self.plan.spec.configs or MAX_CONFIGS):
            task = min(self._open, key=lambda label: self._counts[label])
            if candidate := self._studies[task].propose(self.ledger.configs):
                self._counts[task] += 1
                return [candidate]
            self._open.remove(task)
        return []

    def observe(self, key: str) -> None:
        summary, goals = self.ledger.summary(key), self.ledger.goals
        if summary.status == "incomplete":
            return
        study = self._studies[summary.config.task]
        failures = [run for run in self.ledger.runs[key].values() if run.status in FAILURES]
        if failures and all(run.out_of_memory for run in failures):
            study.withdraw(key)
        elif summary.status == "finished":
            study.tell(key, goals.costs(summary), goals.shortfalls(summary))
        elif summary.status == "paused":  # what it has reached stands for it, until it goes on
            so_far = replace(
                summary, finished=[self.ledger.runs[key][s] for s in self.ledger.seeds]
            )
            study.tell(key, goals.costs(so_far), goals.shortfalls(so_far))
        else:
            study.tell(key, None, {})

    def configs_left(self) -> int | None:
        if not self._open:
            return 0
        planned = self.plan.planned_configs
        return None if planned is None else max(0, planned - self._counts.total())

    def closing_note(self) -> str:
        return "" if self._open else "The space holds no more configs."
