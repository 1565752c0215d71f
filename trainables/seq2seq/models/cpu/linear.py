"""A linear layer on `products`."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from gensweep.trainables.seq2seq.models.cpu.products import (
    add_product,
    pack,
    product,
    transposed_product,
)

Floats = NDArray[np.float32]


def array(tensor: torch.Tensor) -> Floats:
    return tensor.detach().contiguous().numpy()


def linear(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """`functional.linear` for `x` [row, width]. With several threads, torch's own is quicker."""
    if torch.get_num_threads() > 1:
        return functional.linear(x, weight, bias)
    out: torch.Tensor = _Linear.apply(x, weight, bias)  # type: ignore[no-untyped-call]
    return out


def layer_gradients(d_out: Floats, x: Floats) -> tuple[torch.Tensor, torch.Tensor]:
    """Of the weight and the bias of a linear layer that was given `x`."""
    return torch.from_numpy(transposed_product(d_out, x)), torch.from_numpy(d_out).sum(0)


class _Linear(torch.autograd.Function):
    """(x, weight, bias) to x @ weight.T + bias."""

    @staticmethod
    def forward(ctx: Any, *tensors: torch.Tensor) -> torch.Tensor:
        x, weight, bias = map(array, tensors)
        out = np.empty((len(x), len(bias)), np.float32)
        out[:] = bias
        add_product(out, x, pack(weight.T))
        ctx.saved = x, weight
        return torch.from_numpy(out)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, ...]:
        (x, weight), d_out = ctx.saved, array(gradients[0])
        d_x = product(d_out, pack(weight), x.shape[1])
        return torch.from_numpy(d_x), *layer_gradients(d_out, x)
