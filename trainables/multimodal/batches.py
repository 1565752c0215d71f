"""What the model is fed: pictures and masked text, on its device."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from gensweep.data.scenes.dataset import Scenes
from gensweep.data.scenes.renderer import FIRST_FACTOR, GREY, OWNERS, SECOND_FACTOR
from gensweep.trainables.multimodal.text import PAD, MaskedText
from gensweep.trainables.training.devices import to_device


@dataclass(frozen=True)
class Batch:
    """Some scenes with their masked text, on the device."""

    pictures: torch.Tensor  # [scene, row, column, RGB]
    tokens: torch.Tensor  # [scene, position]
    chosen: torch.Tensor  # [prediction]: indices into the flattened tokens
    answers: torch.Tensor  # [prediction]


def make_batch(
    split: Scenes,
    scenes: NDArray[np.int64],
    text: MaskedText,
    device: torch.device,
    turns: NDArray[np.float32] | None = None,
) -> Batch:
    """Shapes are settled here on the host, so that a step never has to wait for the device."""
    if turns is None:
        turns = np.zeros(len(scenes), np.float32)
    if device.type == "cpu":
        pictures = torch.from_numpy(split.pictures(scenes, turns))
    else:
        pictures = paint_on_device(split, scenes, turns, device)
    length = int((text.answers != PAD).sum(1).max())
    chosen = text.chosen[:, :length]
    return Batch(
        pictures,
        to_device(text.tokens[:, :length], device),
        to_device(np.flatnonzero(chosen), device),
        to_device(text.answers[:, :length][chosen], device),
    )


def paint_on_device(
    split: Scenes, scenes: NDArray[np.int64], turns: NDArray[np.float32], device: torch.device
) -> torch.Tensor:
    """`Scenes.pictures` in torch. Bytes stream from the node's cache; the card holds one batch."""
    pixels = to_device(split.pixels[split.rows_of(scenes)], device)
    table = split.color_table(scenes, turns)
    if table is None:
        return _turn_hues(pixels.float() / 255, to_device(turns, device))
    colors = to_device(table, device)
    owners = pixels[..., OWNERS].long()
    scene = torch.arange(len(scenes), device=device)[:, None, None]
    return (
        pixels[..., GREY, None] * colors[scene, 0]
        + pixels[..., FIRST_FACTOR, None] * colors[scene, owners & 15]
        + pixels[..., SECOND_FACTOR, None] * colors[scene, owners >> 4]
    ) / 255


def _turn_hues(pictures: torch.Tensor, turns: torch.Tensor) -> torch.Tensor:
    red, green, blue = pictures.unbind(-1)
    high = pictures.amax(-1)
    spread = high - pictures.amin(-1)
    lean = torch.where(high == green, blue - red + 2 * spread, red - green + 4 * spread)
    lean = torch.where(high == red, green - blue, lean)
    hue = lean / spread.clamp(min=1e-6) + 6 * turns[:, None, None]
    sector = torch.stack([hue + 5, hue + 3, hue + 1], dim=-1) % 6
    return high[..., None] - spread[..., None] * torch.minimum(sector, 4 - sector).clamp(0, 1)
