"""Check a GPU against the CPU, and measure it. It needs neither Ray nor MLflow.

With `--device cpu` it runs a short form in which the CPU stands in for the card.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import Any

import torch

from gensweep.data.cache import CACHE_VARIABLE
from gensweep.trainables import checkup
from gensweep.trainables.checkup import Finding
from gensweep.trainables.entry.kinds import BUILT_IN
from gensweep.trainables.run import process, tensor_files
from gensweep.trainables.seq2seq.config import ARCHITECTURE_NAMES
from gensweep.trainables.training import allowance

Values = dict[str, Any]
SHARE = 1 / 8
MODELS: list[tuple[str, Values]] = [
    ("multimodal", {"train_size": 64, "eval_size": 8}),
    *(
        ("seq2seq", {"architecture": name, "primitives": 3, "dropout": 0.0, "lr": 0.01})
        for name in ARCHITECTURE_NAMES
    ),
]
# Fewer scenes than the presets have, which shortens the rendering and leaves a step as it is.
SMALL = {"multimodal": {"train_size": 4000, "eval_size": 64}, "seq2seq": {"primitives": 300}}
PAPER = {"multimodal": {"train_size": 512, "eval_size": 8}, "seq2seq": {"primitives": 300}}


def checkpoint_crosses(name: str, values: Values, gpu: float) -> Finding:
    """Save on each device, go on from there on the other, and compare with not having moved."""
    fp32, is_alike = {**values, "precision": "fp32"}, True
    for source, target in ((gpu, 0), (0, gpu)):
        (first := checkup.tiny_task(name, fp32, source)).train(30)
        tensor_files.save_loadable(first.state_dict(), Path("state.pt"))
        weights = {key: tensor.clone() for key, tensor in first.weights().items()}
        stayed = first.train(20)["train/loss"]
        (second := checkup.tiny_task(name, fp32, target)).load_state_dict(
            tensor_files.load(Path("state.pt"))
        )
        is_alike &= all(
            torch.equal(weights[key], tensor) for key, tensor in second.weights().items()
        )
        is_alike &= abs(second.train(20)["train/loss"] - stayed) <= 0.15 * stayed
    return Finding(name, "a checkpoint crosses devices", None if is_alike else "It does not.")


def cap_holds(name: str, values: Values) -> Finding:
    task = checkup.tiny_task(name, values, SHARE)
    allowance.cap_memory()
    try:
        task.train(5)
        torch.empty(allowance.card_bytes() + 2**28, dtype=torch.uint8, device="cuda")
        fix = "A tensor larger than the share was allowed."
    except torch.OutOfMemoryError:
        fix = None if task.step == 5 else "The tiny model itself did not fit."
    allowance.lift_limit()
    return Finding(name, f"a share of {SHARE:g} trains, and gets no more memory", fix)


def pace(
    name: str, preset: str, values: Values, gpu: float, seconds: float, ready: Any = None
) -> tuple[float, Any]:
    """Return a model's steps a second, and its task. It waits at `ready` for the other runs."""
    process.limit_threads(1)
    process.prepare_torch(1, gpu, 0)
    allowance.cap_memory()
    kind: Any = BUILT_IN[name].load().task_class()
    (task := kind(kind.config_class.build(preset, **values), 0)).train(2)
    if ready:
        ready.wait(120)
    start, block = time.monotonic(), 1
    while (spent := time.monotonic() - start) < seconds and task.step + block < task.steps:
        task.train(block)  # which waits for the card
        block = min(20, 2 * block)
    return (task.step - 2) / spent, task


def _runs_an_hour(*arguments: Any) -> float:
    steps_a_second, task = pace(*arguments)
    return float(3600 * steps_a_second / task.steps)


def measurements(gpu: float) -> Iterator[str]:
    context, seconds = multiprocessing.get_context("spawn"), 12 if gpu else 0.5
    preset, counts = ("small", (1, 4, 8)) if gpu else ("tiny", (1,))
    for name in BUILT_IN:
        values = SMALL[name] if gpu else {}
        for count in counts:
            with context.Manager() as manager, context.Pool(count) as pool:
                order = (name, preset, values, gpu / count, seconds, manager.Barrier(count))
                rate = sum(pool.starmap(_runs_an_hour, [order] * count, chunksize=1))
            yield f"{name}, {preset}, {count} at once: {rate:.0f} runs an hour, less evaluation"
        values = (
            PAPER[name]
            if gpu or name == "seq2seq"
            else {"train_size": 8, "eval_size": 2, "batch_size": 2}
        )
        rate, task = pace(name, "paper", values, gpu, seconds)
        yield f"{name}, paper: {rate * task.config.batch_size:.1f} samples a second in {task.dtype}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    gpu, is_well, start = float(parser.parse_args().device == "cuda"), True, time.monotonic()
    if gpu and not torch.cuda.is_available():
        sys.exit("torch sees no card. For the short form, add --device cpu.")
    if not gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    print(torch.cuda.get_device_name() if gpu else "The CPU stands in for a card.")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ[CACHE_VARIABLE] = folder
        for name, values in MODELS:
            findings = [
                *checkup.check_model(name, values, on_card=True),
                checkpoint_crosses(name, values, gpu),
            ]
            for finding in [*findings, *([cap_holds(name, values)] if gpu else [])]:
                is_well &= finding.fix is None
                print(
                    "FAILED" if finding.fix else "ok    ",
                    f"{name}: {finding.found}",
                    finding.fix or "",
                    flush=True,
                )
        for line in measurements(gpu):
            print(line, flush=True)
    print(f"That took {time.monotonic() - start:.0f} s.")
    sys.exit(not is_well)


if __name__ == "__main__":
    main()
