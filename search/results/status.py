"""What `gensweep status` prints, and the summary at the end of a run."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gensweep.analysis.text import duration
from gensweep.data.cache import store_folder
from gensweep.search.definition.spec import validate
from gensweep.search.results.answers import findings
from gensweep.search.results.sweep_result import read_ledger
from gensweep.search.results.tables import print_configs, print_findings
from gensweep.search.store.database import Store
from gensweep.search.store.drivers import last_driver
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import FAILURES, RunRecord
from gensweep.search.store.tuning import tunings
from gensweep.search.terminal import print_line, say
from gensweep.search.tracking.location import link_to

_TABLE_ROWS = 30
_MOST_PROBLEMS = 5
_NOT_SHOWN = ("name", "claims", "published", "labels")


def print_status(name: str, store: Path | None, job: str | None = None) -> None:
    """`job` describes the batch job that the sweep is in, if any."""
    with Store(store_folder(store)) as opened:
        ledger, live = Ledger.read(opened, name), opened.is_live(name)
        link = link_to(opened, ledger.sweep.uid)
    sweep = ledger.sweep
    runs = [*ledger.own_runs(), *(run for run in ledger.all_runs() if run.purpose == "tuning")]
    print_line(f"{name}: {state_of(ledger, live, is_queued=bool(job))}. {sweep.note}".rstrip())
    driver = last_driver(store_folder(store), name) if live else None
    for title, text in (("job", job), ("driver", driver), ("commit", sweep.spec.get("commit"))):
        if text:
            print_line(f"  {title}: {text}")
    planned = sweep.spec["planned_configs"]
    for title, counts, total in (
        ("configs", Counter(summary.status for summary in ledger.summaries()), planned),
        ("runs", Counter(run.status for run in runs), sweep.spec["planned_runs"]),
    ):
        listed = ", ".join(f"{count} {status}" for status, count in counts.items()) or "none yet"
        print_line(f"  {title}: {listed} (of {total} planned)" if total else f"  {title}: {listed}")
    spent = {name: sweep.spent.get(name, 0.0) for name in ("hours", "cpu_hours", "gpu_hours")}
    print_line(
        f"  spent: {duration(3600 * spent['hours'])}, {spent['cpu_hours']:.3g} CPU hours, "
        f"{spent['gpu_hours']:.3g} GPU hours"
    )
    for run in runs:
        if run.status in ("running", "killed"):
            steps = f"{run.step} of {run.steps}" if run.steps else run.step
            print_line(f"  {run.status}: {ledger.describe_run(run)}, at step {steps}")
    problems = Counter(filter(None, map(ledger.problem, runs)))
    for problem, count in problems.most_common(_MOST_PROBLEMS):
        print_line(f"  {count} run(s): {problem}")
    for best in ledger.best().values():
        print_line(f"  best: {ledger.describe(best.config.key)}: {ledger.scores(best)}")
    for line in findings(ledger):
        print_line(f"  {line}")
    if link:
        print_line(f"  MLflow: {link}")
    print_line("  spec:")
    for line in _spec_lines(sweep.spec):
        print_line(f"    {line}")
    if not (live or job) and sweep.state != "done":
        print_line("Run or submit it again to carry on.")


def _spec_lines(spec: dict[str, Any]) -> Iterator[str]:
    """The keys that bear on its runs and are not at their defaults, as a sweep file would say."""
    tasks = {label: _section(task) for label, task in spec["tasks"].items()}
    usual = validate({"name": "s", "task": ""}).as_written()
    label, section = next(iter(tasks.items()))
    keys = {"tasks": tasks} if len(tasks) > 1 else {"task": label, **section}
    keys |= {k: spec[k] for k in usual if k in spec and k not in _NOT_SHOWN and spec[k] != usual[k]}
    for key, value in keys.items():
        yield f"{key}: {json.dumps(value, ensure_ascii=False)}"


def _section(task: dict[str, Any]) -> dict[str, Any]:
    space = {
        name: {key: value for key, value in allowed.items() if value not in (None, {})}
        for name, allowed in task["space"].items()
    }
    section = {"preset": task["preset"], "fixed": task["fixed"], "space": space}
    return {key: value for key, value in section.items() if value}


def state_of(ledger: Ledger, live: bool, *, is_queued: bool = False) -> str:
    if live or is_queued:
        return "running" if live else "queued"
    if ledger.sweep.state == "running":
        return "dead (its driver was killed)"
    runs = ledger.counted_runs()
    if ledger.sweep.state == "done" and runs and all(run.status in FAILURES for run in runs):
        return "failed (no run finished)"
    return ledger.sweep.state


def print_summary(name: str, store: Path | None) -> None:
    """After a start of the sweep: its table and its errors."""
    ledger = read_ledger(name, store)
    if not ledger.sweep.spec["threshold"]:
        print_configs(ledger, _TABLE_ROWS)
    print_findings(ledger)
    if ledger.sweep.note:
        print_line(f"\n{ledger.sweep.note}")
    _say_problems(ledger)


def exit_code(ledger: Ledger) -> int:
    searches = [tuning for tuning in tunings(ledger).values() if tuning.trials]
    has_no_winner = any(t.best is None and all(x.is_over for x in t.trials) for t in searches)
    return 1 if _unscored_runs(ledger) or has_no_winner or ledger.sweep.state != "done" else 0


def _unscored_runs(ledger: Ledger) -> list[RunRecord]:
    runs = ledger.all_runs() if ledger.sweep.state == "aborted" else ledger.counted_runs()
    return [run for run in runs if ledger.problem(run)]


def _say_problems(ledger: Ledger) -> None:
    """Each kind of error once, and the first one's traceback."""
    runs = _unscored_runs(ledger)
    problems = Counter(map(ledger.problem, runs)).most_common(_MOST_PROBLEMS)
    for place, (problem, count) in enumerate(problems):
        first = next(run for run in runs if ledger.problem(run) == problem)
        text = first.error if first.error and not place and first.status == "failed" else problem
        say(f"\n{count} run(s) gave no score, such as {ledger.describe_run(first)}:\n{text}")
