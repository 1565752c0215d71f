"""Settings that belong to the process in which runs train, and a description of it."""

import ctypes
import json
import math
import os
import platform
import sys
from contextlib import suppress
from functools import cache
from importlib import metadata

from threadpoolctl import threadpool_limits

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_PACKAGES = ("gensweep", "torch", "numpy", "numba", "scikit-learn", "ray", "optuna", "mlflow")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # glibc's mallopt


def claim(cpu: float) -> None:
    """Match the threads to the CPU share. Call it before the task's libraries are imported."""
    threads = max(1, math.floor(cpu))
    if any(os.environ.get(name) != str(threads) for name in _THREAD_VARIABLES):
        os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))
        threadpool_limits(threads)
    _keep_freed_memory()


def reset_torch(cpu: float, gpu: float, halvings: int) -> None:
    """A worker serves many runs; undo what the last one may have set."""
    if "torch" not in sys.modules:
        return
    import torch

    from gensweep.trainables import devices

    torch.set_num_threads(max(1, math.floor(cpu)))
    torch.set_default_dtype(torch.float32)
    torch.set_grad_enabled(True)
    torch.set_float32_matmul_precision("highest")
    if torch.are_deterministic_algorithms_enabled():
        torch.use_deterministic_algorithms(False)
    torch.set_flush_denormal(True)  # tiny gradients would slow a CPU down severalfold
    devices.limit_memory(gpu or 1.0, halvings)


@cache
def _keep_freed_memory() -> None:
    """By default glibc hands each large tensor back to the kernel, to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 << 20)


def environment() -> dict[str, str]:
    """What it takes to repeat a run."""
    found = {"python": platform.python_version(), "platform": platform.platform(), **_versions()}
    found["host"] = platform.node()
    if torch := sys.modules.get("torch"):
        on_gpu = torch.cuda.is_initialized()
        cpu = f"cpu ({torch.backends.cpu.get_cpu_capability()})"
        found["device"] = torch.cuda.get_device_name() if on_gpu else cpu
        found["threads"] = str(torch.get_num_threads())
    return found


@cache
def _versions() -> dict[str, str]:
    versions = {}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    with suppress(metadata.PackageNotFoundError):
        origin = metadata.distribution("gensweep").read_text("direct_url.json") or "{}"
        if commit := json.loads(origin).get("vcs_info", {}).get("commit_id"):
            versions["gensweep_commit"] = commit
    return versions
