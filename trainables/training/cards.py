"""The NVIDIA cards of this machine, and whether torch can compute on them."""

import os
import re
import shutil
import subprocess
import sys
import warnings
from dataclasses import dataclass

from gensweep.data.errors import GensweepError

_QUERY = (
    "--query-gpu=name,memory.total,driver_version,compute_cap",
    "--format=csv,noheader,nounits",
)
_SLICE = re.compile(r"MIG \S*g\.(\d+)gb")  # as in `MIG 1g.10gb`
_SECONDS = 120
_DEVICE_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg", "/dev/nvmap")  # and AMD, WSL, Jetson
_BLACKWELL = 10.0  # the first compute capability for which the cu126 wheels have no kernels
_LEAST_DRIVER = {"11": 450, "12": 525, "13": 580}  # by CUDA's major version, as NVIDIA lists them
_INDEX = "https://download.pytorch.org/whl"


class UnusableCardError(GensweepError):
    """A run holds a share of a card that torch cannot compute on."""


@dataclass(frozen=True)
class Card:
    """One card, as its driver describes it."""

    name: str
    size: int
    """In bytes. Where cards are cut into MIG slices, that of the smallest slice."""
    driver: str
    capability: str

    def __str__(self) -> str:
        return f"{self.name} ({self.size / 2**30:.0f} GiB, driver {self.driver})"


def installed_cards() -> list[Card]:
    """Empty where there is no driver, or where it does not say how large its cards are."""
    try:
        rows = (line.rsplit(", ", 3) for line in _ask_driver(*_QUERY).splitlines())
        slices = [int(gb) * 10**9 for gb in _SLICE.findall(_ask_driver("--list-gpus"))]
        return [
            Card(name, min(slices) if slices else int(mib) * 2**20, *rest)
            for name, mib, *rest in rows
        ]
    except (OSError, subprocess.SubprocessError, ValueError):
        return []


def visible_slices() -> list[str]:
    """Return the ids of the MIG slices that this process may use; none where cards are whole."""
    if (given := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return given.split(",") if "MIG-" in given else []
    try:
        listed = _ask_driver("--list-gpus")
    except (OSError, subprocess.SubprocessError):
        return []
    return re.findall(r"UUID: (MIG-[^)]+)", listed)


def _ask_driver(*options: str) -> str:
    return subprocess.check_output(["nvidia-smi", *options], text=True, timeout=_SECONDS)


def is_any_offered() -> bool:
    """Whether the machine has a card that is not hidden from this process. It spares torch."""
    return os.environ.get("CUDA_VISIBLE_DEVICES") != "" and shutil.which("nvidia-smi") is not None


def size_seen_by_torch() -> int | None:
    """Of the card that this process would use, if any."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        return None
    has_a_driver = shutil.which("nvidia-smi") or any(map(os.path.exists, _DEVICE_FILES))
    if not (has_a_driver or "torch" in sys.modules):
        return None
    import torch  # takes seconds, so not where cards are ruled out

    return torch.cuda.get_device_properties(0).total_memory if torch.cuda.is_available() else None


def require_usable_card() -> None:
    """Raises UnusableCardError, with the fix. Seeing a card is not enough, so it computes on it."""
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(2, device="cuda").sum().item()
    except (AssertionError, RuntimeError) as error:
        said = str(error).strip().partition("\n")[0]
        if "out of memory" in said:
            raise  # others fill the card, which a retry may get past
        advice = explain(installed_cards(), str(torch.__version__), torch.version.cuda)
        raise UnusableCardError(f"torch cannot use the card ({said[:200]}). {advice}") from None


def explain(cards: list[Card], version: str, cuda: str | None) -> str:
    """Why torch of that `version`, built for that `cuda`, fails on the first card; and the fix."""
    install = (
        f"pip install --force-reinstall torch=={version.partition('+')[0]} --index-url {_INDEX}"
    )
    if not cards:
        return "nvidia-smi finds none on this machine. Install NVIDIA's driver, 580 or later."
    card = cards[0]
    driver, capability = int(card.driver.partition(".")[0]), float(card.capability)
    is_old_card = capability < 7.5  # CUDA 13 has dropped these, and so have torch's later 12s
    if capability >= _BLACKWELL and driver < _LEAST_DRIVER["13"]:
        return (
            f"{card} needs a build for CUDA 13, and that needs driver {_LEAST_DRIVER['13']} or "
            f"later. Upgrade the driver, and then: {install}/cu130"
        )
    wheel = "cu126" if is_old_card or driver < _LEAST_DRIVER["13"] else "cu130"
    if cuda is None:
        return f"torch {version} is built for CPUs only. For {card}: {install}/{wheel}"
    if driver < (least := _LEAST_DRIVER.get(cuda.partition(".")[0], 0)):
        other = f", or: {install}/cu126" if driver >= _LEAST_DRIVER["12"] else "."
        return f"Its CUDA {cuda} needs driver {least} or later, for {card}. Upgrade that{other}"
    return (
        f"torch {version} may have no kernels for {card}, of compute capability {capability}. "
        f"Check that no other job holds it exclusively, or: {install}/{wheel}"
    )
