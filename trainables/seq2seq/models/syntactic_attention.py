"""Syntactic attention (Russin et al. 2019): where to look is kept apart from what is there.

- A word's meaning is an embedding that sees no context, 0.6 times as wide as the model.
- Its annotation comes from a two-layer LSTM each way that sees only the words before and after it.
- The decoder attends over annotations and is fed only the attended one, never its own output.
- An action is a linear function of the attended meanings alone.
"""

from typing import Any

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
    attend,
    summed_loss,
)
from gensweep.trainables.seq2seq.models.cpu.packing import Packing, padded
from gensweep.trainables.seq2seq.models.cpu.syntax_kernels import Attend
from gensweep.trainables.seq2seq.models.lstm_stack import BidirectionalLstm
from gensweep.trainables.seq2seq.vocabulary import PAD, START, Corpus, Pairs, Tokens, lengths
from gensweep.trainables.training.dropout import Dropout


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
        self.dropout = Dropout(config.dropout)

    def parameter_groups(self) -> list[dict[str, Any]]:
        if (scale := self.config.meaning_lr_scale) == 1:  # as checkpoints from before it have them
            return super().parameter_groups()
        return self._groups_with_faster(self.meanings.weight, scale)

    def loss(self, pairs: Pairs, rng: np.random.Generator) -> torch.Tensor:
        meanings = self._attended_meanings(pairs.source, lengths(pairs.target))
        return summed_loss(self.head, meanings, pairs.target)

    def predict(self, source: Tokens, length: int) -> torch.Tensor:
        logits: torch.Tensor = self.head(
            self._attended_meanings(source, np.full(len(source), length))
        )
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

    def _attended_meanings(self, source: Tokens, steps: NDArray[np.int64]) -> torch.Tensor:
        """[line, step, width], for each line's number of `steps`; what follows is arbitrary."""
        find = self._attention_by_kernels if base.takes_kernels(self.device) else self._attention
        weights = find(*self._annotate(source), source, steps)
        meanings: torch.Tensor = self.dropout(self.meanings(self.tensor(source)))
        return weights @ meanings

    def _attention(
        self,
        annotations: torch.Tensor,
        hidden: torch.Tensor,
        source: Tokens,
        steps: NDArray[np.int64],
    ) -> torch.Tensor:
        cell, padding, weights = torch.zeros_like(hidden), self.tensor(source == PAD), []
        for _ in range(steps.max()):
            weights.append(attend(hidden[:, None], annotations, padding))
            hidden, cell = self.decoder((weights[-1] @ annotations)[:, 0], (hidden, cell))
        return torch.cat(weights, dim=1)

    def _attention_by_kernels(
        self,
        annotations: torch.Tensor,
        hidden: torch.Tensor,
        source: Tokens,
        steps: NDArray[np.int64],
    ) -> torch.Tensor:
        packing, lstm, most = Packing(steps), self.decoder, int(steps.max())
        weights = Attend.apply(  # type: ignore[no-untyped-call]
            packing.starts,
            lengths(source)[packing.order],
            *map(packing.ranked, (annotations, hidden)),
            torch.cat([lstm.weight_ih, lstm.weight_hh], dim=1),
            lstm.bias_ih + lstm.bias_hh,
        )
        return padded(weights, packing.places(most), len(source), most)
