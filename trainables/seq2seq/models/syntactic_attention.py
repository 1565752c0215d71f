"""Syntactic attention (Russin et al. 2019): where to look is kept apart from what is there.

- A word's meaning is an embedding that sees no context, 0.6 times as wide as the model.
- Its annotation comes from a two-layer LSTM each way that sees only the words before and after it.
- The decoder attends over annotations and is fed only the attended one, never its own output.
- An action is a linear function of the attended meanings alone.
"""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from gensweep.trainables.seq2seq.config import Seq2SeqConfig
from gensweep.trainables.seq2seq.models.base import (
    SequenceModel,
    at_end,
    attend,
    summed_loss,
)
from gensweep.trainables.seq2seq.models.lstm_stack import BidirectionalLstm
from gensweep.trainables.seq2seq.vocabulary import PAD, START, Corpus, Pairs, Tokens


class SyntacticAttention(SequenceModel):
    """Keeps where to attend apart from what each word means."""

    def __init__(self, config: Seq2SeqConfig, corpus: Corpus) -> None:
        super().__init__(config, corpus)
        width = config.hidden_size
        meaning = round(0.6 * width)
        self.encoder = BidirectionalLstm(width, width, 2, config.dropout)
        self.decoder = nn.LSTMCell(2 * width, 2 * width)
        self.words = nn.Embedding(len(corpus.commands), width)
        self.meanings = nn.Embedding(len(corpus.commands), meaning)
        self.head = nn.Linear(meaning, len(corpus.actions))
        self.dropout = nn.Dropout(config.dropout)

    def loss(self, pairs: Pairs, rng: np.random.Generator) -> torch.Tensor:
        meanings = self._attended_meanings(pairs.source, pairs.target.shape[1])
        return summed_loss(self.head, meanings, pairs.target)

    def predict(self, source: Tokens, length: int) -> torch.Tensor:
        logits: torch.Tensor = self.head(self._attended_meanings(source, length))
        return logits.argmax(-1)

    def represent(self, source: Tokens) -> torch.Tensor:
        return self._annotate(source)[1]

    def _annotate(self, source: Tokens) -> tuple[torch.Tensor, torch.Tensor]:
        """Annotations [line, position, 2 × width], and a summary of the line to start from."""
        framed = np.pad(source, ((0, 0), (1, 0)), constant_values=START)
        rightward, leftward = self.encoder(self.dropout(self.words(self.tensor(framed))), framed)
        real = self.tensor(framed != PAD)[:, :, None]
        after = functional.pad((leftward * real)[:, 2:], (0, 0, 0, 1))
        annotations = self.dropout(torch.cat([rightward[:, :-1], after], dim=2))
        return annotations, at_end(annotations, source)

    def _attended_meanings(self, source: Tokens, steps: int) -> torch.Tensor:
        tokens = self.tensor(source)
        annotations, hidden = self._annotate(source)
        cell, padding, weights = torch.zeros_like(hidden), tokens == PAD, []
        for _ in range(steps):
            weights.append(attend(hidden[:, None], annotations, padding))
            hidden, cell = self.decoder((weights[-1] @ annotations)[:, 0], (hidden, cell))
        meanings: torch.Tensor = self.dropout(self.meanings(tokens))
        return torch.cat(weights, dim=1) @ meanings
