"""Clocks and gauges for the benchmarks."""

import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psutil


def seconds(work: Callable[[], object], repeats: int = 1, device: str = "cpu") -> float:
    """For each call: processor seconds, or on a GPU wall seconds."""
    clock = time.process_time
    if device != "cpu":
        import torch

        def clock() -> float:
            torch.cuda.synchronize()
            return time.perf_counter()

    start = clock()
    for _ in range(repeats):
        work()
    return (clock() - start) / repeats


@dataclass
class Usage:
    wall: float
    cpu: float
    """Of the whole machine, since Ray's processes are not all waited for. Keep it idle."""
    peak: int
    """Bytes over all processes, shared pages counted once."""
    driver_peak: int
    """The same without Ray's own processes and workers."""


def watch(command: Sequence[Any], **options: Any) -> Usage:
    def busy() -> float:
        times = psutil.cpu_times()
        return times.user + times.nice + times.system - time.process_time()  # Ray nices workers

    start, before, peak, driver_peak = time.monotonic(), busy(), 0, 0
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    )
    root = psutil.Process(process.pid)
    while process.poll() is None:
        spent = time.process_time()
        with suppress(psutil.Error):
            sizes = {p: p.memory_full_info().pss for p in (root, *root.children(recursive=True))}
            peak = max(peak, sum(sizes.values()))
            driver_peak = max(driver_peak, sum(sizes.get(p, 0) for p in (root, *root.children())))
        with suppress(subprocess.TimeoutExpired):
            # Reading the memory maps is slow, and must not take more than 1% of a core.
            process.wait(max(1, 100 * (time.process_time() - spent)))
    if process.returncode:
        raise SystemExit(f"{command} exited with {process.returncode}")
    return Usage(time.monotonic() - start, busy() - before, peak, driver_peak)
