"""`init` for finished runs: writing a first sweep file for a table, or for folders of runs."""

import glob
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from gensweep.analysis.intervals import is_accuracy
from gensweep.data.errors import first_few
from gensweep.search.bringing.choosing import Brought
from gensweep.search.bringing.sources import read_source
from gensweep.search.cli.hints import print_next
from gensweep.search.definition.runs_from import RunsFrom
from gensweep.search.definition.settings import CommandSection
from gensweep.search.definition.spec import SWEEP_NAME
from gensweep.search.terminal import print_line, say

_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".xlsx", ".xls", ".parquet", ".pkl")
_LESS_IS_BETTER = re.compile(r"(^|[^a-z])(loss|error|ppl|perplexity|mse|mae|rmse|nll)$", re.I)


def holds_runs(path: Path) -> bool:
    if path.is_dir():
        return not (path / "__main__.py").exists()
    return path.suffix.lower() in _TABLES or (glob.has_magic(str(path)) and not path.exists())


def write_sweep_file(path: Path, out: Path) -> None:
    """Write a sweep that brings the runs in, and say which columns were taken for what."""
    from gensweep.analysis.runs import names_datasets  # slow to import

    source = read_source(RunsFrom(path=str(path)), Path.cwd(), CommandSection())
    seed = Brought(source, RunsFrom(path=str(path)), ()).columns.seed()
    brought = Brought(source, RunsFrom(path=str(path), seed=seed), ())
    parameters, metrics = brought.parameters, brought.metrics
    across = next((n for n in parameters if names_datasets(n) and len(parameters) > 1), None)
    objective = _objective(metrics)
    place = str(path) if path.is_absolute() else os.path.relpath(path, out.parent)
    name = re.split(r"[*?/]", path.stem if path.is_file() else str(path).strip("./"))[0]
    lines = _lines(name, place, brought, across, objective)
    out.write_text("\n".join([*lines, ""]), "utf-8")
    print_line(f"Wrote {out} for {len(brought.runs):,} finished run(s) of {source.title}.")
    print_line(f"  parameters: {first_few(parameters, 20) or 'none that vary'}")
    print_line(f"  seed: {seed or 'none, so the runs are compared unpaired'}")
    print_line(f"  metrics: {first_few(metrics, 20)}")
    taken = {seed, *parameters, *metrics, *(f"param/{name}" for name in parameters)}
    others = [name for name in source.columns if name not in taken]
    if others:
        print_line(f"  not used: {first_few(others, 20)}")
    print_line("Check that, and correct the file where it is wrong.")
    for line in [*brought.left_out.sentences(source.title), *brought.remarks]:
        say(f"Warning: {line}")
    print_next([(("run", out), "bring them in, and show the results")], None)


def _objective(metrics: Sequence[str]) -> tuple[str, str] | None:
    """Return the likeliest main metric with its direction, preferring one of held-out data."""
    ways = {name: "min" for name in metrics if _LESS_IS_BETTER.search(name)}
    ways = {name: "max" for name in metrics if is_accuracy(name)} | ways
    marks = ("ood", "val", "dev", "test")

    def preference(name: str) -> int:
        found = (place for place, mark in enumerate(marks) if mark in name.lower())
        return next(found, len(marks) + ("train" in name.lower()))

    best = min(ways, key=preference, default=None)
    return None if best is None else (best, ways[best])


def _lines(
    name: str, place: str, brought: Brought, across: str | None, objective: tuple[str, str] | None
) -> Iterator[str]:
    def quoted(value: object) -> str:
        return json.dumps(value, ensure_ascii=False)

    if SWEEP_NAME.fullmatch(name):
        yield f"name: {quoted(name)}"
    yield "runs_from:"
    yield f"  path: {quoted(place)}"
    yield f"  parameters: {quoted(brought.parameters)}"
    yield f"  seed: {quoted(brought.seed)}" if brought.seed else "  # seed: COLUMN  # to pair runs"
    yield '  # where: "epochs >= 10"  # to leave runs out'
    if across:
        yield f"across: {quoted(across)}  # methods are compared within each of its values"
    if objective:
        yield f"objective: {{{quoted(objective[0])}: {objective[1]}}}"
    else:
        yield f"# objective: {{{quoted(brought.metrics[0])}: max}}"
