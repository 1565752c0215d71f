"""A question's answer as rows and as lines for the terminal."""

from collections.abc import Iterator

from gensweep.analysis.text import format_interval
from gensweep.search.questions.answer import Row
from gensweep.search.questions.registry import StoredHistory
from gensweep.search.questions.run_tables import run_row
from gensweep.search.results.main_table import has_a_main_table, main_table
from gensweep.search.results.origins import origin_sentences
from gensweep.search.results.rows import filled
from gensweep.search.results.warnings import warnings_of

CLAIMS = "claims"


def table_rows(history: StoredHistory, name: str) -> list[Row]:
    """Return the rows of the claims, or of one of the answer's tables; none if there is no such."""
    if name == CLAIMS:
        tasks = history.spec.tasks
        return [j.row() | {"task": task} for task in tasks for j in history.judgements(task)]
    answer = history.answer()
    runs = answer.run_tables.get(name, ())
    return answer.tables.get(name) or filled([run_row(history, run, **more) for run, more in runs])


def verdict_lines(history: StoredHistory) -> Iterator[str]:
    """Yield each claim with its verdict, its estimate and the reason."""
    rows = table_rows(history, CLAIMS)
    if rows:
        kinds = " and ".join(dict.fromkeys(filter(None, (row["interval"] for row in rows))))
        yield f"Claims, with {kinds}:" if kinds else "Claims:"
    for row in rows:
        task = f"{row['task']}: " if len(history.spec.tasks) > 1 else ""
        found = format_interval(row["estimate"], row["low"], row["high"])
        yield f"  {row['verdict']}{' and robust' if row['robust'] else ''}: {task}{row['says']}"
        yield f"    {found}. {row['reason']}" if found else f"    {row['reason']}"


def findings(history: StoredHistory) -> Iterator[str]:
    """Yield the lines that a table of configs does not say."""
    answer = history.answer()
    for task in history.spec.tasks:
        yield from (f"Warning: {line}" for line in _unfitted(history, task))
    yield from (f"Warning: {line}" for line in warnings_of(history))
    yield from history.edit_sentences
    yield from origin_sentences(
        history, [r for r in history.counted_runs() if r.status == "finished"]
    )
    for task in history.spec.tasks:
        if has_a_main_table(history, task):
            yield from filter(None, [main_table(history, task=task).headline()])
    yield from answer.sentences
    yield from verdict_lines(history)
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
