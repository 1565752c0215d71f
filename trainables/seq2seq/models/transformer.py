"""A pre-norm encoder-decoder with 4 heads, and with learned or relative positions."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import torch
from torch import nn

from gensweep.trainables.seq2seq.config import TRANSFORMER_HEADS, Seq2SeqConfig
from gensweep.trainables.seq2seq.models import relative_layers
from gensweep.trainables.seq2seq.models.base import (
    SequenceModel,
    at_end,
    greedy,
    shifted,
    summed_loss,
)
from gensweep.trainables.seq2seq.vocabulary import PAD, Corpus, Pairs, Tokens

_LAYERS: Mapping[str, Sequence[Callable[..., nn.Module]]] = {
    "learned": [
        partial(kind, batch_first=True, norm_first=True)
        for kind in (nn.TransformerEncoderLayer, nn.TransformerDecoderLayer)
    ],
    "relative": [relative_layers.EncoderLayer, relative_layers.DecoderLayer],
}


class Transformer(SequenceModel):
    """A plain encoder and decoder."""

    def __init__(self, config: Seq2SeqConfig, corpus: Corpus) -> None:
        super().__init__(config, corpus)
        width = config.hidden_size
        sizes = (width, TRANSFORMER_HEADS, 2 * width, config.dropout)
        self.encoder, self.decoder = (
            nn.ModuleList(kind(*sizes) for _ in range(config.layers))
            for kind in _LAYERS[config.positions]
        )
        self.encoder_norm = nn.LayerNorm(width)
        self.is_relative = config.positions == "relative"
        if not self.is_relative:
            self.word_positions = nn.Parameter(torch.randn(corpus.longest_source, width))
            self.action_positions = nn.Parameter(torch.randn(corpus.longest_target, width))
        self.words = nn.Embedding(len(corpus.commands), width)
        self.actions = nn.Embedding(len(corpus.actions), width)
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, len(corpus.actions)))
        if config.scaled_embeddings:
            for table in (*self.parameters(recurse=False), self.words.weight, self.actions.weight):
                table.detach().mul_(width**-0.5)

    def loss(self, pairs: Pairs, rng: np.random.Generator) -> torch.Tensor:
        actions, padding = self.tensor(shifted(pairs.target)), self.tensor(pairs.source == PAD)
        states = self._decode(actions, self._encode(pairs.source), padding)
        return summed_loss(self.head, states, pairs.target)

    def predict(self, source: Tokens, length: int) -> torch.Tensor:
        memory, padding, actions = self._encode(source), self.tensor(source == PAD), []

        def advance(action: torch.Tensor) -> torch.Tensor:
            actions.append(action)
            states = self._decode(torch.stack(actions, dim=1), memory, padding)
            logits: torch.Tensor = self.head(states[:, -1])
            return logits

        return greedy(advance, len(source), min(length, self._longest), self.device)

    def represent(self, source: Tokens) -> torch.Tensor:
        return at_end(self._encode(source), source)

    def _encode(self, source: Tokens) -> torch.Tensor:
        tokens = self.tensor(source)
        x = self.words(tokens)
        if not self.is_relative:
            x = x + self.word_positions[: source.shape[1]]
        for layer in self.encoder:
            x = layer(x, src_key_padding_mask=tokens == PAD)
        memory: torch.Tensor = self.encoder_norm(x)
        return memory

    def _decode(
        self, actions: torch.Tensor, memory: torch.Tensor, padding: torch.Tensor
    ) -> torch.Tensor:
        x: torch.Tensor = self.actions(actions)
        length = actions.shape[1]
        if not self.is_relative:
            x = x + self.action_positions[:length]
        future = torch.ones(length, length, dtype=torch.bool, device=x.device).triu(1)
        for layer in self.decoder:
            x = layer(x, memory, future, memory_key_padding_mask=padding)
        return x
