"""Adding seeds to the configs behind a claim, until the claim is settled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

from gensweep.analysis.claims import Claim
from gensweep.data.errors import InputError
from gensweep.search.definition.candidate import Candidate
from gensweep.search.definition.samplers import GRID
from gensweep.search.questions.answer import Answer
from gensweep.search.questions.design import Design, Tasks
from gensweep.search.questions.designing import design_search
from gensweep.search.questions.history import History
from gensweep.search.questions.question import Question, RunRequest, on_seeds
from gensweep.search.questions.run_tables import configs_behind, grouped_runs, judge_claim
from gensweep.search.questions.settled.settings import SettledSettings
from gensweep.search.store.records import FAILURES, OVER

if TYPE_CHECKING:
    from gensweep.analysis.report.report_data import QuestionReport
    from gensweep.analysis.verdicts import Judgement


@dataclass
class _Test:
    """One claim about one task, and how far it has been judged."""

    task: str
    claim: Claim
    keys: list[str]
    looks: list[int]
    """The looks that are still to come. A claim that is settled, or cannot be, has none."""
    judged: "Judgement | None" = None


class Settled(Question[SettledSettings]):
    """Judges each claim at a few fixed numbers of seeds, with intervals that allow for that.

    A look waits for all of its seeds and takes no others, so timing changes no verdict.
    """

    name = "settled"
    key = "seeds"
    Settings = SettledSettings
    refuses: ClassVar = {
        "configs": "seeds are added to the configs of a whole grid",
        "early_stopping": "a claim is judged on whole runs",
    }
    seeds_vary = True

    @classmethod
    def settings_in(cls, keys: Mapping[str, Any]) -> Any:
        return super().settings_in(keys) if isinstance(keys.get(cls.key), Mapping) else None

    @classmethod
    def shared_keys(cls, keys: Mapping[str, Any], settings: Any) -> Mapping[str, Any]:
        return {**keys, cls.key: settings.max}

    def check(self, tasks: Tasks) -> Design:
        if not self.spec.claims:
            raise InputError("seeds: `until: settled` needs `claims` to settle. Add at least one.")
        if self.spec.sampler not in (None, GRID):
            raise InputError(f"sampler: `until: settled` needs a grid. Remove {self.spec.sampler}.")
        design, looks = design_search(self.spec, tasks, GRID), self.settings.looks
        design.size = f"{design.configs} configs × {looks[0]} to {looks[-1]} seeds"
        design.aims = [f"Each claim is judged at {self._looks_text} seeds, until it is settled"]
        self._cells = design.cells
        return design

    def resume(self, history: History, stored: Sequence[Candidate]) -> Sequence[RunRequest]:
        self._tests: list[_Test] | None = None  # they need the configs, which this records
        return on_seeds(self._cells, history.seeds[: self.settings.looks[0]])

    def next_runs(self, history: History) -> Sequence[RunRequest]:
        wanted = {
            RunRequest(key, seed): None
            for test in self._open_tests(history)
            for key in test.keys
            for seed in history.seeds[: test.looks[0]]
        }
        return sorted(wanted, key=lambda request: request.seed or 0)

    def runs_left(self, history: History) -> int | None:
        return None if self._open_tests(history) else 0

    def judge(self, history: History, task: str, claims: Sequence[Claim]) -> list["Judgement"]:
        return [self._conclusion(history, self._test(history, task, claim)) for claim in claims]

    def answer(self, history: History) -> Answer:
        return Answer([self._method])

    def report(self, history: History, task: str) -> "QuestionReport":
        return replace(super().report(history, task), method=self._method)

    @property
    def _looks_text(self) -> str:
        return ", ".join(map(str, self.settings.looks))

    @property
    def _method(self) -> str:
        return (
            f"Each claim was judged at {self._looks_text} seeds, until it was settled. Its "
            "interval is wider than 95%, so that all those looks together err as rarely as one."
        )

    def _test(self, history: History, task: str, claim: Claim) -> _Test:
        # A correlation is over configs, so more seeds would hardly settle it.
        looks = self.settings.looks[: 1 if claim.against else None]
        return _Test(task, claim, configs_behind(history, task, claim), looks)

    def _open_tests(self, history: History) -> list[_Test]:
        if self._tests is None:
            self._tests = [
                self._test(history, task, claim)
                for task in history.spec.tasks
                for claim in self.spec.claims
                if claim.task in (None, task)
            ]
        for test in self._tests:
            self._advance(history, test)
        return [test for test in self._tests if test.looks]

    def _advance(self, history: History, test: _Test) -> None:
        """Take every look whose runs are over, until one settles the claim."""
        while test.looks:
            seeds = history.seeds[: test.looks[0]]
            runs = [history.runs[key].get(seed) for key in test.keys for seed in seeds]
            if not all(run and run.status in OVER for run in runs):
                return
            test.judged = judged = self._look(history, test, test.looks.pop(0))
            if judged.verdict != "inconclusive" or not judged.found.n:
                test.looks = []

    def _look(self, history: History, test: _Test, count: int) -> "Judgement":
        seeds = {*history.seeds[:count]}
        own = (run for key in test.keys for run in history.runs[key].values() if run.seed in seeds)
        runs = grouped_runs(history, test.task, own)
        return judge_claim(
            replace(runs, rule=replace(runs.rule, tail=self.settings.tail)), test.claim
        )

    def _conclusion(self, history: History, test: _Test) -> "Judgement":
        self._advance(history, test)
        if test.judged is None:
            early, first = self._look(history, test, test.looks[0]), test.looks[0]
            reason = f"It is first judged when each of its configs has {first} seeds."
            return replace(early, verdict="inconclusive", robust=False, reason=reason)
        judged, runs = test.judged, (r for key in test.keys for r in history.runs[key].values())
        later = {*history.seeds[judged.found.n :]} if judged.verdict != "inconclusive" else set()
        if failed := sum(run.status in FAILURES and run.seed in later for run in runs):
            return replace(judged, robust=False).with_remark(f"{failed} later run(s) failed.")
        if judged.verdict == "inconclusive" and judged.found.n == self.settings.max:
            return judged.with_remark("It has had the most seeds that `seeds.max` allows.")
        return judged
