"""The parts that a report is made of."""

import io
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from gensweep.analysis.report import latex
from gensweep.analysis.report.canvas import Canvas
from gensweep.analysis.text import equal_seeds_note, format_metric, write_csv


@dataclass(frozen=True)
class FigureBlock:
    """A figure, which is drawn once for each width."""

    name: str
    caption: str
    draw: Callable[[Canvas], Figure]


@dataclass(frozen=True)
class TableBlock:
    """A table, for the page and as files."""

    name: str
    caption: str
    data: pd.DataFrame
    """A value in each cell, for the CSV file."""
    shown: pd.DataFrame
    """The same as text, for the page and for LaTeX."""
    about: Mapping[str, str] = field(default_factory=dict)
    """What its files must say to stand alone, such as the `metric` and the `baseline`."""
    bold: Collection[tuple[int, int]] = ()
    """Cells of `shown`, by row and column."""
    evidence: Sequence[str] = ()
    """For each row, the name of the block that it links to."""
    underlined: Collection[tuple[int, int]] = ()

    def files(self) -> dict[str, bytes]:
        data = self.data.assign(**{n: text for n, text in self.about.items() if n not in self.data})
        cells = data.astype(object).where(data.notna(), None)
        write_csv([cells.columns, *cells.to_numpy()], text := io.StringIO())
        note = "; ".join(f"{name}: {text}" for name, text in self.about.items())
        tex = latex.tabular(self.shown, self.bold, note, self.underlined)
        return {"csv": text.getvalue().encode(), "tex": tex.encode()}


@dataclass(frozen=True)
class Note:
    """A paragraph that stands out."""

    text: str
    look: str = "warning"
    verdict: str = ""
    """Words of `text` to stress."""
    see: str = ""
    """The name of a block to link to."""


Block = FigureBlock | TableBlock | Note | str


@dataclass(frozen=True)
class Section:
    """Figures, tables and paragraphs under one heading."""

    title: str
    blocks: list[Block] = field(default_factory=list)


def number_text(value: float, decimals: int | None = None) -> str:
    if math.isnan(value):
        return ""
    text = format_metric(round(value, 12)) if decimals is None else f"{value:z.{decimals}f}"
    return re.sub("^-", "−", text)


def interval_text(found: Any, decimals: int | None = None) -> str:
    """`0.50 [0.41, 0.59]`, or as much of it as there is. `found` has an Estimate's fields."""
    estimate, low, high = (
        number_text(v, decimals) for v in (found.estimate, found.low, found.high)
    )
    return (
        f"{estimate} [{low or 'open'}, {high or 'open'}]"
        if low or high
        else estimate + equal_seeds_note(found)
    )


def interval_words(found: Any, level: str = "95%") -> str:
    """The same for a sentence."""
    estimate, low, high = (number_text(v) for v in (found.estimate, found.low, found.high))
    return (
        f"{estimate} ({level} interval {low} to {high})"
        if low
        else estimate + equal_seeds_note(found)
    )


def interval_column(found: pd.DataFrame, decimals: int | None = None) -> "pd.Series[str]":
    """Where all estimates are of ordinary size, a column has three decimals throughout."""
    if decimals is None and 0.01 <= found["estimate"].abs().max() < 100:
        decimals = 3
    return pd.Series([interval_text(row, decimals) for row in found.itertuples()], found.index, str)


def listed(words: Sequence[object], most: int = 12) -> str:
    """`a, b and c`."""
    texts = [*map(str, words[:most]), *([f"{len(words) - most} more"] if len(words) > most else [])]
    return " and ".join(filter(None, (", ".join(texts[:-1]), *texts[-1:])))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
