"""Stacks of LSTM layers that behave on a card as they do on a CPU."""

import re
from typing import Any

import numpy as np
import torch
from torch import nn

from gensweep.trainables.seq2seq.models import base
from gensweep.trainables.seq2seq.models.cpu import lstm_fused
from gensweep.trainables.seq2seq.models.cpu.packing import Packing, padded
from gensweep.trainables.seq2seq.vocabulary import Tokens, lengths
from gensweep.trainables.training.devices import to_device
from gensweep.trainables.training.dropout import Dropout

State = tuple[torch.Tensor, torch.Tensor]  # hidden and cell, each [layer, line, width]


class LstmStack(nn.Module):
    """`nn.LSTM` with `batch_first`, and the same names for its weights.

    It avoids two habits of cuDNN. Under any autocast its LSTM runs in fp16, where gradients vanish
    unless they are scaled. And its own dropout is rebuilt after each reseeding, which is each step.
    """

    def __init__(self, inputs: int, width: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.width = width
        sizes = [inputs] + [width] * (layers - 1)
        self.layers = nn.ModuleList(nn.LSTM(size, width, batch_first=True) for size in sizes)
        self.dropout = Dropout(dropout)
        self.register_state_dict_post_hook(_name_as_one_lstm)  # type: ignore[no-untyped-call]
        self.register_load_state_dict_pre_hook(_name_by_layer)  # type: ignore[no-untyped-call]

    def forward(self, x: torch.Tensor, state: State | None = None) -> tuple[torch.Tensor, State]:
        ends = []
        with torch.autocast("cuda", enabled=False):
            for depth, layer in enumerate(self.layers):
                start = state and tuple(part[depth : depth + 1].float() for part in state)
                x, end = layer((self.dropout(x) if depth else x).float(), start)
                ends.append(end)
        hidden, cell = (torch.cat(parts) for parts in zip(*ends, strict=True))
        return x, (hidden, cell)

    def read(
        self,
        x: torch.Tensor,
        tokens: Tokens,
        state: State | None = None,
        *,
        backwards: bool = False,
    ) -> torch.Tensor:
        """Outputs for whole lines, in their own order. Those at padding are arbitrary."""
        if base.takes_kernels(x.device):
            return self._read_with_kernels(x, Packing(lengths(tokens)), state, backwards)
        if not backwards:
            return self.forward(x, state)[0]
        positions, ends = np.arange(tokens.shape[1]), lengths(tokens)[:, None]
        mirror = to_device(np.where(positions < ends, ends - 1 - positions, positions), x.device)
        outputs = self.forward(x.take_along_dim(mirror[:, :, None], dim=1), state)[0]
        return outputs.take_along_dim(mirror[:, :, None], dim=1)

    def _read_with_kernels(
        self, x: torch.Tensor, packing: Packing, state: State | None, backwards: bool
    ) -> torch.Tensor:
        places = packing.places(x.shape[1], backwards=backwards)
        rows, zeros = x.flatten(0, 1).index_select(0, places), x.new_zeros(len(x), self.width)
        for depth, layer in enumerate(self.layers):
            start = [part[depth] for part in state] if state else [zeros, zeros]
            rows = self.dropout(rows) if depth else rows
            rows = lstm_fused.layer(rows, packing, layer.parameters(), start)[0]
        return padded(rows, places, *x.shape[:2])


def _name_as_one_lstm(_: nn.Module, state: dict[str, Any], prefix: str, *__: object) -> None:
    _rename(state, prefix, r"layers\.(\d+)\.(\w+)_l0", r"\2_l\1")


def _name_by_layer(_: nn.Module, state: dict[str, Any], prefix: str, *__: object) -> None:
    _rename(state, prefix, r"(\w+)_l(\d+)", r"layers.\2.\1_l0")


def _rename(state: dict[str, Any], prefix: str, old: str, new: str) -> None:
    for name in list(state):
        if found := re.fullmatch(re.escape(prefix) + old, name):
            state[prefix + found.expand(new)] = state.pop(name)


class BidirectionalLstm(nn.Module):
    """Two LSTM stacks that read a line each way, never mix, and never read padding first."""

    def __init__(self, inputs: int, width: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.rightward = LstmStack(inputs, width, layers, dropout)
        self.leftward = LstmStack(inputs, width, layers, dropout)

    def forward(self, x: torch.Tensor, tokens: Tokens) -> tuple[torch.Tensor, torch.Tensor]:
        """Outputs [line, position, width] of each stack, both in the line's own order."""
        return self.rightward.read(x, tokens), self.leftward.read(x, tokens, backwards=True)
