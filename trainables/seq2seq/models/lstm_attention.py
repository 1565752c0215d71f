"""The LSTM with attention of Kagitha 2020.

- A one-layer encoder whose initial state is drawn from N(0, 1) for every line, in evaluation too.
- The decoder starts from the encoder's last state.
- Attention weights over input *positions* come from the last action's embedding and the hidden
  state. Positions past a command's end hold zeros and are not masked.
- The embedding and the attended output pass through a linear layer and ReLU into the LSTM.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

from gensweep.trainables.seq2seq.config import Seq2SeqConfig
from gensweep.trainables.seq2seq.models import base
from gensweep.trainables.seq2seq.models.base import (
    SequenceModel,
    at_end,
    greedy,
    shifted,
    summed_loss,
)
from gensweep.trainables.seq2seq.models.cpu import lstm_fused
from gensweep.trainables.seq2seq.models.cpu.linear import linear
from gensweep.trainables.seq2seq.models.cpu.packing import Packing, padded
from gensweep.trainables.seq2seq.vocabulary import PAD, Corpus, Pairs, Tokens, lengths
from gensweep.trainables.training.dropout import Dropout

State = tuple[torch.Tensor, torch.Tensor]  # hidden and cell, each [line, width]


class Encoding(NamedTuple):
    """What the encoder hands to the decoder."""

    outputs: torch.Tensor  # [line, position, width]
    state: State


class LstmAttention(SequenceModel):
    """The study's own model: an LSTM encoder, and a decoder that attends by position."""

    def __init__(self, config: Seq2SeqConfig, corpus: Corpus) -> None:
        super().__init__(config, corpus)
        width = config.hidden_size
        self.encoder = nn.LSTMCell(width, width)
        self.decoder = nn.LSTMCell(width, width)
        self.combine = nn.Linear(2 * width, width)
        self.attention = nn.Linear(2 * width, corpus.longest_source)
        self.words = nn.Embedding(len(corpus.commands), width)
        self.actions = nn.Embedding(len(corpus.actions), width)
        self.head = nn.Linear(width, len(corpus.actions))
        self.dropout = Dropout(config.dropout)

    def parameter_groups(self) -> list[dict[str, Any]]:
        return self._groups_with_faster(self.words.weight, self.config.word_lr_scale)

    def loss(self, pairs: Pairs, rng: np.random.Generator) -> torch.Tensor:
        pairs = pairs.take(np.argsort(-lengths(pairs.target), kind="stable"))
        encoding = self.encode(pairs.source, self.initial_state(len(pairs)))
        unforced = rng.random(len(pairs)) >= self.config.teacher_forcing
        if base.takes_kernels(self.device):
            return self._fused_loss(encoding, pairs.target, unforced)
        state, on_own, hiddens = encoding.state, self.tensor(unforced), []
        for step, action in enumerate(self.tensor(shifted(pairs.target)).unbind(1)):
            if step and unforced.any():
                with torch.no_grad():
                    action = torch.where(on_own, self.head(state[0]).argmax(-1), action)
            state = self._advance(action, state, encoding.outputs)
            hiddens.append(state[0])
        return summed_loss(self.head, torch.stack(hiddens, dim=1), pairs.target)

    def predict(self, source: Tokens, length: int) -> torch.Tensor:
        return self.decode(self.encode(source, self.initial_state(len(source))), length)

    def represent(self, source: Tokens) -> torch.Tensor:
        """From one initial state for all lines, so that differences are the commands' alone."""
        hidden, cell = (part.expand(len(source), -1) for part in self.initial_state(1))
        return self.encode(source, (hidden, cell)).state[0]

    def initial_state(self, lines: int) -> State:
        noise = torch.randn(2, lines, self.config.hidden_size, device=self.device)
        return noise[0], noise[1]

    def encode(self, source: Tokens, state: State) -> Encoding:
        positions = self.attention.out_features
        if base.takes_kernels(self.device):
            packing = Packing(lengths(source))
            words = self.dropout(self.words(self.tensor(source[packing.lines, packing.steps])))
            hiddens, cells = lstm_fused.layer(words, packing, self.encoder.parameters(), state)
            ends = self.tensor(packing.last_rows)
            outputs = padded(hiddens, packing.places(positions), len(source), positions)
            return Encoding(outputs, (hiddens.index_select(0, ends), cells.index_select(0, ends)))
        tokens = self.tensor(source)
        states = [state := self.encoder(word, state) for word in self.dropout(self.words(tokens.T))]
        hiddens, cells = (torch.stack(part, dim=1) for part in zip(*states, strict=True))
        unused = positions - source.shape[1]
        outputs = functional.pad(hiddens * (tokens != PAD)[:, :, None], (0, 0, 0, unused))
        return Encoding(outputs, (at_end(hiddens, source), at_end(cells, source)))

    def decode(self, encoding: Encoding, length: int) -> torch.Tensor:
        state = encoding.state

        def advance(action: torch.Tensor) -> torch.Tensor:
            nonlocal state
            state = self._advance(action, state, encoding.outputs)
            logits: torch.Tensor = self.head(state[0])
            return logits

        return greedy(advance, len(encoding.outputs), length, self.device)

    def _advance(self, action: torch.Tensor, state: State, outputs: torch.Tensor) -> State:
        embedded = self.dropout(self.actions(action))
        weights = self.attention(torch.cat([embedded, state[0]], dim=1)).softmax(-1)
        context = (weights[:, None] @ outputs)[:, 0]
        combined = self.combine(torch.cat([embedded, context], dim=1)).relu()
        hidden, cell = self.decoder(combined, state)
        return hidden, cell

    def _fused_loss(
        self,
        encoding: Encoding,
        target: Tokens,
        unforced: NDArray[np.bool_],
    ) -> torch.Tensor:
        real, lstm = (target != PAD).T, self.decoder
        starts = np.concatenate([[0], real.sum(1).cumsum()])
        keep = self.dropout(torch.ones(starts[-1], self.config.hidden_size)).numpy()
        hiddens = lstm_fused.decode(
            (shifted(target).T[real], starts, unforced, keep),
            encoding.outputs,
            *encoding.state,
            self.actions.weight,
            *(self.attention.weight, self.attention.bias),
            *(self.combine.weight, self.combine.bias),
            *(torch.cat([lstm.weight_ih, lstm.weight_hh], dim=1), lstm.bias_ih + lstm.bias_hh),
            *(self.head.weight, self.head.bias),
        )
        logits, answers = (
            linear(hiddens, self.head.weight, self.head.bias),
            self.tensor(target.T[real]),
        )
        return functional.cross_entropy(logits, answers, reduction="sum") / len(target)
