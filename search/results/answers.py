"""A question's answer as rows and as lines for the terminal."""

from collections.abc import Iterator

from gensweep.search.questions.answer import Row
from gensweep.search.questions.registry import StoredHistory
from gensweep.search.results.rows import filled, run_row


def table_rows(history: StoredHistory, name: str) -> list[Row]:
    """Return the rows of one of the answer's tables; none if it has no table of that name."""
    answer = history.answer()
    runs = answer.run_tables.get(name, ())
    return answer.tables.get(name) or filled([run_row(history, run, **more) for run, more in runs])


def findings(history: StoredHistory) -> Iterator[str]:
    """Yield the lines that a table of configs does not say."""
    answer = history.answer()
    for task in history.spec.tasks:
        yield from (f"Warning: {line}" for line in _unfitted(history, task))
    yield from history.sweep.kept_despite
    yield from answer.sentences
    yield from (f"Warning: {warning}" for warning in answer.warnings)


def _unfitted(history: StoredHistory, task: str) -> Iterator[str]:
    """Yield a line on the runs that did not fit their training data, if there are any."""
    own = (run for run in history.counted_runs() if history.configs[run.key].task == task)
    fits = [fit for run in own if (fit := history.has_fitted(run)) is not None]
    if not all(fits):
        yield (
            f"{fits.count(False)} of {len(fits)} runs of {task} did not fit their training data "
            f"({history.fit_rule(task)}), so they show speed of learning as well as "
            f"generalization. "
            f"{history.info(task).fit_advice}"
        )
