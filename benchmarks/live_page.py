"""How quickly `gensweep watch` opens and updates in Chromium, and what it costs a running sweep."""

import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import replace
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from gensweep.search.planning.opening import open_sweep
from gensweep.search.planning.plan import Plan
from gensweep.search.planning.start_options import StartOptions
from gensweep.search.ports import quiet_port
from gensweep.search.store.database import Store
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import RunRecord

GENSWEEP = str(Path(sys.executable).with_name("gensweep"))
POINTS, SEEDS, NEW_RUNS, REPEATS = 1000, 3, 6, 2
TASK = """
def train(params, seed):
    for step in range(1000):
        sum(k * k for k in range(75_000))
        yield {"step": step, "loss": 1 / (1 + step), "accuracy": step / 1000}
"""
IS_DRAWN = "[...document.querySelectorAll('.chart')].some(c => c.dataset.drawn === c.dataset.stamp)"
TIMED_UPDATE = f"""async () => {{
    const start = performance.now();
    await update();
    while (!({IS_DRAWN})) await new Promise(done => setTimeout(done, 2));
    return (performance.now() - start) / 1000;
}}"""


def points(count: int, scale: float) -> list[tuple[int, float, dict[str, float]]]:
    return [
        (k, 0.0, {"loss": scale / (1 + k) + math.sin(k) / 99, "accuracy": k / 1e3})
        for k in range(count)
    ]


def write_sweep(configs: int) -> dict[str, object]:
    keys = {"name": "s", "task": "task.py:train", "space": {"x": list(range(configs))}}
    keys |= {"seeds": SEEDS, "objective": {"loss": "min"}, "resources": {"cpu": 1}}
    keys["unchecked"] = ["seed", "x"]  # its runs are alike on purpose
    Path("s.yaml").write_text(json.dumps(keys))
    return keys


def fill(store: Store, runs: int) -> Ledger:
    """Store a finished grid without training it."""
    plan = Plan(write_sweep(runs // SEEDS), Path.cwd())
    ledger, curve = open_sweep(store, plan, StartOptions())[0], points(POINTS, 1)
    with store.transaction():
        for number, cell in enumerate(plan.design.cells, 1):
            ledger.add_config(cell, number)
            for seed in range(SEEDS):
                final = {"loss": number + seed, "accuracy": 0.5, "time/wall_s": 1.0}
                run = RunRecord(
                    cell.key, seed, "finished", step=POINTS, ended=time.time(), metrics=final
                )
                store.save_points(ledger.save_run(run), 0, curve)
    return ledger


@contextmanager
def watching() -> Iterator[tuple[Page, str]]:
    command = [GENSWEEP, "watch", "s", "--port", str(quiet_port())]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=[only_loopback, "--disable-gpu"]
            )
            yield browser.new_page(), server.stdout.readline().split()[-1]
        finally:
            server.terminate()


def opening_and_updating(ledger: Ledger) -> tuple[float, float]:
    """Return the seconds to the first chart, and the median for an update in which a run ends."""
    with watching() as (page, link):
        start = time.monotonic()
        page.goto(link)
        page.wait_for_selector("[data-drawn]")
        first, updates = time.monotonic() - start, []
        for scale in range(2, 9):
            run = replace(ledger.all_runs()[0], ended=time.time())
            ledger.store.save_points(run, 0, points(POINTS, scale))
            ledger.save_run(replace(run, metrics=run.metrics | {f"more/{scale}": 1.0}))
            updates.append(page.evaluate(TIMED_UPDATE))
    return first, statistics.median(updates)


def training_seconds(configs: int) -> float:
    """Extend the sweep on all cores, and return the seconds from its first new run to its last."""
    write_sweep(configs)
    # MLflow would first have to catch up with the stored runs, so it is given no server.
    settings = {"GENSWEEP_EXECUTOR": "processes", "MLFLOW_TRACKING_URI": "http://127.0.0.1:9"}
    subprocess.run(
        [GENSWEEP, "run", "s.yaml"], env=os.environ | settings, capture_output=True, check=True
    )
    with Store(Path("gensweep-store")) as store:
        new = store.runs(store.sweep("s").uid)[-NEW_RUNS:]
    return max(run.ended for run in new) - min(run.started for run in new)


def main() -> None:
    for runs in (300, 3000):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            Path("task.py").write_text(TASK)
            with Store(Path("gensweep-store").resolve(), write=True) as store:
                first, update = opening_and_updating(fill(store, runs))
            configs, alone, watched = runs // SEEDS, 0.0, 0.0
            for _ in range(REPEATS):
                alone += training_seconds(configs := configs + NEW_RUNS // SEEDS)
                with watching() as (page, link):
                    page.goto(link)
                    page.wait_for_selector("[data-drawn]")
                    watched += training_seconds(configs := configs + NEW_RUNS // SEEDS)
        print(
            f"{runs:,} runs of {POINTS:,} points: the first page {first:.2f} s, an update "
            f"{update:.2f} s; training takes {alone:.1f} s alone and {watched:.1f} s watched "
            f"({watched / alone - 1:+.1%})",
            flush=True,
        )


if __name__ == "__main__":
    main()
