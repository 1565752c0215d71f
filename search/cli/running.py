"""`run` and `confirm`."""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import typer

from gensweep.analysis.text import number
from gensweep.data.cache import store_folder
from gensweep.search.cli.output import command, print_next, print_rows, print_table
from gensweep.search.cli.reading import print_configs
from gensweep.search.confirm import confirm_best
from gensweep.search.ledger import Ledger
from gensweep.search.plan import Plan
from gensweep.search.results import read_ledger
from gensweep.search.session import Interrupted, run_sweep
from gensweep.search.sweep_files import load_plan
from gensweep.search.view import View

_TABLE_ROWS = 30


def _say_how_to_resume(*words: object, store: Path | None) -> None:
    print(f"To resume:\n  {command(*words, store=store)}", file=sys.stderr)


def run(sweep: str, settings: Sequence[str], store: Path | None, **options: bool) -> None:
    plan = load_plan(sweep, settings)
    name, code = plan.spec.name, run_plan(plan, store_folder(store), **options)
    again = ["run", sweep, *(word for setting in settings for word in ("--set", setting))]
    again += ["--no-reuse"] * (options["restart"] or not options["reuse"])
    if code > 1:
        _say_how_to_resume(*again, store=store)
        raise typer.Exit(code)
    ledger = read_ledger(name, store)
    steps: list[tuple[Sequence[object], str]] = [
        (("report", name), "effects, mechanisms and claims, with figures"),
        (("results", name, "--format", "csv"), "every parameter and metric"),
        (("ui",), "curves and comparisons in MLflow"),
    ]
    if any(run.error for run in ledger.own_runs()):
        steps.insert(0, ((*again, "--retry-failed"), "run the failed runs again"))
    if ledger.ranked(ledger.summaries()):
        steps.append((("confirm", name), "retrain the best on fresh seeds"))
    print_next(steps, store)
    raise typer.Exit(code)


def run_plan(plan: Plan, folder: Path, **options: bool) -> int:
    """Run a sweep, print its closing table, and return the exit code."""
    try:
        run_sweep(plan, folder, View(), **options)
    except Interrupted as interrupted:
        print("Stopped. Finished runs and checkpoints are saved.", file=sys.stderr)
        return interrupted.exit_code
    ledger = read_ledger(plan.spec.name, folder)
    print_configs(ledger, _TABLE_ROWS)
    if ledger.sweep.note:
        print(f"\n{ledger.sweep.note}")
    return int(_print_problems(ledger) or ledger.sweep.state != "done")


def _print_problems(ledger: Ledger) -> bool:
    """Each kind of error once, and the first one's traceback."""
    runs = [
        run
        for run in ledger.own_runs()
        if run.seed in ledger.seeds and not ledger.configs[run.key].dropped and ledger.problem(run)
    ]
    for place, (problem, count) in enumerate(Counter(map(ledger.problem, runs)).most_common(5)):
        first = next(run for run in runs if ledger.problem(run) == problem)
        text = first.error if first.error and not place and first.status == "failed" else problem
        print(
            f"\n{count} run(s) gave no score, such as {ledger.describe_run(first)}:\n{text}",
            file=sys.stderr,
        )
    return bool(runs)


def confirm(name: str, top: int, seeds: int, store: Path | None, output_format: str) -> None:
    try:
        rows = confirm_best(name, store_folder(store), top, seeds, View())
    except Interrupted as interrupted:
        _say_how_to_resume("confirm", name, "--top", top, "--seeds", seeds, store=store)
        raise typer.Exit(interrupted.exit_code) from None
    if output_format != "table":
        print_rows(rows, output_format)
    else:
        print_table(
            ["config", "", "metric", "search saw", f"{seeds} fresh seeds", "95% interval"],
            (
                [
                    str(row["config"]),
                    row["description"],
                    row["metric"],
                    number(row["search"]),
                    number(row["mean"]) or f"{seeds - row['n']} failed" * (row["n"] < seeds),
                    f"{number(row['low'])} to {number(row['high'])}" * (row["low"] is not None),
                ]
                for row in rows
            ),
        )
        print("\nReport the fresh figures: the search's own score was chosen for being the best.")
    if any(row["status"] != "finished" for row in rows):
        raise typer.Exit(1)
