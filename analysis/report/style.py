"""The look that all figures share."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from gensweep.analysis.intervals import Bounds, Floats, metric_range
from gensweep.analysis.runs import is_number, levels
from gensweep.analysis.text import printable, show

# Okabe and Ito's colours, which people with any common colour blindness can tell apart. Yellow is
# left out: it is faint on white.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^vPX*"
GREY = "#8c8c8c"
COLOR_MAP = "cividis"
LABEL_WIDTH = 48

_MOST_TICKS = 10
_CHARACTER = 0.03  # of the length of an axis
_LOG_RATIO = 8
_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # a `$` in a user's name stays a dollar
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
    "figure.constrained_layout.hspace": 0.08,
    "figure.constrained_layout.wspace": 0.06,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3
}


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def panels(count: int, *, width: float = 3.6, height: float = 3.0) -> tuple[Figure, list[Axes]]:
    """Up to three in a row. Without pyplot, so no window opens and no state is kept."""
    columns = min(count, 3)
    rows = -(-count // columns)
    figure = Figure((max(columns * width, 5), rows * height), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def add_legend(figure: Figure, entries: dict[str, Any]) -> None:
    """Below the panels, which keep their height."""
    if entries:
        labels = [short(label) for label in entries]
        fitting = int(figure.get_figwidth() / (0.75 + 0.07 * max(map(len, labels))))
        columns = max(1, min(len(labels), fitting))
        figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(labels) // columns))
        figure.legend(list(entries.values()), labels, loc="outside lower center", ncols=columns)


def short(text: str, width: int = LABEL_WIDTH) -> str:
    """The middle goes, since paths and names often differ only at their ends."""
    text = printable(" ".join(text.split()))
    return text if len(text) <= width else f"{text[: width // 2 - 1]}…{text[-width // 2 :]}"


def wrapped(text: str, width: int = 40) -> str:
    return textwrap.fill(short(text, 3 * width), width)


def label_metric(axes: Axes, metric: str, values: Floats, bounds: Bounds | None = None) -> None:
    """Name the y axis, and let it span the metric's range, if that is known."""
    axes.set_ylabel(wrapped(metric))
    least, most = bounds or metric_range(metric, values, {}) or (np.inf, -np.inf)
    if least < most and not ((values < least) | (values > most)).any():
        margin = 0.04 * (most - least)
        axes.set_ylim(least - margin, most + margin)


def set_xticks(axes: Axes, places: Sequence[float], labels: Sequence[str]) -> None:
    """Slanted, where they might touch."""
    slanted = len(labels) * max(map(len, labels), default=0) > 36
    axes.set_xticks(
        places, labels, rotation=30 if slanted else 0, ha="right" if slanted else "center"
    )


def render(figure: Figure, kind: str) -> bytes:
    with styled():
        undated = {"CreationDate": None} if kind == "pdf" else None
        figure.savefig(
            file := io.BytesIO(), format=kind, dpi=200, metadata=undated, bbox_inches="tight"
        )
    return file.getvalue()


class Scale:
    """Places a parameter's values from 0 to 1: by logarithm, if that spreads them better."""

    def __init__(self, values: "pd.Series[Any]") -> None:
        self.levels = levels(values)
        self.numeric = len(self.levels) > 1 and all(map(is_number, self.levels))
        self.log = False
        if self.numeric and 0 < _LOG_RATIO * self.levels[0] <= self.levels[-1]:
            numbers, ranks = np.array(self.levels, np.float64), np.arange(len(self.levels))
            linear, logarithmic = np.corrcoef([ranks, numbers, np.log(numbers)])[0, 1:]
            self.log = bool(logarithmic > linear + 1e-9)

    def place(self, values: Any) -> Floats:
        if not self.numeric:
            index = {level: place + 0.5 for place, level in enumerate(self.levels)}
            return np.array([index[value] / len(index) for value in values])
        points = np.array([self.levels[0], self.levels[-1], *values], np.float64)
        low, high, *placed = np.log(points) if self.log else points
        places: Floats = (np.array(placed) - low) / (high - low)
        return places

    def ticks(self) -> tuple[list[float], list[str]]:
        values, (low, *_, high) = self.levels, self.levels * 2
        unround = self.numeric and any(float(f"{value:.3g}") != value for value in values)
        if self.numeric and len(values) > (2 if unround else _MOST_TICKS):
            locator = LogLocator(subs=(1, 2, 5)) if self.log else MaxNLocator(5)
            values = [float(v) for v in locator.tick_values(low, high) if low <= v <= high]
        kept: dict[float, str] = {}
        free = -np.inf
        for place, value in zip(self.place(values), values, strict=True):
            text = short(show(value), 24)
            reach = _CHARACTER * (len(text) + 1) / 2 if self.numeric else _CHARACTER
            if place - reach >= free:
                kept[place], free = text, place + reach
        return list(kept), list(kept.values())

    def label(self, axes: Axes, name: str) -> None:
        places, labels = self.ticks()
        set_xticks(axes, places, labels)
        axes.set_xlim((-0.08, 1.08) if self.numeric else (0, 1))
        axes.set_xlabel(wrapped(f"{name} (log scale)" if self.log else name))
