"""A stored sweep's table of methods by datasets, as text, CSV, JSON, Markdown or LaTeX."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gensweep.analysis.text import printable
from gensweep.data.errors import InputError, suggest
from gensweep.search.questions.registry import StoredHistory, read_history
from gensweep.search.questions.run_tables import grouped_runs, metric_column, parameter_column
from gensweep.search.results.warnings import warnings_of
from gensweep.search.terminal import print_line, print_rows, print_table, say

if TYPE_CHECKING:
    from gensweep.analysis.main_table import MainTable

_MARKS = "* marks the best of a column, and ~ those that cannot be told from it."


def main_table(
    history: StoredHistory,
    rows: Sequence[str] = (),
    columns: str | None = None,
    metric: str | None = None,
    task: str | None = None,
) -> "MainTable":
    """Return the table. By default its columns are `across`, and its rows all else that varies."""
    return history.cached(
        (tuple(rows), columns, metric, task),
        lambda: _main_table(history, rows, columns, metric, task),
    )


def _main_table(
    history: StoredHistory,
    rows: Sequence[str],
    columns: str | None,
    metric: str | None,
    task: str | None,
) -> "MainTable":
    from gensweep.analysis.main_table import MainTable  # slow to import

    tasks = list(history.spec.tasks)
    if (task is None and len(tasks) > 1) or task not in (None, *tasks):
        raise InputError(f"task: name one of the sweep's tasks. {suggest(task, tasks)}")
    task = task or tasks[0]
    own = [s for s in history.summaries() if s.config.task == task and not s.config.dropped]
    runs = grouped_runs(history, task, history.counted_runs(), history.question.added_space().names)
    known = [name.removeprefix("param/") for name in runs.parameters]
    columns = columns or history.spec.across
    if columns is None:
        raise InputError(
            f"columns: name a parameter, or give the sweep `across`. {suggest('', known)}"
        )
    for key, name in [("columns", columns), *(("rows", name) for name in rows)]:
        if name not in known:
            raise InputError(f"{key}: the sweep does not vary {name!r}. {suggest(name, known)}")
    if columns in rows:
        raise InputError(f"rows: {columns} gives the columns already. Name another parameter.")
    reported = list(dict.fromkeys(name for s in own for run in s.scored for name in run.metrics))
    if not reported:
        raise InputError(f"The sweep {history.sweep.name!r} has no finished config yet.")
    metric = metric or next(iter(history.main_metrics(task)), reported[0])
    if metric not in reported or not runs.by_seed(metric_column(runs, metric)).count().any():
        raise InputError(f"metric: no config has a mean of {metric!r}. {suggest(metric, reported)}")
    across = parameter_column(columns)
    down = [*map(parameter_column, rows)] or [name for name in runs.varied if name != across]
    infeasible = [s.config.number for s in own if not history.goals.feasible(s)]
    way = history.direction(metric)
    return MainTable(runs, metric_column(runs, metric), down, across, way, infeasible)


def has_a_main_table(history: StoredHistory, task: str) -> bool:
    """Return whether the sweep has `across`, and results to fill its table with."""
    if history.spec.across is None or not history.main_metrics(task):
        return False
    metric = history.main_metrics(task)[0]
    own = (s for s in history.summaries() if s.config.task == task and not s.config.dropped)
    usable = (s for s in own if s.status not in ("stopped", "paused"))
    return any(metric in run.metrics and not run.censored for s in usable for run in s.scored)


def show(table: "MainTable") -> None:
    """Print it for a terminal, with its notes."""
    header, body = table.texts()
    for row, column in table.marked(best=True):
        body[row][column] += " *"
    for row, column in table.marked(best=False):
        body[row][column] += " ~"
    print_table(header, body)
    print_line(" ".join([*table.notes(), *([_MARKS] if table.direction else [])]))


def as_markdown(table: "MainTable") -> str:
    header, body = table.texts()
    header, *body = ([_escaped(cell) for cell in line] for line in (header, *body))
    for marks, is_best in (("**", True), ("*", False)):
        for row, column in table.marked(best=is_best):
            body[row][column] = f"{marks}{body[row][column]}{marks}"
    lines = [header, ["---"] * len(header), *body]
    notes = [*map(_escaped, table.notes())]
    if table.direction:
        notes.append("The best of a column is bold, and those that cannot be told from it italic.")
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{' '.join(notes)}\n"


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_|<>]|(?<=\])\(", r"\\\g<0>", printable(" ".join(text.split())))


def as_latex(table: "MainTable") -> str:
    from gensweep.analysis.report.labels import Labels  # slow to import
    from gensweep.analysis.report.sections.across import table_block

    return table_block(table, Labels()).files()["tex"].decode()


def print_main_table(
    name: str,
    store: Path | None,
    rows: Sequence[str],
    columns: str | None,
    metric: str | None,
    task: str | None,
    output_format: str,
) -> None:
    history = read_history(name, store)
    table = main_table(history, rows, columns, metric, task)
    if output_format == "text":
        show(table)
    elif output_format in ("csv", "json"):
        print_rows(table.rows(), output_format)
    else:
        print((as_latex if output_format == "latex" else as_markdown)(table), end="")
    failed = table.runs.failed
    if len(failed):
        say(f"Warning: {failed['config'].nunique()} config(s) have a failed run, and are left out.")
    for warning in warnings_of(history, task):
        say(f"Warning: {warning}")
