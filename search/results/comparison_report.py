"""The report's chapter on two sweeps that share configs."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import pandas as pd

from gensweep.analysis import statistics
from gensweep.analysis.report import effect_figures
from gensweep.analysis.report.blocks import (
    Block,
    FigureBlock,
    Note,
    TableBlock,
    counted,
    interval_column,
    interval_words,
    number_text,
)
from gensweep.analysis.report.labels import Labels
from gensweep.analysis.report.report_data import QuestionReport, ReportData
from gensweep.analysis.runs import Runs
from gensweep.analysis.text import ALL_EQUAL, PARAMETER_PREFIX, format_value
from gensweep.search.results.comparison import Comparison

_SIDE = "(sweep)"  # no parameter is called so
_MOST_METRICS = 3


def comparison_chapters(found: Comparison, label: Labels) -> Iterator[ReportData]:
    """Yield a chapter for each task in which the two sweeps have runs to compare."""
    names = found.b.sweep.name, found.a.sweep.name
    crossings = {*found.a.crossings, *found.b.crossings}
    drawn = [n for n in found.metrics if n not in crossings and not n.startswith("time/")]
    for task in found.a.spec.tasks if drawn else ():
        pairs = [pair for pair in found.pairs if pair.a.config.task == task and pair.is_scored]
        if not pairs:
            continue
        settings = pd.DataFrame([pair.setting for pair in pairs]).add_prefix(PARAMETER_PREFIX)
        table = pd.DataFrame(
            {n: run.metrics.get(n) for n in drawn}
            | {**setting, _SIDE: name, "seed": run.seed if run.seed >= 0 else None}
            for pair, setting in zip(pairs, settings.to_dict("index").values(), strict=True)
            for name, side in zip(reversed(names), (pair.a, pair.b), strict=True)
            for run in side.scored
        )
        runs = Runs.of(table, [*settings, _SIDE], found.a.metric_ranges(task), found.rule)
        rows = pd.DataFrame(found.rows(found.metrics))
        rows = rows.astype(dict.fromkeys(("a", "b", "estimate", "low", "high"), float))
        own = rows[rows["task"] == task] if "task" in rows else rows
        yield ReportData(
            f"{names[0]} less {names[1]}" + (f": {task}" if "task" in rows else ""),
            runs,
            [],
            label=Labels({**label.given, _SIDE: "sweep"}, label.descriptions),
            question=QuestionReport(
                is_sampled=True,
                finding=partial(_finding, found, own, drawn[0]),
                sections={"Differences": partial(_table, found, own)},
            ),
        )


def _finding(
    found: Comparison, rows: pd.DataFrame, metric: str, subject: ReportData
) -> Iterator[Block]:
    own, (a, b) = rows[rows["metric"] == metric], (found.a.sweep.name, found.b.sweep.name)
    higher, lower = (own["low"] > 0).sum(), (own["high"] < 0).sum()
    runs, label = subject.runs, subject.label(metric)
    counts = (
        f"Of {counted(len(own), 'shared config')}, {b} has a clearly higher {label} than {a} in "
        f"{higher}, and a clearly lower one in {lower}."
    )
    with suppress(statistics.NoEstimateError):
        sample = statistics.difference(runs, metric, {_SIDE: b}, {_SIDE: a}).sample()
        after, before = map(number_text, sample.side_means())
        counts = (
            f"From {a} to {b}, the mean {label} goes from {before} to {after}: a difference of "
            f"{interval_words(sample.estimate(runs.rule))}. {counts}"
        )
    yield Note(counts, "finding", see="differences")
    yield f"A is {a}, and B is {b}. {' '.join(found.differences())}"
    along = subject.runs.varied[0]
    caption = effect_figures.effect_caption(subject, along, [metric])
    yield FigureBlock("both", caption, partial(effect_figures.effect, subject, along, [metric]))


def _table(found: Comparison, rows: pd.DataFrame, subject: ReportData) -> Iterator[Block]:
    own = rows[rows["metric"].isin(found.metrics[:_MOST_METRICS])]
    shown = own.iloc[:, : [*own].index("a")].astype(object).map(format_value)
    shown = shown.rename(columns=subject.label)
    columns = [
        own["a"].map(number_text),
        own["b"].map(number_text),
        interval_column(own).rename("b − a"),
        own["n"].astype(str),
        own["reason"].replace(ALL_EQUAL, ""),
    ]
    shown = pd.concat([shown, *columns], axis=1)
    caption = (
        f"B less A, with {found.rule}, paired where the runs share seeds. The CSV file has every "
        "metric."
    )
    about = {"A": found.a.sweep.name, "B": found.b.sweep.name, "interval": str(found.rule)}
    yield TableBlock("differences", caption, rows, shown.loc[:, (shown != "").any()], about)
