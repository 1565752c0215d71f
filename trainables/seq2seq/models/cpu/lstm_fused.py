"""`lstm_kernels` as autograd functions."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from gensweep.trainables.seq2seq.models.cpu import lstm_kernels as kernels
from gensweep.trainables.seq2seq.models.cpu.linear import array, layer_gradients, linear
from gensweep.trainables.seq2seq.models.cpu.packing import Packing
from gensweep.trainables.seq2seq.models.cpu.products import transposed_product


def layer(
    x: torch.Tensor,
    packing: Packing,
    weights: Iterable[torch.Tensor],
    state: Sequence[torch.Tensor],
) -> tuple[torch.Tensor, torch.Tensor]:
    """The hidden and cell state at each row. `weights` are an LSTM's four, in torch's order."""
    weight_ih, weight_hh, bias_ih, bias_hh = weights
    inputs = linear(x, weight_ih, bias_ih + bias_hh)
    hiddens, cells = _Layer.apply(packing.starts, inputs, weight_hh, *map(packing.ranked, state))  # type: ignore[no-untyped-call]
    return hiddens, cells


class _Layer(torch.autograd.Function):
    """(starts, the inputs' share of the gates, recurrent weight, hidden, cell) to all states.

    It writes over the gates, which nothing else reads.
    """

    @staticmethod
    def forward(
        ctx: Any, starts: NDArray[np.int64], *tensors: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        gates, recurrent, hidden, cell = map(array, tensors)
        hiddens, cells, ctx.hiddens_before, befores = kernels.layer(
            gates, starts, recurrent, hidden, cell
        )
        ctx.saved = gates, starts, recurrent, cells, befores, any(ctx.needs_input_grad[3:])
        return torch.from_numpy(hiddens), torch.from_numpy(cells)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        d_hiddens, d_cells = map(array, gradients)
        d_gates, d_hidden, d_cell = kernels.layer_backward(d_hiddens, d_cells, *ctx.saved)
        d_recurrent = transposed_product(d_gates, ctx.hiddens_before)
        return None, *map(torch.from_numpy, (d_gates, d_recurrent, d_hidden, d_cell))


class _Decode(torch.autograd.Function):
    """The hidden state at each packed row; see `lstm_kernels.decode`.

    Tensors: encoder outputs, hidden, cell, the action table, then weight and bias of the attention,
    combine, LSTM and head layers. The head only picks the fed-back actions, so it gets no gradient.
    """

    @staticmethod
    def forward(ctx: Any, plan: tuple[NDArray[Any], ...], *tensors: torch.Tensor) -> torch.Tensor:
        actions, starts, unforced, keep = plan
        outputs, hidden, cell, table, *layers = map(array, tensors)
        weights: Any = tuple(layers[0::2])
        biases: Any = tuple(layers[1::2])
        hiddens, *saved = kernels.decode(
            actions, starts, unforced, keep, outputs, (hidden, cell), table, weights, biases
        )
        ctx.saved = actions, starts, keep, outputs, table, weights, saved
        return torch.from_numpy(hiddens)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        actions, starts, keep, outputs, table, weights, saved = ctx.saved
        d_table = np.zeros_like(table)
        arrays = kernels.decode_backward(
            array(gradients[0]), actions, starts, keep, outputs, d_table, weights, tuple(saved[2:])
        )
        d_layers: list[torch.Tensor] = []
        for d_result, layer_input in zip(arrays[3:], saved[:3], strict=True):
            d_layers += layer_gradients(d_result, layer_input)
        return None, *map(torch.from_numpy, (*arrays[:3], d_table)), *d_layers, None, None


decode: Callable[..., torch.Tensor] = _Decode.apply
