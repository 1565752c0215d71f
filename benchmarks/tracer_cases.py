"""What the tracer costs a script, against the same script run by hand."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from gensweep.trainables.entry.source import TaskSource
from gensweep.trainables.project.snapshot import Project
from gensweep.trainables.run.process import thread_settings
from gensweep.trainables.run.records import Outcome, Progress, RunOrder
from gensweep.trainables.run.workspace import Workspace

IMPORT = "import torch"
TRAINING = """
import sys, torch
from torch import nn
model = nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 10))
optimizer = torch.optim.AdamW(model.parameters())
for step in range(1, int(sys.argv[1]) + 1):
    loss = nn.functional.cross_entropy(model(torch.randn(128, 256)), torch.randint(10, [128]))
    optimizer.zero_grad(), loss.backward(), optimizer.step()
    if step % 100 == 0:
        print({"step": step, "loss": loss.item()}, file=sys.stderr)
    if step % 2000 == 0:
        torch.save(model.state_dict(), "last.pt")
"""
# Between two files it computes for as long as gives 2,000 files a second by hand.
LOADER = """
import sys
for number in range(20_000):
    with open(f"{sys.argv[1]}/{number // 1000}/{number}", "rb") as file:
        file.read()
    sum(range(int(sys.argv[2])))
"""
VARIABLES = {**os.environ, **thread_settings(1)}


def _by_hand(words: list[str], home: Path) -> float:
    start = time.monotonic()
    subprocess.run(words, cwd=home, env=VARIABLES, check=True, capture_output=True)
    return time.monotonic() - start


def _traced(words: list[str], home: Path) -> float:
    """Return the wall seconds from the keeper's start to the script's end, with the hooks."""
    order = RunOrder(TaskSource("script", None, ""), {}, 0)
    with Workspace(order, Project(home, home)) as workspace, tempfile.TemporaryFile() as output:
        notes = workspace.folder / "notes"
        notes.touch()
        hooks = {"logged": str(notes), "parsed": str(notes), "sent": [], "offline": True}
        hooks["dir"] = str(workspace.folder)
        start = time.monotonic()
        with closing(workspace.execute(words, VARIABLES, output, hooks)) as process:
            while not process.has_ended(0.1):
                workspace.check()
            seconds = time.monotonic() - start
        last = workspace.conclude(Progress(0, None, [], Outcome("finished")))
        observer = last.outcome.environment["observer"]
    if process.code or observer != "tracer":
        sys.exit(f"{json.dumps(words)} exited with {process.code}, and was observed by {observer}.")
    return seconds


def _compare(script: str, arguments: list[object], pairs: int, at_once: int = 1) -> str:
    """Each pair gives a ratio, since a machine's speed drifts. Long ones run side by side."""
    home = _home_with(script)
    words = [sys.executable, "script.py", *map(str, arguments)]
    times = []
    for pair in range(pairs):
        ways = (_by_hand, _traced) if pair % 2 else (_traced, _by_hand)
        with ThreadPoolExecutor(at_once) as pool:
            found = {way: pool.submit(way, words, home) for way in ways}
        times.append((found[_by_hand].result(), found[_traced].result()))
    ratios = sorted(traced / by_hand - 1 for by_hand, traced in times)
    return (
        f"{statistics.median(by_hand for by_hand, _ in times):.2f} s by hand, "
        f"{statistics.median(ratios):+.1%} traced ({ratios[0]:+.1%} to {ratios[-1]:+.1%} in "
        f"{pairs} pairs)"
    )


def _home_with(script: str) -> Path:
    home = Path("two/folders/above/project").resolve()
    home.mkdir(parents=True, exist_ok=True)
    (home / "script.py").write_text(script)
    return home


def _amount_for(seconds: float, script: str, arguments: list[object], trial: int) -> int:
    """Return the last argument with which a script takes about that long."""
    home, words = _home_with(script), [sys.executable, "script.py", *map(str, arguments)]
    idle, busy = (_by_hand([*words, str(amount)], home) for amount in (0, trial))
    return round(trial * (seconds - idle) / (busy - idle))


def traced_import(device: str) -> str:
    _by_hand([sys.executable, "-c", IMPORT], Path.cwd())  # so that its files are in memory
    return _compare(IMPORT, [], 21)


def traced_loader(device: str) -> str:
    """20,000 files of 4 kB outside the project, each of them opened once."""
    data = Path("data").resolve()
    for number in range(20_000):
        (data / str(number // 1000)).mkdir(parents=True, exist_ok=True)
        (data / f"{number // 1000}/{number}").write_bytes(os.urandom(4000))
    return _compare(LOADER, [data, _amount_for(10, LOADER, [data], 10_000)], 5)


def traced_training(device: str) -> str:
    """A minute of training, imports included."""
    return _compare(TRAINING, [_amount_for(60, TRAINING, [], 5000)], 5, at_once=2)
