"""Pictures and tokens as vectors, with learned positions and a learned vector for each modality."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from gensweep.trainables.multimodal.config import MultimodalConfig
from gensweep.trainables.multimodal.text import SceneText

_GROUND_GREY, _PIXEL_GAIN = 0.47, 4.0
_SLOT_SCALE, _SLOT_GAIN = 0.1, 2.0  # small vectors that learn fast, and also suit a head

# How much of its object's other words each word's vector starts with. With none, finding an object
# by its colour takes several times more steps to learn. With all, colour alone predicts shape.
_SIBLING_SHARE = 0.3


def _vectors(config: MultimodalConfig, count: int) -> nn.Parameter:
    scale = _SLOT_SCALE if config.text_layout == "slots" else 1.0
    return nn.Parameter(scale * torch.randn(count, config.hidden_size))


class ImageEmbedding(nn.Module):
    """The paper's LayerNorm, Linear, LayerNorm on each patch, or strided convolutions."""

    def __init__(self, config: MultimodalConfig) -> None:
        super().__init__()
        width, self.patch_size = config.hidden_size, config.patch_size
        self.convolves = config.stem == "convolution"
        if self.convolves:
            halvings = self.patch_size.bit_length() - 1
            channels = [max(width >> k, min(width, 8)) for k in reversed(range(halvings))]
            layers: list[nn.Module] = [nn.Conv2d(3, channels[0], 4, 2, 1)]
            for before, after in pairwise(channels):
                layers += [nn.ReLU(), nn.Conv2d(before, after, 3, 2, 1)]
        else:
            pixels = 3 * self.patch_size**2
            layers = [nn.LayerNorm(pixels), nn.Linear(pixels, width)]
        self.stem = nn.Sequential(*layers)
        self.norm = nn.LayerNorm(width)
        self.positions = _vectors(config, (config.image_size // self.patch_size) ** 2)
        self.modality = _vectors(config, 1)

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        """[scene, row, column, RGB] to [scene, patch, width]"""
        if self.convolves:
            centred = (pictures - _GROUND_GREY).mul_(_PIXEL_GAIN)
            patches = self.stem(centred.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        else:
            grid = pictures.unflatten(2, (-1, self.patch_size)).unflatten(1, (-1, self.patch_size))
            patches = self.stem(grid.transpose(2, 3).flatten(3))
        vectors: torch.Tensor = self.norm(patches.flatten(1, 2))
        return vectors + (self.positions + self.modality).to(vectors.dtype)


class TextEmbedding(nn.Module):
    """`sentence` has a vector for each position; `slots` one for each object and each attribute."""

    def __init__(self, config: MultimodalConfig, text: SceneText) -> None:
        super().__init__()
        slots = config.text_layout == "slots"
        self.positions = _vectors(
            config, text.length // text.object_length if slots else text.length
        )
        self.attributes = _vectors(config, text.object_length) if slots else None
        self.modality = _vectors(config, 1)
        self.words = _vectors(config, len(text.words))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        """[scene, position] to [scene, position, width]"""
        words = functional.embedding(tokens, self.words)
        if self.attributes is None:
            return words + (self.positions[: tokens.shape[1]] + self.modality)
        words = words.unflatten(1, (-1, len(self.attributes)))
        siblings = words.sum(2, keepdim=True) - words
        places = self.positions[: words.shape[1], None] + self.attributes + self.modality
        vectors: torch.Tensor = _SLOT_GAIN * (words + _SIBLING_SHARE * siblings + places)
        return vectors.flatten(1, 2)
