"""This checkout against the first release. The two take turns, so a busy host slows both alike."""

import json
import sqlite3
import subprocess
import sys
import uuid
from contextlib import ExitStack, closing
from pathlib import Path

import first_release
import numpy as np
from measuring import watch

ARCHITECTURES = ("lstm_attention", "syntactic_attention", "meta_seq2seq", "transformer")
_WORKER = Path(__file__).with_name("paired_worker.py")
_SPACE = {
    "primitives": {"min": 3, "max": 500, "log": True},
    "hidden_size": [16, 32, 64, 128],
    "lr": {"min": 1e-4, "max": 1e-2, "log": True},
    "dropout": {"min": 0, "max": 0.5},
}


def _in_turns(turns: int, *work: object, per: float = 1) -> str:
    """Milliseconds are for each of the `per` things in a turn."""
    with ExitStack() as stack:
        workers = [
            stack.enter_context(
                subprocess.Popen(
                    [sys.executable, _WORKER, json.dumps(work)],
                    env=first_release.settings(first=first),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                    bufsize=1,
                )
            )
            for first in (True, False)
        ]
        found = np.empty((turns, 2, 2))
        for turn, side in np.ndindex(turns, 2):
            workers[side].stdin.write("\n")
            found[turn, side] = workers[side].stdout.readline().split()
    (then, now), (memory_then, memory_now) = 1000 * found[:, :, 0].mean(0) / per, found[-1, :, 1]
    memory = memory_now / memory_then
    return f"{now:.4g} ms against {then:.4g}, {then / now:.2f}×, memory {memory:.2f}×"


def full_scan(device: str) -> str:
    """A step of each architecture's `small` recipe."""
    values = ({"split": "simple", "architecture": name} for name in ARCHITECTURES)
    return "; ".join(
        f"{v['architecture']} {_in_turns(10, 'steps', 'seq2seq', 10, 'small', v, per=10)}"
        for v in values
    )


def whole_run(device: str) -> str:
    return _in_turns(10, "whole_run", {"primitives": 300}, per=120)


def small_step(device: str) -> str:
    values = {"train_size": 10_000, "eval_size": 1}
    return _in_turns(15, "steps", "multimodal", 10, "small", values, per=10)


def paper_step(device: str) -> str:
    values = {"train_size": 256, "eval_size": 1, "batch_size": 32 if device == "cpu" else 256}
    return _in_turns(5, "steps", "multimodal", 1, "paper", values)


def render_image(device: str) -> str:
    return _in_turns(20, "rendering", 75, per=75)


def reading(device: str) -> str:
    """`results` and `report` on a search of 1,000 configs with 3 seeds."""
    sweep = {"task": "seq2seq", "preset": "tiny", "space": _SPACE, "configs": 1, "seeds": 3}
    Path("big.yaml").write_text(json.dumps(sweep))
    lines = {"results": [], "report": []}
    _gensweep("run", "big.yaml", first=True)
    _multiply(Path("gensweep-store/store.db"), 1000)
    for first in (True, False):
        if not first:
            _gensweep("report", "big", first=False)  # upgrades the store, and fills MLflow
        for verb, found in lines.items():
            found.append(_gensweep(verb, "big", first=first))
    return "; ".join(
        f"{verb} {now:.1f} CPU-s against {then:.1f}, {then / now:.1f}×, memory {peak / before:.2f}×"
        for verb, ((then, before), (now, peak)) in lines.items()
    )


def _gensweep(*words: str, first: bool) -> tuple[float, int]:
    usage = watch(first_release.command(*words), env=first_release.settings(first=first))
    return usage.cpu, usage.peak


def _multiply(path: Path, count: int) -> None:
    """Copy the one config of a store of format 1, each time with other values and scores."""
    rng = np.random.default_rng(0)
    with closing(sqlite3.connect(path)) as database, database:
        ((sweep, config),) = database.execute("SELECT sweep, record FROM configs")
        runs = [json.loads(text) for (text,) in database.execute("SELECT record FROM runs")]
        for number in range(2, count + 1):
            picked = {
                "primitives": int(3 * 166 ** rng.random()),
                "hidden_size": int(rng.choice(_SPACE["hidden_size"])),
                "lr": 1e-4 * 100 ** rng.random(),
                "dropout": 0.5 * rng.random(),
            }
            key, copy = uuid.uuid4().hex, json.loads(config)
            copy |= {
                "key": key,
                "number": number,
                "picked": picked,
                "params": copy["params"] | picked,
            }
            database.execute(
                "INSERT INTO configs VALUES (?, ?, ?, 1)", (sweep, key, json.dumps(copy))
            )
            for run in runs:
                metrics = {
                    name: rng.random() * picked["primitives"] / 500 for name in run["metrics"]
                }
                record = run | {
                    "key": key,
                    "uid": uuid.uuid4().hex,
                    "source": run["uid"],
                    "metrics": metrics,
                }
                row = (sweep, key, run["seed"], json.dumps(record))
                database.execute("INSERT INTO runs VALUES (?, ?, ?, 'finished', ?, 1)", row)
