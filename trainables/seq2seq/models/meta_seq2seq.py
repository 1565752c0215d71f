"""Meta seq2seq learning (Lake 2019): meanings are read from a memory, since they keep changing.

- An episode takes up to 8 primitives and gives each another one's action. Its lines are training
  lines with those primitives put in, so a held-out command can occur, but never with its meaning.
- 20 support pairs (the bare primitives and other lines) are the memory: commands as keys, actions
  as values. Every step of a query's encoding reads it, and an attention decoder follows.
- Support pairs count as queries too. Every LSTM has two layers.
- One table embeds actions and scores them, so that copying from memory is learnt once and not
  for each of hundreds of actions. The published model has separate ones.
- In evaluation the memory holds bare primitives with their true meanings.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from gensweep.data.errors import InputError
from gensweep.trainables.seq2seq.config import Seq2SeqConfig
from gensweep.trainables.seq2seq.models.base import (
    SequenceModel,
    at_end,
    attend,
    greedy,
    shifted,
    summed_loss,
)
from gensweep.trainables.seq2seq.models.lstm_stack import BidirectionalLstm, LstmStack
from gensweep.trainables.seq2seq.vocabulary import END, PAD, Corpus, Pairs, Tokens
from gensweep.trainables.training.dropout import Dropout

_SUPPORT = 20
_EPISODE_PRIMITIVES = 8
_LAYERS = 2
_LOGIT_SCALE = 3.0


class _Encoder(nn.Module):
    """Turns a line of words into vectors."""

    def __init__(self, words: int, width: int, dropout: float) -> None:
        super().__init__()
        self.lstm = BidirectionalLstm(width, width, _LAYERS, dropout)
        self.words = nn.Embedding(words, width)
        self.dropout = Dropout(dropout)

    def forward(self, tensor: torch.Tensor, tokens: Tokens) -> tuple[torch.Tensor, torch.Tensor]:
        """A vector for each position, and one for the whole line."""
        rightward, leftward = self.lstm(self.dropout(self.words(tensor)), tokens)
        return rightward + leftward, at_end(rightward, tokens) + leftward[:, 0]


class MetaSeq2Seq(SequenceModel):
    """Answers queries from a memory of examples, and is trained on episodes."""

    def __init__(self, config: Seq2SeqConfig, corpus: Corpus) -> None:
        super().__init__(config, corpus)
        self.primitives, self.lines = corpus.primitives, corpus.train
        if len(self.primitives) < 2:
            raise InputError(
                "architecture: 'meta_seq2seq' needs at least 2 primitives, and the training data "
                f"has {len(self.primitives)}. Add lines of one word and one action."
            )
        width = config.hidden_size
        self.decoder = LstmStack(width, width, _LAYERS, config.dropout)
        self.read = nn.Linear(2 * width, width)
        self.combine = nn.Linear(2 * width, width)
        self.command_encoder = _Encoder(len(corpus.commands), width, config.dropout)
        self.action_encoder = _Encoder(len(corpus.actions), width, config.dropout)
        self.dropout = Dropout(config.dropout)

    def loss(self, pairs: Pairs, rng: np.random.Generator) -> torch.Tensor:
        episode = self.episode(pairs, rng)
        support = episode.take(slice(_SUPPORT))
        steps, wholes = self.command_encoder(self.tensor(episode.source), episode.source)
        values = self.action_encoder(self.tensor(support.target), support.target)[1]
        encoded = self._read_memory(steps, wholes[:_SUPPORT], values)
        previous = self._embed(self.tensor(shifted(episode.target)))
        outputs = self.decoder.read(previous, episode.target, self._start(encoded, episode.source))
        states = self._with_context(outputs, encoded, self.tensor(episode.source == PAD))
        return summed_loss(self.head, states, episode.target)

    def head(self, states: torch.Tensor) -> torch.Tensor:
        """Logits from the decoder's outputs with their contexts."""
        scale = _LOGIT_SCALE / math.sqrt(self.config.hidden_size)
        return torch.tanh(self.combine(states)) @ self.action_encoder.words.weight.T * scale

    def episode(self, queries: Pairs, rng: np.random.Generator) -> Pairs:
        """The support pairs and then the queries, under this episode's false meanings."""
        count = len(self.primitives)
        cast = rng.choice(count, min(count, _EPISODE_PRIMITIVES), replace=False)
        while ((meanings := rng.choice(count, len(cast), replace=False)) == cast).any():
            pass
        words, actions = self.primitives[cast, 0], self.primitives[meanings, 1]
        extra = self.lines.take(rng.integers(len(self.lines), size=_SUPPORT - len(cast)))
        source, target = _stack(extra.source, queries.source), _stack(extra.target, queries.target)
        # Each line recasts its primitives in its own way.
        roles = rng.integers(len(cast), size=(len(source), count))
        return Pairs(
            _stack(_bare(words), _recast(source, self.primitives[:, 0], words[roles])),
            _stack(_bare(actions), _recast(target, self.primitives[:, 1], actions[roles])),
        )

    def predict(self, source: Tokens, length: int) -> torch.Tensor:
        encoded, padding = self._encode_with_true_meanings(source), self.tensor(source == PAD)
        state = self._start(encoded, source)

        def advance(action: torch.Tensor) -> torch.Tensor:
            nonlocal state
            output, state = self.decoder(self._embed(action[:, None]), state)
            return self.head(self._with_context(output, encoded, padding)[:, 0])

        return greedy(advance, len(source), length, self.device)

    def represent(self, source: Tokens) -> torch.Tensor:
        return at_end(self._encode_with_true_meanings(source), source)

    def _encode_with_true_meanings(self, source: Tokens) -> torch.Tensor:
        """Each line's memory holds its own primitives, filled up with others to an episode's."""
        words, actions = _bare(self.primitives[:, 0]), _bare(self.primitives[:, 1])
        mentioned = (source[:, :, None] == self.primitives[:, 0]).any(1)
        size = max(_EPISODE_PRIMITIVES, int(mentioned.sum(1).max()))
        support = self.tensor(np.argsort(~mentioned, axis=1, kind="stable")[:, :size])
        keys = self.command_encoder(self.tensor(words), words)[1][support]
        values = self.action_encoder(self.tensor(actions), actions)[1][support]
        return self._read_memory(self.command_encoder(self.tensor(source), source)[0], keys, values)

    def _read_memory(
        self, steps: torch.Tensor, keys: torch.Tensor, values: torch.Tensor
    ) -> torch.Tensor:
        recalled = attend(steps * steps.shape[-1] ** -0.5, keys) @ values
        return torch.tanh(self.read(torch.cat([steps, recalled], dim=2)))

    def _start(self, encoded: torch.Tensor, source: Tokens) -> tuple[torch.Tensor, torch.Tensor]:
        hidden = at_end(encoded, source).repeat(_LAYERS, 1, 1)
        return hidden, torch.zeros_like(hidden)

    def _embed(self, actions: torch.Tensor) -> torch.Tensor:
        embedded: torch.Tensor = self.dropout(self.action_encoder.words(actions))
        return embedded

    def _with_context(
        self, outputs: torch.Tensor, encoded: torch.Tensor, padding: torch.Tensor
    ) -> torch.Tensor:
        context = attend(outputs, encoded * outputs.shape[-1] ** -0.5, padding) @ encoded
        return torch.cat([outputs, context], dim=2)


def _bare(numbers: NDArray[np.int64]) -> Tokens:
    return np.stack([numbers, np.full_like(numbers, END)], axis=1)


def _stack(upper: Tokens, lower: Tokens) -> Tokens:
    both = np.full((len(upper) + len(lower), max(upper.shape[1], lower.shape[1])), PAD)
    both[: len(upper), : upper.shape[1]], both[len(upper) :, : lower.shape[1]] = upper, lower
    return both


def _recast(tokens: Tokens, primitives: NDArray[np.int64], stand_ins: NDArray[np.int64]) -> Tokens:
    """Replace primitive k, in line i, by `stand_ins[i, k]`."""
    matches = tokens[:, :, None] == primitives
    replaced = np.take_along_axis(stand_ins, matches.argmax(-1), axis=1)
    return np.where(matches.any(-1), replaced, tokens)
