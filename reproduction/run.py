"""Run the sweeps behind docs/reproduction.md, save their results, and write that page's tables.

`python reproduction/run.py` does so for every sweep, and `python reproduction/run.py jitter` for
one. It can be stopped and started again, and then trains only what is missing.
"""

import argparse
import runpy
import subprocess
import sys
from pathlib import Path

import pandas as pd
from tables import HERE, PLAN, sweep_file

from gensweep.search import SweepResult
from gensweep.search.questions.registry import read_history


def train(name: str, store: Path, flags: list[str]) -> None:
    """Run the sweep of this name with the plan's settings, and exit if it fails."""
    settings = [word for setting in PLAN[name] for word in ("--set", setting)]
    program = Path(sys.executable).with_name("gensweep")
    command = [program, "run", sweep_file(name), *settings, "--store", store, *flags]
    if code := subprocess.run(command).returncode:
        sys.exit(code)


def save(name: str, store: Path) -> None:
    """Replace the saved results of this sweep with those in the store."""
    history = read_history(name, store)
    result, folder = SweepResult(history), HERE / "results" / name
    if history.sweep.state != "done" or not (result.runs["status"] == "finished").all():
        sys.exit(f"The sweep {name} has runs that did not finish, so its results were not saved.")
    tables = {"claims": result.claims, "configs": result.configs, "runs": result.runs}
    folder.mkdir(parents=True, exist_ok=True)
    for kind, table in (
        tables | {"tuning": result.tuning, "thresholds": result.thresholds}
    ).items():
        if len(table):
            _with_short_paths(table).to_csv(
                folder / f"{kind}.csv", index=False, float_format="%.6g"
            )


def _with_short_paths(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with `patel.py:Transformer` in place of that file's whole path."""
    return table.replace(r"^/\S*/(\w+\.py:\w+)$", r"\1", regex=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(PLAN)}; by default all")
    parser.add_argument("--store", type=Path, default=Path("gensweep-store"))
    parser.add_argument("--inline", action="store_true", help="train in one process, without Ray")
    parser.add_argument("--no-training", action="store_true", help="save what the store holds")
    options = parser.parse_args()
    for name in {*options.names} - PLAN.keys():
        parser.error(f"plan.yaml has no sweep called {name}. Use one of {', '.join(PLAN)}.")
    for name in options.names or PLAN:
        if not options.no_training:
            train(name, options.store, ["--inline"] if options.inline else [])
        save(name, options.store)
        runpy.run_path(str(HERE.parent / "docs/tables.py"), run_name="__main__")


if __name__ == "__main__":
    main()
