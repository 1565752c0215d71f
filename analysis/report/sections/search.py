"""A sweep that asks for the best config: what it recommends, and how it got there."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations, islice

import pandas as pd

from gensweep.analysis import statistics
from gensweep.analysis.factors import UndefinedMetricError
from gensweep.analysis.importance import importance
from gensweep.analysis.report import search_figures
from gensweep.analysis.report.blocks import (
    Block,
    FigureBlock,
    Note,
    TableBlock,
    counted,
    interval_words,
    listed,
    number_text,
)
from gensweep.analysis.report.report_data import ReportData
from gensweep.analysis.report.sections.effects import MOST_PAIRS, config_table

_AIMS = {"max": "the highest", "min": "the lowest"}
_BOUNDS = {">=": "at least", "<=": "at most", ">": "above", "<": "below"}


def finding(subject: ReportData) -> Iterator[Block]:
    search, label = subject.search, subject.label
    aims = listed([f"{_AIMS[way]} {label(name)}" for name, way in search.objective.items()])
    rules = [f"{label(r.name)} {_BOUNDS[r.operator]} {r.bound:g}" for r in search.constraints]
    question = f"The search looked for {aims}" + (f", with {listed(rules)}." if rules else ".")
    yield Note(f"{question} {_recommendation(subject)}", "finding", "It recommends")
    yield " ".join(filter(None, _remarks(subject)))
    if (scores := _scores(subject)) is None:
        return
    if len(search.objective) == 1:
        yield _progress(subject, scores)
    elif search.front:
        pairs = list(islice(combinations(search.objective, 2), MOST_PAIRS))
        caption = (
            "The Pareto front: feasible configs that no other beats on every objective. Numbers "
            "are those of the configs."
        )
        yield FigureBlock("pareto", caption, partial(search_figures.pareto, scores, search, pairs))
        yield config_table(subject, "front", "The Pareto front.", search.front, subject.metrics)


def _recommendation(subject: ReportData) -> str:
    search, runs = subject.search, subject.runs
    if not search.ranked:
        return f"No config has {'met that' if search.infeasible else 'finished every seed'} so far."
    best = search.ranked[0]
    goals = dict.fromkeys([*search.objective, *(rule.name for rule in search.constraints)])
    scores = [
        f"{subject.label(name)} {interval_words(statistics.config_means(runs, name).loc[best])}"
        for name in goals
        if name not in runs.parameters and runs.has(name)
    ]
    return f"It recommends config {best} ({subject.name(best)})" + (
        f": {listed(scores)}." if scores else "."
    )


def _remarks(subject: ReportData) -> Iterator[str]:
    search = subject.search
    yield subject.label.meaning(subject.main_metric)
    if search.constraints:
        total = counted(len(subject.runs.configs), "config")
        yield f"The constraints rule out {len(search.infeasible)} of {total}."
    if len(search.objective) > 1 and search.front:
        first = subject.label(next(iter(search.objective)))
        yield f"The front has {counted(len(search.front), 'config')}; this is its best by {first}."
    yield subject.question.remark
    if search.ranked:
        yield "Having been chosen, its score flatters it. Retrain it on fresh seeds to report it."


def _scores(subject: ReportData) -> pd.DataFrame | None:
    """[config, objective]"""
    names = subject.search.objective
    if not all(map(subject.runs.has, names)):
        return None
    return pd.DataFrame({name: subject.runs.means(name) for name in names})


def _progress(subject: ReportData, scores: pd.DataFrame) -> FigureBlock:
    draw = partial(search_figures.progress, scores, subject.search)
    return FigureBlock("progress", "Each config's mean, and the best up to it.", draw)


def evidence(subject: ReportData) -> Iterator[Block]:
    search, runs, metric = subject.search, subject.runs, subject.main_metric
    if not (search.sampled and search.objective and runs.varied):
        return
    if len(search.objective) > 1 and (scores := _scores(subject)) is not None:
        yield _progress(subject, scores)
    configs, score = runs.configs[runs.varied], runs.means(metric)
    yield FigureBlock(
        "parallel-coordinates",
        f"A line for each config, the lighter the higher its {subject.label(metric)}.",
        partial(search_figures.parallel_coordinates, configs, score, metric),
    )
    objectives = [
        name for name in search.objective if name not in runs.parameters and runs.has(name)
    ]
    for place, name in enumerate(objectives or [metric]):
        yield from _importance(subject, name, f"importance-{name}" if place else "importance")


def _importance(subject: ReportData, metric: str, name: str) -> Iterator[Block]:
    runs, what = subject.runs, f"The parameters' importance for {subject.label(metric)}"
    try:
        shares, explained = importance(runs.configs[runs.varied], runs.means(metric))
    except UndefinedMetricError as error:
        yield f"{what} is not estimated: {error}."
        return
    caption = (
        f"{what}, by permutation in a random forest whose R² on unseen configs is {explained:.2f}."
    )
    if explained < 0.3:
        caption += " That is too low to trust the ranking."
    yield FigureBlock(name, caption, partial(search_figures.importance_bars, shares, metric))
    table = pd.DataFrame({"parameter": shares.index, "importance": shares.to_numpy()})
    shown = table.assign(
        parameter=table["parameter"].map(subject.label),
        importance=table["importance"].map(number_text),
    )
    yield TableBlock(name, f"{what}.", table, shown, {"metric": metric})
