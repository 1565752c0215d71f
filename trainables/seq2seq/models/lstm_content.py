"""The usual LSTM with attention over content (Luong et al. 2015, without input feeding).

- A bidirectional encoder, whose two directions are summed.
- The decoder starts from the encoder's last states, and reads the actions so far.
- Its state is compared with each of the encoder's outputs, and the action follows from that state
  and the attended output.
"""

import numpy as np
import torch
from torch import nn

from gensweep.trainables.seq2seq.config import Seq2SeqConfig
from gensweep.trainables.seq2seq.models.base import (
    SequenceModel,
    at_end,
    attend,
    greedy,
    shifted,
    summed_loss,
)
from gensweep.trainables.seq2seq.models.lstm_stack import BidirectionalLstm, LstmStack, State
from gensweep.trainables.seq2seq.vocabulary import PAD, Corpus, Pairs, Tokens
from gensweep.trainables.training.dropout import Dropout

_OUTPUT_LENGTH = 4.0  # of a fixed vector; it must allow a confident answer from a state in [-1, 1]


class LstmContent(SequenceModel):
    """An LSTM encoder, and a decoder that attends by what each word's output holds."""

    def __init__(self, config: Seq2SeqConfig, corpus: Corpus) -> None:
        super().__init__(config, corpus)
        width, self.layers = config.hidden_size, config.layers
        self.encoder = BidirectionalLstm(width, width, self.layers, config.dropout)
        self.decoder = LstmStack(width, width, self.layers, config.dropout)
        self.keys = nn.Linear(width, width, bias=False)
        self.combine = nn.Linear(2 * width, width)
        self.words = nn.Embedding(len(corpus.commands), width)
        self.actions = nn.Embedding(len(corpus.actions), width)
        self.head = nn.Linear(width, len(corpus.actions))
        self.dropout = Dropout(config.dropout)
        if config.fixed_action_vectors:
            self._fix_action_vectors()

    def _fix_action_vectors(self) -> None:
        """Make all actions alike to the decoder, however often and wherever training shows them."""
        for table in (self.actions, self.head):
            table.requires_grad_(False)
        directions = nn.functional.normalize(torch.randn_like(self.head.weight), dim=1)
        self.head.weight.copy_(_OUTPUT_LENGTH * directions)
        self.head.bias.zero_()

    def loss(self, pairs: Pairs, rng: np.random.Generator) -> torch.Tensor:
        outputs, summary = self._encode(pairs.source)
        previous = self.dropout(self.actions(self.tensor(shifted(pairs.target))))
        states = self.decoder.read(previous, pairs.target, self._first_state(summary))
        weights = attend(states, self.keys(outputs), self.tensor(pairs.source == PAD))
        return summed_loss(self._logits, torch.cat([states, weights @ outputs], 2), pairs.target)

    def predict(self, source: Tokens, length: int) -> torch.Tensor:
        outputs, summary = self._encode(source)
        keys, padding = self.keys(outputs), self.tensor(source == PAD)
        state = self._first_state(summary)

        def advance(action: torch.Tensor) -> torch.Tensor:
            nonlocal state
            hidden, state = self.decoder(self.actions(action)[:, None], state)
            attended = attend(hidden, keys, padding) @ outputs
            return self._logits(torch.cat([hidden, attended], 2))[:, 0]

        return greedy(advance, len(source), length, self.device)

    def represent(self, source: Tokens) -> torch.Tensor:
        return self._encode(source)[1]

    def _encode(self, source: Tokens) -> tuple[torch.Tensor, torch.Tensor]:
        """Outputs [line, position, width], and a summary of each line."""
        rightward, leftward = self.encoder(self.dropout(self.words(self.tensor(source))), source)
        return rightward + leftward, at_end(rightward, source) + leftward[:, 0]

    def _first_state(self, summary: torch.Tensor) -> State:
        every_layer = summary.repeat(self.layers, 1, 1)
        return every_layer, every_layer

    def _logits(self, state_and_attended: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.head(self.dropout(self.combine(state_and_attended).tanh()))
        return logits
