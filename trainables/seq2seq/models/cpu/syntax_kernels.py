"""The decoder of `syntactic_attention` and its gradient. Rows are laid out by a `Packing`."""

from typing import Any

import numpy as np
import torch

from gensweep.data.jit import kernel
from gensweep.trainables.seq2seq.models.cpu.linear import array, layer_gradients
from gensweep.trainables.seq2seq.models.cpu.lstm_kernels import (
    Floats,
    Integers,
    add,
    cell_backward,
    cell_forward,
    copy,
    dot,
    softmax,
)
from gensweep.trainables.seq2seq.models.cpu.products import add_product, pack, product


@kernel
def _forward(
    starts: Integers,
    lengths: Integers,  # [line]: of the commands
    annotations: Floats,  # [line, position, width]
    hidden: Floats,
    weight: Floats,  # the LSTM's, for (attended, hidden)
    bias: Floats,
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    rows, width, packed = starts[-1], hidden.shape[1], pack(weight.T)
    attention = np.zeros((rows, annotations.shape[1]), np.float32)
    to_lstm, gates = (
        np.zeros((rows, 2 * width), np.float32),
        np.empty((rows, 4 * width), np.float32),
    )
    befores, cells = np.empty((rows, width), np.float32), np.empty((rows, width), np.float32)
    hidden, cell = hidden.copy(), np.zeros_like(hidden)
    for step in range(len(starts) - 1):
        first, end = starts[step], starts[step + 1]
        for row in range(first, end):
            line = row - first
            for position in range(lengths[line]):
                attention[row, position] = dot(hidden[line], annotations[line, position])
            softmax(attention[row, : lengths[line]])
            for position in range(lengths[line]):
                add(to_lstm[row, :width], annotations[line, position], attention[row, position])
            copy(to_lstm[row, width:], hidden[line])
            copy(befores[row], cell[line])
            copy(gates[row], bias)
        add_product(gates[first:end], to_lstm[first:end], packed)
        cell = cells[first:end]
        cell_forward(gates[first:end], befores[first:end], cell, hidden)
    return attention, to_lstm, gates, befores, cells


@kernel
def _backward(
    d_attention: Floats,
    starts: Integers,
    lengths: Integers,
    annotations: Floats,
    weight: Floats,
    saved: tuple[Floats, Floats, Floats, Floats, Floats],
) -> tuple[Floats, Floats, Floats]:
    """Gradients of the annotations, the first hidden state and the gates."""
    attention, to_lstm, gates, befores, cells = saved
    width, packed = annotations.shape[2], pack(weight)
    d_annotations, d_gates = np.zeros_like(annotations), np.empty_like(gates)
    d_hidden = np.zeros((len(annotations), width), np.float32)
    d_cell, d_weights = np.zeros_like(d_hidden), np.empty(annotations.shape[1], np.float32)
    for step in range(len(starts) - 2, -1, -1):
        first, end = starts[step], starts[step + 1]
        cell_backward(
            gates[first:end],
            befores[first:end],
            cells[first:end],
            d_hidden,
            d_cell,
            d_gates[first:end],
        )
        d_to_lstm = product(d_gates[first:end], packed, 2 * width)
        for row in range(first, end):
            line, mean = row - first, np.float32(0)
            d_attended = d_to_lstm[line, :width]
            copy(d_hidden[line], d_to_lstm[line, width:])
            for position in range(lengths[line]):
                through_lstm = dot(d_attended, annotations[line, position])
                d_weights[position] = d_attention[row, position] + through_lstm
                mean += d_weights[position] * attention[row, position]
            for position in range(lengths[line]):
                d_score = attention[row, position] * (d_weights[position] - mean)
                add(d_annotations[line, position], d_attended, attention[row, position])
                add(d_annotations[line, position], to_lstm[row, width:], d_score)
                add(d_hidden[line], annotations[line, position], d_score)
    return d_annotations, d_hidden, d_gates


class Attend(torch.autograd.Function):
    """(starts, lengths, annotations, hidden, weight, bias) to the attention [row, position]."""

    @staticmethod
    def forward(
        ctx: Any, starts: Integers, lengths: Integers, *tensors: torch.Tensor
    ) -> torch.Tensor:
        annotations, hidden, weight, bias = map(array, tensors)
        saved = _forward(starts, lengths, annotations, hidden, weight, bias)
        ctx.saved = starts, lengths, annotations, weight, saved
        return torch.from_numpy(saved[0])

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        *d_inputs, d_gates = _backward(array(gradients[0]), *ctx.saved)
        to_lstm = ctx.saved[-1][1]
        return None, None, *map(torch.from_numpy, d_inputs), *layer_gradients(d_gates, to_lstm)
