"""Where the time of a speed case goes: `python benchmarks/profiles.py`."""

import cProfile
import os
import pstats
import tempfile
from collections import Counter
from collections.abc import Iterator

import paired_worker
import torch
from paired_cases import ARCHITECTURES

from gensweep.trainables.runtime import process

_SHOWN = 6


def _shares(seconds: Counter[str]) -> str:
    return ", ".join(
        f"{name} {part / seconds.total():.0%}" for name, part in seconds.most_common(_SHOWN)
    )


def by_operator(work: Iterator[object]) -> str:
    """A numba kernel counts as the autograd function that calls it."""
    next(work)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        next(work)
    return _shares(Counter({row.key: row.self_cpu_time_total for row in profile.key_averages()}))


def by_function(work: Iterator[object]) -> str:
    next(work)
    with cProfile.Profile() as profile:
        next(work)
    rows = pstats.Stats(profile).get_stats_profile().func_profiles
    return _shares(Counter({name: row.tottime for name, row in rows.items()}))


def main() -> None:
    process.limit_threads(1)
    process.prepare_torch(1, 0, 0)
    steps, few = paired_worker.steps, {"train_size": 2000, "eval_size": 1}
    for name in ARCHITECTURES:
        values = {"split": "simple", "architecture": name}
        print(f"full SCAN, {name}:", by_operator(steps("seq2seq", 30, "small", values)))
    print("300 primitives:", by_operator(steps("seq2seq", 100, "small", {})))
    print("quick:", by_operator(steps("multimodal", 20, "quick", few)))
    values = {"train_size": 64, "eval_size": 1, "batch_size": 32}
    print("paper:", by_operator(steps("multimodal", 1, "paper", values)))
    print("rendering:", by_function(paired_worker.rendering(500)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["GENSWEEP_CACHE"] = cache
        main()
