"""Every config trains on the same seeds. The configs come from a grid, or from Optuna."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from gensweep.search.definition.candidate import Candidate, Role
from gensweep.search.definition.samplers import GRID
from gensweep.search.definition.settings import MAX_CONFIGS
from gensweep.search.questions.design import Design, Tasks
from gensweep.search.questions.designing import check_budget_covers_a_config, design_search
from gensweep.search.questions.history import History
from gensweep.search.questions.optuna_study import StudySettings, TaskStudy
from gensweep.search.questions.question import Question, RunRequest, on_seeds
from gensweep.search.store.records import FAILURES, ConfigRecord


class Compare(Question[None]):
    """A search proposes one config at a time, so that it learns early. The tasks take turns."""

    name = "compare"
    answers_from_any_runs = True

    def check(self, tasks: Tasks) -> Design:
        spec, seeds = self.spec, len(self.spec.seeds)
        design = design_search(spec, tasks, spec.sampler or ("tpe" if spec.is_limited else GRID))
        check_budget_covers_a_config(spec)
        if design.runs and design.runs < (spec.budget.runs or math.inf):
            design.size = f"{design.configs} configs × {seeds} seeds = {design.runs} runs"
            if (design.configs or 0) < (spec.configs or 0):
                design.size += f" (`configs` is {spec.configs}, but the space holds no more)"
        self._tasks, self._design, self.smallest_request = tasks, design, seeds
        return design

    def role_of(self, stored: ConfigRecord, candidate: Candidate) -> Role | None:
        return "config" if self._design.holds(candidate) else None

    def resume(self, history: History, stored: Sequence[Candidate]) -> Sequence[RunRequest]:
        self._studies: dict[str, TaskStudy] = {}
        self._counts = Counter(candidate.task for candidate in stored)
        if self._design.sampler != GRID:
            settings = StudySettings.of(history.spec, len(history.seeds))
            self._studies = {label: TaskStudy(t, settings) for label, t in self._tasks.items()}
            for candidate in stored:
                self._studies[candidate.task].remember(candidate)
        self._open = list(self._studies)  # the tasks whose spaces may hold more configs
        return on_seeds(self._design.cells or [c.key for c in stored], history.seeds)

    def next_runs(self, history: History) -> Sequence[RunRequest]:
        while self._open and self._counts.total() < (self.spec.configs or MAX_CONFIGS):
            task = min(self._open, key=lambda label: self._counts[label])
            if candidate := self._studies[task].propose(history.configs):
                self._counts[task] += 1
                return on_seeds([candidate], history.seeds)
            self._open.remove(task)
        return ()

    def run_ended(self, history: History, key: str) -> None:
        if not self._studies:
            return
        summary, goals = history.summary(key), history.goals
        if summary.status == "incomplete":
            return
        study = self._studies[summary.config.task]
        failures = [run for run in history.runs[key].values() if run.status in FAILURES]
        if failures and all(run.out_of_memory for run in failures):
            study.withdraw(key)
        elif summary.status == "finished":
            study.tell(key, goals.costs(summary), goals.shortfalls(summary))
        elif summary.status == "paused":  # what it has reached stands for it, until it goes on
            so_far = replace(summary, finished=[history.runs[key][s] for s in history.seeds])
            study.tell(key, goals.costs(so_far), goals.shortfalls(so_far))
        else:
            study.tell(key, None, {})

    def runs_left(self, history: History) -> int | None:
        if not self._open:
            return 0
        if self._design.configs is None:
            return None
        return max(0, self._design.configs - self._counts.total()) * len(history.seeds)

    def closing_note(self) -> str:
        return "The space holds no more configs." if self._studies and not self._open else ""
