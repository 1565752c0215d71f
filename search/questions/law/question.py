"""A law of a loss. It picks no runs, and is fitted to those that the sweep makes or brings in."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from gensweep.analysis.claims import Claim
from gensweep.analysis.intervals import Estimate
from gensweep.data.errors import InputError
from gensweep.search.questions.answer import Answer, Finding
from gensweep.search.questions.design import Design, Tasks
from gensweep.search.questions.history import History
from gensweep.search.questions.law.estimates import LawRuns, law_runs
from gensweep.search.questions.law.settings import LawSettings, check_parameters, planned_points
from gensweep.search.questions.side_question import SideQuestion

if TYPE_CHECKING:
    from gensweep.analysis.report.report_data import QuestionReport
    from gensweep.analysis.verdicts import Judgement


class Law(SideQuestion[LawSettings]):
    """Fits floor + Σ scale × value^−exponent for each setting of the other parameters."""

    key = "law"
    description = "Asks how a loss falls with one or two parameters, and predicts it beyond them."
    Settings = LawSettings
    refuses: ClassVar = {
        "across": "there is a law for each setting of the other parameters anyway",
        "early_stopping": "it would stop the small runs that a law rests on",
    }

    @property
    def metrics(self) -> list[str]:
        return [self.settings.metric]

    @property
    def parameters(self) -> list[str]:
        return self.settings.of

    @property
    def estimates(self) -> list[str]:
        return self.settings.terms

    def check(self, tasks: Tasks, design: Design) -> list[str]:
        asked, count = self.settings, 0
        for task in tasks.values():
            check_parameters(asked, task, self.chosen)
            laws = planned_points(asked, task, design, self.chosen)
            count += len(laws)
            for place, claim in enumerate(self.spec.claims):
                meant = sum(claim.where.items() <= others.items() for others in laws)
                is_its = claim.estimate in asked.terms and claim.task in (None, task.label)
                if is_its and meant != 1:
                    raise InputError(
                        f"claims.{place}: its `where` picks {meant} laws. Make it pick one, as in "
                        f"`where: {laws[0]}`."
                    )
        powers = " + ".join(f"scale × {name}^−exponent" for name in asked.of)
        return [f"{count} law(s): {asked.metric} = floor + {powers}"]

    def _laws(self, history: History, task: str | None = None) -> Sequence[LawRuns]:
        every = law_runs(history, self.settings, self.chosen)
        return [group for group in every if task in (None, group.task)]

    def answer(self, history: History) -> Answer:
        groups, sentences = self._laws(history), []
        for group in groups:
            sentences.append(": ".join(filter(None, (group.name, group.headline()))))
            sentences += [f"  {line}" for line in group.details()]
        return Answer(
            sentences,
            tables={
                self.key: [row for group in groups for row in group.term_rows()],
                "law_predictions": [row for group in groups for row in group.prediction_rows()],
            },
            findings=[self._finding(group) for group in groups if group.law],
        )

    def _finding(self, group: LawRuns) -> Finding:
        metrics = {
            f"{self.key}/{term}{ending}": value
            for term, found in group.terms().items()
            for ending, value in zip(("", "_low", "_high"), found, strict=True)
            if not math.isnan(value)
        }
        asked = {"law.metric": self.settings.metric, "law.of": ", ".join(self.settings.of)}
        return Finding(
            group.id,
            f"law {group.name}".strip(),
            {"task": group.task, **group.others, **asked},
            metrics,
            {"status": group.status, "note": group.headline()},
            group.runs,
            side_question=self.key,
        )

    def judge(self, history: History, task: str, claim: Claim) -> "Judgement":
        from gensweep.analysis.verdicts import Judgement  # slow to import

        meant = (g for g in self._laws(history, task) if claim.where.items() <= g.others.items())
        group = next(meant, LawRuns(self.settings, history, task, {}))
        found = Estimate(*group.terms()[claim.estimate or ""], len(group.runs))
        verdict = claim.verdict(found.low, math.inf if math.isnan(found.high) else found.high)
        reason = f"It rests on {found.n} runs."
        if group.status != "fits":
            verdict, reason = "inconclusive", group.headline()
        elif verdict == "inconclusive":
            reason = f"It rests on {found.n} runs, which are too few to tell."
        interval = "95% profile-likelihood intervals"
        return Judgement(claim, found, verdict, reason, interval, figure=self.key)

    def report(self, history: History, task: str) -> "QuestionReport":
        from gensweep.search.questions.law.report import chapter  # slow to import

        return chapter(self._laws(history, task))
