"""A sweep's configs and runs as tables on a terminal."""

import sys
from collections.abc import Collection, Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from gensweep.analysis.intervals import two_groups
from gensweep.analysis.text import format_estimate, format_mean, format_metric, format_value
from gensweep.data.errors import InputError
from gensweep.search.questions.answer import Answer, Row
from gensweep.search.questions.history import History
from gensweep.search.questions.registry import StoredHistory, read_history
from gensweep.search.questions.run_tables import parameter_column
from gensweep.search.questions.scores import Summary, crossings_of, default_display_metrics
from gensweep.search.results import main_table
from gensweep.search.results.answers import CLAIMS, findings, table_rows
from gensweep.search.results.rows import config_rows, run_rows
from gensweep.search.results.warnings import step_of, uneven_metrics, warnings_of
from gensweep.search.store.measurements import measured_names
from gensweep.search.store.records import RunRecord
from gensweep.search.terminal import print_line, print_rows, print_table, say

_HEADLINES = ("id/accuracy", "ood/accuracy", "geometry/p_score_shape", "geometry/surgery_accuracy")
_OTHER_METRICS, _MOST_SPLITS = 5, 10
_YES_NO = {True: "yes", False: "no", None: ""}


def print_results(
    name: str, store: Path | None, *, runs: bool, output_format: str, asked: str | None = None
) -> None:
    """Print a sweep's configs, its runs, or the table of its answer that is `asked` for."""
    history = read_history(name, store)
    answer = history.answer() if asked else Answer()
    known = {*answer.tables, *answer.run_tables, *([CLAIMS] if history.spec.claims else [])}
    if asked and asked not in known:
        key = {"scaling": "scales_with", "law_predictions": "law"}.get(asked, asked)
        raise InputError(f"The sweep {name!r} has no `{key}`. Add that key, and run it again.")
    if output_format != "table":
        rows = table_rows(history, asked) if asked else (run_rows if runs else config_rows)(history)
        print_rows(rows, output_format)
        if not (asked or runs) and sys.stderr.isatty():
            say(f"`_low` and `_high` are the ends of {history.interval_rule} over seeds.")
    elif asked == CLAIMS:
        _print_claims(table_rows(history, CLAIMS), with_task=len(history.spec.tasks) > 1)
    elif asked and asked in answer.tables:
        _print_answer_table(answer.tables[asked])
    elif asked:
        _print_runs(history, [run for run, _ in answer.run_tables[asked]])
    elif runs:
        _print_runs(history, history.own_runs())
    else:
        print_configs(history)
        print_findings(history)
        if history.why_stopped:
            print_line(f"\n{history.why_stopped}")
        return
    _say_warnings(history)


def _say_warnings(history: StoredHistory) -> None:
    """They go to standard error, so that they reach whoever exports the rows."""
    if history.why_stopped:
        say(history.why_stopped)
    for warning in warnings_of(history):
        say(f"Warning: {warning}")


def print_findings(history: StoredHistory) -> None:
    for task in history.spec.tasks:
        if main_table.has_a_main_table(history, task):
            print_line()
            main_table.show(main_table.main_table(history, task=task))
    if lines := list(findings(history)):
        print_line()
        for line in lines:
            print_line(line)


def _print_claims(rows: list[Row], *, with_task: bool) -> None:
    names = ["says", "estimate", "low", "high", "n", "verdict", "robust"]
    if with_task:
        names.insert(0, "task")
    _print_answer_table([{name: row[name] for name in (*names, "reason")} for row in rows])
    for kind in dict.fromkeys(filter(None, (row["interval"] for row in rows))):
        print_line(f"`low` and `high` are the ends of {kind}.")


def _print_answer_table(rows: list[Row]) -> None:
    def cell(name: str, value: Any) -> str:
        if name in ("estimate", "exponent", "low", "high") or name.startswith("at_"):
            return format_estimate(value)
        if name == "status":
            return (value or "").replace("_", " ")
        return _YES_NO[value] if value is None or isinstance(value, bool) else format_value(value)

    if not rows:
        print_line("There is nothing to show yet.")
        return
    print_table(
        list(rows[0]), ([cell(*pair) for pair in row.items()] for row in rows), wrap_last=True
    )


def _columns(history: History, task: str) -> tuple[list[str], list[str]]:
    """The parameters and the metrics worth a column."""
    configs = [config for config in history.configs.values() if config.task == task]
    runs = [run for config in configs for run in history.runs[config.key].values()]
    known = {name for run in runs for name in (*run.metrics, *run.derived)}
    usual = [name for name in _HEADLINES if name in known]
    others = default_display_metrics(runs)[:_OTHER_METRICS]
    required = (history.required_metrics(purpose) for purpose in history.rules.purposes)
    goals = [name for names in required for name in names if name in known]
    measured = measured_names(runs)[:_OTHER_METRICS]
    varied = dict.fromkeys(name for config in configs for name in config.setting)
    main = history.main_metrics(task)[:1]
    return list(varied), list(
        dict.fromkeys([*main, *goals, *history.spec.derive, *(usual or others), *measured])
    )


def _tasks(history: History) -> list[str]:
    return list(dict.fromkeys(config.task for config in history.configs.values()))


def _headers(parameters: Sequence[str], metrics: Sequence[str]) -> list[str]:
    """Return the names as in CSV, where one that is taken gets `param/` or `metric/` in front."""
    taken = {name for name in metrics if name in parameters or parameter_column(name) != name}
    own = (f"metric/{name}" if name in taken else name for name in metrics)
    return [*map(parameter_column, parameters), *own]


def print_configs(history: History, most: int | None = None) -> None:
    """Print each task's means with their intervals. With `most`, only the best so many."""
    for task in _tasks(history):
        summaries = [summary for summary in history.summaries() if summary.config.task == task]
        rankings, shown = history.rankings_of(task), summaries
        ranked = [s for group in zip_longest(*rankings) for s in group if s]
        if most and len(summaries) > most:
            shown = (ranked or summaries)[:most]
        varied, metrics = _columns(history, task)
        front = history.leaders()
        part = "" if shown is summaries else f" ({len(shown)} of {len(summaries)} configs)"
        print_line(f"\n{task}{part}")
        fitted = ["fitted"] if history.fit_rule(task) else []
        print_table(
            ["config", *_headers(varied, metrics), "n", *fitted, "status"],
            (
                [
                    str(summary.config.number),
                    *(format_value(summary.config.setting.get(name, "")) for name in varied),
                    *(mean_text(history, summary, name) for name in metrics),
                    str(len(summary.finished)),
                    *(
                        str([*map(history.has_fitted, summary.finished)].count(True))
                        for _ in fitted
                    ),
                    _standing(history, summary, front),
                ]
                for summary in shown
            ),
        )
        if any(len(summary.scored) > 1 for summary in shown):
            print_line(f"Brackets hold {history.interval_rule} over seeds.")
        for line in islice(_split_seeds(history, shown, metrics), _MOST_SPLITS):
            print_line(line)


def mean_text(history: History, summary: Summary, metric: str) -> str:
    """Return a config's mean with its interval, and for a first crossing how many reached it."""
    crossings = crossings_of(summary.scored, metric) if metric in history.crossings else None
    some = [] if metric in summary.metrics else history.partial_metrics(summary.scored).get(metric)
    if some is None:
        return str(crossings or "")
    mean = format_mean(history.estimate(summary.config.task, summary.scored, metric))
    if some:
        return f"{mean} in {len(some)} of {len(summary.scored)} runs"
    if metric in uneven_metrics(summary.scored):
        steps = sorted({step_of(run, metric) for run in summary.scored})
        mean += f" at step {steps[0]}" + (f" to {steps[-1]}" if steps[1:] else "")
    return f"{mean}; {crossings}" if crossings else mean


def _value_text(run: RunRecord, metric: str, uneven: Collection[str]) -> str:
    if metric in run.censored:
        return f"> {run.censored[metric]}"
    text = format_metric(run.metrics.get(metric))
    if metric in run.metrics and metric in uneven:
        return f"{text} at step {step_of(run, metric)}"
    return text


def _split_seeds(
    history: History, summaries: Sequence[Summary], metrics: list[str]
) -> Iterator[str]:
    """Yield a line for each config whose seeds fall in two groups, which its mean would hide."""
    counted = {how.curve for how in history.spec.derive.values() if how.first}
    for summary in summaries:
        for name in (name for name in metrics if name in summary.metrics and name not in counted):
            values = [run.metrics[name] for run in summary.scored]
            if groups := two_groups(name, values, history.range_of(summary.config.task, name)):
                yield f"Config {summary.config.number}, {name}: {groups}."
                break


def _standing(history: History, summary: Summary, front: Sequence[Summary]) -> str:
    if any(summary.config is other.config for other in front):
        return "on the front" if len(history.goals.objective) > 1 else "best"
    return (
        "infeasible"
        if summary.status == "finished" and not history.goals.feasible(summary)
        else summary.status
    )


def _origin(run: RunRecord) -> str:
    if run.brought_from:
        return f"brought in from {run.brought_from}"
    return f"reused from {run.reused_from}, made {run.day}" if run.reused_from else run.status


def _print_runs(history: History, runs: Sequence[RunRecord]) -> None:
    uneven = {key: uneven_metrics(history.summary(key).finished) for key in {r.key for r in runs}}
    for task in _tasks(history):
        varied, metrics = _columns(history, task)
        print_line(f"\n{task}")
        has_rule = history.fit_rule(task) is not None
        print_table(
            [
                "config",
                *_headers(varied, []),
                "seed",
                *_headers(varied, metrics)[len(varied) :],
                *(["fitted"] if has_rule else []),
                "status",
            ],
            (
                [
                    str(config.number),
                    *(format_value(config.setting.get(name, "")) for name in varied),
                    str(run.seed) if run.seed >= 0 else "",
                    *(_value_text(run, name, uneven[run.key]) for name in metrics),
                    *([_YES_NO[history.has_fitted(run)]] if has_rule else []),
                    _origin(run),
                ]
                for run in runs
                if (config := history.configs[run.key]).task == task
            ),
        )
