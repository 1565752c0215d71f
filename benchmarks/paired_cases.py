"""This checkout against the first release. The two take turns, so a busy host slows both alike."""

import json
import sqlite3
import subprocess
import sys
import uuid
from collections.abc import Sequence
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


def _in_turns(turns: int, *work: object, per: float = 1, sharing: Sequence[int] = (1,)) -> str:
    """Milliseconds are for each of the `per` things in a turn, of each run that shares a card."""
    with ExitStack() as stack:
        sides = [
            [stack.enter_context(_worker(work, first=first)) for _ in range(max(sharing))]
            for first in (True, False)
        ]
        for worker in (*sides[0], *sides[1]):
            worker.stdout.readline()  # it is ready
        lines = []
        for runs in sharing:
            found = np.array([[_turn(side[:runs]) for side in sides] for _ in range(turns)])
            then, now = 1000 * found[:, :, 0].mean(0) / per
            memory = found[-1, 1, 1] / found[-1, 0, 1]
            line = f"{now:.4g} ms against {then:.4g}, {then / now:.2f}×, memory {memory:.2f}×"
            lines.append(line if runs == 1 else f"{runs} at once {line}")
    return ", ".join(lines)


def _worker(work: object, *, first: bool) -> "subprocess.Popen[str]":
    return subprocess.Popen(
        [sys.executable, _WORKER, json.dumps(work)],
        env=first_release.settings(first=first),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        bufsize=1,
    )


def _turn(workers: Sequence["subprocess.Popen[str]"]) -> np.ndarray:
    """The workers' mean seconds and peak memory."""
    for worker in workers:
        worker.stdin.write("\n")
    return np.array([worker.stdout.readline().split() for worker in workers], float).mean(0)


def _steps(device: str, task: str, count: int, preset: str, values: dict) -> str:
    turns, sharing = (10, (1,)) if device == "cpu" else (3, (1, 4, 8))
    return _in_turns(turns, "steps", task, count, preset, values, per=count, sharing=sharing)


def full_scan(device: str) -> str:
    """A step of each architecture's `small` recipe."""
    values = ({"split": "simple", "architecture": name} for name in ARCHITECTURES)
    return "; ".join(
        f"{v['architecture']} {_steps(device, 'seq2seq', 10, 'small', v)}" for v in values
    )


def whole_run(device: str) -> str:
    return _in_turns(10, "whole_run", {"primitives": 300}, per=120)


def small_step(device: str) -> str:
    return _steps(device, "multimodal", 15, "small", {"train_size": 10_000, "eval_size": 1})


def quick_recipe(device: str) -> str:
    return _in_turns(3, "to_accuracy", 3, 0.85)


def paper_step(device: str) -> str:
    values = {"train_size": 256, "eval_size": 1, "batch_size": 32 if device == "cpu" else 256}
    return _steps(device, "multimodal", 1 if device == "cpu" else 5, "paper", values)


def render_image(device: str) -> str:
    return _in_turns(20, "rendering", 75, per=75)


def reading(device: str) -> str:
    """`results` and `report` on a search of 1,000 configs with 3 seeds."""
    sweep = {"task": "seq2seq", "preset": "tiny", "space": _SPACE, "configs": 1, "seeds": 3}
    Path("big.yaml").write_text(json.dumps(sweep))
    lines = {"results": [], "results --runs": [], "report": []}
    _gensweep("run", "big.yaml", first=True)
    _multiply(Path("gensweep-store/store.db"), 1000)
    for first in (True, False):
        if not first:
            _gensweep("report", "big", first=False)  # upgrades the store, and fills MLflow
        for verb, found in lines.items():
            found.append(_gensweep(*verb.split(), "big", first=first))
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
