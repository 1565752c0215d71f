"""A sweep's results as flat rows, for DataFrames, CSV and JSON."""

from gensweep.analysis.claims import FITTED
from gensweep.search.questions.answer import Row
from gensweep.search.questions.registry import StoredHistory
from gensweep.search.questions.scores import Summary, mean_columns
from gensweep.search.store.records import ConfigRecord, RunRecord

_RESERVED = {
    *("config", "task", "status", "n", "seed", "feasible", "pareto", "error"),
    *("reused_from", "reused_date", "dtype_used", "micro_batch_used"),
}


def parameter_column(name: str) -> str:
    return f"param/{name}" if name in _RESERVED else name


def config_rows(history: StoredHistory) -> list[Row]:
    summaries, goals = history.summaries(), history.goals
    is_pareto = len(goals.objective) > 1
    front = {summary.config.key for summary in goals.front(summaries)} if is_pareto else set()
    metrics = {name for summary in summaries for name in summary.metrics}
    rows = []
    for summary in summaries:
        standing = _standing(history, summary)
        if goals.constraints:
            standing["feasible"] = goals.feasible(summary)
        if is_pareto:
            standing["pareto"] = summary.config.key in front
        rows.append(_row(summary.config, standing, mean_columns(summary.metrics, metrics)))
    return filled(rows)


def _standing(history: StoredHistory, summary: Summary) -> Row:
    standing: Row = {"status": summary.status, "n": len(summary.finished)}
    if history.fit_rule(summary.config.task):
        standing[FITTED] = sum(history.has_fitted(run) is True for run in summary.finished)
    return standing


def summary_row(history: StoredHistory, summary: Summary) -> Row:
    standing = _standing(history, summary)
    return _row(summary.config, standing, mean_columns(summary.metrics))


def run_rows(history: StoredHistory) -> list[Row]:
    return filled([run_row(history, run) for run in history.own_runs()])


def run_row(history: StoredHistory, run: RunRecord, **more: object) -> Row:
    if history.fit_rule(history.configs[run.key].task):
        more[FITTED] = history.has_fitted(run)
    standing = {
        "status": run.status,
        "seed": run.seed,
        **more,
        "reused_from": run.reused_from,
        "reused_date": run.day if run.reused_from else None,
        "error": history.problem(run),
        "dtype_used": run.dtype,
        "micro_batch_used": run.micro_batch,
    }
    return _row(history.configs[run.key], standing, run.metrics)


def _row(config: ConfigRecord, standing: Row, metrics: Row) -> Row:
    """A user's name that another column already has gets `param/` or `metric/` in front."""
    row: Row = {"config": config.number, "task": config.task}
    row |= {parameter_column(name): v for name, v in (config.setting | config.params).items()}
    taken = {*row, *_RESERVED, *standing}
    return row | standing | {f"metric/{n}" if n in taken else n: v for n, v in metrics.items()}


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
