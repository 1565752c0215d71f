"""Settings that belong to the process in which a run trains, and a description of it."""

import ctypes
import json
import math
import os
import platform
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, lru_cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from gensweep.trainables.startup.imports import ImportHooks
from gensweep.trainables.training import allowance

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_PACKAGES = ("gensweep", "torch", "numpy", "numba", "scikit-learn", "ray", "optuna", "mlflow")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # glibc's mallopt


def thread_settings(cpu: float) -> dict[str, str]:
    return dict.fromkeys(_THREAD_VARIABLES, str(_threads(cpu)))


def _threads(cpu: float) -> int:
    return max(1, math.floor(cpu))


def limit_threads(cpu: float) -> None:
    """Match the threads to the CPU share. Call it before the task's libraries are imported."""
    wanted = thread_settings(cpu)
    if any(os.environ.get(name) != value for name, value in wanted.items()):
        os.environ.update(wanted)
        _thread_pools(len(sys.modules)).limit(limits=_threads(cpu))
    _keep_freed_memory()


@lru_cache(maxsize=4)
def _thread_pools(imported_modules: int) -> ThreadpoolController:
    """Return the loaded libraries' thread pools, which are searched for again after an import."""
    return ThreadpoolController()


def prepare_torch(cpu: float, gpu: float, halvings: int) -> None:
    """Give torch a run's shares, and the settings that every run starts from.

    CUDA is not started, so that a user's file can still configure it; see `allowance.cap_memory`.
    """
    import torch

    torch.set_num_threads(_threads(cpu))
    torch.set_default_dtype(torch.float32)
    torch.set_grad_enabled(True)
    torch.backends.fp32_precision = "none"  # type: ignore[attr-defined]
    torch.set_float32_matmul_precision("highest")
    # That call has pinned these, which in a new process follow `torch.backends.fp32_precision`.
    torch.backends.cuda.matmul.fp32_precision = "none"
    torch.backends.mkldnn.matmul.fp32_precision = "none"  # type: ignore[attr-defined]
    torch.backends.cudnn.allow_tf32 = True
    if torch.are_deterministic_algorithms_enabled():
        torch.use_deterministic_algorithms(False)
    torch.set_flush_denormal(True)  # tiny gradients would slow a CPU down severalfold
    allowance.grant(gpu, halvings)


@contextmanager
def once_torch_is_imported(action: Callable[[], None]) -> Iterator[None]:
    """Call `action` now if torch is imported, else as soon as the block imports it."""
    sys.meta_path.insert(0, watcher := ImportHooks())
    watcher.after_import("torch", lambda _: action())
    try:
        yield
    finally:
        sys.meta_path.remove(watcher)


def seed_globals(seed: int) -> None:
    """So that a task that forgets to seed still repeats."""
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def global_generators() -> dict[str, Any]:
    """The state of what `seed_globals` seeds."""
    states = {"python": random.getstate(), "numpy": np.random.get_state()}
    if torch := sys.modules.get("torch"):
        states["torch"] = torch.get_rng_state()
        if torch.cuda.is_initialized():
            states["cuda"] = torch.cuda.get_rng_state()
    return states


def restore_generators(states: dict[str, Any]) -> None:
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])
    if "torch" in states:
        sys.modules["torch"].set_rng_state(states["torch"])
    if "cuda" in states and allowance.share() and sys.modules["torch"].cuda.is_available():
        sys.modules["torch"].cuda.set_rng_state(states["cuda"])


@contextmanager
def left_as_found() -> Iterator[None]:
    """Undo, after the block, what a run commonly changes in a process that is not its own."""
    with ExitStack() as undo:
        undo.callback(os.chdir, Path.cwd())
        undo.callback(_restore_environment, dict(os.environ), list(sys.path))
        undo.callback(restore_generators, global_generators())
        undo.enter_context(_thread_pools(len(sys.modules)).limit())
        undo.enter_context(np.errstate(**np.geterr()))
        undo.enter_context(once_torch_is_imported(lambda: _note_torch_settings(undo)))
        yield


def _restore_environment(variables: dict[str, str], path: list[str]) -> None:
    os.environ.clear()
    os.environ.update(variables)
    sys.path[:] = path


def _note_torch_settings(undo: ExitStack) -> None:
    import torch

    undo.callback(torch.set_num_threads, torch.get_num_threads())
    undo.callback(torch.set_default_dtype, torch.get_default_dtype())
    undo.callback(torch.set_grad_enabled, torch.is_grad_enabled())
    # torch has two interfaces for TF32, and reading the older raises once the newer has been used.
    backends: Any = torch.backends
    parts = (backends.cuda.matmul, backends.mkldnn.matmul, backends.cudnn.conv, backends.cudnn.rnn)
    for part in (*parts, backends):
        undo.callback(setattr, part, "fp32_precision", part.fp32_precision)
    with suppress(RuntimeError):
        undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
    with suppress(RuntimeError):
        undo.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
    if torch.are_deterministic_algorithms_enabled():
        undo.callback(torch.use_deterministic_algorithms, True)
    undo.callback(torch.set_flush_denormal, False)
    undo.callback(allowance.lift_limit)


@cache
def _keep_freed_memory() -> None:
    """By default glibc hands each large tensor back to the kernel, to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 << 20)


def environment() -> dict[str, str]:
    """What it takes to repeat a run."""
    found = dict(installation())
    if torch := sys.modules.get("torch"):
        on_gpu = torch.cuda.is_initialized()
        cpu = f"cpu ({torch.backends.cpu.get_cpu_capability()})"
        found["device"] = torch.cuda.get_device_name() if on_gpu else cpu
        found["threads"] = str(torch.get_num_threads())
    return found


@cache
def installation() -> dict[str, str]:
    """This machine, and the versions on it."""
    found = {"python": platform.python_version(), "platform": platform.platform()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    with suppress(metadata.PackageNotFoundError):
        origin = metadata.distribution("gensweep").read_text("direct_url.json") or "{}"
        if commit := json.loads(origin).get("vcs_info", {}).get("commit_id"):
            found["gensweep_commit"] = commit
    return {**found, "host": platform.node()}
