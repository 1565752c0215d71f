"""Multi-head attention within lines that lie one after another, without padding."""

from typing import Any, NamedTuple

import numpy as np
import torch

from gensweep.data.jit import inlined, kernel
from gensweep.trainables.seq2seq.models.cpu.linear import array
from gensweep.trainables.seq2seq.models.cpu.lstm_kernels import Floats, Integers, softmax
from gensweep.trainables.training.dropout import dropout


class Reach(NamedTuple):
    """The keys that each query sees."""

    firsts: Integers
    counts: Integers

    @classmethod
    def of(cls, query_lengths: Integers, key_lengths: Integers, *, causal: bool) -> "Reach":
        firsts = np.repeat(key_lengths.cumsum() - key_lengths, query_lengths)
        counts = (
            np.arange(len(firsts)) - firsts + 1 if causal else np.repeat(key_lengths, query_lengths)
        )
        return cls(firsts, counts)


def attention(
    queries: torch.Tensor, keys_and_values: torch.Tensor, heads: int, reach: Reach, drop: float
) -> torch.Tensor:
    """For `queries` [row, width] and `keys_and_values` [row, 2 × width]."""
    keep = dropout(torch.ones(heads * int(reach.counts.sum())), drop)
    size = queries.shape[1] // heads
    out: torch.Tensor = _Attention.apply(  # type: ignore[no-untyped-call]
        reach, keep.numpy(), queries.view(-1, heads, size), keys_and_values.view(-1, 2, heads, size)
    )
    return out.flatten(1)


# A head is so short that its loops pay only if their length is known when they are compiled. So it
# arrives as the length of a tuple, `head`.


@inlined
def _dot(a: Floats, b: Floats, head: tuple[int, ...]) -> np.float32:
    total = np.float32(0)
    for k in range(len(head)):
        total += a[k] * b[k]
    return total


@inlined
def _add(target: Floats, source: Floats, scale: np.float32, head: tuple[int, ...]) -> None:
    for k in range(len(head)):
        target[k] += scale * source[k]


@kernel
def _forward(
    queries: Floats, memory: Floats, reach: Reach, keep: Floats, head: tuple[int, ...]
) -> tuple[Floats, Floats]:
    out, weights, at = np.empty_like(queries), np.empty_like(keep), 0
    scale, total = np.float32(len(head) ** -0.5), np.empty(len(head), np.float32)
    for row in range(len(queries)):
        first, count = reach.firsts[row], reach.counts[row]
        for h in range(queries.shape[1]):
            for key in range(count):
                weights[at + key] = scale * _dot(queries[row, h], memory[first + key, 0, h], head)
            softmax(weights[at : at + count])
            for k in range(len(head)):
                total[k] = 0
            for key in range(count):
                _add(total, memory[first + key, 1, h], weights[at + key] * keep[at + key], head)
            for k in range(len(head)):
                out[row, h, k] = total[k]
            at += count
    return out, weights


@kernel
def _backward(
    d_out: Floats,
    queries: Floats,
    memory: Floats,
    reach: Reach,
    keep: Floats,
    head: tuple[int, ...],
    out: Floats,
    weights: Floats,
) -> tuple[Floats, Floats]:
    d_queries, d_memory, at = np.zeros_like(queries), np.zeros_like(memory), 0
    scale = np.float32(len(head) ** -0.5)
    for row in range(len(queries)):
        first = reach.firsts[row]
        for h in range(queries.shape[1]):
            mean = _dot(d_out[row, h], out[row, h], head)
            for key in range(first, first + reach.counts[row]):
                d_weight = keep[at] * _dot(d_out[row, h], memory[key, 1, h], head)
                d_score = scale * weights[at] * (d_weight - mean)
                _add(d_memory[key, 1, h], d_out[row, h], weights[at] * keep[at], head)
                _add(d_memory[key, 0, h], queries[row, h], d_score, head)
                _add(d_queries[row, h], memory[key, 0, h], d_score, head)
                at += 1
    return d_queries, d_memory


class _Attention(torch.autograd.Function):
    """Queries are [row, head, size], and the memory [row, key or value, head, size]."""

    @staticmethod
    def forward(ctx: Any, reach: Reach, keep: Floats, *tensors: torch.Tensor) -> torch.Tensor:
        queries, memory = map(array, tensors)
        arguments = queries, memory, reach, keep, (0,) * queries.shape[2]
        out, weights = _forward(*arguments)
        ctx.saved = *arguments, out, weights
        return torch.from_numpy(out)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return None, None, *map(torch.from_numpy, _backward(array(gradients[0]), *ctx.saved))
