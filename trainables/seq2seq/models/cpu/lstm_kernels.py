"""LSTM recurrences and their gradients: a plain layer, and the decoder of `lstm_attention`.

Rows are laid out by a `Packing`. Gates are in torch's order: input, forget, candidate, output.
`lstm_fused` connects these kernels to autograd.
"""

import numpy as np
from numpy.typing import NDArray

from gensweep.data.jit import inlined, kernel
from gensweep.trainables.seq2seq.models.cpu.products import add_product, pack, product

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]
_ONE, _TWO = np.float32(1), np.float32(2)
_TAYLOR = tuple(np.float32(1 / n) for n in range(7, 0, -1))


@inlined
def _sigmoid(x: np.float32) -> np.float32:
    """Through e^-x = (e^(-x/32))^32 as a polynomial, since a call to exp does not vectorise."""
    small = np.minimum(np.maximum(x, np.float32(-16)), np.float32(16)) * np.float32(-1 / 32)
    power = _ONE
    for factor in _TAYLOR:
        power = _ONE + power * small * factor
    for _ in range(5):
        power *= power
    return _ONE / (_ONE + power)


@inlined
def _tanh(x: np.float32) -> np.float32:
    return _TWO * _sigmoid(_TWO * x) - _ONE


@kernel
def cell_forward(gates: Floats, before: Floats, cell: Floats, hidden: Floats) -> None:
    """Activate `gates` in place, and write the new `cell` and `hidden`."""
    width = cell.shape[1]
    for row in range(len(gates)):
        line = gates[row]
        i, f, g, o = line[:width], line[width:], line[2 * width :], line[3 * width :]
        for k in range(width):
            g[k] *= _TWO
        for k in range(4 * width):
            line[k] = _sigmoid(line[k])
        for k in range(width):
            g[k] = _TWO * g[k] - _ONE
        for k in range(width):
            cell[row, k] = f[k] * before[row, k] + i[k] * g[k]
        for k in range(width):
            hidden[row, k] = o[k] * _tanh(cell[row, k])


@kernel
def cell_backward(
    gates: Floats, before: Floats, cell: Floats, d_hidden: Floats, d_cell: Floats, d_gates: Floats
) -> None:
    """Write `d_gates`, and turn `d_cell` into the gradient of the cell before."""
    width = cell.shape[1]
    for row in range(len(gates)):
        line, out, carried = gates[row], d_gates[row], d_cell[row]
        i, f, g, o = line[:width], line[width:], line[2 * width :], line[3 * width :]
        d_f, d_g, d_o = out[width:], out[2 * width :], out[3 * width :]
        for k in range(width):
            squashed = _tanh(cell[row, k])
            carried[k] += d_hidden[row, k] * o[k] * (_ONE - squashed * squashed)
            d_o[k] = d_hidden[row, k] * squashed * o[k] * (_ONE - o[k])
        for k in range(width):
            out[k] = carried[k] * g[k] * i[k] * (_ONE - i[k])
        for k in range(width):
            d_f[k] = carried[k] * before[row, k] * f[k] * (_ONE - f[k])
        for k in range(width):
            d_g[k] = carried[k] * i[k] * (_ONE - g[k] * g[k])
        for k in range(width):
            carried[k] *= f[k]


@inlined
def add(target: Floats, source: Floats, scale: np.float32) -> None:
    for k in range(len(target)):
        target[k] += scale * source[k]


@inlined
def copy(target: Floats, source: Floats) -> None:
    for k in range(len(target)):
        target[k] = source[k]


@inlined
def dot(a: Floats, b: Floats) -> np.float32:
    total = np.float32(0)
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@kernel
def layer(
    gates: Floats, starts: Integers, recurrent: Floats, hidden: Floats, cell: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """`gates` [row, 4 × width] holds the inputs' share. Gives states after and before each row."""
    states, packed = np.empty((4, len(gates), hidden.shape[1]), np.float32), pack(recurrent.T)
    hiddens, cells, hiddens_before, cells_before = states[0], states[1], states[2], states[3]
    for step in range(len(starts) - 1):
        first, end = starts[step], starts[step + 1]
        for row in range(first, end):
            copy(hiddens_before[row], hidden[row - first])
            copy(cells_before[row], cell[row - first])
        add_product(gates[first:end], hiddens_before[first:end], packed)
        hidden, cell = hiddens[first:end], cells[first:end]
        cell_forward(gates[first:end], cells_before[first:end], cell, hidden)
    return hiddens, cells, hiddens_before, cells_before


@kernel
def layer_backward(
    d_hiddens: Floats,
    d_cells: Floats,
    gates: Floats,
    starts: Integers,
    recurrent: Floats,
    cells: Floats,
    befores: Floats,
    wants_first: bool,
) -> tuple[Floats, Floats, Floats]:
    """Gradients of the gates and, if it `wants_first`, of the first state."""
    d_gates, packed = np.empty_like(gates), pack(recurrent)
    d_hidden = np.zeros((starts[1], cells.shape[1]), np.float32)
    d_cell = np.zeros_like(d_hidden)
    for step in range(len(starts) - 2, -1, -1):
        first, end = starts[step], starts[step + 1]
        for row in range(first, end):
            add(d_hidden[row - first], d_hiddens[row], _ONE)
            add(d_cell[row - first], d_cells[row], _ONE)
        cell_backward(
            gates[first:end],
            befores[first:end],
            cells[first:end],
            d_hidden,
            d_cell,
            d_gates[first:end],
        )
        d_hidden[: end - first] = 0
        if step or wants_first:
            add_product(d_hidden[: end - first], d_gates[first:end], packed)
    return d_gates, d_hidden, d_cell


# Every layer of the decoder reads a row of two halves: (embedding, hidden), (embedding, context)
# and (combined, hidden).


@kernel
def decode(
    actions: Integers,  # [row]; those of unforced lines are replaced by the model's own
    starts: Integers,
    unforced: NDArray[np.bool_],  # [line]
    keep: Floats,  # [row, width]: the dropout mask
    outputs: Floats,  # [line, position, width]
    state: tuple[Floats, Floats],
    table: Floats,
    weights: tuple[Floats, Floats, Floats, Floats],  # attention, combine, LSTM, head
    biases: tuple[Floats, Floats, Floats, Floats],
) -> tuple[Floats, Floats, Floats, Floats, Floats, Floats, Floats, Floats]:
    rows, width = keep.shape
    # Indexing keeps numba's knowledge that these are contiguous; unpacking would lose it.
    wide, narrow = (
        np.zeros((3, rows, 2 * width), np.float32),
        np.empty((3, rows, width), np.float32),
    )
    to_attend, to_combine, to_lstm = wide[0], wide[1], wide[2]
    befores, cells, hiddens = narrow[0], narrow[1], narrow[2]
    attention = np.empty((rows, outputs.shape[1]), np.float32)
    gates = np.empty((rows, 4 * width), np.float32)
    hidden, cell = state
    combine, lstm, head = pack(weights[1].T), pack(weights[2].T), pack(weights[3].T)
    for step in range(len(starts) - 1):
        first, end = starts[step], starts[step + 1]
        own = np.flatnonzero(unforced[: end - first])
        if step and len(own):
            logits = product(hidden[own], head, len(biases[3]))
            for place, line in enumerate(own):
                add(logits[place], biases[3], _ONE)
                actions[first + line] = logits[place].argmax()
        for row in range(first, end):
            for k in range(width):
                to_attend[row, k] = table[actions[row], k] * keep[row, k]
            copy(to_combine[row, :width], to_attend[row])
            copy(to_attend[row, width:], hidden[row - first])
            copy(to_lstm[row, width:], hidden[row - first])
            copy(befores[row], cell[row - first])
            for position in range(outputs.shape[1]):
                score = dot(to_attend[row], weights[0][position])
                attention[row, position] = score + biases[0][position]
            softmax(attention[row])
            for position in range(outputs.shape[1]):
                add(
                    to_combine[row, width:],
                    outputs[row - first, position],
                    attention[row, position],
                )
        combined = product(to_combine[first:end], combine, width)
        for row in range(first, end):
            for k in range(width):
                to_lstm[row, k] = max(combined[row - first, k] + biases[1][k], np.float32(0))
            copy(gates[row], biases[2])
        add_product(gates[first:end], to_lstm[first:end], lstm)
        hidden, cell = hiddens[first:end], cells[first:end]
        cell_forward(gates[first:end], befores[first:end], cell, hidden)
    return hiddens, to_attend, to_combine, to_lstm, attention, gates, befores, cells


@inlined
def softmax(scores: Floats) -> None:
    highest, total = scores[0], np.float32(0)
    for k in range(len(scores)):
        highest = max(highest, scores[k])
    for k in range(len(scores)):
        scores[k] = np.exp(scores[k] - highest)
        total += scores[k]
    for k in range(len(scores)):
        scores[k] /= total


@kernel
def decode_backward(
    d_hiddens: Floats,
    actions: Integers,
    starts: Integers,
    keep: Floats,
    outputs: Floats,
    d_table: Floats,
    weights: tuple[Floats, Floats, Floats, Floats],
    saved: tuple[Floats, Floats, Floats, Floats, Floats],
) -> tuple[Floats, Floats, Floats, Floats, Floats, Floats]:
    """Gradients of the outputs, the first state, and each layer's result; fills `d_table`."""
    to_lstm, attention, gates, befores, cells = saved
    rows, width = keep.shape
    d_outputs, d_scores, d_gates = (
        np.zeros_like(outputs),
        np.zeros_like(attention),
        np.empty_like(gates),
    )
    attend, combine, lstm = pack(weights[0]), pack(weights[1]), pack(weights[2])
    d_combined = np.empty((rows, width), np.float32)
    d_hidden = np.zeros((len(outputs), width), np.float32)
    d_cell = np.zeros_like(d_hidden)
    for step in range(len(starts) - 2, -1, -1):
        first, end = starts[step], starts[step + 1]
        for row in range(first, end):
            add(d_hidden[row - first], d_hiddens[row], _ONE)
        cell_backward(
            gates[first:end],
            befores[first:end],
            cells[first:end],
            d_hidden,
            d_cell,
            d_gates[first:end],
        )
        d_to_lstm = product(d_gates[first:end], lstm, 2 * width)
        for row in range(first, end):
            for k in range(width):
                d_combined[row, k] = d_to_lstm[row - first, k] * np.float32(to_lstm[row, k] > 0)
        d_to_combine = product(d_combined[first:end], combine, 2 * width)
        for row in range(first, end):
            line, mean = row - first, np.float32(0)
            d_context = d_to_combine[line, width:]
            for position in range(outputs.shape[1]):
                add(d_outputs[line, position], d_context, attention[row, position])
                d_weight = dot(d_context, outputs[line, position])
                d_scores[row, position] = d_weight * attention[row, position]
                mean += d_scores[row, position]
            add(d_scores[row], attention[row], -mean)
        d_to_attend = product(d_scores[first:end], attend, 2 * width)
        for row in range(first, end):
            line, d_embedding = row - first, d_table[actions[row]]
            for k in range(width):
                d_embedding[k] += keep[row, k] * (d_to_attend[line, k] + d_to_combine[line, k])
            copy(d_hidden[line], d_to_lstm[line, width:])
            add(d_hidden[line], d_to_attend[line, width:], _ONE)
    return d_outputs, d_hidden, d_cell, d_scores, d_combined, d_gates
