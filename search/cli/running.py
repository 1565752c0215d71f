"""`run`, `confirm` and `measure`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import typer

from gensweep.analysis.text import number
from gensweep.data.cache import store_folder
from gensweep.search.cli.hints import command, print_next
from gensweep.search.definition.files.sweep_files import load_plan
from gensweep.search.execution.confirm import confirm_best
from gensweep.search.execution.loop import Setting, run_sweep
from gensweep.search.execution.measure import find_measurement, measure_runs, print_measured
from gensweep.search.execution.signals import Interrupted
from gensweep.search.results.status import exit_code, print_summary
from gensweep.search.results.sweep_result import read_ledger
from gensweep.search.store.database import Store
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.measurements import measured_in
from gensweep.search.store.reconcile import StartOptions
from gensweep.search.terminal import print_line, print_rows, print_table, say
from gensweep.search.tracking.location import link_to


def _stopped(interrupted: Interrupted, *words: object, store: Path | None) -> typer.Exit:
    say(f"{interrupted}\nTo resume:\n  {command(*words, store=store)}")
    return typer.Exit(interrupted.exit_code)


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
    try:
        show = partial(print_summary, name, store)
        run_sweep(plan, store_folder(store), options, Setting.of(inline=inline), show)
    except Interrupted as interrupted:
        raise _stopped(interrupted, *again, store=store) from None
    with Store(store_folder(store)) as opened:
        ledger = Ledger.read(opened, name)
        if link := link_to(opened, ledger.sweep.uid):
            print_line(f"\nIn MLflow: {link}")
    steps: list[tuple[Sequence[object], str]] = [
        (("report", name), "effects, mechanisms and claims, with figures"),
        (("results", name, "--format", "csv"), "every parameter and metric"),
        (("ui",), "curves and comparisons in MLflow"),
    ]
    if any(run.error for run in ledger.own_runs()):
        steps.insert(0, ((*again, "--retry-failed"), "run the failed runs again"))
    if ledger.best():
        steps.append((("confirm", name), "retrain the best on fresh seeds"))
    print_next(steps, store)
    raise typer.Exit(exit_code(ledger))


def confirm(
    name: str, top: int, seeds: int, store: Path | None, output_format: str, *, inline: bool
) -> None:
    try:
        rows = confirm_best(name, store_folder(store), top, seeds, Setting.of(inline=inline))
    except Interrupted as interrupted:
        again = ("confirm", name, "--top", top, "--seeds", seeds)
        raise _stopped(interrupted, *again, store=store) from None
    print_confirmed(rows, seeds, output_format)


def print_confirmed(rows: list[dict[str, Any]], seeds: int, output_format: str) -> None:
    if output_format != "table":
        print_rows(rows, output_format)
    else:
        headers = ["config", "", "metric", "search saw", f"{seeds} fresh seeds", "95% interval"]
        print_table(headers, (_cells(row, seeds) for row in rows))
        for row in rows:
            if verdict := row["constraints"]:
                print_line(
                    f"Config {row['config']}: its constraint on {row['metric']} is {verdict}."
                )
        print("\nReport the fresh figures: the search's own score was chosen for being the best.")
    if any(row["status"] != "finished" for row in rows):
        raise typer.Exit(1)


def measure(name: str, function: str, store: Path | None, *, inline: bool) -> None:
    try:
        tally = measure_runs(
            name, find_measurement(function), store_folder(store), Setting.of(inline=inline)
        )
    except Interrupted as interrupted:
        raise _stopped(interrupted, "measure", name, function, store=store) from None
    if not print_measured(tally, read_ledger(name, store)):
        raise typer.Exit(1)


def _cells(row: dict[str, Any], seeds: int) -> list[str]:
    fresh = number(row["mean"]) if row["n"] == seeds else f"{seeds - row['n']} failed"
    interval = "" if row["low"] is None else f"{number(row['low'])} to {number(row['high'])}"
    labels = [str(row["config"]), row["description"], row["metric"]]
    return [*labels, number(row["search"]), fresh, interval]
