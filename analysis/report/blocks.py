"""The parts that a report is made of, and each as files."""

import io
import math
import re
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from gensweep.analysis.report import latex, style
from gensweep.analysis.text import number, write_csv


@dataclass(frozen=True)
class FigureBlock:
    """A figure of the report."""

    name: str
    caption: str
    figure: Figure

    def files(self) -> dict[str, bytes]:
        return {kind: style.render(self.figure, kind) for kind in ("png", "pdf")}


@dataclass(frozen=True)
class TableBlock:
    """A table of the report."""

    name: str
    caption: str
    data: pd.DataFrame
    """A value in each cell, for the CSV file."""
    shown: pd.DataFrame
    """The same as text, for the page and for LaTeX."""

    def files(self) -> dict[str, bytes]:
        cells = self.data.astype(object).where(self.data.notna(), None)
        write_csv([cells.columns, *cells.to_numpy()], text := io.StringIO())
        return {"csv": text.getvalue().encode(), "tex": latex.tabular(self.shown).encode()}


Block = FigureBlock | TableBlock | str


@dataclass(frozen=True)
class Section:
    """Figures, tables and paragraphs under one heading."""

    title: str
    blocks: list[Block] = field(default_factory=list)


def number_text(value: float, decimals: int | None = None) -> str:
    if math.isnan(value):
        return ""
    text = number(round(value, 12)) if decimals is None else f"{value:z.{decimals}f}"
    return re.sub("^-", "−", text)


def interval_text(found: Any, decimals: int | None = None) -> str:
    """`0.50 [0.41, 0.59]`, or as much of it as there is. `found` has an Estimate's fields."""
    estimate, low, high = (
        number_text(v, decimals) for v in (found.estimate, found.low, found.high)
    )
    return f"{estimate} [{low}, {high}]" if low else estimate or "n/a"


def interval_column(found: pd.DataFrame, decimals: int | None = None) -> "pd.Series[str]":
    """Where all estimates are of ordinary size, a column has three decimals throughout."""
    if decimals is None and 0.01 <= found["estimate"].abs().max() < 100:
        decimals = 3
    return pd.Series([interval_text(row, decimals) for row in found.itertuples()], found.index, str)
