"""Judging claims by runs, and saying why."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gensweep.analysis import statistics
from gensweep.analysis.censoring import opened
from gensweep.analysis.claims import FITTED, Claim
from gensweep.analysis.conditions import parse_constraint
from gensweep.analysis.intervals import (
    STUDENT,
    Estimate,
    IntervalRule,
    SeedValues,
    two_groups,
    undefined,
)
from gensweep.analysis.runs import Runs
from gensweep.analysis.statistics import NoEstimateError
from gensweep.analysis.text import format_params

_MOST_SEEDS = 1000
_MANY_SEEDS = 30
_NO_LARGER = "There is no difference larger than"
_SMALL = 0.2  # of a metric's range; a bound on a difference that is wider says nothing


@dataclass(frozen=True)
class Judgement:
    """A claim with its verdict."""

    claim: Claim
    found: Estimate
    verdict: str
    reason: str
    interval: str
    """What `low` and `high` are, in words."""
    robust: bool = False
    """Whether the cautious interval gives the same verdict."""
    edited: bool = False
    """Whether the claim was stated or changed after runs behind it had ended."""

    level: str = STUDENT.level

    def with_remark(self, sentence: str) -> "Judgement":
        return replace(self, reason=f"{self.reason} {sentence}".strip())

    def row(self) -> dict[str, Any]:
        claim, found, test = self.claim, self.found._asdict(), _spell(self.claim)
        row = {
            "says": claim.says or test,
            **{name: found.pop(name) for name in ("estimate", "low", "high", "n")},
            "verdict": self.verdict,
            "robust": self.robust,
            **found,
            "reason": self.reason,
            "interval": self.interval,
            "edited": self.edited,
            "test": test,
            "published": claim.published,
        }
        return {n: None if isinstance(v, float) and math.isnan(v) else v for n, v in row.items()}


def judge(runs: Runs, claim: Claim) -> Judgement:
    """Return the verdict of the runs' kind of interval."""
    try:
        meant = _meant(runs, claim)
        if claim.against:
            judged = _by_correlation(meant, claim, claim.against)
        elif _count_censored(meant, claim, claim.metric):
            judged = _with_censoring(meant, claim)
        else:
            judged = _by_seeds(meant, claim)
    except NoEstimateError as error:
        judged = Judgement(claim, undefined(str(error)), "inconclusive", _sentence(error), "")
    if not {name for side in claim.sides for name in side} <= {*runs.table}:
        return judged
    sides = [runs.where(side) for side in claim.sides]
    if unmet := "; ".join(_unmet_conditions(pd.concat(side.table for side in sides), claim)):
        found = judged.found._replace(reason=unmet)
        judged = Judgement(claim, found, "not tested", _sentence(unmet), judged.interval)
    if len(failed := pd.concat(side.failed for side in sides)):
        judged = judged.with_remark(
            f"{len(failed)} run(s) behind it {' or '.join(sorted({*failed['status']}))}, so "
            f"{failed['config'].nunique()} config(s) are left out whole."
        )
    return judged


def _sentence(clause: object) -> str:
    text = str(clause)
    return f"{text[:1].upper()}{text[1:]}."


def _meant(runs: Runs, claim: Claim) -> Runs:
    names = (claim.metric, claim.against, claim.along, claim.holding)
    for name in (*names, *claim.sides[0]):
        if name is not None and (
            name not in runs.table
            or (runs.table[name].isna() & runs.censored_at(name).isna()).all()
        ):
            raise NoEstimateError(f"no finished run has {name}")
    if claim.along and claim.along not in runs.parameters:
        raise NoEstimateError(f"the sweep does not vary {claim.along}")
    if (meant := runs.where(claim.where)).table.empty:
        raise NoEstimateError(f"no finished run has {format_params(claim.where)}")
    return meant


def _unmet_conditions(table: pd.DataFrame, claim: Claim) -> Iterator[str]:
    for text in claim.requires:
        rule = parse_constraint(f"{FITTED} >= 1" if text == FITTED else text)
        values = table.reindex(columns=[rule.name])[rule.name].astype(float)
        if failing := sum(not rule.holds(value) for value in values):
            what = "did not fit their training data" if text == FITTED else f"miss {rule}"
            yield f"{failing} of {len(table)} runs {what}"


def _by_correlation(runs: Runs, claim: Claim, against: str) -> Judgement:
    if censored := sum(_count_censored(runs, claim, name) for name in (claim.metric, against)):
        raise NoEstimateError(
            f"{censored} run(s) never got there, and a correlation needs them all"
        )
    method = claim.method or "pearson"
    found = statistics.correlation(runs, claim.metric, against, method, claim.holding)
    verdict, reason = claim.verdict(found.low, found.high), f"it rests on {found.n} configs"
    if verdict == "inconclusive":
        reason = f"{found.n} configs are too few to tell, and more seeds would hardly help"
    interval = "95% jackknife intervals over configs"
    return Judgement(claim, found, verdict, _sentence(found.reason or reason), interval)


def seed_values(runs: Runs, claim: Claim, metric: str) -> SeedValues:
    """Return each seed's value of the claimed quantity. `runs` are those that `where` picks."""
    if claim.of and claim.minus:
        return statistics.difference(runs, metric, claim.of, claim.minus)
    if claim.along:
        return statistics.trend(runs, metric, claim.along)
    return statistics.mean(runs, metric)


def _by_seeds(runs: Runs, claim: Claim) -> Judgement:
    seeds = seed_values(runs, claim, claim.metric)
    found = seeds.estimate(runs.rule)
    verdict, cautious = claim.verdict(found.low, found.high), found[-2:]
    rule = replace(runs.rule, is_cautious=(found.low, found.high) == cautious)
    robust = verdict != "inconclusive" and claim.verdict(*cautious) == verdict
    if found.reason:
        sentences = [_sentence(found.reason)]
    elif verdict == "inconclusive":
        sentences = [_why_open(claim, seeds, found, runs.rule)]
    else:
        sentences = [*_why_settled(claim, seeds, found, robust=robust)]
    if not claim.along:
        for side, values in zip(claim.sides, seeds.sides, strict=True):
            if groups := two_groups(claim.metric, values, seeds.bounds):
                sentences.append(f"With {format_params(side)}, {groups}." if side else f"{groups}.")
    return Judgement(
        claim, found, verdict, " ".join(sentences), f"{rule} over seeds", robust, level=rule.level
    )


def _count_censored(runs: Runs, claim: Claim, metric: str) -> int:
    return sum(int(runs.where(side).censored_at(metric).count()) for side in claim.sides)


def _with_censoring(runs: Runs, claim: Claim) -> Judgement:
    """Judge by the steps up to where all runs are known. No side looks early for having fewer."""
    metric, sides = claim.metric, [runs.where(side) for side in claim.sides]
    table = pd.concat(side.table for side in sides)
    runs = replace(runs, table=table, configs=pd.concat(side.configs for side in sides))
    ends, cut = runs.censored_at(metric), runs.restricted(metric)
    flags = replace(cut, table=cut.table.assign(**{metric: ends.notna().astype(float)}))
    judged = _by_seeds(cut, claim)
    found = opened(judged.found, float(seed_values(flags, claim, metric).values.mean()))
    if claim.verdict(found.low, found.high) != judged.verdict:
        reason = "The runs that never got there could overturn it, so train them for longer."
        judged = replace(judged, verdict="inconclusive", robust=False, reason=reason)
    elif judged.reason.startswith(_NO_LARGER):
        judged = replace(judged, reason="It cannot be told from runs that stop so early.")
    counts = (
        f"{side.table[metric].count()} of {len(side.table)} runs"
        + (f" with {format_params(values)}" if values else "")
        for side, values in zip(sides, claim.sides, strict=True)
    )
    return replace(judged, found=found).with_remark(
        f"{' and '.join(counts)} reached it. Later steps, and runs that never did, count as step "
        f"{ends.min():g}."
    )


def _agreeing(claim: Claim, seeds: SeedValues) -> str:
    count = sum(claim.verdict(value, value) == "supported" for value in seeds.values)
    return f"{count} of {len(seeds.values)} seeds agree with the claim"


def _no_larger(found: Estimate) -> str:
    return f"{_NO_LARGER} {max(abs(found.low), abs(found.high)):.3g}"


def _why_settled(
    claim: Claim, seeds: SeedValues, found: Estimate, *, robust: bool
) -> Iterator[str]:
    if len(seeds.sides) == 2 and found.low <= 0 <= found.high:
        yield f"{_no_larger(found)}."
    yield f"{_agreeing(claim, seeds)}."
    if seeds.bounds is None:
        yield "Only a metric with a range can be called robust."
    elif not robust:
        yield "It is not robust: a rare seed that turns out quite otherwise could overturn it."


def _why_open(claim: Claim, seeds: SeedValues, found: Estimate, rule: IntervalRule) -> str:
    def settles(count: int) -> bool:
        return claim.verdict(*seeds.estimate(rule, count)[1:3]) != "inconclusive"

    needed = bisect_left(range(_MOST_SEEDS), True, found.n + 1, key=settles)
    count = f"about {float(f'{needed:.2g}'):g}" if needed < _MOST_SEEDS else f"over {needed:,}"
    is_narrow = not seeds.bounds or found.high - found.low <= _SMALL * np.ptp(seeds.bounds)
    is_near_zero = len(seeds.sides) == 2 and found.low <= 0 <= found.high and 0 in claim.bounds
    if is_near_zero and is_narrow and found.n >= 5 and needed > max(_MANY_SEEDS, 3 * found.n):
        return (
            f"{_no_larger(found)}. {_agreeing(claim, seeds)}, and it would take {count} to settle "
            "the sign of so small a one."
        )
    return (
        f"There are too few seeds to tell: {_agreeing(claim, seeds)}, and {count} would settle it."
    )


def _spell(claim: Claim) -> str:
    quantity = claim.estimate or f"mean {claim.metric}"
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
