"""A sweep's results as flat rows, for DataFrames, CSV and JSON."""

from gensweep.analysis.claims import FITTED
from gensweep.search.questions.answer import Row
from gensweep.search.questions.registry import StoredHistory
from gensweep.search.questions.run_tables import config_row, run_row
from gensweep.search.questions.scores import Summary
from gensweep.search.results.warnings import step_of, uneven_metrics


def config_rows(history: StoredHistory) -> list[Row]:
    summaries, goals = history.summaries(), history.goals
    is_pareto = len(goals.objective) > 1
    front = {summary.config.key for summary in goals.front(summaries)} if is_pareto else set()
    metrics = {name for s in summaries for run in s.scored for name in run.metrics}
    rows = []
    for summary in summaries:
        standing = _standing(history, summary)
        if goals.constraints:
            standing["feasible"] = goals.feasible(summary)
        if is_pareto:
            standing["pareto"] = summary.config.key in front
        columns: Row = {**history.mean_columns(summary.config.task, summary.scored, metrics)}
        for name in filter(summary.metrics.__contains__, uneven_metrics(summary.scored)):
            steps = [step_of(run, name) for run in summary.scored]
            columns.setdefault(f"{name}_step_min", min(steps))
            columns.setdefault(f"{name}_step_max", max(steps))
        rows.append(config_row(summary.config, standing, columns))
    return filled(_with_counts(rows, summaries, metrics))


def _with_counts(rows: list[Row], summaries: list[Summary], metrics: set[str]) -> list[Row]:
    """Give every row the `_n` columns that any row has."""
    counted = [name for name in metrics if f"{name}_n" not in metrics]
    for name in [name for name in counted if any(f"{name}_n" in row for row in rows)]:
        for row, summary in zip(rows, summaries, strict=True):
            row.setdefault(f"{name}_n", sum(name in run.metrics for run in summary.scored))
    return rows


def _standing(history: StoredHistory, summary: Summary) -> Row:
    standing: Row = {"status": summary.status, "n": len(summary.finished)}
    if history.spec.runs_from:
        standing["brought_in"] = sum(run.brought_from is not None for run in summary.finished)
    if history.fit_rule(summary.config.task):
        standing[FITTED] = sum(history.has_fitted(run) is True for run in summary.finished)
    return standing


def summary_row(history: StoredHistory, summary: Summary) -> Row:
    standing = _standing(history, summary)
    return config_row(
        summary.config, standing, history.mean_columns(summary.config.task, summary.scored)
    )


def run_rows(history: StoredHistory) -> list[Row]:
    uneven = dict.fromkeys(n for s in history.summaries() for n in uneven_metrics(s.finished))
    rows = []
    for run in history.own_runs():
        row = run_row(history, run)
        for name in filter(run.metrics.__contains__, uneven):
            row.setdefault(f"{name}_step", step_of(run, name))
        if run.copy_of is not None:
            row.setdefault("copy_of_seed", run.copy_of)
        rows.append(row)
    return filled(rows)


def filled(rows: list[Row]) -> list[Row]:
    """Every row with every column: names first, then the fixed ones, then metrics."""
    before: Row = {}
    after: Row = {}
    for row in rows:
        names = list(row)
        split = names.index("status")
        before |= dict.fromkeys(names[:split])
        after |= dict.fromkeys(names[split:])
    return [before | after | row for row in rows]
