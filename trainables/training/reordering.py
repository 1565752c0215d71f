"""Changing the order of a tensor's axes, where the last one is short and stays."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from gensweep.data.jit import kernel


def permuted(x: torch.Tensor, order: tuple[int, ...]) -> torch.Tensor:
    """`x.permute(*order, -1).contiguous()`. On a CPU torch is slow to copy short rows."""
    if x.device.type != "cpu" or x.shape[-1] * x.element_size() % 8:  # moved 8 bytes at a time
        return x.permute(*order, -1)
    moved: torch.Tensor = _Permute.apply(x, order)  # type: ignore[no-untyped-call]
    return moved


@lru_cache(maxsize=32)
def _rows(shape: torch.Size, order: tuple[int, ...]) -> NDArray[np.uint32]:
    return np.arange(shape.numel(), dtype=np.uint32).reshape(shape).transpose(order).ravel()


@kernel
def _gather(out: NDArray[Any], rows: NDArray[Any], chosen: NDArray[np.uint32]) -> None:
    for place in range(len(out)):
        for k in range(out.shape[1]):
            out[place, k] = rows[chosen[place], k]


class _Permute(torch.autograd.Function):
    """Moves whole rows, forwards and backwards."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, order: tuple[int, ...]) -> torch.Tensor:
        ctx.back = tuple(map(order.index, range(len(order))))
        out = x.new_empty(*(x.shape[axis] for axis in order), x.shape[-1])
        target, source = (
            t.flatten(0, -2).view(torch.int64).numpy() for t in (out, x.detach().contiguous())
        )
        _gather(target, source, _rows(x.shape[:-1], order))
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None]:
        return permuted(gradients[0], ctx.back), None
