"""`lstm_kernels` as autograd functions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from gensweep.trainables.seq2seq.models import lstm_kernels as kernels


def _array(tensor: torch.Tensor) -> NDArray[np.float32]:
    return tensor.detach().contiguous().numpy()


class _Encode(torch.autograd.Function):
    """(inputs' share of the gates, recurrent weight, hidden, cell) to all hiddens and cells.

    Steps come first in every shape. The first state gets no gradient.
    """

    @staticmethod
    def forward(ctx: Any, *tensors: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        inputs, recurrent, hidden, cell = map(_array, tensors)
        gates = inputs.copy()
        hiddens, cells = np.empty((2, len(gates) + 1, *hidden.shape), np.float32)
        hiddens[0], cells[0] = hidden, cell
        kernels.encode(gates, recurrent, hiddens, cells)
        ctx.saved = gates, recurrent, hiddens, cells
        return torch.from_numpy(hiddens[1:]), torch.from_numpy(cells[1:])

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        gates, recurrent, hiddens, cells = ctx.saved
        d_hiddens, d_cells = map(_array, gradients)
        d_gates = torch.from_numpy(
            kernels.encode_backward(gates, recurrent, cells, d_hiddens, d_cells)
        )
        before = torch.from_numpy(hiddens[:-1]).flatten(0, 1)
        return d_gates, d_gates.flatten(0, 1).T @ before, None, None


class _Decode(torch.autograd.Function):
    """The hidden state at each packed row; see `lstm_kernels.decode`.

    Tensors: encoder outputs, hidden, cell, the action table, then weight and bias of the attention,
    combine, LSTM and head layers. The head only picks the fed-back actions, so it gets no gradient.
    """

    @staticmethod
    def forward(ctx: Any, plan: tuple[NDArray[Any], ...], *tensors: torch.Tensor) -> torch.Tensor:
        actions, starts, unforced, keep = plan
        outputs, hidden, cell, table, *layers = map(_array, tensors)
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
            _array(gradients[0]), actions, starts, keep, outputs, d_table, weights, tuple(saved[2:])
        )
        d_outputs, d_hidden, d_cell, *d_results = map(torch.from_numpy, arrays)
        d_layers = []
        for d_result, layer_input in zip(d_results, saved[:3], strict=True):
            d_layers += [d_result.T @ torch.from_numpy(layer_input), d_result.sum(0)]
        return None, d_outputs, d_hidden, d_cell, torch.from_numpy(d_table), *d_layers, None, None


encode: Callable[..., Sequence[torch.Tensor]] = _Encode.apply
decode: Callable[..., torch.Tensor] = _Decode.apply
