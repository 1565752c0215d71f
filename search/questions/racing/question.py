"""Racing: further seeds go to the configs that could still be best."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from gensweep.data.errors import InputError
from gensweep.search.definition.candidate import Candidate, Role
from gensweep.search.definition.samplers import GRID, SAMPLERS
from gensweep.search.definition.settings import MAX_CONFIGS
from gensweep.search.questions.answer import Answer
from gensweep.search.questions.design import Design, Tasks
from gensweep.search.questions.designing import design_search, is_one_metric
from gensweep.search.questions.history import History
from gensweep.search.questions.optuna_study import StudySettings, TaskStudy
from gensweep.search.questions.question import Question, RunRequest, on_seeds
from gensweep.search.questions.scores import Summary
from gensweep.search.store.records import OVER, ConfigRecord

if TYPE_CHECKING:
    from gensweep.analysis.report.report_data import QuestionReport

_DEFAULT_SEEDS = 10
_FIRST_RUNS = 15  # go to the sampler, so that there is something to race
_TURNS = 4  # then one run in so many goes to the race
_FINAL_SHARE = 0.15  # and so does this part of `budget.runs`, at its end
_IN_THE_RUNNING = 0.01  # the chance of being best below which a config gets no more seeds


class Racing(Question[bool]):
    """A config gets one seed when it is proposed, and another each time that it is proposed again.

    Each run is one trial of Optuna's, so its Gaussian process can tell noise from difference.
    Between the sampler's turns, and once it has no more, the likeliest winners get their seeds.
    """

    name = key = "racing"
    description = (
        "With `true`, seeds go only to configs that could still be best. `seeds` is then the most "
        f"that a config gets, {_DEFAULT_SEEDS} if unset, and the sampler is `gp` if unset."
    )
    Settings = bool
    refuses: ClassVar = {
        "early_stopping": "a race learns from whole runs",
        "across": "a race ranks all configs against each other",
    }
    seeds_vary = True

    @classmethod
    def shared_keys(cls, keys: Mapping[str, Any], settings: Any) -> Mapping[str, Any]:
        return {**keys, "seeds": _DEFAULT_SEEDS} if keys.get("seeds") is None else keys

    def check(self, tasks: Tasks) -> Design:
        seeds = len(self.spec.seeds)
        if seeds < 2:
            raise InputError("seeds: `racing` needs at least 2 to give. Raise it, or leave it out.")
        design = design_search(self.spec, tasks, self.spec.sampler or "gp")
        if not is_one_metric(design.objective, tasks):
            raise InputError("racing: it needs one objective, which is a metric.")
        design.aims = [f"Racing: up to {seeds} seeds, for the configs that could still be best"]
        self._tasks, self._design = tasks, design
        return design

    def role_of(self, stored: ConfigRecord, candidate: Candidate) -> Role | None:
        return "config" if self._design.holds(candidate) else None

    def resume(self, history: History, stored: Sequence[Candidate]) -> Sequence[RunRequest]:
        self._candidates = {candidate.key: candidate for candidate in stored}
        self._studies: dict[str, TaskStudy] = {}
        if self._design.sampler != GRID:
            self._studies = {label: self._new_study(history, label) for label in self._tasks}
        self._open = list(self._studies)  # the tasks whose spaces may hold more runs
        self._has_news = True
        unstarted = [c for c in self._design.cells or stored if not history.runs[c.key]]
        begun = [RunRequest(run.key, run.seed) for run in history.counted_runs()]
        return [*begun, *on_seeds(unstarted, history.seeds[:1])]

    def next_runs(self, history: History) -> Sequence[RunRequest]:
        made, budget = len(history.counted_runs()), self.spec.budget.runs
        is_final = budget is not None and made >= (1 - _FINAL_SHARE) * budget
        if is_final or (made >= _FIRST_RUNS and not made % _TURNS):
            return self._for_a_contender(history) or self._from_the_sampler(history)
        return self._from_the_sampler(history) or self._for_a_contender(history)

    def run_ended(self, history: History, key: str) -> None:
        self._has_news = True
        if study := self._studies.get(history.configs[key].task):
            self._tell(history, study, key)

    def _new_study(self, history: History, task: str) -> TaskStudy:
        """Return a study that depends on nothing but the stored runs, as a kill leaves them."""
        settings = StudySettings.of(history.spec, 1)
        if self._is_adaptive:
            settings = replace(settings, seed=(settings.seed + len(history.counted_runs())) % 2**32)
        study = TaskStudy(self._tasks[task], settings)
        for config in history.configs_in_order():
            if config.task == task and config.key in self._candidates:
                study.remember(self._candidates[config.key])
                self._tell(history, study, config.key)
        return study

    @property
    def _is_adaptive(self) -> bool:
        return SAMPLERS[str(self._design.sampler)].is_adaptive

    def _tell(self, history: History, study: TaskStudy, key: str) -> None:
        config, goals = history.configs[key], history.goals
        for seed, run in sorted(history.runs[key].items()):
            if run.status not in OVER or not self.counts(history, run) or run.out_of_memory:
                continue
            if history.problem(run):
                study.tell(key, None, {}, seed)
            else:
                alone = Summary(config, "finished", [run])
                study.tell(key, goals.costs(alone), goals.shortfalls(alone), seed)

    def runs_left(self, history: History) -> int | None:
        return None if self._studies else 0

    def rank(self, history: History) -> dict[str, list[Summary]]:
        from gensweep.search.questions.racing.model import recommended  # slow to import

        scored = [summary for summary in history.summaries() if summary.status == "finished"]
        return {
            task: recommended(history.goals, [s for s in scored if s.config.task == task])
            for task in super().rank(history)
        }

    def answer(self, history: History) -> Answer:
        return Answer(
            [
                "The best config of a race is judged by all runs, its neighbours' too, so it need "
                "not have the highest mean."
            ]
        )

    def report(self, history: History, task: str) -> "QuestionReport":
        return replace(
            super().report(history, task),
            is_adaptive=True,
            remark="A race judges by all runs, so another config's higher mean may be luck.",
        )

    def _from_the_sampler(self, history: History) -> list[RunRequest]:
        runs = _runs_by_task(history)
        spent = {
            key
            for key in history.configs
            if not (self._is_adaptive and key in self._candidates and _unused_seeds(history, key))
        }
        while self._open and len(self._candidates) < (self.spec.configs or MAX_CONFIGS):
            task = min(self._open, key=lambda label: runs[label])
            # Beside runs in flight the study is kept, since it knows of them.
            if self._is_adaptive and all(run.status in OVER for run in history.counted_runs()):
                self._studies[task] = self._new_study(history, task)
            if candidate := self._studies[task].propose(spent):
                candidate = self._candidates.setdefault(candidate.key, candidate)
                return on_seeds([candidate], _unused_seeds(history, candidate.key)[:1])
            self._open.remove(task)
        return []

    def _for_a_contender(self, history: History) -> list[RunRequest]:
        runs = _runs_by_task(history) if self._has_news else Counter()
        for task in sorted(runs, key=lambda label: runs[label]):
            if key := self._contender(history, task):
                return on_seeds([key], _unused_seeds(history, key)[:1])
        self._has_news = False
        return []

    def _contender(self, history: History, task: str) -> str | None:
        """Return the config whose next seed could change the recommendation most."""
        from gensweep.search.questions.racing.model import fit_race_model  # slow to import

        goals = history.goals
        scored = [
            s for s in history.summaries() if s.config.task == task and s.status == "finished"
        ]
        if not scored:
            return None
        judged, belief = fit_race_model(goals, scored)
        feasible = [place for place, summary in enumerate(judged) if goals.feasible(summary)]
        if not feasible:
            return None
        worth = {}
        for place, chance in zip(
            feasible, belief.among(feasible).chances_of_being_best(), strict=True
        ):
            key = judged[place].config.key
            runs = history.runs[key].values()
            if chance >= _IN_THE_RUNNING and _unused_seeds(history, key):
                in_flight = sum(run.status not in OVER for run in runs)
                worth[key] = chance / len(runs) / (1 + in_flight)
        return max(worth, key=lambda key: worth[key], default=None)


def _unused_seeds(history: History, key: str) -> list[int]:
    """Return the seeds that this config has not run. There are none if any of its runs failed."""
    runs = history.runs[key]
    if any(history.problem(run) for seed, run in runs.items() if seed in history.seeds):
        return []
    return [seed for seed in history.seeds if seed not in runs]


def _runs_by_task(history: History) -> Counter[str]:
    return Counter(history.configs[run.key].task for run in history.counted_runs())
