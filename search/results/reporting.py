"""Writing the report of stored sweeps, to disk and to MLflow."""

import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from gensweep.analysis.report import style
from gensweep.analysis.report.blocks import FigureBlock
from gensweep.analysis.report.canvas import Canvas
from gensweep.analysis.report.page import compose, save
from gensweep.analysis.report.report_data import ReportData
from gensweep.analysis.report.sections import chapter
from gensweep.data.errors import GensweepError, InputError, suggest
from gensweep.search.questions.registry import StoredHistory
from gensweep.search.results.comparison import Comparison
from gensweep.search.results.comparison_report import comparison_chapters
from gensweep.search.results.report_inputs import report_data
from gensweep.search.store.database import Store
from gensweep.search.terminal import say
from gensweep.search.tracking import tracker

log = logging.getLogger(__name__)


def report(
    names: Sequence[str], folder: Path, out: Path | None, show: Callable[[Path], object] = log.info
) -> Path:
    """Write one report of the sweeps, log it to each one's experiment, and return its page.

    `show` is given the page before MLflow is waited for.
    """
    if out is not None and out.exists() and not out.is_dir():
        raise InputError(f"out: {out} is a file. Name a folder.")
    names = list(dict.fromkeys(names))
    with Store(folder) as store:
        histories = [StoredHistory.read(store, name) for name in names]
        made = compose(_chapters(histories), ", ".join(names))
        default = store.report_folder(names)
    if out is None:
        shutil.rmtree(out := default, ignore_errors=True)  # or outdated figures would stay
    try:
        page = save(made.files, out).resolve()
    except OSError as error:
        raise GensweepError(
            f"The report cannot be written to {out}: {error.strerror}. Name another with --out."
        ) from None
    if made.warning:
        say(f"Warning: {made.warning}")
    show(page)
    tracker.log_report(folder, names, made.files)
    return page


def _chapters(histories: Sequence[StoredHistory]) -> list[ReportData]:
    subjects = [report_data(history, task) for history in histories for task in history.spec.tasks]
    if len(histories) == 2:
        subjects[:0] = comparison_chapters(Comparison(*histories), subjects[0].label)
    return subjects


@contextmanager
def _figures_of(
    names: Sequence[str], folder: Path
) -> Iterator[dict[str, tuple[FigureBlock, ReportData]]]:
    """Yield the report's figures by name. A later chapter's have its title in front."""
    with Store(folder) as store:
        figures: dict[str, tuple[FigureBlock, ReportData]] = {}
        for place, subject in enumerate(_chapters([StoredHistory.read(store, n) for n in names])):
            opening, sections = chapter(subject)
            for block in (*opening, *(block for section in sections for block in section.blocks)):
                if isinstance(block, FigureBlock):
                    name = f"{subject.title}: {block.name}" if place else block.name
                    figures.setdefault(name, (block, subject))
        yield figures


def figure_captions(names: Sequence[str], folder: Path) -> dict[str, str]:
    with _figures_of(names, folder) as figures:
        return {name: block.caption for name, (block, _) in figures.items()}


def draw_figure(names: Sequence[str], folder: Path, name: str | None, ax: Any) -> Figure:
    """Return one of the report's figures, by default its first, in the caller's own style."""
    with _figures_of(names, folder) as figures:
        name = name or next(iter(figures), "")
        if name not in figures:
            raise InputError(f"The report has no figure {name!r}. {suggest(name, figures)}")
        block, subject = figures[name]
        with style.literal_text():
            return block.draw(Canvas.for_a_caller(subject.label, ax))
