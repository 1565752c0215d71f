"""`results` and `status`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from gensweep.analysis.text import duration, number, show
from gensweep.data.cache import store_folder
from gensweep.search.cli.output import print_rows, print_table
from gensweep.search.ledger import Ledger, Summary, telling_metrics
from gensweep.search.results import config_rows, read_ledger, run_rows
from gensweep.search.store import Store

_HEADLINES = ("id/accuracy", "ood/accuracy", "geometry/p_score_shape", "geometry/surgery_accuracy")
_OTHER_METRICS = 5


def results(name: str, store: Path | None, *, runs: bool, output_format: str) -> None:
    ledger = read_ledger(name, store)
    if output_format != "table":
        print_rows(run_rows(ledger) if runs else config_rows(ledger), output_format)
    elif runs:
        _print_runs(ledger)
    else:
        print_configs(ledger)


def _columns(ledger: Ledger, task: str) -> tuple[list[str], list[str]]:
    """The parameters and the metrics worth a column."""
    configs = [config for config in ledger.configs.values() if config.task == task]
    runs = [run for config in configs for run in ledger.runs[config.key].values()]
    known = {name for run in runs for name in run.metrics}
    usual = [name for name in _HEADLINES if name in known]
    others = telling_metrics(runs)[:_OTHER_METRICS]
    goals = [name for name in ledger.goals if name in known]
    varied = dict.fromkeys(name for config in configs for name in config.varied)
    return list(varied), list(dict.fromkeys([*goals, *(usual or others)]))


def _tasks(ledger: Ledger) -> list[str]:
    return list(dict.fromkeys(config.task for config in ledger.configs.values()))


def print_configs(ledger: Ledger, most: int | None = None) -> None:
    """A table for each task, with mean ± standard error. With `most`, only the best so many."""
    for task in _tasks(ledger):
        summaries = [summary for summary in ledger.summaries() if summary.config.task == task]
        ranked, shown = ledger.ranked(summaries), summaries
        if most and len(summaries) > most:
            shown = (ranked or summaries)[:most]
        varied, metrics = _columns(ledger, task)
        front = ledger.front(summaries) if len(ledger.objective) > 1 else ranked[:1]
        print(
            f"\n{task}" + f" ({len(shown)} of {len(summaries)} configs)" * (shown is not summaries)
        )
        print_table(
            ["config", *varied, *metrics, "n", "status"],
            (
                [
                    str(summary.config.number),
                    *(show(summary.config.params.get(name, "")) for name in varied),
                    *(number(*summary.metrics.get(name, (None, None))) for name in metrics),
                    str(len(summary.finished)),
                    _standing(ledger, summary, front),
                ]
                for summary in shown
            ),
        )


def _standing(ledger: Ledger, summary: Summary, front: Sequence[Summary]) -> str:
    if any(summary is other for other in front):
        return "on the front" if len(ledger.objective) > 1 else "best"
    return (
        "infeasible"
        if summary.status == "finished" and not ledger.feasible(summary)
        else summary.status
    )


def _print_runs(ledger: Ledger) -> None:
    for task in _tasks(ledger):
        varied, metrics = _columns(ledger, task)
        print(f"\n{task}")
        print_table(
            ["config", *varied, "seed", *metrics, "status"],
            (
                [
                    str(config.number),
                    *(show(config.params.get(name, "")) for name in varied),
                    str(run.seed),
                    *(number(run.metrics.get(name)) for name in metrics),
                    f"reused from {run.reused_from}" if run.reused_from else run.status,
                ]
                for run in ledger.own_runs()
                if (config := ledger.configs[run.key]).task == task
            ),
        )


def status(name: str, store: Path | None) -> None:
    with Store(store_folder(store)) as opened:
        ledger, live = Ledger.read(opened, name), opened.is_live(name)
    sweep, runs = ledger.sweep, ledger.own_runs()
    print(f"{name}: {state_of(sweep.state, live)}. {sweep.note}".rstrip())
    planned = sweep.spec["planned_configs"]
    for title, counts, total in (
        ("configs", Counter(summary.status for summary in ledger.summaries()), planned),
        ("runs", Counter(run.status for run in runs), planned and planned * len(ledger.seeds)),
    ):
        listed = ", ".join(f"{count} {status}" for status, count in counts.items()) or "none yet"
        print(f"  {title}: {listed}" + f" (of {total} planned)" * bool(total))
    spent = {name: sweep.spent.get(name, 0.0) for name in ("hours", "cpu_hours", "gpu_hours")}
    print(
        f"  spent: {duration(3600 * spent['hours'])}, {spent['cpu_hours']:.3g} CPU hours, "
        f"{spent['gpu_hours']:.3g} GPU hours"
    )
    for run in runs:
        if run.status in ("running", "killed"):
            steps = f"{run.step}" + f" of {run.steps}" * bool(run.steps)
            print(f"  {run.status}: {ledger.describe_run(run)}, at step {steps}")
    for problem, count in Counter(filter(None, map(ledger.problem, runs))).most_common(5):
        print(f"  {count} run(s): {problem}")
    for summary in ledger.ranked(ledger.summaries())[:1]:
        print(f"  best: {ledger.describe(summary.config.key)}: {ledger.scores(summary)}")
    if not live and sweep.state != "done":
        print("Run or submit it again to carry on.")


def state_of(state: str, live: bool) -> str:
    if live:
        return "running"
    return "dead (its driver was killed)" if state == "running" else state
