"""A sweep's configs and runs as tables on a terminal."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gensweep.analysis.text import number, rounded, show
from gensweep.data.errors import InputError
from gensweep.search.results.answers import findings, threshold_rows, tuning_rows
from gensweep.search.results.rows import config_rows, run_rows
from gensweep.search.results.sweep_result import read_ledger
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.measurements import measured_names
from gensweep.search.store.records import RunRecord
from gensweep.search.store.scores import Summary, telling_metrics
from gensweep.search.terminal import print_line, print_rows, print_table

_HEADLINES = ("id/accuracy", "ood/accuracy", "geometry/p_score_shape", "geometry/surgery_accuracy")
_OTHER_METRICS = 5
_YES_NO = {True: "yes", False: "no", None: ""}


def print_results(
    name: str, store: Path | None, *, runs: bool, output_format: str, asked: str | None = None
) -> None:
    """`asked` is "threshold" or "tune", for the rows of that key."""
    ledger = read_ledger(name, store)
    if asked and not ledger.sweep.spec[asked]:
        raise InputError(f"The sweep {name!r} has no `{asked}`. Add that key, and run it again.")
    if output_format != "table":
        makers = {"threshold": threshold_rows, "tune": tuning_rows}
        print_rows(
            makers.get(asked or "", run_rows if runs else config_rows)(ledger), output_format
        )
    elif asked == "threshold":
        _print_thresholds(ledger)
    elif asked == "tune":
        _print_runs(ledger, [run for run in ledger.all_runs() if run.purpose == "tuning"])
    elif runs:
        _print_runs(ledger, ledger.own_runs())
    else:
        print_configs(ledger)
        print_findings(ledger)


def print_findings(ledger: Ledger) -> None:
    if lines := list(findings(ledger)):
        print_line()
        for line in lines:
            print_line(line)


def _print_thresholds(ledger: Ledger) -> None:
    def cell(name: str, value: Any) -> str:
        if name in ("estimate", "low", "high"):
            return rounded(value)
        return "" if value is None else show(value)

    rows = threshold_rows(ledger)
    print_table(
        list(rows[0]), ([cell(*pair) for pair in row.items()] for row in rows), wrap_last=True
    )


def _columns(ledger: Ledger, task: str) -> tuple[list[str], list[str]]:
    """The parameters and the metrics worth a column."""
    configs = [config for config in ledger.configs.values() if config.task == task]
    runs = [run for config in configs for run in ledger.runs[config.key].values()]
    known = {name for run in runs for name in run.metrics}
    usual = [name for name in _HEADLINES if name in known]
    others = telling_metrics(runs)[:_OTHER_METRICS]
    goals = [name for name in (*ledger.vital("sweep"), *ledger.vital("tuning")) if name in known]
    measured = measured_names(runs)[:_OTHER_METRICS]
    varied = dict.fromkeys(name for config in configs for name in config.varied)
    return list(varied), list(dict.fromkeys([*goals, *(usual or others), *measured]))


def _tasks(ledger: Ledger) -> list[str]:
    return list(dict.fromkeys(config.task for config in ledger.configs.values()))


def print_configs(ledger: Ledger, most: int | None = None) -> None:
    """A table for each task, with mean ± standard error. With `most`, only the best so many."""
    by_task = ledger.ranked()
    for task in _tasks(ledger):
        summaries = [summary for summary in ledger.summaries() if summary.config.task == task]
        ranked, shown = by_task.get(task, []), summaries
        if most and len(summaries) > most:
            shown = (ranked or summaries)[:most]
        varied, metrics = _columns(ledger, task)
        front = ledger.goals.front(summaries) if len(ledger.goals.objective) > 1 else ranked[:1]
        part = "" if shown is summaries else f" ({len(shown)} of {len(summaries)} configs)"
        print_line(f"\n{task}{part}")
        has_rule = ledger.fit_rule(task) is not None
        print_table(
            ["config", *varied, *metrics, "n", *["fitted"] * has_rule, "status"],
            (
                [
                    str(summary.config.number),
                    *(show(summary.config.params.get(name, "")) for name in varied),
                    *(number(*summary.metrics.get(name, (None, None))) for name in metrics),
                    str(len(summary.finished)),
                    *[str([*map(ledger.has_fitted, summary.finished)].count(True))] * has_rule,
                    _standing(ledger, summary, front),
                ]
                for summary in shown
            ),
        )


def _standing(ledger: Ledger, summary: Summary, front: Sequence[Summary]) -> str:
    if any(summary.config is other.config for other in front):
        return "on the front" if len(ledger.goals.objective) > 1 else "best"
    return (
        "infeasible"
        if summary.status == "finished" and not ledger.goals.feasible(summary)
        else summary.status
    )


def _print_runs(ledger: Ledger, runs: Sequence[RunRecord]) -> None:
    for task in _tasks(ledger):
        varied, metrics = _columns(ledger, task)
        print_line(f"\n{task}")
        has_rule = ledger.fit_rule(task) is not None
        print_table(
            ["config", *varied, "seed", *metrics, *["fitted"] * has_rule, "status"],
            (
                [
                    str(config.number),
                    *(show(config.params.get(name, "")) for name in varied),
                    str(run.seed),
                    *(number(run.metrics.get(name)) for name in metrics),
                    *[_YES_NO[ledger.has_fitted(run)]] * has_rule,
                    f"reused from {run.reused_from}, made {run.day}"
                    if run.reused_from
                    else run.status,
                ]
                for run in runs
                if (config := ledger.configs[run.key]).task == task
            ),
        )
