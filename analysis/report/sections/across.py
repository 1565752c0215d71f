"""The first screen and the differences of a sweep that compares methods within datasets."""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gensweep.analysis.intervals import Estimate
from gensweep.analysis.main_table import MainTable
from gensweep.analysis.report import style
from gensweep.analysis.report.blocks import Block, FigureBlock, Note, TableBlock, interval_text
from gensweep.analysis.report.canvas import Canvas
from gensweep.analysis.report.labels import Labels
from gensweep.analysis.report.report_data import ReportData
from gensweep.analysis.report.style import COLORS, GREY, MARKERS
from gensweep.analysis.runs import same
from gensweep.analysis.text import format_value

_MOST_DATASETS = 30


def finding(subject: ReportData) -> Iterator[Block]:
    table = subject.main_table
    assert table
    names = f"{subject.label(table.metric)} within each {subject.label(table.column_name)}"
    yield Note(table.headline(subject.label) or f"The table has the mean {names}.", "finding")
    yield table_block(table, subject.label)
    if len(table.methods) <= len(COLORS) and len(table.datasets) <= _MOST_DATASETS:
        caption = f"The mean {names}, with {subject.runs.intervals_of([table.metric])}."
        yield FigureBlock("main", caption, partial(figure, table))


def table_block(table: MainTable, label: Labels) -> TableBlock:
    header, body = table.texts(label)
    marks = "The best of a column is bold, and those that cannot be told from it are underlined."
    caption = " ".join([*table.notes(label), *([marks] if table.direction else [])])
    about = {"metric": table.metric, "interval": table.runs.intervals_of([table.metric])}
    if table.direction:
        about["marks"] = "bold is best; underlined cannot be told from it"
    for line in body:
        numbers = line[len(table.row_names) :]
        line[len(table.row_names) :] = [re.sub(r"(?<!e)-", "−", cell) for cell in numbers]
    shown = pd.DataFrame(body, columns=header)
    return TableBlock(
        "main",
        caption,
        pd.DataFrame(table.rows()),
        shown,
        about,
        bold=table.marked(best=True),
        underlined=table.marked(best=False),
    )


def figure(table: MainTable, canvas: Canvas) -> Figure:
    """Return a row for each dataset and for the mean, with a mark for each method."""
    columns = table.columns[: len(table.datasets) + 1]
    row = 0.14 + 0.07 * len(table.methods)
    made, (axes,) = canvas.panels(1, height=0.7 + row * len(columns))
    legend = {}
    for method in range(len(table.methods)):
        known = [
            (at, cell.found) for at, (_, cells) in enumerate(columns) if (cell := cells[method])
        ]
        places = np.array([at for at, _ in known]) + 0.7 * (
            (method + 0.5) / len(table.methods) - 0.5
        )
        means, lows, highs = np.array([found[:3] for _, found in known], float).T
        axes.hlines(places, lows, highs, COLORS[method], lw=1)
        (marks,) = axes.plot(means, places, MARKERS[method], color=COLORS[method], ms=4)
        legend[table.name_of(method)] = marks
    if len(columns) > len(table.datasets):
        axes.axhline(len(table.datasets) - 0.5, color=GREY, lw=0.6)
    names = [style.wrapped(format_value(name), 16) for name, _ in columns]
    axes.set_yticks(range(len(columns)), names)
    axes.set_ylim(len(columns) - 0.5, -0.5)
    axes.set(xlabel=canvas.axis_label(table.metric), ylabel=canvas.axis_label(table.column_name))
    canvas.legend(made, legend)
    return made


def differences(subject: ReportData) -> Iterator[Block]:
    """Yield each method less the baseline, within each dataset and over all."""
    table = subject.main_table
    assert table
    meeting = (
        place
        for place, method in enumerate(table.methods)
        if all(same(method.get(name), value) for name, value in subject.baseline.items())
    )
    baseline = next(meeting, None)
    if baseline is None or len(table.methods) < 2:
        yield "The baseline has no finished run." if baseline is None else ""
        return
    everything = range(len(table.datasets))
    columns = [(format_value(name), [place]) for place, name in enumerate(table.datasets)]
    columns += [("mean", list(everything))] if len(everything) > 1 else []
    data, shown = [], []
    for method in (place for place in range(len(table.methods)) if place != baseline):
        found = [table.difference(method, baseline, places) for _, places in columns]
        shown.append([table.name_of(method), *map(interval_text, found)])
        for (name, _), own in zip(columns, found, strict=True):
            data.append([table.name_of(method), name, *own[:4]])
    rows, bars = (
        ", ".join(map(subject.label, table.row_names)),
        subject.runs.intervals_of([table.metric]),
    )
    yield TableBlock(
        "differences",
        f"The {subject.label(table.metric)} less that of {table.name_of(baseline)}, with {bars}, "
        "paired where the runs share seeds. They are not corrected for the number of comparisons.",
        pd.DataFrame(data, columns=[rows, table.column_name, *Estimate._fields[:4]]),
        pd.DataFrame(shown, columns=[rows, *(name for name, _ in columns)]),
        {"metric": table.metric, "baseline": table.name_of(baseline), "interval": bars},
    )
