"""Tables with a row for each run: an export of W&B, MLflow, Optuna or Tune, or one's own."""

import csv
import io
import json
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from gensweep.data.errors import InputError, first_few, shorten
from gensweep.data.files import read_text
from gensweep.search.bringing import cells
from gensweep.search.bringing.found import FoundRun, Source, flattened
from gensweep.search.definition.settings import MAX_RUNS

SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json")
_LARGEST_FILE = 1_000_000_000
_FIRST_LINES = 30
# By the mark of a parameter's column: the marks of the metrics' columns, if that tool has any.
_TOOLS = {
    "params.": ("metrics.",),
    "params_": ("user_attrs_", "value"),
    "config/": None,
}
_FINISHED = {"finished", "complete", "completed", "success", "done", "terminated", "ok"}
_UNFINISHED = {
    *("crashed", "failed", "fail", "error", "killed", "pruned", "diverged", "stopped", "paused"),
    *("running", "waiting", "scheduled", "pending", "preempted", "cancelled", "timeout", "oom"),
}
_IDS = ("run_id", "id", "trial_id", "name", "run_name", "number")
_NAMES = ("tags.mlflow.runname", "name", "run_name", "trial_id", "run_id", "id")
PARENT = "tags.mlflow.parentRunId"


def read_table(path: Path) -> Source:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(
            f"{path.name} is no CSV or JSON file, and gensweep reads no {path.suffix or 'such'} "
            "files. Save it as CSV; or, in Python, load it and give the DataFrame as `path`."
        )
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError(f"{path.name} is larger than 1 GB. Export fewer runs or columns.")
    text = read_text(path)
    if text.lstrip().startswith(("{", "[")):
        return _of_columns(path.name, *_json_columns(path.name, text))
    return _of_columns(path.name, *_csv_columns(path.name, text))


def of_frame(frame: pd.DataFrame, title: str = "the DataFrame") -> Source:
    if any(name is not None and name not in frame for name in frame.index.names):
        frame = frame.reset_index()
    titles = [
        "_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)
        for name in frame.columns
    ]
    _check_titles(title, titles)
    plain = frame.astype(object).where(frame.notna(), None)
    columns = {name: plain.iloc[:, place].tolist() for place, name in enumerate(titles)}
    return _of_columns(title, columns, [f"row {place}" for place in range(len(frame))], None)


Columns = tuple[dict[str, list[Any]], list[str], str | None]  # cells, rows' names, decimal mark


def _json_columns(title: str, text: str) -> Columns:
    lines = dict(enumerate(text.split("\n"), 1))
    records: dict[str, Any] = {}
    try:
        if text.lstrip().startswith("["):
            number = 1
            records = {f"row {place}": row for place, row in enumerate(json.loads(text), 1)}
        else:
            for number, line in lines.items():
                if line.strip():
                    records[f"line {number}"] = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{title}, line {getattr(error, 'lineno', 1) + number - 1}: it is no JSON "
            f"({getattr(error, 'msg', error)}). Give a list of runs, or one run on each line."
        ) from None
    if not all(isinstance(record, Mapping) for record in records.values()):
        raise InputError(f"{title} holds no runs. Give each run as an object of its values.")
    rows = [flattened(record, ".") for record in records.values()]
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}, list(records), None


def _csv_columns(title: str, text: str) -> Columns:
    lines = text.split("\n")
    first = [line for line in lines[:1000] if line.strip()][:_FIRST_LINES]
    separator = max(",;\t|", key=lambda mark: _usual_width(first, mark))
    width = _usual_width(first, separator)[1]
    # A title may stand above the header.
    start = next((at for at, line in enumerate(lines) if _is_a_header(line, separator, width)), 0)
    try:
        table = pd.read_csv(
            io.StringIO("\n".join(lines[start:])),
            sep=separator,
            header=None,
            dtype=object,
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except (pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        reason = " ".join(str(error).split()).rpartition("C error: ")[2]
        raise InputError(
            f"{title} is no table with a header and a row for each run ({reason}). Check that "
            "each row has as many cells as the header."
        ) from None
    table = table.fillna("")
    titles = [name.strip() or f"Unnamed: {at}" for at, name in enumerate(table.iloc[0])]
    _check_titles(title, titles)
    body = table.iloc[1:]
    body = body[(body != table.iloc[0]).any(axis=1)]  # joined files repeat the header
    columns = {name: body.iloc[:, place].tolist() for place, name in enumerate(titles)}
    marks = set()
    for cell in () if separator == "," else body.head(1000).to_numpy().ravel():
        if len(cells.decimal_marks(cell)) == 1:
            marks |= cells.decimal_marks(cell)
    mark = marks.pop() if len(marks) == 1 else None
    return columns, [f"line {start + place + 1}" for place in body.index], mark


def _cells_in(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator), [])
    except csv.Error:
        return []


def _usual_width(lines: Sequence[str], separator: str) -> tuple[int, int]:
    """Return how many lines have the commonest number of cells above 1, and that number."""
    widths = Counter(len(_cells_in(line, separator)) for line in lines)
    return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 1))


def _is_a_header(line: str, separator: str, width: int) -> bool:
    filled = [cell for cell in _cells_in(line, separator) if cell.strip()]
    return len(filled) > max(1, (width - 1) // 2) and not line.startswith("#")


def _check_titles(title: str, titles: Sequence[str]) -> None:
    for name, count in Counter(titles).items():
        if count > 1:
            raise InputError(f"{title} has {count} columns called {name!r}. Rename all but one.")
    if any(name.endswith(("__MIN", "__MAX")) for name in titles):
        raise InputError(
            f"{title} is W&B's export of a chart, which has no parameters. Export the table of "
            "runs instead: open Runs in the project, and download it as CSV. Its columns are "
            f"{shorten(first_few(titles), 300)}."
        )


def _of_columns(
    title: str, columns: Mapping[str, list[Any]], names: Sequence[str], mark: str | None
) -> Source:
    if len(names) > 2 * MAX_RUNS:
        raise InputError(f"{title} has {len(names):,} rows, and a sweep at most {MAX_RUNS:,} runs.")
    parameters, metrics = _marked(list(columns))
    runs = [FoundRun(name, {}) for name in names]
    for column, given in columns.items():
        is_a_name = column.lower() in _NAMES
        try:
            values = (
                [v or None for v in given] if is_a_name else cells.values_of(column, given, mark)
            )
        except InputError as error:
            raise InputError(f"{title}: {error}") from None
        for run, value in zip(runs, values, strict=True):
            if value is not None and column in metrics and type(value) in (int, float):
                run.metrics[metrics[column]] = float(value) if abs(value) < 1e308 else math.nan
            elif value is not None and column not in metrics:
                run.values[parameters.get(column, column)] = value
    runs = [run for run in runs if run.values or run.metrics]
    _identify(runs, list(columns))
    marked = list(parameters.values()) if parameters else None
    return Source(title, runs, marked, parameters | metrics)


def _marked(titles: Sequence[str]) -> tuple[dict[str, str], dict[str, str]]:
    """Return the columns that a tool has marked as parameters and as metrics, with their names."""
    for mark, metric_marks in _TOOLS.items():
        parameters = {name: name.removeprefix(mark) for name in titles if name.startswith(mark)}
        is_optunas = {"number", "state"} <= {*titles}
        if parameters and (mark != "params_" or is_optunas):
            metrics = {
                name: name if own == "value" else name.removeprefix(own)
                for own in metric_marks or ()
                for name in titles
                if name.startswith(own)
            }
            return parameters, metrics
    return {}, {}


def _identify(runs: Sequence[FoundRun], titles: Sequence[str]) -> None:
    """Give each run its name and id, and say of each that has not finished why."""
    by_lower = {name.lower(): name for name in titles}
    ids, names = ([by_lower[n] for n in known if n in by_lower] for known in (_IDS, _NAMES))
    states = [by_lower[name] for name in ("state", "status") if name in by_lower]
    for column in states:
        words = {str(run.values.get(column, "")).lower() for run in runs}
        for run in runs if words & (_FINISHED | _UNFINISHED) else ():
            state = str(run.values.get(column, "finished"))
            if state.lower() not in _FINISHED:
                run.problem = f"have the {column.lower()} {state}"
    parents = {run.values.get(PARENT) for run in runs} - {None}
    for run in runs:
        run.id = next((str(run.values[name]) for name in ids if name in run.values), "")
        own = next((str(run.values[name]) for name in names if name in run.values), "")
        run.name = re.sub(r"\s+", " ", own)[:100] or run.name
        if run.id in parents:
            run.problem = "are parents of other runs"
