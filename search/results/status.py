"""What `gensweep status` prints, and the summary at the end of a run."""

from collections import Counter
from pathlib import Path

from gensweep.analysis.text import duration
from gensweep.data.cache import store_folder
from gensweep.search.results.answers import findings
from gensweep.search.results.sweep_result import read_ledger
from gensweep.search.results.tables import print_configs, print_findings
from gensweep.search.store.database import Store
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.tuning import tunings
from gensweep.search.terminal import print_line, say

_TABLE_ROWS = 30
_MOST_PROBLEMS = 5


def print_status(name: str, store: Path | None) -> None:
    with Store(store_folder(store)) as opened:
        ledger, live = Ledger.read(opened, name), opened.is_live(name)
    sweep = ledger.sweep
    runs = [*ledger.own_runs(), *(run for run in ledger.all_runs() if run.purpose == "tuning")]
    print_line(f"{name}: {state_of(sweep.state, live)}. {sweep.note}".rstrip())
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
    if not live and sweep.state != "done":
        print_line("Run or submit it again to carry on.")


def state_of(state: str, live: bool) -> str:
    if live:
        return "running"
    return "dead (its driver was killed)" if state == "running" else state


def print_summary(name: str, store: Path | None) -> int:
    """After a start of the sweep: its table and its errors. Returns the exit code."""
    ledger = read_ledger(name, store)
    if not ledger.sweep.spec["threshold"]:
        print_configs(ledger, _TABLE_ROWS)
    print_findings(ledger)
    if ledger.sweep.note:
        print_line(f"\n{ledger.sweep.note}")
    searches = [tuning for tuning in tunings(ledger).values() if tuning.trials]
    has_no_winner = any(t.best is None and all(x.is_over for x in t.trials) for t in searches)
    has_problems = _say_problems(ledger) or has_no_winner
    return 1 if has_problems or ledger.sweep.state != "done" else 0


def _say_problems(ledger: Ledger) -> bool:
    """Each kind of error once, and the first one's traceback."""
    candidates = ledger.all_runs() if ledger.sweep.state == "aborted" else ledger.counted_runs()
    runs = [run for run in candidates if ledger.problem(run)]
    problems = Counter(map(ledger.problem, runs)).most_common(_MOST_PROBLEMS)
    for place, (problem, count) in enumerate(problems):
        first = next(run for run in runs if ledger.problem(run) == problem)
        text = first.error if first.error and not place and first.status == "failed" else problem
        say(f"\n{count} run(s) gave no score, such as {ledger.describe_run(first)}:\n{text}")
    return bool(runs)
