"""Where a run computes, and in what precision."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from gensweep.trainables.config import Precision
from gensweep.trainables.training import allowance


def default_device() -> torch.device:
    """The card that this process may see, if any. In a sweep that is the one Ray gave it."""
    return torch.device("cuda" if allowance.share() and torch.cuda.is_available() else "cpu")


def compute_dtype(device: torch.device, precision: Precision) -> torch.dtype:
    """bf16 only where the hardware has it: emulated, it is many times slower than fp32."""
    if precision == "fp32":
        return torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    return torch.bfloat16 if device.type == "cpu" and _cpu_has_bf16() else torch.float32


def _cpu_has_bf16() -> bool:
    if not hasattr(torch.cpu, "get_capabilities"):  # an older torch
        return False
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


def autocast(device: torch.device, dtype: torch.dtype) -> AbstractContextManager[Any]:
    if dtype == torch.float32:
        return torch.autocast("cpu", enabled=False)
    return torch.autocast(device.type, dtype)


def to_device(array: NDArray[Any], device: torch.device) -> torch.Tensor:
    """Upload without making the host wait for the card."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    if device.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


def seed_torch(rng: np.random.Generator, device: torch.device) -> None:
    """Derive torch's global draws (weights, dropout) from one of the run's streams."""
    seed = int(rng.integers(2**32))
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
