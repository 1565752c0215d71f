"""A threshold: each run goes to the value of the parameter at which it should teach most."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from gensweep.analysis.conditions import Constraint
from gensweep.analysis.thresholds import PLACES
from gensweep.data.errors import InputError
from gensweep.search.definition.groups import Group, group_id
from gensweep.search.definition.spec import SharedKeys
from gensweep.search.definition.task_plan import Candidate, ImpossibleError, TaskPlan
from gensweep.search.questions.answer import Answer, Finding
from gensweep.search.questions.designing import design_groups
from gensweep.search.questions.history import History
from gensweep.search.questions.question import Design, Question, RunRequest, Tasks
from gensweep.search.questions.threshold.estimates import COLUMNS, ThresholdRuns, threshold_runs
from gensweep.search.questions.threshold.settings import ThresholdSettings, check_threshold
from gensweep.search.store.records import RunRecord

if TYPE_CHECKING:
    from gensweep.analysis.report.report_data import QuestionReport

_CRASH_REACH = 0.06  # how far around a run that gave no result others are expected to give none
_MOST_RUNS = 1000  # for one threshold, should its `within` be out of reach


class Threshold(Question[ThresholdSettings]):
    """Gives each run to the unsettled threshold that has had the fewest.

    Each run of a threshold has a seed of its own, so that the runs are independent. The thresholds
    of one sweep count through the same seeds, since a seed can cost a rendering.
    """

    name = key = "threshold"
    description = "Asks how much of a parameter is enough."
    Settings = ThresholdSettings
    refuses: ClassVar = {
        "objective": "a threshold has its `success` and no objective",
        "constraints": "a threshold has its `success` and no constraints",
        "sampler": "a threshold chooses its own runs",
        "configs": "a threshold is limited by `budget.runs`",
        "seeds": "each run of a threshold gets a fresh seed; give `budget.runs`",
        "claims": "claims compare configs on shared seeds, which a threshold's runs do not have",
        "baseline": "a threshold's configs are not compared with each other",
        "early_stopping": "a run that is stopped early neither succeeds nor fails",
    }
    seeds_vary = True
    finding_columns = tuple(f"threshold/{name}" for name in ("estimate", "low", "high", "runs"))

    @classmethod
    def advice(cls, spec: SharedKeys, task: TaskPlan) -> Iterator[str]:
        for name in spec.objective if spec.constraints else ():
            if name in task.ranges():
                yield (
                    f"objective {name} is a parameter, so the best config is the one that passed "
                    "by the most luck, and its value is biased. To learn how much is enough, use "
                    f'`threshold: {{parameter: {name}, success: "{spec.constraints[0]}"}}`.'
                )

    def check(self, tasks: Tasks) -> Design:
        asked = self.settings
        if not (self.spec.is_limited or asked.within):
            raise InputError("budget: a `threshold` needs one, as in {runs: 36}, or a `within`.")
        for task in tasks.values():
            check_threshold(asked, task)
        design = design_groups(self.key, tasks, [asked.parameter])
        if asked.within and not self.spec.budget.runs:
            design.size = "until each is settled"
        design.aims = [
            f"{len(design.groups)} threshold(s) of {asked.parameter}: where {asked.share:.0%} of "
            f"seeds reach {asked.rule}"
        ]
        self._groups = {group.id: group for group in design.groups}
        return design

    def counts(self, history: History, run: RunRecord) -> bool:
        return run.purpose == "sweep"

    def required_metrics(self, history: History, purpose: str) -> list[str]:
        return [self.settings.rule.name]

    def conditions(self) -> Sequence[Constraint]:
        return [self.settings.rule]

    def resume(self, history: History, stored: Sequence[Candidate]) -> Sequence[RunRequest]:
        self._levels: dict[str, dict[float, Candidate]] = {}
        self._is_done = False
        return [RunRequest(run.key, run.seed) for run in history.counted_runs()]

    def next_runs(self, history: History) -> Sequence[RunRequest]:
        groups = {} if self._is_done else threshold_runs(history, self.settings)
        for name, so_far in sorted(groups.items(), key=lambda pair: len(pair[1].runs)):
            if so_far.wants_runs and len(so_far.runs) < _MOST_RUNS:
                candidate = self._most_telling(self._groups[name], so_far)
                return [RunRequest(candidate, self._fresh_seed(history, name))]
        self._is_done = True
        return ()

    def run_ended(self, history: History, key: str) -> None:
        self._is_done = False

    def runs_left(self, history: History) -> int | None:
        return 0 if self._is_done else None

    def answer(self, history: History) -> Answer:
        asked, groups = self.settings, threshold_runs(history, self.settings)
        sentences = [f"Where {asked.share:.0%} of seeds reach {asked.success}:"]
        for group in groups.values():
            name, found = group.name(with_task=len(history.spec.tasks) > 1), group.in_words()
            parts = name and f"{name}:", found and f"{asked.parameter} = {found}", group.note()
            sentences.append(f"  {' '.join(filter(None, parts))}")
        rows = [group.row() for group in groups.values()]
        names = dict.fromkeys(name for row in rows for name in row if name not in COLUMNS)
        return Answer(
            sentences,
            tables={self.name: [{"task": row["task"], **names, **row} for row in rows]},
            findings=[self._finding(name, group) for name, group in groups.items() if group.trials],
        )

    def report(self, history: History, task: str) -> "QuestionReport":
        from gensweep.search.questions.threshold.report import chapter  # slow to import

        groups = threshold_runs(history, self.settings).values()
        return chapter([group for group in groups if group.task == task])

    def _finding(self, name: str, group: ThresholdRuns) -> Finding:
        values = zip(self.finding_columns, (*group.values(), len(group.trials)), strict=True)
        asked = {"parameter": self.settings.parameter, "success": self.settings.success}
        return Finding(
            name,
            f"threshold {group.name(with_task=False)}".strip(),
            {"task": group.task, **group.others, **{f"threshold.{n}": v for n, v in asked.items()}},
            {column: float(value) for column, value in values if value is not None},
            {"status": group.found.status, "note": group.note()},
            [run for _, run in group.runs],
        )

    def _fresh_seed(self, history: History, group: str) -> int:
        used = {
            seed
            for key, config in history.configs.items()
            if group_id(config.task, config.picked, [self.settings.parameter]) == group
            for seed in history.runs[key]
        }
        return next(seed for seed in count() if seed not in used)

    def _most_telling(self, group: Group, so_far: ThresholdRuns) -> Candidate:
        if group.id not in self._levels:
            self._levels[group.id] = _possible_levels(group, so_far)
        places, candidates = zip(*self._levels[group.id].items(), strict=True)
        gains = so_far.posterior.gains(places, so_far.pending)
        answered = [place for place, _ in so_far.trials]
        chance_of_answer = (0.5 + _near(places, answered)) / (
            0.5 + _near(places, answered) + 4 * _near(places, so_far.lost) ** 2
        )
        chosen: Candidate = candidates[int(np.argmax(gains * chance_of_answer))]
        return chosen


def _possible_levels(group: Group, so_far: ThresholdRuns) -> dict[float, Candidate]:
    levels = {}
    for value in so_far.axis.levels(PLACES):
        with suppress(ImpossibleError):
            point = group.walk(lambda *_, value=value: value)
            levels[so_far.axis.place(value)] = group.task.candidate(point)
    if not levels:
        raise InputError(
            f"threshold.parameter: {group.task.label} refuses every value of "
            f"{so_far.settings.parameter} that was tried. Give the range a step, or list values."
        )
    return levels


def _near(places: Sequence[float], others: Sequence[float]) -> np.ndarray:
    """Return about how many of `others` lie around each place."""
    gaps = np.subtract.outer(places, np.array(others, float))
    nearby: np.ndarray = np.exp(-((gaps / _CRASH_REACH) ** 2)).sum(axis=1)
    return nearby
