"""A figure's place on a printed page, and the words for its axes."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from gensweep.analysis.intervals import Bounds, Floats, metric_range
from gensweep.analysis.report.labels import Labels
from gensweep.analysis.report.style import short, wrapped

ONE_COLUMN, TWO_COLUMNS = 3.3, 6.9  # inches
_DPI = 200
_FONT_SIZE, _CHARACTER = 8, 0.066  # the points that heights are given for, and inches at that size


@dataclass(frozen=True)
class Canvas:
    """Makes figures of exactly this width, so that their text keeps its size in print."""

    width: float
    label: Labels
    given: Sequence[Axes] = ()
    """A caller's own axes to draw on: one, or one for each panel."""

    @classmethod
    def for_a_caller(cls, label: Labels, ax: Axes | Iterable[Axes] | None) -> "Canvas":
        """Return one that follows the caller's rcParams, and draws on `ax` if that is given."""
        given = [] if ax is None else list(np.ravel(np.array(ax, object)))
        return cls(matplotlib.rcParams["figure.figsize"][0], label, given)

    @property
    def is_narrow(self) -> bool:
        return self.width <= ONE_COLUMN

    def panels(self, count: int, height: float = 2.3) -> tuple[Figure, list[Axes]]:
        """Without pyplot, so no window opens and no state is kept."""
        columns = 1 if self.is_narrow else 2 if count == 4 else min(count, 3)
        rows = -(-count // columns)
        if self.given:
            return self._given_panels(count, rows, columns)
        height *= matplotlib.rcParams["font.size"] / _FONT_SIZE
        figure = Figure((self.width, rows * height), layout="constrained")
        return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]

    def _given_panels(self, count: int, rows: int, columns: int) -> tuple[Figure, list[Axes]]:
        first = self.given[0]
        figure, place = first.get_figure(root=True), first.get_subplotspec()
        assert figure
        if len(self.given) == count:
            return figure, list(self.given)
        if len(self.given) > 1 or place is None:
            raise ValueError(f"ax: this figure has {count} panel(s). Give as many axes.")
        cells = place.subgridspec(rows, columns)
        first.set_subplotspec(cells[0])
        return figure, [first, *(first.figure.add_subplot(cells[k]) for k in range(1, count))]

    def legend(self, figure: Figure, entries: dict[str, Any]) -> None:
        """Below the panels, which keep their height. On a caller's axes it stands inside them."""
        handles, labels = list(entries.values()), [short(label, 42) for label in entries]
        if entries and self.given:
            self.given[-1].legend(handles, labels)
        elif entries:
            scale = matplotlib.rcParams["font.size"] / _FONT_SIZE
            fitting = int(self.width / scale / (0.6 + _CHARACTER * max(map(len, labels))))
            columns = max(1, min(len(labels), fitting))
            figure.set_figheight(figure.get_figheight() + 0.17 * scale * -(-len(labels) // columns))
            figure.legend(handles, labels, loc="outside lower center", ncols=columns)

    def axis_label(self, name: str, suffix: str = "") -> str:
        return wrapped(self.label(name) + suffix)

    def metric_axis(
        self, axes: Axes, metric: str, values: Floats, bounds: Bounds | None = None
    ) -> None:
        """Name the y axis, and let it span the metric's range, if that is known."""
        axes.set_ylabel(self.axis_label(metric))
        least, most = bounds or metric_range(metric, values, {}) or (np.inf, -np.inf)
        if least < most and not ((values < least) | (values > most)).any():
            margin = 0.04 * (most - least)
            axes.set_ylim(least - margin, most + margin)


def _untangle(axes: Axes) -> bool:
    """Turn x labels that touch each other once the figure is laid out. Returns whether any did."""
    labels = [label for label in axes.get_xticklabels() if label.get_text()]
    boxes = sorted((label.get_window_extent() for label in labels), key=lambda box: box.x0)
    is_slanted = any(label.get_rotation() for label in labels)
    if is_slanted or all(left.x1 + 4 < right.x0 for left, right in pairwise(boxes)):
        return False
    for label in labels:
        label.set(rotation=45, ha="right", rotation_mode="anchor")
    return True


def render(figure: Figure) -> dict[str, bytes]:
    """As PDF and as PNG. Left to itself, `savefig` would lay each out anew, and draw it twice."""
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.set_dpi(_DPI)
    FigureCanvasAgg(figure)
    engine = figure.get_layout_engine()
    if engine:
        engine.execute(figure)
        if sum(map(_untangle, figure.axes)):
            engine.execute(figure)
    with matplotlib.rc_context({"figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
    figure.savefig(png, format="png", dpi=_DPI, pil_kwargs={"compress_level": 3})
    figure.savefig(pdf, format="pdf", dpi=_DPI, metadata={"CreationDate": None})
    return {"pdf": pdf.getvalue(), "png": png.getvalue()}
