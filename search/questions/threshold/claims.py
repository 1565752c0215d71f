"""Claims about a threshold or an exponent."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from gensweep.analysis.claims import Claim
from gensweep.analysis.intervals import Estimate
from gensweep.data.errors import InputError
from gensweep.search.definition.groups import Group, group_id
from gensweep.search.questions.threshold.estimates import ThresholdRuns
from gensweep.search.questions.threshold.scaling import Scaling
from gensweep.search.questions.threshold.settings import ThresholdSettings

if TYPE_CHECKING:
    from gensweep.analysis.verdicts import Judgement


def _is_meant(claim: Claim, others: Mapping[str, Any]) -> bool:
    return claim.where.items() <= others.items()


def check_estimates(
    claims: Sequence[Claim], asked: ThresholdSettings, groups: Sequence[Group]
) -> None:
    """Raise InputError unless each claim about an estimate picks just one in each task."""
    for place, claim in enumerate(claims):
        free = [asked.scales_with or ""] if claim.estimate == "exponent" else []
        tasks = {group.task.label for group in groups if claim.task in (None, group.task.label)}
        for task in tasks if claim.estimate == "threshold" or any(free) else ():
            own = [
                {n: v for n, v in g.values.items() if n not in free}
                for g in groups
                if g.task.label == task
            ]
            meant = {group_id(task, others, ()) for others in own if _is_meant(claim, others)}
            if len(meant) != 1:
                raise InputError(
                    f"claims.{place}: its `where` picks {len(meant)} values of the "
                    f"{claim.estimate}. Make it pick one, as in `where: {own[0]}`."
                )


def judge_estimate(
    claim: Claim, task: str, groups: Sequence[ThresholdRuns], laws: Sequence[Scaling]
) -> "Judgement":
    from gensweep.analysis.verdicts import Judgement  # slow to import

    if claim.estimate == "exponent":
        law = next(s for s in laws if s.groups[0].task == task and _is_meant(claim, s.others))
        values, runs, figure = law.exponent(), law.runs, f"threshold-{law.size}"
        doubt, caveat = (law.in_words(), "") if values[0] is None else ("", law.caveat())
    else:
        group = next(g for g in groups if g.task == task and _is_meant(claim, g.others))
        values, runs, figure, caveat = group.values(), group.evidence, "thresholds", ""
        doubt = "" if group.is_settled and group.found.status == "found" else group.note()
    estimate, low, high = (math.nan if value is None else value for value in values)
    verdict = "inconclusive" if doubt else claim.verdict(low, high)
    reason = f"It rests on {runs} runs."
    if verdict == "inconclusive":
        reason = f"It rests on {runs} runs, which are too few to tell."
    found = Estimate(estimate, low, high, runs)
    judged = Judgement(claim, found, verdict, doubt or reason, "Bayesian 95% intervals")
    return replace(judged, figure=figure).with_remark(caveat)
