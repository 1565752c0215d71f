"""Answering claims from runs."""

from collections.abc import Iterable

import pandas as pd

from gensweep.analysis import statistics
from gensweep.analysis.claims import FITTED, Claim
from gensweep.analysis.conditions import parse_constraint
from gensweep.analysis.intervals import Estimate, undefined
from gensweep.analysis.runs import Runs
from gensweep.analysis.text import format_params

_COLUMNS = ["claim", "test", "published", *Estimate._fields, "verdict"]


def answer_claims(runs: Runs, claims: Iterable[Claim]) -> pd.DataFrame:
    rows = []
    for claim in claims:
        found, test = _measure(runs, claim), _spell(claim)
        verdict: str = claim.verdict(found.low, found.high)
        if unmet := _unmet_conditions(runs, claim):
            found, verdict = found._replace(reason=unmet), "not tested"
        rows.append([claim.says or test, test, claim.published, *found, verdict])
    return pd.DataFrame(rows, columns=_COLUMNS)


def _unmet_conditions(runs: Runs, claim: Claim) -> str:
    sides = [claim.of, claim.minus] if claim.of and claim.minus else [{}]
    if not claim.requires or not {*claim.where, *sides[0]} <= {*runs.table}:
        return ""
    table, reasons = pd.concat(runs.where(claim.where).where(s).table for s in sides), []
    for text in claim.requires:
        rule = parse_constraint(f"{FITTED} >= 1" if text == FITTED else text)
        values = table.reindex(columns=[rule.name])[rule.name].astype(float)
        if failing := sum(not rule.holds(value) for value in values):
            what = "did not fit their training data" if text == FITTED else f"miss {rule}"
            reasons.append(f"{failing} of {len(table)} runs {what}")
    return "; ".join(reasons)


def _measure(runs: Runs, claim: Claim) -> Estimate:
    names = (claim.metric, claim.against, claim.along, claim.holding)
    for name in (*names, *claim.where, *(claim.of or ())):
        if name is not None and (name not in runs.table or runs.table[name].isna().all()):
            return undefined(f"no finished run has {name}")
    runs = runs.where(claim.where)
    if runs.table.empty:
        return undefined(f"no finished run has {format_params(claim.where)}")
    if claim.of and claim.minus:
        return statistics.difference(runs, claim.metric, claim.of, claim.minus)
    if claim.along:
        if claim.along not in runs.parameters:
            return undefined(f"{claim.along} is no varied parameter")
        return statistics.trend(runs, claim.metric, claim.along)
    if claim.against:
        method = claim.method or "pearson"
        return statistics.correlation(runs, claim.metric, claim.against, method, claim.holding)
    return statistics.mean(runs, claim.metric)


def _spell(claim: Claim) -> str:
    quantity = f"mean {claim.metric}"
    if claim.of and claim.minus:
        quantity = (
            f"{claim.metric}, ({format_params(claim.of)}) minus ({format_params(claim.minus)})"
        )
    elif claim.along:
        quantity = f"rise of {claim.metric} along {claim.along}"
    elif claim.against:
        quantity = f"{(claim.method or 'pearson').title()} r of {claim.metric} and {claim.against}"
        if claim.holding:
            quantity += f", {claim.holding} held fixed"
    if claim.where:
        quantity += f", where {format_params(claim.where)}"
    bounds = {"above": claim.above, "below": claim.below}
    claimed = " and ".join(f"{word} {at:g}" for word, at in bounds.items() if at is not None)
    return f"{quantity}: {claimed}"
