"""A figure's place on a printed page, and the words for its axes."""

import io
from dataclasses import dataclass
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
_CHARACTER = 0.066  # inches


@dataclass(frozen=True)
class Canvas:
    """Makes figures of exactly this width, so that their text keeps its size in print."""

    width: float
    label: Labels

    @property
    def is_narrow(self) -> bool:
        return self.width <= ONE_COLUMN

    def panels(self, count: int, height: float = 2.3) -> tuple[Figure, list[Axes]]:
        """Without pyplot, so no window opens and no state is kept."""
        columns = 1 if self.is_narrow else 2 if count == 4 else min(count, 3)
        rows = -(-count // columns)
        figure = Figure((self.width, rows * height), dpi=_DPI, layout="constrained")
        return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]

    def legend(self, figure: Figure, entries: dict[str, Any]) -> None:
        """Below the panels, which keep their height."""
        if entries:
            labels = [short(label, 42) for label in entries]
            fitting = int(self.width / (0.6 + _CHARACTER * max(map(len, labels))))
            columns = max(1, min(len(labels), fitting))
            figure.set_figheight(figure.get_figheight() + 0.17 * -(-len(labels) // columns))
            figure.legend(list(entries.values()), labels, loc="outside lower center", ncols=columns)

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


def render(figure: Figure) -> dict[str, bytes]:
    """As PDF and as PNG. Left to itself, `savefig` would lay each out anew, and draw it twice."""
    png, pdf = io.BytesIO(), io.BytesIO()
    FigureCanvasAgg(figure)
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    with matplotlib.rc_context({"figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
    figure.savefig(png, format="png", dpi=_DPI, pil_kwargs={"compress_level": 3})
    figure.savefig(pdf, format="pdf", dpi=_DPI, metadata={"CreationDate": None})
    return {"pdf": pdf.getvalue(), "png": png.getvalue()}
