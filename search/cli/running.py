"""`run`, and the table that `confirm` prints."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import typer

from gensweep.analysis.text import format_metric
from gensweep.data.cache import store_folder
from gensweep.search.cli.hints import command, print_next
from gensweep.search.execution.loop import run_sweep
from gensweep.search.execution.options import ExecutionOptions
from gensweep.search.execution.signals import Interrupted
from gensweep.search.planning.files.sweep_files import load_plan
from gensweep.search.planning.start_options import StartOptions
from gensweep.search.questions.registry import StoredHistory
from gensweep.search.results.status import exit_code, print_summary
from gensweep.search.store.database import Store
from gensweep.search.store.measurements import measured_in
from gensweep.search.terminal import print_line, print_rows, print_table, say
from gensweep.search.tracking.location import link_to

_HINTED = 3  # a store with more sweeps has a user who knows what comes next


@contextmanager
def resumable(*words: object, store: Path | None) -> Iterator[None]:
    """After Ctrl-C in the block, show the command with these words that resumes it, and exit."""
    try:
        yield
    except Interrupted as interrupted:
        say(f"{interrupted}\nTo resume:\n  {command(*words, store=store)}")
        raise typer.Exit(interrupted.exit_code) from None


def run(
    sweep: str, settings: Sequence[str], store: Path | None, options: StartOptions, *, inline: bool
) -> None:
    plan = load_plan(sweep, settings, partial(measured_in, store_folder(store)))
    name, again = plan.spec.name, ["run", sweep]
    again += [word for setting in settings for word in ("--set", setting)]
    if not options.borrows:
        again.append("--no-reuse")
    if inline:
        again.append("--inline")
    if not plan.spec.trains_nothing:
        say(f"For a live page, run this in another terminal: {command('watch', name, store=store)}")
    with resumable(*again, store=store):
        show = partial(print_summary, name, store)
        run_sweep(plan, store_folder(store), options, ExecutionOptions.of(inline=inline), show)
    with Store(store_folder(store)) as opened:
        history, is_new_here = StoredHistory.read(opened, name), len(opened.sweeps()) <= _HINTED
        if link := link_to(opened, history.sweep.uid):
            print_line(f"\nIn MLflow: {link}")
    steps: list[tuple[Sequence[object], str]] = [
        (("report", name), "effects, mechanisms and claims, with figures"),
        (("results", name, "--format", "csv"), "every parameter and metric"),
        (("ui",), "curves and comparisons in MLflow"),
    ]
    if plan.spec.across:
        steps.insert(0, (("table", name, "--format", "latex"), "the table for a paper"))
    if history.best() and not plan.spec.trains_nothing:
        steps.append((("confirm", name), "retrain the best on fresh seeds"))
    if not is_new_here:
        steps.clear()
    if any(run.error and not run.is_unread for run in history.own_runs()):
        steps.insert(0, ((*again, "--retry-failed"), "run the failed runs again"))
    if steps:
        print_next(steps, store)
    raise typer.Exit(exit_code(history))


def print_confirmed(rows: list[dict[str, Any]], seeds: int, output_format: str) -> None:
    if output_format != "table":
        print_rows(rows, output_format)
    else:
        headers = ["config", "", "metric", "search saw", f"{seeds} fresh seeds", "interval"]
        print_table(headers, (_cells(row, seeds) for row in rows))
        for row in rows:
            if verdict := row["constraints"]:
                print_line(
                    f"Config {row['config']}: its constraint on {row['metric']} is {verdict}."
                )
        print(f"\nThese are {rows[0]['intervals']}." if rows and "intervals" in rows[0] else "")
        print("Report the fresh figures: the search's own score was chosen for being the best.")
    if any(row["status"] != "finished" for row in rows):
        raise typer.Exit(1)


def _cells(row: dict[str, Any], seeds: int) -> list[str]:
    fresh = format_metric(row["mean"]) if row["n"] == seeds else f"{seeds - row['n']} failed"
    interval = (
        "" if row["low"] is None else f"{format_metric(row['low'])} to {format_metric(row['high'])}"
    )
    labels = [str(row["config"]), row["description"], row["metric"]]
    return [*labels, format_metric(row["search"]), fresh, interval]
