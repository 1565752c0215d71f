"""Tuning for each config: trials on seeds of their own, and then the winner on the sweep's."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from gensweep.data.errors import InputError, prefix_errors
from gensweep.search.definition import space as spaces
from gensweep.search.definition.candidate import Candidate, Role
from gensweep.search.definition.groups import Group, group_id
from gensweep.search.definition.parameter_checks import AddedSpace
from gensweep.search.definition.ranges import to_range
from gensweep.search.definition.samplers import GRID
from gensweep.search.definition.stored_spec import StoredSpec
from gensweep.search.questions.answer import Answer
from gensweep.search.questions.designing import (
    check_budget_covers_a_config,
    design_groups,
    maximum_of,
    objective_of,
)
from gensweep.search.questions.history import History
from gensweep.search.questions.optuna_study import StudySettings, TaskStudy
from gensweep.search.questions.question import Design, Question, RunRequest, Tasks, on_seeds
from gensweep.search.questions.tune.settings import TuneSettings
from gensweep.search.questions.tune.trials import (
    Tuning,
    allowed_trials,
    is_wider,
    lies_in,
    tuning_seeds,
    tuning_warnings,
    tunings,
)
from gensweep.search.store.records import ConfigRecord

if TYPE_CHECKING:
    from gensweep.analysis.report.report_data import QuestionReport

_DEFAULT_OBJECTIVE = "id/accuracy"  # choosing on it keeps `ood` clean
_PURPOSE = "tuning"


class Tune(Question[TuneSettings]):
    """Gives every config the same number of trials, and then names the best of them its winner.

    The first half are spread evenly, and are the same for every config. Each later one comes from
    a Gaussian process, and waits for those before it, so timing gives no config an advantage.
    A widened range gets as many trials again, and those that are spread lie in its new part.
    """

    name = key = "tune"
    description = (
        "Parameters that are searched anew for each config, so that each is compared at its best."
    )
    Settings = TuneSettings
    refuses: ClassVar = {
        "configs": "every config of the space is tuned; give `tune.configs`",
        "early_stopping": "a fair comparison trains every config to its end",
    }
    purposes = ("sweep", _PURPOSE)

    def added_space(self) -> AddedSpace:
        return AddedSpace("tune.space", self.settings.space)

    def recall(self, earlier: StoredSpec) -> None:
        """Remember each narrower space that was searched before."""
        searched = [*(earlier.memory or ()), earlier.settings["space"]]
        self.memory = [space for space in searched if is_wider(self.settings, space)] or None

    @property
    def _allowed(self) -> int:
        return allowed_trials(self.settings, self.memory)

    def check(self, tasks: Tasks) -> Design:
        spec, tune = self.spec, self.settings
        if spec.sampler not in (None, GRID):
            raise InputError(f"sampler: `tune` lists its space as a grid. Remove {spec.sampler}.")
        design = design_groups(self.key, tasks, list(tune.space))
        design.objective = objective_of(spec, tasks)
        objective = tune.objective or maximum_of(_DEFAULT_OBJECTIVE, tasks) or design.objective
        with prefix_errors("tune.objective: "):
            if len(objective) != 1:
                raise InputError("name the one metric that picks the winner, as in {loss: min}.")
            ((metric, way),) = objective.items()
            for task in tasks.values():
                task.check_metric_goal(metric)
        self.settings = tune.model_copy(update={"objective": objective})
        check_budget_covers_a_config(spec)
        trials, seeds = self._allowed * tune.seeds, len(spec.seeds)
        design.configs, design.runs = len(design.groups), len(design.groups) * (trials + seeds)
        if design.runs < (spec.budget.runs or math.inf):
            each = f"{trials} tuning runs + {seeds} seeds"
            design.size = f"{design.configs} configs × ({each}) = {design.runs} runs"
        design.aims = [f"Tuned for each config: {', '.join(tune.space)}, to {way} {metric}"]
        self._groups = {group.id: group for group in design.groups}
        return design

    def required_metrics(self, history: History, purpose: str) -> list[str]:
        return list(self.settings.objective) if purpose == _PURPOSE else history.goals.names

    def role_of(self, stored: ConfigRecord, candidate: Candidate) -> Role | None:
        # A config from before the sweep was tuned is no trial.
        return None if stored.role == "config" else stored.role

    def resume(self, history: History, stored: Sequence[Candidate]) -> Sequence[RunRequest]:
        self._spread = min(10, (self.settings.configs + 1) // 2)
        self._candidates: dict[str, dict[str, Candidate]] = defaultdict(dict)  # by group and key
        for candidate in stored:
            name = group_id(candidate.task, candidate.point.values, self.settings.space)
            self._candidates[name][candidate.key] = candidate
        self._exhausted: set[str] = set()
        self._has_news = True
        # With more trials allowed, an old winner must stand down before it gets further seeds.
        searches = tunings(history, self.settings).items()
        changed = {c.key: c for pair in searches for c in self._changes_of_role(history, *pair)}
        others = [replace(c, role=history.configs[c.key].role) for c in stored]
        return self._runs_of(
            history, [*changed.values(), *(c for c in others if c.key not in changed)]
        )

    def next_runs(self, history: History) -> Sequence[RunRequest]:
        searches = tunings(history, self.settings) if self._has_news else {}
        for name, tuning in sorted(searches.items(), key=lambda pair: len(pair[1].trials)):
            if trial := self._next_trial(self._groups[name], tuning):
                return on_seeds(trial, tuning_seeds(history, self.settings), _PURPOSE)
            if changed := self._changes_of_role(history, name, tuning):
                return self._runs_of(history, changed)
        self._has_news = False
        return ()

    def run_ended(self, history: History, key: str) -> None:
        self._has_news = True

    def runs_left(self, history: History) -> int:
        left = 0
        for name, tuning in tunings(history, self.settings).items():
            if name not in self._exhausted:
                left += (self._allowed - len(tuning.trials)) * self.settings.seeds
            has_winner = any(trial.config.role == "winner" for trial in tuning.trials)
            if not has_winner and (tuning.best or not self._is_over(name, tuning)):
                left += len(history.seeds)
        return left

    def answer(self, history: History) -> Answer:
        tune, searches = self.settings, tunings(history, self.settings).values()
        trials = [trial for tuning in searches for trial in tuning.trials]
        allowed = allowed_trials(tune, history.spec.memory)
        sentence = (
            f"Tuned {', '.join(tune.space)} on {next(iter(tune.objective))}: "
            f"{sum(trial.is_over for trial in trials)} of {allowed * len(searches)} trials "
            "are over. Their seeds count in no mean."
        )
        runs = [(run, {"chosen": t.config.role == "winner"}) for t in trials for run in t.runs]
        return Answer(
            [sentence],
            list(tuning_warnings(history, tune)),
            run_tables={self.name: runs},
            has_failed=any(
                tuning.trials and tuning.best is None and all(t.is_over for t in tuning.trials)
                for tuning in searches
            ),
        )

    def report(self, history: History, task: str) -> "QuestionReport":
        tune, seeds = self.settings, self.settings.seeds
        ranges = (f"{name} ({to_range(written, None)})" for name, written in tune.space.items())
        return replace(
            super().report(history, task),
            chosen=dict.fromkeys(tune.space, "tuned"),
            method=f"Each config was tuned for its own {' and '.join(ranges)}: the best of up to "
            f"{allowed_trials(tune, history.spec.memory)} trials by {next(iter(tune.objective))}. "
            "The first were spread evenly, and a Gaussian process chose the rest. Each ran on "
            f"{seeds} other seed{'s' if seeds > 1 else ''}, and counts in no mean.",
            warnings=list(tuning_warnings(history, tune, task)),
        )

    def _runs_of(self, history: History, configs: Sequence[Candidate]) -> list[RunRequest]:
        """Return requests that record these configs' roles, and the runs that each role needs."""
        searches = tunings(history, self.settings).values()
        trials = {trial.config.key for tuning in searches for trial in tuning.trials}
        seeds = tuning_seeds(history, self.settings)
        return [
            *(RunRequest(config, None) for config in configs),
            *(RunRequest(c.key, s, _PURPOSE) for c in configs if c.key in trials for s in seeds),
            *on_seeds([c.key for c in configs if c.role == "winner"], history.seeds),
        ]

    def _is_over(self, name: str, tuning: Tuning) -> bool:
        is_full = len(tuning.trials) >= self._allowed or name in self._exhausted
        return is_full and all(trial.is_over for trial in tuning.trials)

    def _is_new(self, values: Mapping[str, Any]) -> bool:
        """Return whether a setting lies outside every space that was searched before."""
        tuned = {name: values[name] for name in self.settings.space if name in values}
        return not any(lies_in(space, tuned) for space in self.memory or ())

    def _next_trial(self, group: Group, tuning: Tuning) -> list[Candidate]:
        made, seed = len(tuning.trials), self.spec.sampler_seed
        spreads = sum(self._is_new(trial.config.picked) for trial in tuning.trials) < self._spread
        must_wait = not spreads and not all(trial.is_over for trial in tuning.trials)
        if made >= self._allowed or group.id in self._exhausted or must_wait:
            return []
        adaptive = StudySettings("gp", (seed + made) % 2**32, startup=1)
        study = TaskStudy(group.task, StudySettings("qmc", seed) if spreads else adaptive, group)
        for trial in tuning.trials:
            study.remember(self._candidates[group.id][trial.config.key])
            if not spreads:
                study.tell(trial.config.key, None if trial.cost is None else [trial.cost], {})
        known = {trial.config.key for trial in tuning.trials}
        candidate = (study.propose(known, self._is_new) if spreads else None) or study.propose(
            known
        )
        if candidate is None:
            self._exhausted.add(group.id)
            return []
        self._candidates[group.id][candidate.key] = candidate
        return [replace(candidate, role="trial")]

    def _changes_of_role(self, history: History, name: str, tuning: Tuning) -> list[Candidate]:
        is_full = len(tuning.trials) >= self._allowed
        if not is_full and name not in self._exhausted and self._is_space_used_up(name, tuning):
            self._exhausted.add(name)
        best = tuning.best if self._is_over(name, tuning) else None
        changes = []
        for key, candidate in self._candidates[name].items():
            role: Role = "winner" if best and key == best.config.key else "trial"
            if history.configs[key].role != role:
                changes.append(replace(candidate, role=role))
        return changes

    def _is_space_used_up(self, name: str, tuning: Tuning) -> bool:
        ranges = self._groups[name].task.ranges()
        sizes = (spaces.size(ranges[searched]) or math.inf for searched in self.settings.space)
        return len(tuning.trials) >= math.prod(sizes)
