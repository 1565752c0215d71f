"""A model and a data set like those of Patel et al. 2022, for the sweeps beside this file."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import nn

from gensweep.trainables.seq2seq import PAD, Example, LineTransform, SequenceModel
from gensweep.trainables.seq2seq.config import Seq2SeqConfig
from gensweep.trainables.seq2seq.models.relative_layers import sinusoids
from gensweep.trainables.seq2seq.vocabulary import Corpus, Pairs
from gensweep.trainables.training.dropout import Dropout

WIDTH, HEADS, LAYERS, FEED_FORWARD = 64, 2, 3, 512


class EachLineOnce(LineTransform):
    """Shows `jump` alone just once, like every other verb. Official SCAN repeats that line."""

    def apply(
        self, lines: list[Example], primitives: Sequence[str], rng: np.random.Generator
    ) -> Iterable[Example]:
        return dict.fromkeys(lines)


class Transformer(SequenceModel):
    """The transformer of Vaswani et al. 2017, with the sizes that Patel et al. use."""

    def __init__(self, config: Seq2SeqConfig, corpus: Corpus) -> None:
        super().__init__(config, corpus)
        self.words = nn.Embedding(len(corpus.commands), WIDTH)
        self.actions = nn.Embedding(len(corpus.actions), WIDTH)
        self.body = nn.Transformer(
            WIDTH, HEADS, LAYERS, LAYERS, FEED_FORWARD, config.dropout, batch_first=True
        )
        self.body.encoder.use_nested_tensor = False
        for layer in (*self.body.encoder.layers, *self.body.decoder.layers):
            layer.dropout = Dropout(config.dropout)  # torch's is slow on a CPU
        self.head = nn.Linear(WIDTH, len(corpus.actions))
        places = torch.arange(max(corpus.longest_source, corpus.longest_target))
        self.register_buffer("positions", sinusoids(places, WIDTH))

    def forward(self, source: torch.Tensor, previous: torch.Tensor) -> torch.Tensor:
        length, padding = previous.shape[1], source == PAD
        states = self.body(
            self.words(source) + self.positions[: source.shape[1]],
            self.actions(previous) + self.positions[:length],
            tgt_mask=torch.ones(length, length, dtype=torch.bool, device=source.device).triu(1),
            src_key_padding_mask=padding,
            memory_key_padding_mask=padding,
        )
        return self.head(states)

    def loss(self, pairs: Pairs, rng: np.random.Generator) -> torch.Tensor:
        """Return the batch's loss, from groups of similar length, which need little padding."""
        groups = torch.tensor((pairs.target != PAD).sum(1)).argsort(stable=True).chunk(3)
        parts = [pairs.take(group.numpy()) for group in groups]
        return sum(SequenceModel.loss(self, part, rng) * len(part) for part in parts) / len(pairs)
