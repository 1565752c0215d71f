"""Noticing a metric in per cent that the sweep holds against a share, such as 0.9."""

import re
from collections.abc import Iterable

from gensweep.analysis.claims import FITTED, Claim
from gensweep.analysis.conditions import Constraint, parse_constraint
from gensweep.search.questions.history import History
from gensweep.search.store.records import RunRecord

_SHARE = re.compile(
    r"(^|[^a-z])(acc|accuracy|err|error|f1|em|auc|iou|precision|recall|match|success|top-?\d+|pct"
    r"|percent|bleu|rate|score)([^a-z]|$)",
    re.IGNORECASE,
)


def why_in_other_units(history: History, run: RunRecord, rules: Iterable[Constraint]) -> str | None:
    """Return what is wrong and how to mend it, if one of this run's values shows that."""
    declared = history.metric_ranges(history.configs[run.key].task)
    for rule in rules:
        curve = rule.name
        if curve in history.spec.derive and not history.spec.derive[curve].first:
            curve = history.spec.derive[curve].curve
        value = run.metrics.get(rule.name, 0)
        is_suspect = 0 < rule.bound <= 1 and 1.5 < value <= 100 and _SHARE.search(curve)
        if is_suspect and rule.name not in declared:
            return (
                f"{rule.name} is {value:g}, and so seems to be in per cent, but it is held against "
                f"{rule.bound:g}. Write {100 * rule.bound:g} there. If you do mean {rule.bound:g}, "
                f"add `metric_ranges: {{{rule.name}: [0, 100]}}`, or null if it is no share."
            )
    return None


def bounds_of(claim: Claim) -> list[Constraint]:
    """Return the bounds that a claim holds single values or their mean against."""
    rules = [parse_constraint(text) for text in claim.requires if text != FITTED]
    for bound in (claim.above, claim.below) if claim.mean else ():
        if bound is not None:
            rules.append(Constraint(name=claim.metric, operator=">", bound=bound))
    return rules
