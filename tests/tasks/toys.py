"""Tasks that cost nothing and misbehave on request."""

import math
import os
import random
import signal
import time
from pathlib import Path
from typing import ClassVar

from pydantic import model_validator

from gensweep.trainables import Task, TaskConfig


def note(name):
    """As in `support`, which a run does not import."""
    return Path(os.environ.get("GENSWEEP_TEST_NOTES", ""), name)


def log_start(*words):
    with note("starts.log").open("a") as log:
        print(*words, file=log)


def bowl(params, seed):
    log_start(sorted(params.items()), seed)
    time.sleep(params.get("nap", 0))
    return {"loss": (params["x"] - 1) ** 2 + seed / 100, "test/loss": 2.0 + seed % 2}


def moody(params, seed):
    log_start(params["mood"], seed)
    print("the mood is", params["mood"])
    yield {"acc@1": 0.25}
    if params["mood"] == "raises" and seed == 1 and not note("mended").exists():
        raise ZeroDivisionError("seed 1 is unlucky")
    if params["mood"] == "dies":
        os.kill(os.getpid(), signal.SIGKILL)
    if params["mood"] != "silent":
        yield {
            "score": {"raises": 100, "nan": math.nan}.get(params["mood"], 1 + seed),
            "acc@1": 0.5,
        }


def cliff(params, seed):
    if params["x"] > 0.5:
        raise ValueError("over the edge")
    return {"score": -params["x"]}


def broken(params, seed):
    raise ImportError("no module named missing_piece")


def trade(params, seed):
    return {"gain": params["x"] - params.get("waste", 0), "cost": params["x"] ** 2}


def ramp(params, seed):
    for step in range(1, 6):
        yield {"step": 10 * step, "score": params["slope"] * step * (1 + seed / 100)}


class WalkConfig(TaskConfig):
    width: int = 4
    heads: int = 2
    steps: int = 40
    pause: float = 0.0
    fault: str = ""
    data_file: Path | None = None

    @model_validator(mode="after")
    def divisible(self):
        if self.width % self.heads:
            raise ValueError(f"width: {self.width} is no multiple of heads={self.heads}.")
        return self


class Walk(Task[WalkConfig]):
    """A random walk, whose end depends on every step having been taken exactly once."""

    config_class = WalkConfig
    metrics: ClassVar = {"train/loss": "step size", "ood/accuracy": "position"}

    def __init__(self, config, seed):
        super().__init__(config, seed)
        self.steps, self.taken, self.position = config.steps, 0, 0.0

    def train(self, steps):
        for _ in range(steps):
            log_start("step", self.config.width, self.seed, self.taken)
            if self.config.fault == "dies once" and self.taken == 20 and not note("died").exists():
                note("died").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            time.sleep(0.7 if note("crawl").exists() else self.config.pause)
            move = random.Random(f"{self.seed} {self.taken} {self.config.width}").random()
            self.position, self.taken = self.position + move, self.taken + 1
        return {"train/loss": move}

    def evaluate(self, final):
        return {"ood/accuracy": self.position / self.steps}

    def state_dict(self):
        return {"taken": self.taken, "position": self.position}

    def load_state_dict(self, state):
        self.taken, self.position = state["taken"], state["position"]


def crowd(params, seed):
    """Waits until eight runs are at work together, and reports the card that it was given."""
    note(f"present-{params['x']}").touch()
    deadline = time.monotonic() + 120
    while len(list(note("").glob("present-*"))) < 8 and time.monotonic() < deadline:
        time.sleep(0.1)
    return {
        "together": time.monotonic() < deadline,
        "card": int(os.environ["CUDA_VISIBLE_DEVICES"]),
    }


def hungry(params, seed):
    from gensweep.trainables.training import allowance, devices  # noqa: F401

    # `devices` is the first to import torch here, and the limits must be set all the same.

    if allowance.share() < params["needs"]:
        raise RuntimeError("CUDA error: out of memory")
    return {
        "share": allowance.share(),
        "cards": len(os.environ["CUDA_VISIBLE_DEVICES"]),
        "threads": int(os.environ["OMP_NUM_THREADS"]),
    }
