"""Tuning for each config: the sampler of trials and winners, and the policy of their seeds."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from gensweep.search.definition import space as spaces
from gensweep.search.definition.groups import Group, group_id
from gensweep.search.definition.plan import Plan
from gensweep.search.definition.task_plan import Candidate, Role
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import Purpose
from gensweep.search.store.tuning import Tuning, tuning_seeds, tunings
from gensweep.search.strategy.optuna_study import StudySettings, TaskStudy
from gensweep.search.strategy.policy import Policy, RunId
from gensweep.search.strategy.sampler import Sampler


class TuningSearch(Sampler):
    """Gives every config the same number of trials, and then names the best of them its winner.

    The first half are spread evenly, and are the same for every config. Each later one comes from
    a Gaussian process, and waits for those before it, so timing gives no config an advantage.
    """

    def __init__(self, plan: Plan, ledger: Ledger, kept: Sequence[Candidate]) -> None:
        super().__init__(plan, ledger, kept)
        assert plan.spec.tune
        self._allowed = plan.spec.tune.configs
        self._spread = min(10, (self._allowed + 1) // 2)
        self._groups = {group.id: group for group in plan.groups}
        self._candidates: dict[str, dict[str, Candidate]] = defaultdict(dict)  # by group and key
        for candidate in kept:
            name = group_id(candidate.task, candidate.point.values, plan.searched)
            self._candidates[name][candidate.key] = candidate
        self._exhausted: set[str] = set()
        self._has_news = True

    def opening(self) -> Sequence[Candidate]:
        """With more trials allowed, an old winner must stand down before it gets further seeds."""
        return [c for pair in tunings(self.ledger).items() for c in self._changes_of_role(*pair)]

    def propose(self) -> Sequence[Candidate]:
        if self._has_news:
            by_need = sorted(tunings(self.ledger).items(), key=lambda pair: len(pair[1].trials))
            for name, tuning in by_need:
                if found := self._next_trial(self._groups[name], tuning):
                    return found
                if found := self._changes_of_role(name, tuning):
                    return found
        self._has_news = False
        return []

    def observe(self, key: str) -> None:
        self._has_news = True

    def configs_left(self) -> int | None:
        return None if self.runs_left() else 0

    def runs_left(self) -> int:
        left, each_trial = 0, len(tuning_seeds(self.ledger))
        for name, tuning in tunings(self.ledger).items():
            if name not in self._exhausted:
                left += (self._allowed - len(tuning.trials)) * each_trial
            has_winner = any(trial.config.role == "winner" for trial in tuning.trials)
            if not has_winner and (tuning.best or not self._is_over(name, tuning)):
                left += len(self.ledger.seeds)
        return left

    def _is_over(self, name: str, tuning: Tuning) -> bool:
        is_full = len(tuning.trials) >= self._allowed or name in self._exhausted
        return is_full and all(trial.is_over for trial in tuning.trials)

    def _next_trial(self, group: Group, tuning: Tuning) -> list[Candidate]:
        made = len(tuning.trials)
        must_wait = made >= self._spread and not all(trial.is_over for trial in tuning.trials)
        if made >= self._allowed or group.id in self._exhausted or must_wait:
            return []
        seed = self.plan.spec.sampler_seed
        if made < self._spread:
            study = TaskStudy(group.task, StudySettings("qmc", seed), group)
        else:
            study = TaskStudy(
                group.task, StudySettings("gp", (seed + made) % 2**32, startup=1), group
            )
        for trial in tuning.trials:
            study.remember(self._candidates[group.id][trial.config.key])
            if made >= self._spread:
                study.tell(trial.config.key, None if trial.cost is None else [trial.cost], {})
        candidate = study.propose({trial.config.key for trial in tuning.trials})
        if candidate is None:
            self._exhausted.add(group.id)
            return []
        self._candidates[group.id][candidate.key] = candidate
        return [replace(candidate, role="trial")]

    def _changes_of_role(self, name: str, tuning: Tuning) -> list[Candidate]:
        is_full = len(tuning.trials) >= self._allowed
        if not is_full and name not in self._exhausted and self._is_space_used_up(name, tuning):
            self._exhausted.add(name)
        best = tuning.best if self._is_over(name, tuning) else None
        changes = []
        for key, candidate in self._candidates[name].items():
            role: Role = "winner" if best and key == best.config.key else "trial"
            if self.ledger.configs[key].role != role:
                changes.append(replace(candidate, role=role))
        return changes

    def _is_space_used_up(self, name: str, tuning: Tuning) -> bool:
        ranges = self._groups[name].task.ranges()
        sizes = (spaces.size(ranges[searched]) or math.inf for searched in self.plan.searched)
        return len(tuning.trials) >= math.prod(sizes)


class TuningSeeds(Policy):
    """Trials train on seeds of their own, and only winners on the sweep's."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._tuning_seeds = ledger, tuning_seeds(ledger)

    def runs_for(self, keys: Sequence[str]) -> Iterable[RunId]:
        trials = {t.config.key for tuning in tunings(self._ledger).values() for t in tuning.trials}
        winners = [key for key in keys if self._ledger.configs[key].role == "winner"]
        yield from ((key, seed) for key in keys if key in trials for seed in self._tuning_seeds)
        yield from ((key, seed) for seed in self._ledger.seeds for key in winners)

    def purpose(self, run: RunId) -> Purpose | None:
        return "tuning" if run[1] in self._tuning_seeds else None
