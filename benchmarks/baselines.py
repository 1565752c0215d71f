"""What gensweep is measured against: each job done the plain, usual way."""

import io
import random

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import nn
from torch.nn import functional

from gensweep.data.scenes import rays
from gensweep.trainables.seq2seq.vocabulary import PAD, START, Corpus


class TokenAtATimeLstm(nn.Module):
    """Kagitha 2020's recipe: one line an update, and one call of an LSTM for each token."""

    def __init__(self, corpus: Corpus, width: int = 100) -> None:
        super().__init__()
        self.words = nn.Embedding(len(corpus.commands), width)
        self.actions = nn.Embedding(len(corpus.actions), width)
        self.encoder, self.decoder = nn.LSTM(width, width), nn.LSTM(width, width)
        self.attention = nn.Linear(2 * width, corpus.longest_source)
        self.combine = nn.Linear(2 * width, width)
        self.head = nn.Linear(width, len(corpus.actions))
        self.dropout = nn.Dropout(0.1)

    def forward(self, source: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        width, device = self.encoder.hidden_size, source.device
        state = tuple(torch.randn(2, 1, 1, width, device=device))
        outputs = torch.zeros(self.attention.out_features, width, device=device)
        for position, word in enumerate(source[source != PAD]):
            output, state = self.encoder(self.dropout(self.words(word)).view(1, 1, -1), state)
            outputs[position] = output[0, 0]
        forced, action = random.random() < 0.5, torch.tensor(START, device=device)
        loss = torch.zeros((), device=device)
        for answer in target[target != PAD]:
            embedded = self.dropout(self.actions(action))
            context = self.attention(torch.cat([embedded, state[0][0, 0]])).softmax(0) @ outputs
            combined = self.combine(torch.cat([embedded, context])).relu()
            output, state = self.decoder(combined.view(1, 1, -1), state)
            logits = self.head(output[0, 0])
            loss = loss + functional.cross_entropy(logits, answer)
            action = answer if forced else logits.argmax()
        return loss


class StockTransformer(nn.Module):
    """del Rio et al.'s model from torch's own layers, with logits at every position."""

    def __init__(self, words: int) -> None:
        super().__init__()
        self.patches = nn.Sequential(nn.LayerNorm(768), nn.Linear(768, 256), nn.LayerNorm(256))
        self.words = nn.Embedding(words, 256)
        self.positions = nn.Parameter(torch.randn(196 + 50, 256))
        layer = nn.TransformerEncoderLayer(256, 4, 2048, 0.1, batch_first=True, norm_first=True)
        self.encoder = nn.TransformerEncoder(
            layer, 4, nn.LayerNorm(256), enable_nested_tensor=False
        )
        self.head = nn.Linear(256, words)

    def forward(self, pictures: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        patches = pictures.view(-1, 14, 16, 14, 16, 3).transpose(2, 3).reshape(-1, 196, 768)
        x = torch.cat([self.patches(patches), self.words(tokens)], dim=1) + self.positions
        padding = functional.pad(tokens == 0, (196, 0))
        return self.head(self.encoder(x, src_key_padding_mask=padding))[:, 196:]


@numba.njit
def trace_naively(
    solids: NDArray[np.float32], view: NDArray[np.float32], size: int
) -> NDArray[np.float64]:
    """One ray a pixel against every solid, and a hard shadow. No smooth edges, no reflections."""
    camera = rays.camera_at((float(view[0]), float(view[1]), float(view[2])))
    light = rays.unit((float(view[3]), float(view[4]), float(view[5])))
    every, picture = (1 << len(solids)) - 1, np.empty((size, size, 3))
    for row in range(size):
        for column in range(size):
            ray = rays.ray_through(camera, (column + 0.5) / size, (row + 0.5) / size)
            hit, distance = rays.first_hit(solids, every, camera[0], ray)
            point = rays.along(camera[0], ray, distance if hit >= 0 else -camera[0][2] / ray[2])
            normal = (
                rays.surface(rays.solid_at(solids, hit), point)[0] if hit >= 0 else (0.0, 0.0, 1.0)
            )
            shadowed = rays.first_hit(solids, every, rays.along(point, normal, 1e-3), light)[0] >= 0
            picture[row, column] = 0.3 + (
                0.0 if shadowed else 0.6 * max(rays.dot(normal, light), 0.0)
            )
    return picture


def load_sample(png: bytes, turn: float) -> torch.Tensor:
    """As torchvision's Resize, ColorJitter(hue) and ToTensor do it on a PIL image."""
    image = Image.open(io.BytesIO(png)).convert("RGB").resize((224, 224), Image.Resampling.BILINEAR)
    hue, saturation, value = image.convert("HSV").split()
    turned = Image.fromarray(np.asarray(hue) + np.uint8(int(255 * turn) % 256))
    image = Image.merge("HSV", (turned, saturation, value)).convert("RGB")
    return torch.from_numpy(np.array(image)).permute(2, 0, 1).float().div(255)
