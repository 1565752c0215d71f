"""How much of a card the run in this process may use.

It imports torch late, because it is called at the very moment that a task imports torch.
"""

from dataclasses import dataclass

CONTEXT_BYTES = 600_000_000


@dataclass
class _Allowance:
    """There is one in a process, like torch's own cap."""

    share: float = 1.0
    halvings: int = 0


_current = _Allowance()


def grant(share: float, halvings: int) -> None:
    """Note this process's share of a card. 0 keeps it on the CPU.

    `halvings` is how often a task should halve its micro-batches, after running out of memory.
    """
    _current.share, _current.halvings = share, halvings


def cap_memory() -> None:
    """Hold this process to its share of the card, which Ray only counts. That starts CUDA."""
    import torch

    if _current.share and torch.cuda.is_available():
        torch.cuda.empty_cache()
        total = torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction(card_bytes() / total)


def lift_limit() -> None:
    """Undo `grant` and `cap_memory`."""
    import torch

    _current.share, _current.halvings = 1.0, 0
    if torch.cuda.is_initialized():
        torch.cuda.set_per_process_memory_fraction(1.0)


def card_bytes() -> int:
    """For tensors: the share, less the CUDA context that every process brings."""
    import torch

    whole = int(_current.share * torch.cuda.get_device_properties(0).total_memory)
    return max(whole - CONTEXT_BYTES, whole // 4)


def share() -> float:
    return _current.share


def halvings() -> int:
    return _current.halvings
