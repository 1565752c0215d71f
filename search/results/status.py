"""What `gensweep status` prints, and the summary at the end of a run."""

import json
import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gensweep.analysis.text import duration
from gensweep.data.cache import store_folder
from gensweep.search.definition.stored_spec import StoredTask, preset_of
from gensweep.search.questions.registry import StoredHistory, read_history
from gensweep.search.results.answers import findings
from gensweep.search.results.failures import causes_of
from gensweep.search.results.stages import position_of, stage_counts
from gensweep.search.results.tables import print_configs, print_findings
from gensweep.search.store.database import Store
from gensweep.search.store.drivers import last_driver
from gensweep.search.store.records import FAILURES, RunRecord
from gensweep.search.terminal import print_line, say
from gensweep.search.tracking.location import link_to

_TABLE_ROWS = 30
_MOST_PROBLEMS = 5
_NOT_SHOWN = ("name", "claims", "published", "labels")


def print_status(name: str, store: Path | None, job: str | None = None) -> None:
    """`job` describes the batch job that the sweep is in, if any."""
    with Store(store_folder(store)) as opened:
        history, live = StoredHistory.read(opened, name), opened.is_live(name)
        link = link_to(opened, history.sweep.uid)
    sweep = history.sweep
    runs = [*history.own_runs(), *filter(history.is_auxiliary, history.all_runs())]
    print_line(f"{name}: {state_of(history, live, is_queued=bool(job))}. {sweep.note}".rstrip())
    driver = last_driver(store_folder(store), name) if live else None
    started = shlex.join(["gensweep", *sweep.command_line]) if sweep.started_with else None
    origins = {"job": job, "driver": driver, "started with": started, "commit": sweep.spec.commit}
    for title, text in origins.items():
        if text:
            print_line(f"  {title}: {text}")
    planned = sweep.spec.planned_configs
    for title, counts, total in (
        ("configs", Counter(summary.status for summary in history.summaries()), planned),
        ("runs", Counter(run.status for run in runs), sweep.spec.planned_runs),
    ):
        listed = ", ".join(f"{count} {status}" for status, count in counts.items()) or "none yet"
        print_line(f"  {title}: {listed} (of {total} planned)" if total else f"  {title}: {listed}")
    for stage, states in stage_counts(history, runs).items():
        print_line(f"  stage {stage}: {states}")
    spent = {name: sweep.spent.get(name, 0.0) for name in ("hours", "cpu_hours", "gpu_hours")}
    print_line(
        f"  spent: {duration(3600 * spent['hours'])}, {spent['cpu_hours']:.3g} CPU hours, "
        f"{spent['gpu_hours']:.3g} GPU hours"
    )
    for run in runs:
        if run.status in ("running", "killed"):
            print_line(f"  {run.status}: {history.describe_run(run)}, {position_of(history, run)}")
    problems = Counter(filter(None, map(history.problem, runs)))
    for problem, count in problems.most_common(_MOST_PROBLEMS):
        print_line(f"  {count} run(s): {problem}")
    for best in history.best().values():
        print_line(f"  best: {history.describe(best.config.key)}: {history.scores(best)}")
    for line in findings(history):
        print_line(f"  {line}")
    if link:
        print_line(f"  MLflow: {link}")
    print_line("  spec:")
    for line in _spec_lines(history):
        print_line(f"    {line}")
    if not (live or job) and sweep.state != "done":
        print_line("Run or submit it again to carry on.")


def _spec_lines(history: StoredHistory) -> Iterator[str]:
    """Yield the keys that bear on its runs and are not at their defaults, as a file would say."""
    spec = history.spec
    tasks = {label: _section(label, task) for label, task in spec.tasks.items()}
    label, section = next(iter(tasks.items()))
    keys = {"tasks": tasks} if len(tasks) > 1 else {"task": label, **section}
    reference, commands = spec.tasks[label].reference, spec.tasks[label].commands
    if "" in commands and isinstance(reference, dict):
        reading = {key: value for key, value in reference.items() if value and key != "fixed"}
        keys = {**reading, "command": commands[""], **section}
    elif commands:
        keys = {"stages" if history.stage_names else "commands": commands, **section}
    elif reference is None and spec.runs_from:
        keys = {}
    keys |= {k: v for k, v in spec.as_written().items() if k not in _NOT_SHOWN and spec.is_set(k)}
    for key, value in (keys | history.question.as_written()).items():
        yield f"{key}: {json.dumps(value, ensure_ascii=False)}"


def _section(label: str, task: StoredTask) -> dict[str, Any]:
    space = {
        name: {key: value for key, value in allowed.items() if value not in (None, {})}
        for name, allowed in task.space.items()
    }
    section = {"preset": preset_of(label, task), "fixed": task.fixed, "space": space}
    return {key: value for key, value in section.items() if value}


def state_of(history: StoredHistory, live: bool, *, is_queued: bool = False) -> str:
    if live or is_queued:
        return "running" if live else "queued"
    if history.sweep.state == "running":
        return "dead (its driver was killed)"
    runs = history.counted_runs()
    if history.sweep.state == "done" and runs and all(run.status in FAILURES for run in runs):
        return "failed (no run finished)"
    return history.sweep.state


def print_summary(name: str, store: Path | None) -> None:
    """After a start of the sweep: its table and its errors."""
    history = read_history(name, store)
    if not (history.rules.finding_columns and history.rules.seeds_vary):
        print_configs(history, _TABLE_ROWS)
    print_findings(history)
    if history.sweep.note:
        print_line(f"\n{history.sweep.note}")
    _say_problems(history)


def exit_code(history: StoredHistory) -> int:
    is_whole = history.sweep.state == "done" and not _unscored_runs(history)
    return 0 if is_whole and not history.answer().has_failed else 1


def _unscored_runs(history: StoredHistory) -> list[RunRecord]:
    runs = history.all_runs() if history.sweep.state == "aborted" else history.counted_runs()
    return [run for run in runs if history.problem(run)]


def _say_problems(history: StoredHistory) -> None:
    """Each kind of error once, and the first one's traceback."""
    for place, cause in enumerate(causes_of(history, _unscored_runs(history))[:_MOST_PROBLEMS]):
        first, count = cause.runs[0], len(cause.runs)
        text = first.error if first.error and not place and first.status == "failed" else cause.text
        say(f"\n{count} run(s) gave no score, such as {history.describe_run(first)}:\n{text}")
