"""The sweep's claims, each with its verdict and the figure that shows it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd

from gensweep.analysis.claims import Claim
from gensweep.analysis.intervals import Estimate
from gensweep.analysis.report import effect_figures, mechanism_figures
from gensweep.analysis.report.blocks import (
    Block,
    FigureBlock,
    Note,
    TableBlock,
    interval_column,
    listed,
)
from gensweep.analysis.report.report_data import ReportData
from gensweep.analysis.text import format_value
from gensweep.analysis.verdicts import Judgement


def claims_table(judgements: Sequence[Judgement]) -> pd.DataFrame:
    """Return a row for each claim, whose words are in the column `claim`."""
    if not judgements:
        return pd.DataFrame(columns=["claim", "test", "published", *Estimate._fields, "verdict"])
    table = pd.DataFrame([judged.row() for judged in judgements])
    table = table.rename(columns={"says": "claim", "reason": "explanation"})
    table["reason"] = [judged.found.reason for judged in judgements]
    return table.astype({name: float for name in Estimate._fields if name not in ("n", "reason")})


def tally(subject: ReportData) -> Iterator[Block]:
    if len(subject.judgements) > 1 and subject.metrics and subject.ranked:
        counts = Counter(judged.verdict for judged in subject.judgements)
        parts = [f"{count} {verdict}" for verdict, count in counts.most_common()]
        yield Note(f"Claims: {listed(parts)}.", "plain", see="claims")


def evidence(subject: ReportData) -> Iterator[Block]:
    if not subject.judgements:
        return
    found, claims = claims_table(subject.judgements), [j.claim for j in subject.judgements]
    kinds = listed([*filter(None, found["interval"].unique())])
    shown = found[["claim", "test"]].assign(
        published=found["published"].map(
            lambda value: "" if pd.isna(value) else format_value(value)
        ),
        measured=interval_column(found, 3),
        verdict=found["verdict"],
        robust=found["robust"].map({True: "yes", False: ""}),
        reason=found["explanation"],
    )
    caption = (
        "A claim is supported if its whole interval lies in the claimed range, contradicted if "
        "none of it does, and not tested if a run behind it misses its conditions. It is robust if "
        "it also stands when seeds may fail outright."
    )
    caption += f" Brackets hold {kinds}." if kinds else ""
    figures = [judged.figure or _figure(subject, judged.claim) for judged in subject.judgements]
    yield TableBlock(
        "claims",
        caption + subject.citation,
        found.assign(metric=[claim.metric for claim in claims]),
        shown.loc[:, (shown != "").any()],
        {"interval": kinds},
        evidence=[figure if isinstance(figure, str) else figure.name for figure in figures],
    )
    yield from {figure.name: figure for figure in figures if not isinstance(figure, str)}.values()


def _figure(subject: ReportData, claim: Claim) -> FigureBlock | str:
    """A figure for the claim, or the name of a block that another section has."""
    runs, metric, label = subject.runs, claim.metric, subject.label
    if metric in subject.crossings:
        return f"emergence-{metric}"
    if not runs.has(metric) or (claim.against and not runs.has(claim.against)):
        return "configs"
    if claim.against and claim.holding:
        return FigureBlock(
            f"{metric}-against-{claim.against}-holding-{claim.holding}",
            f"The {label(metric)} against {label(claim.against)}, with {label(claim.holding)} held "
            "fixed: what it explains is taken out of both. Each mark is a config.",
            partial(mechanism_figures.partial_scatter, runs.where(claim.where), claim),
        )
    if claim.against:
        return FigureBlock(
            f"{metric}-against-{claim.against}",
            f"The {label(metric)} against {label(claim.against)}.",
            partial(mechanism_figures.scatter, runs, metric, {claim.against: ""}),
        )
    named = (claim.along, *(claim.of or ()), *claim.where, *runs.varied)
    along = next((name for name in named if name in runs.varied), None)
    if along and metric in subject.metrics:
        return f"effect-{along}"
    return FigureBlock(
        f"effect-{along or 'config'}-{metric}",
        effect_figures.effect_caption(subject, along, [metric]),
        partial(effect_figures.effect, subject, along, [metric]),
    )
