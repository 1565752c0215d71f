"""Checkpoints and weights as bytes. torch is imported late: a plain function may do without."""

import io
from typing import Any


def save(state: dict[str, Any]) -> bytes:
    import torch

    file = io.BytesIO()
    torch.save(state, file)
    return file.getvalue()


def load(saved: bytes) -> dict[str, Any]:
    """Tensors and plain values only: loading never runs code."""
    import torch

    state: dict[str, Any] = torch.load(io.BytesIO(saved), map_location="cpu", weights_only=True)
    return state
