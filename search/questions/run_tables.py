"""Runs as flat rows, and as the tables that the statistics take."""

from collections.abc import Container, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from gensweep.analysis.censoring import CENSORED_AT
from gensweep.analysis.claims import FITTED, Claim
from gensweep.analysis.conditions import parse_constraint
from gensweep.analysis.text import as_columns, column_of
from gensweep.search.questions.answer import Row
from gensweep.search.questions.history import History
from gensweep.search.questions.scores import without_copies
from gensweep.search.store.records import ConfigRecord, RunRecord
from gensweep.trainables.entry.kinds import BUILT_IN

if TYPE_CHECKING:
    from gensweep.analysis.runs import Runs
    from gensweep.analysis.verdicts import Judgement

_RESERVED = {
    *("config", "task", "status", "n", "seed", "feasible", "pareto", "error"),
    *("reused_from", "reused_date", "dtype_used", "micro_batch_used"),
}


def parameter_column(name: str) -> str:
    return column_of(name, _RESERVED)


def run_row(history: History, run: RunRecord, **more: object) -> Row:
    if history.fit_rule(history.configs[run.key].task):
        more[FITTED] = history.has_fitted(run)
    if history.spec.continues or run.continued_from is not None:
        more["continued_from"] = run.continued_from
    if history.spec.runs_from:
        more["brought_from"] = run.brought_from
    standing = {
        "status": run.status,
        "seed": run.seed if run.seed >= 0 else None,
        **more,
        "reused_from": run.reused_from,
        "reused_date": run.day if run.reused_from else None,
        "error": history.problem(run),
    }
    if run.dtype or run.micro_batch or history.configs[run.key].task in BUILT_IN:
        standing |= {"dtype_used": run.dtype, "micro_batch_used": run.micro_batch}
    crossings = {name: run.metrics.get(name) for name in history.crossings}
    crossings |= {name + CENSORED_AT: run.censored.get(name) for name in history.crossings}
    return config_row(history.configs[run.key], standing, run.metrics | crossings)


def config_row(config: ConfigRecord, standing: Row, metrics: Row) -> Row:
    """A user's name that another column already has gets `param/` or `metric/` in front."""
    row: Row = {"config": config.number, "task": config.task}
    row |= as_columns(config.setting | config.params, _RESERVED)
    taken = {*row, *_RESERVED, *standing}
    return row | standing | {f"metric/{n}" if n in taken else n: v for n, v in metrics.items()}


def grouped_runs(
    history: History, task: str, runs: Iterable[RunRecord], chosen: Container[str] = ()
) -> "Runs":
    """Return one task's runs by config. The question has `chosen` some parameters for each."""
    import pandas as pd  # slow to import

    from gensweep.analysis.runs import Runs

    own = [run for run in without_copies(runs) if history.configs[run.key].task == task]
    configs = (c for c in history.configs_in_order() if c.task == task and not c.dropped)
    names = (name for config in configs for name in config.setting if name not in chosen)
    varied = list(dict.fromkeys(map(parameter_column, names)))
    table = pd.DataFrame([run_row(history, run) for run in own])
    table = table.reindex(columns=list(dict.fromkeys([*table, "config", "seed", *varied])))
    ranges = {
        f"metric/{name}" if f"metric/{name}" in table else name: bounds
        for name, bounds in history.metric_ranges(task).items()
    }
    across = history.spec.across and parameter_column(history.spec.across)
    return replace(Runs.of(table, varied, ranges, history.interval_rule), across=across)


def judge_claim(runs: "Runs", claim: Claim) -> "Judgement":
    """Return the verdict on a claim, which names parameters as the user does, not by column."""
    from gensweep.analysis.verdicts import judge  # slow to import

    def column(name: str) -> str:
        return renamed if (renamed := parameter_column(name)) in runs.table else name

    columns: dict[str, object] = {claim.kind: metric_column(runs, claim.metric)}
    for key, given in claim:
        if isinstance(given, dict):
            columns[key] = {column(name): value for name, value in given.items()}
        elif given and key == "along":
            columns[key] = column(given)
        elif given and key in ("against", "holding"):
            is_a_parameter = parameter_column(given) in runs.parameters
            columns[key] = column(given) if is_a_parameter else column(metric_column(runs, given))
    rules = [parse_constraint(text) for text in claim.requires if text != FITTED]
    if any(metric_column(runs, rule.name) != rule.name for rule in rules):
        columns["requires"] = [text for text in claim.requires if text == FITTED] + [
            f"{metric_column(runs, rule.name)} {rule.operator} {rule.bound!r}" for rule in rules
        ]
    return judge(runs, claim.model_copy(update=columns))


def metric_column(runs: "Runs", name: str) -> str:
    """Return a metric's column, which has `metric/` in front if its name was taken."""
    return f"metric/{name}" if f"metric/{name}" in runs.table else name


def configs_behind(history: History, task: str, claim: Claim) -> list[str]:
    """Return the keys of the configs that a claim is about."""
    from gensweep.analysis.runs import same  # slow to import

    def is_meant(row: Row) -> bool:
        return any(all(same(row.get(n), v) for n, v in side.items()) for side in claim.sides)

    configs = (c for c in history.configs_in_order() if c.task == task and c.role != "trial")
    return [c.key for c in configs if not c.dropped and is_meant(c.setting | c.params)]
