"""Writing the report of stored sweeps, to disk and to MLflow."""

import logging
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from gensweep.analysis.report.page import compose, save
from gensweep.data.errors import GensweepError, InputError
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
        subjects = [
            report_data(history, task) for history in histories for task in history.spec.tasks
        ]
        if len(histories) == 2:
            subjects[:0] = comparison_chapters(Comparison(*histories), subjects[0].label)
        made = compose(subjects, ", ".join(names))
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
