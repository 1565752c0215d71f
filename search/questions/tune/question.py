"""Tuning for each config: trials on seeds of their own, and then the winner on the sweep's."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from gensweep.analysis.text import format_params
from gensweep.data.errors import InputError, prefix_errors
from gensweep.search.definition import space as spaces
from gensweep.search.definition.candidate import Candidate, Role
from gensweep.search.definition.groups import Group, group_id
from gensweep.search.definition.own_keys import named_settings_in, tuned_by
from gensweep.search.definition.parameter_checks import AddedSpace
from gensweep.search.definition.ranges import to_range
from gensweep.search.definition.samplers import GRID
from gensweep.search.definition.stored_spec import StoredSpec
from gensweep.search.questions.answer import Answer
from gensweep.search.questions.design import Design, Tasks
from gensweep.search.questions.designing import (
    check_budget_covers_a_config,
    design_groups,
    maximum_of,
    objective_of,
)
from gensweep.search.questions.history import History
from gensweep.search.questions.optuna_study import StudySettings, TaskStudy
from gensweep.search.questions.question import Question, RunRequest, on_seeds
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
        "runs_from": "every config must be tuned alike, on seeds of its own",
        "early_stopping": "a fair comparison trains every config to its end",
    }
    purposes = ("sweep", _PURPOSE)

    @classmethod
    def settings_in(cls, keys: Mapping[str, Any]) -> Any:
        tasks = keys.get("tasks")
        sections = [keys, *(tasks.values() if isinstance(tasks, Mapping) else ())]
        own: dict[str, dict[str, Any]] = {}
        for section in sections:
            space = section.get("space") if isinstance(section, Mapping) else None
            for axis, settings in named_settings_in(space).items():
                for name, setting in settings.items():
                    if tuned_by(setting):
                        _refuse_further_keys(f"space.{axis}.{name}.tune", setting["tune"])
                        own.setdefault(axis, {})[str(name)] = tuned_by(setting)
        given = keys.get(cls.key) or {}
        if own and isinstance(given, Mapping):
            keys = {cls.key: {**given, "by_setting": own}}
        return super().settings_in(keys)

    @classmethod
    def shared_keys(cls, keys: Mapping[str, Any], settings: Any) -> Mapping[str, Any]:
        return {**keys, cls.key: settings}

    def added_space(self) -> AddedSpace:
        return AddedSpace("tune.space", self.settings.space, self.settings.by_setting)

    def recall(self, earlier: StoredSpec) -> None:
        """Remember each narrower space that was searched before."""
        searched = [*(earlier.memory or ()), TuneSettings(**earlier.settings).whole_space]
        self.memory = [space for space in searched if is_wider(self.settings, space)] or None

    @property
    def _allowed(self) -> int:
        return allowed_trials(self.settings, self.memory)

    def check(self, tasks: Tasks) -> Design:
        spec, tune = self.spec, self.settings
        if spec.sampler not in (None, GRID):
            raise InputError(f"sampler: `tune` lists its space as a grid. Remove {spec.sampler}.")
        design = design_groups(self.key, tasks, tune.names)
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
        design.aims = [f"Tuned for each config: {', '.join(tune.names)}, to {way} {metric}"]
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
            name = group_id(candidate.task, candidate.point.values, self.settings.names)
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
            f"Tuned {', '.join(tune.names)} on {next(iter(tune.objective))}: "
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
        return replace(
            super().report(history, task),
            chosen=dict.fromkeys(tune.names, "tuned"),
            method=f"{_what_was_tuned(history, tune, task)}: the best of up to "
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
        tuned = self.settings.qualified(values)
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
        ranges = self._groups[name].walk(lambda _, allowed: spaces.nth(allowed, 0)).ranges
        known = self._groups[name].task.ranges() | ranges
        searched = self.settings.space_for(tuning.others)
        sizes = (spaces.size(known[own]) or math.inf for own in searched if own in known)
        return len(tuning.trials) >= math.prod(sizes)


def _refuse_further_keys(key: str, tune: Mapping[str, Any]) -> None:
    for name in tune.keys() - {"space"} if isinstance(tune.get("space"), Mapping) else ():
        raise InputError(
            f"{key}.{name}: a fair comparison tunes every setting alike, so a setting has only its "
            f"own `space`. Move {name} to the sweep's `tune`."
        )


def _what_was_tuned(history: History, tune: TuneSettings, task: str) -> str:
    """Return which parameters were searched, over which ranges, and for which configs."""
    deciding = {*tune.by_setting, *(n for own in tune.whole_space.values() for n in own["when"])}
    by_space = defaultdict[str, dict[str, None]](dict)
    for values in (values for label, values in history.spec.groups if label == task):
        ranges = (f"{n} ({to_range(own, None)})" for n, own in tune.space_for(values).items())
        who = format_params({name: value for name, value in values.items() if name in deciding})
        by_space[" and ".join(ranges) or "nothing"][who] = None
    if len(by_space) == 1:
        return f"Each config was tuned for its own {next(iter(by_space))}"
    parts = (f"with {' or '.join(who)} for {what}" for what, who in by_space.items())
    return f"Each config was tuned by itself ({'; '.join(parts)})"
