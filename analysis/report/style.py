"""The look that all figures share."""

import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import matplotlib.rcsetup
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from numpy.typing import ArrayLike

from gensweep.analysis.intervals import Floats
from gensweep.analysis.runs import is_number, levels
from gensweep.analysis.text import format_value, printable

# Okabe and Ito's colours, which people with any common colour blindness can tell apart. Yellow is
# left out: it is faint on white.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
# Figures name colours by their place in the cycle, so that a caller's own cycle holds for them.
COLORS = tuple(f"C{place}" for place in range(len(PALETTE)))
MARKERS = "os^vPX*"
GREY = "#8c8c8c"
COLOR_MAP = "cividis"
LABEL_WIDTH = 48

_MOST_TICKS = 10
_CHARACTER = 0.036  # of the length of an axis
_LOG_RATIO = 8
_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # a `$` in a user's name stays a dollar
    "text.usetex": False,
    "axes.prop_cycle": matplotlib.rcsetup.cycler(color=PALETTE),
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.titlesize": 8,
    "figure.constrained_layout.hspace": 0.08,
    "figure.constrained_layout.wspace": 0.06,
    "font.size": 8,
    "figure.constrained_layout.h_pad": 0.05,
    "figure.constrained_layout.w_pad": 0.05,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3
}


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the page says so
        yield


def literal_text() -> AbstractContextManager[None]:
    """Return a context that changes nothing of a caller's style, but keeps a `$` a dollar."""
    return matplotlib.rc_context({"text.parse_math": False})


def short(text: str, width: int = LABEL_WIDTH) -> str:
    """The middle goes, since paths and names often differ only at their ends."""
    text = printable(" ".join(text.split()))
    return text if len(text) <= width else f"{text[: width // 2 - 1]}…{text[-width // 2 :]}"


def wrapped(text: str, width: int = 30) -> str:
    """In lines of about one length."""
    text = short(text, 3 * width)
    lines = len(textwrap.wrap(text, width))
    longest_word = max(map(len, text.split()), default=1)
    widths = range(min(longest_word, width), width + 1)
    return textwrap.fill(text, next(w for w in widths if len(textwrap.wrap(text, w)) <= lines))


def set_xticks(axes: Axes, places: Sequence[float], labels: Sequence[str]) -> None:
    """Slanted, where they might touch."""
    slanted = len(labels) * max(map(len, labels), default=0) > 32
    look: dict[str, Any] = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(places, labels, **(look if slanted else {}))


def use_log_axis(axes: Axes, which: str, ends: tuple[float, float]) -> None:
    """Make the x or the y axis logarithmic between these ends, with plain numbers as its ticks."""
    axes.set(**{f"{which}scale": "log", f"{which}lim": ends})
    axis, decades = axes.xaxis if which == "x" else axes.yaxis, np.log10(ends[1] / ends[0])
    subs = (1,) if decades > 3 else (1, 3) if decades > 1.6 else (1, 2, 5)
    axis.set_major_locator(LogLocator(subs=subs) if decades > 0.9 else MaxNLocator(6))
    axis.set_major_formatter(FuncFormatter(lambda value, _: format_value(float(value))))
    axis.set_minor_formatter(NullFormatter())


def dots(axes: Axes, x: ArrayLike, y: ArrayLike, size: float, color: str, **look: Any) -> Line2D:
    """Markers of one size and colour, which are drawn many times faster than by `scatter`."""
    look = {"marker": "o", **look}
    return axes.plot(np.ravel(x), np.ravel(y), ls="", ms=size, color=color, mew=0, **look)[0]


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
            text = short(format_value(value), 24)
            reach = _CHARACTER * (len(text) + 1) / 2 if self.numeric else _CHARACTER
            if place - reach >= free:
                kept[place], free = text, place + reach
        return list(kept), list(kept.values())

    def label(self, axes: Axes, name: str) -> None:
        places, labels = self.ticks()
        if self.numeric:  # those that might touch are left out
            axes.set_xticks(places, labels)
        else:
            set_xticks(axes, places, labels)
        axes.set_xlim((-0.08, 1.08) if self.numeric else (0, 1))
        axes.set_xlabel(wrapped(f"{name} (log scale)" if self.log else name))
