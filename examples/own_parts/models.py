"""A model of your own for each study."""

import torch
from pydantic import Field
from torch import nn

from gensweep.trainables import TaskConfig, multimodal, seq2seq


class Gru(seq2seq.SequenceModel):
    """An encoder and a decoder without attention."""

    class Options(TaskConfig):
        depth: int = Field(1, ge=1)
        """Layers in the encoder and in the decoder."""

    def __init__(self, config, corpus):
        super().__init__(config, corpus)
        width = config.hidden_size
        self.encoder = nn.GRU(width, width, config.depth, batch_first=True)
        self.decoder = nn.GRU(width, width, config.depth, batch_first=True)
        self.words = nn.Embedding(len(corpus.commands), width)
        self.actions = nn.Embedding(len(corpus.actions), width)
        self.head = nn.Linear(width, len(corpus.actions))

    def encode(self, source):
        lengths = (source != seq2seq.PAD).sum(1).cpu()
        packed = nn.utils.rnn.pack_padded_sequence(self.words(source), lengths, True, False)
        return self.encoder(packed)[1]

    def forward(self, source, previous):
        return self.head(self.decoder(self.actions(previous), self.encode(source))[0])

    def represent(self, source):
        return self.encode(self.tensor(source))[-1]


class Glance(multimodal.SceneModel):
    """Words attend to each other, and all see one vector for the whole picture."""

    def __init__(self, config, text):
        super().__init__(config, text)
        width = config.hidden_size
        self.eye = nn.Linear(3 * config.image_size**2, width)
        self.layer = nn.TransformerEncoderLayer(width, config.heads, 2 * width, batch_first=True)
        self.positions = nn.Parameter(torch.randn(text.length, width))
        self.words = nn.Embedding(len(text.words), width)
        self.head = nn.Linear(width, len(text.words))

    def represent(self, pictures, tokens):
        x = self.words(tokens) + self.positions[: tokens.shape[1]]
        x = x + self.eye(pictures.flatten(1))[:, None]
        return self.layer(x, src_key_padding_mask=tokens == multimodal.PAD)

    def forward(self, pictures, tokens):
        return self.head(self.represent(pictures, tokens))
