"""A threshold: each run goes to the value of the parameter at which it should teach most."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from gensweep.analysis.claims import Claim
from gensweep.analysis.conditions import Constraint
from gensweep.data.errors import InputError
from gensweep.search.definition.candidate import Candidate
from gensweep.search.definition.groups import group_id
from gensweep.search.definition.ranges import Choice
from gensweep.search.definition.samplers import GRID
from gensweep.search.definition.spec import SharedKeys
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.questions.answer import Answer, Finding
from gensweep.search.questions.design import Design, Tasks
from gensweep.search.questions.designing import design_groups, design_search
from gensweep.search.questions.history import History
from gensweep.search.questions.question import Question, RunRequest, on_seeds
from gensweep.search.questions.threshold.claims import check_estimates, judge_estimate
from gensweep.search.questions.threshold.estimates import (
    COLUMNS,
    ThresholdRuns,
    advice_on_the_kind,
    threshold_runs,
)
from gensweep.search.questions.threshold.picking import Picker
from gensweep.search.questions.threshold.scaling import Scaling, scalings
from gensweep.search.questions.threshold.settings import ThresholdSettings, check_threshold
from gensweep.search.store.records import RunRecord

if TYPE_CHECKING:
    from gensweep.analysis.report.report_data import QuestionReport
    from gensweep.analysis.verdicts import Judgement

_ONLY_IN_A_GRID = {
    "objective": "a threshold has its own condition, and no objective",
    "constraints": "a threshold has its own condition, and no constraints",
    "baseline": "a threshold's configs are not compared with each other",
}


class Threshold(Question[ThresholdSettings]):
    """Gives each run to the unsettled threshold that has had the fewest.

    Each run of a threshold has a seed of its own, so that the runs are independent. The thresholds
    of one sweep count through the same seeds, since a seed can cost a rendering.

    With `scales_with`, one law picks the runs of all sizes. With `seeds`, it picks no runs, and
    fits its thresholds to a grid.
    """

    name = key = "threshold"
    description = "Asks how much of a parameter is enough."
    Settings = ThresholdSettings
    answers_from_any_runs = True
    refuses: ClassVar = {
        "across": "there is a threshold for each setting of the other parameters anyway",
        "configs": "a threshold is limited by `budget.runs`",
        "early_stopping": "a run that is stopped early neither succeeds nor fails",
    }
    finding_columns: Sequence[str] = tuple(
        f"threshold/{name}" for name in ("estimate", "low", "high", "runs")
    )

    def __init__(self, spec: SharedKeys, settings: ThresholdSettings) -> None:
        super().__init__(spec, settings)
        self._is_grid = spec.sampler == GRID or spec.is_set("seeds")
        self.seeds_vary = not self._is_grid
        if settings.scales_with:
            self.finding_columns = (*self.finding_columns, "scaling/exponent")
        self.estimates = ["threshold", *(["exponent"] if settings.scales_with else [])]

    @classmethod
    def shared_keys(cls, keys: Mapping[str, Any], settings: Any) -> Mapping[str, Any]:
        has_no_end = not (keys.get("budget") or settings.within)
        return (
            {**keys, "sampler": keys.get("sampler") or GRID}
            if keys.get("seeds") and has_no_end
            else keys
        )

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
        if self.spec.sampler not in (None, GRID):
            raise InputError(
                "sampler: it cannot go with `threshold`, which picks its runs. Remove it."
            )
        for task in tasks.values():
            check_threshold(asked, task)
        derivation = self.spec.derive.get(asked.rule.name)
        if asked.reaches and derivation and derivation.first:
            raise InputError(
                f"threshold.reaches: {asked.rule.name} has no mean where a run never gets there. "
                "Write `success` instead."
            )
        design = design_groups(self.key, tasks, [asked.parameter])
        if self._is_grid:
            design = replace(self._grid(tasks), groups=design.groups)
        else:
            self._check_search()
            ends_when_settled = asked.within and not self.spec.budget.runs
            design.size = "until each is settled" if ends_when_settled else ""
        check_estimates(self.spec.claims, asked, design.groups)
        design.aims = [
            f"{len(design.groups)} threshold(s) of {asked.parameter}: where {asked.aim()}"
        ]
        if asked.scales_with:
            design.aims.append(f"Scaling: the threshold as a power of {asked.scales_with}")
        self._picker, self._cells = Picker(asked, design.groups), design.cells
        return design

    def _grid(self, tasks: Tasks) -> Design:
        for task in tasks.values():
            allowed = task.ranges()[self.settings.parameter]
            if not (isinstance(allowed, Choice) or allowed.step):
                raise InputError(
                    "seeds: it cannot go with `threshold` over a range, where each run gets a "
                    f"fresh seed. Remove it, or list the values of {self.settings.parameter}."
                )
        design = design_search(self.spec, tasks, GRID)
        design.size = (
            f"{design.configs} configs × {len(self.spec.seeds)} seeds = {design.runs} runs"
        )
        return design

    def _check_search(self) -> None:
        if not (self.spec.is_limited or self.settings.within):
            raise InputError(
                "budget: a `threshold` needs one, as in {runs: 36}, or a `within`; or `seeds`, to "
                "be fitted to a grid."
            )
        for key, reason in _ONLY_IN_A_GRID.items():
            if self.spec.is_set(key):
                raise InputError(
                    f"{key}: it cannot go with `threshold`, since {reason}. Remove one."
                )
        if not all(claim.estimate for claim in self.spec.claims):
            raise InputError(
                "claims: a threshold's runs share no seeds, so claim only its estimate, as in "
                "{estimate: threshold, below: 100}."
            )

    def counts(self, history: History, run: RunRecord) -> bool:
        return super().counts(history, run) if self._is_grid else run.purpose == "sweep"

    def required_metrics(self, history: History, purpose: str) -> list[str]:
        return list(dict.fromkeys([self.settings.rule.name, *history.goals.names]))

    def conditions(self) -> Sequence[Constraint]:
        return [self.settings.rule]

    def named_parameters(self) -> list[str]:
        return list(filter(None, [self.settings.parameter, self.settings.scales_with]))

    def resume(self, history: History, stored: Sequence[Candidate]) -> Sequence[RunRequest]:
        self._is_done = self._is_grid
        begun = [RunRequest(run.key, run.seed) for run in history.counted_runs()]
        return on_seeds(self._cells, history.seeds) or begun

    def next_runs(self, history: History) -> Sequence[RunRequest]:
        runs = [] if self._is_done else self._picker.pick(history)
        self._is_done = not runs
        return runs

    def run_ended(self, history: History, key: str) -> None:
        self._is_done = self._is_grid

    def runs_left(self, history: History) -> int | None:
        return 0 if self._is_done else None

    def _fitted(self, history: History) -> tuple[list[ThresholdRuns], list[Scaling]]:
        groups = list(threshold_runs(history, self.settings).values())
        laws = scalings(groups, self.settings.scales_with)
        for scaling in laws:
            scaling.lend_law()
        return groups, laws

    def answer(self, history: History) -> Answer:
        asked, (groups, laws) = self.settings, self._fitted(history)
        with_task = len(history.spec.tasks) > 1
        sentences = [
            ": ".join(filter(None, (law.name(with_task=with_task), law.in_words()))) for law in laws
        ]
        sentences.append(f"Where {asked.aim()}:")
        for group in groups:
            name, found = group.name(with_task=with_task), group.in_words()
            verb = "lies" if group.is_bracketed else "="
            parts = name and f"{name}:", found and f"{asked.parameter} {verb} {found}", group.note()
            sentences.append(f"  {' '.join(filter(None, parts))}")
        sentences += filter(None, [advice_on_the_kind(groups)])
        rows = [group.row() for group in groups]
        names = dict.fromkeys(name for row in rows for name in row if name not in COLUMNS)
        tables = {self.name: [{"task": row["task"], **names, **row} for row in rows]}
        return Answer(
            sentences,
            tables=tables | ({"scaling": [law.row() for law in laws]} if laws else {}),
            along=None if self._is_grid else asked.parameter,
            findings=[
                *(self._finding(group) for group in groups if group.trials),
                *(_law_finding(law) for law in laws if law.runs),
            ],
        )

    def judge(self, history: History, task: str, claims: Sequence[Claim]) -> list["Judgement"]:
        groups, laws = self._fitted(history)
        usual = iter(
            super().judge(history, task, [claim for claim in claims if not claim.estimate])
        )
        return [
            judge_estimate(claim, task, groups, laws) if claim.estimate else next(usual)
            for claim in claims
        ]

    def report(self, history: History, task: str) -> "QuestionReport":
        from gensweep.search.questions.threshold.report import chapter  # slow to import

        groups, laws = self._fitted(history)
        own = [group for group in groups if group.task == task]
        return chapter(
            own, [law for law in laws if law.groups[0].task == task], is_grid=self._is_grid
        )

    def _finding(self, group: ThresholdRuns) -> Finding:
        values = zip(self.finding_columns, (*group.values(), len(group.trials)), strict=False)
        settings = self.settings
        asked = {
            "parameter": settings.parameter,
            settings.kind: settings.reaches or settings.success,
        }
        return Finding(
            group.id,
            f"threshold {group.name(with_task=False)}".strip(),
            {"task": group.task, **group.others, **{f"threshold.{n}": v for n, v in asked.items()}},
            {column: float(value) for column, value in values if value is not None},
            {"status": group.found.status, "note": group.note()},
            [run for _, run in group.runs],
        )


def _law_finding(scaling: Scaling) -> Finding:
    row, first = scaling.row(), scaling.groups[0]
    return Finding(
        f"scaling {group_id(first.task, scaling.others, ())}",
        f"scaling with {scaling.size} {scaling.name(with_task=False)}".strip(),
        {"task": first.task, **scaling.others, "threshold.scales_with": scaling.size},
        {f"scaling/{n}": row[n] for n in ("exponent", "low", "high") if row[n] is not None},
        {"status": scaling.status, "note": scaling.in_words()},
        [run for group in scaling.groups for _, run in group.runs],
    )
