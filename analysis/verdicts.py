"""Judging claims by runs, and saying why."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gensweep.analysis import statistics
from gensweep.analysis.censoring import CENSORED_AT, opened
from gensweep.analysis.claims import FITTED, Claim
from gensweep.analysis.conditions import parse_constraint
from gensweep.analysis.contrasts import Contrast, Sample, UnpairedValues
from gensweep.analysis.intervals import (
    STUDENT,
    Estimate,
    IntervalRule,
    two_groups,
    undefined,
)
from gensweep.analysis.runs import Runs, levels
from gensweep.analysis.statistics import NoEstimateError
from gensweep.analysis.text import format_interval, format_params, format_value

_MOST_SEEDS = 1000
_MANY_SEEDS = 30
_FEW_BLOCKS = _MOST_NAMED = 6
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
    is_negligible: bool = False
    """Whether its reason is that the difference, if there is any, is small."""

    figure: str = ""
    """For a claim on a question's own estimate: the name of the report's figure that shows it."""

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
    """Return the verdict of the runs' kind of interval. With blocks, it says that of each too."""
    judged = _judge(runs, claim)
    if runs.across not in runs.varied or runs.across in claim.where or not judged.found.n:
        return judged
    assert runs.across
    blocks = levels(runs.configs[runs.across])
    parts: dict[str, list[str]] = {}
    for block in blocks:
        own = _judge(runs.where({runs.across: block}), claim)
        found = format_interval(*own.found[:3]) if len(blocks) <= _FEW_BLOCKS else ""
        name = format_value(block)
        parts.setdefault(own.verdict, []).append(f"{name} ({found})" if found else name)
    said = "; ".join(f"{verdict} on {', '.join(names)}" for verdict, names in parts.items())
    return judged.with_remark(f"Within each {runs.across} it is {said}.")


def _judge(runs: Runs, claim: Claim) -> Judgement:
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
    table = pd.concat(side.table for side in sides)
    for name in [name for name in (claim.metric, claim.against) if name and name in table]:
        ends = table.reindex(columns=[name + CENSORED_AT]).iloc[:, 0]
        lacking = int((table[name].isna() & ends.isna()).sum())
        if 0 < lacking < len(table):
            judged = judged.with_remark(f"{lacking} run(s) have no value of {name}.")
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


def contrast_of(runs: Runs, claim: Claim, metric: str) -> Contrast:
    """Return the claimed quantity. `runs` are those that `where` picks."""
    if claim.of and claim.minus:
        return statistics.difference(runs, metric, claim.of, claim.minus)
    if claim.along:
        return statistics.trend(runs, metric, claim.along)
    return statistics.mean(runs, metric)


def _by_seeds(runs: Runs, claim: Claim) -> Judgement:
    contrast = contrast_of(runs, claim, claim.metric)
    seeds = contrast.sample()
    found = seeds.estimate(runs.rule).for_a_verdict()
    if claim.mean:
        found = found.at_least(runs.least(claim.metric))
    verdict, cautious = claim.verdict(found.low, found.high), found[-2:]
    rule = replace(runs.rule, is_cautious=(found.low, found.high) == cautious)
    robust = verdict != "inconclusive" and claim.verdict(*cautious) == verdict
    is_negligible = False
    if found.reason:
        sentences = [_sentence(found.reason)]
    elif verdict == "inconclusive":
        why, is_negligible = _why_open(claim, seeds, found, runs.rule)
        sentences = [why]
    else:
        is_negligible = bool(claim.of or claim.along) and found.low <= 0 <= found.high
        sentences = [f"{_no_larger(found)}."] if is_negligible else []
        sentences += _why_settled(claim, seeds, robust=robust)
    interval = f"{rule} over seeds"
    if isinstance(seeds, UnpairedValues):
        interval = f"unpaired {str(rule).replace('Student', 'Welch')} over runs"
    elif not claim.along:
        for side, values in zip(claim.sides, seeds.sides, strict=True):
            if groups := two_groups(claim.metric, values, seeds.bounds):
                sentences.append(f"With {format_params(side)}, {groups}." if side else f"{groups}.")
    reason = " ".join([*sentences, *_left_out(runs, claim, contrast)])
    return Judgement(
        claim, found, verdict, reason, interval, robust, False, rule.level, is_negligible
    )


def _left_out(runs: Runs, claim: Claim, contrast: Contrast) -> Iterator[str]:
    """Yield a sentence on the settings and runs that the claim names, and that cannot count."""
    scored = set(runs.by_seed(claim.metric).dropna(how="all").index)
    meant = [config for side in claim.sides for config in runs.where(side).configs.index]
    used = set(contrast.configs)
    unused = [config for config in meant if config in scored and config not in used]
    if unused:
        free = [name for name in runs.parameters if name in (claim.of or ()) or name == claim.along]
        free += [name for name in runs.parameters if name not in runs.varied]
        settings = list(dict.fromkeys(format_params(runs.values(c, without=free)) for c in unused))
        why = "only one side has them" if claim.of else f"they have too few values of {claim.along}"
        more = f" and {len(settings) - _MOST_NAMED} more" if len(settings) > _MOST_NAMED else ""
        yield f"These are left out, since {why}: {'; '.join(settings[:_MOST_NAMED])}{more}."
    if contrast.unpaired_runs:
        yield (
            f"{contrast.unpaired_runs} run(s) are left out, since not every config has a value "
            "for their seed."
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
    shares = contrast_of(flags, claim, metric).sample().side_means()
    found = opened(judged.found, float(shares[0] - shares[1:].sum()))
    if claim.verdict(found.low, found.high) != judged.verdict:
        reason = "The runs that never got there could overturn it, so train them for longer."
        judged = replace(judged, verdict="inconclusive", robust=False, reason=reason)
    elif judged.is_negligible:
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


def _agreeing(claim: Claim, seeds: Sample) -> str:
    if isinstance(seeds, UnpairedValues):
        runs = sum(map(len, seeds.groups))
        return f"its {runs} runs share too few seeds, and so are compared unpaired"
    count = sum(claim.verdict(value, value) == "supported" for value in seeds.values)
    return f"{count} of {len(seeds.values)} seeds agree with the claim"


def _no_larger(found: Estimate) -> str:
    return f"There is no difference larger than {max(abs(found.low), abs(found.high)):.3g}"


def _why_settled(claim: Claim, seeds: Sample, *, robust: bool) -> Iterator[str]:
    yield _sentence(_agreeing(claim, seeds))
    if seeds.bounds is None:
        yield "Only a metric with a range can be called robust."
    elif not robust:
        yield "It is not robust: a rare seed that turns out quite otherwise could overturn it."


def _why_open(claim: Claim, seeds: Sample, found: Estimate, rule: IntervalRule) -> tuple[str, bool]:
    """Return why a claim is open, and whether that is because the difference is negligible."""

    def settles(count: int) -> bool:
        return claim.verdict(*seeds.estimate(rule, count).for_a_verdict()[1:3]) != "inconclusive"

    most = max(_MOST_SEEDS, 10 * found.n)
    needed = bisect_left(range(most), True, found.n + 1, key=settles)
    count = f"about {float(f'{needed:.2g}'):g}" if needed < most else f"over {needed:,}"
    if isinstance(seeds, UnpairedValues):
        count += " runs a side"
    is_narrow = not seeds.bounds or found.high - found.low <= _SMALL * np.ptp(seeds.bounds)
    is_a_difference = bool(claim.of or claim.along)
    is_near_zero = is_a_difference and found.low <= 0 <= found.high and 0 in claim.bounds
    agreeing = _agreeing(claim, seeds)
    if is_near_zero and is_narrow and found.n >= 5 and needed > max(_MANY_SEEDS, 3 * found.n):
        ending = f"{agreeing}, and it would take {count} to settle the sign of so small a one"
        return f"{_no_larger(found)}. {_sentence(ending)}", True
    way = (
        "support" if claim.verdict(found.estimate, found.estimate) == "supported" else "contradict"
    )
    return (
        f"There are too few seeds to tell: {agreeing}, and if more were like these, {count} would "
        f"{way} it."
    ), False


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
