"""A picture of the first scenes of each split, with their text."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gensweep.data.scenes.attributes import ABSENT, SHAPE
from gensweep.data.scenes.dataset import SceneData

_TILE, _GAP, _LINE, _HEADING = 224, 8, 14, 24


def contact_sheet(
    data: SceneData, columns: int, predictions: Mapping[str, Sequence[str]] | None = None
) -> bytes:
    """A PNG with a row for each split. `predictions` gives a shape for each object shown."""
    heights = {
        name: _HEADING
        + _TILE
        + _GAP
        + _LINE * int((split.objects[:columns, :, SHAPE] != ABSENT).sum(1).max())
        for name, split in data.splits.items()
    }
    sheet = Image.new("RGB", (_GAP + columns * (_TILE + _GAP), sum(heights.values())), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(12)
    top = 0
    for name, split in data.splits.items():
        heading = f"{name}: true text > predicted shape" if predictions else name
        draw.text((_GAP, top + 4), heading, "black", ImageFont.load_default(15))
        guesses = iter(predictions[name] if predictions else ())
        scenes = np.arange(min(columns, len(split)))
        for scene, picture in zip(scenes, split.pictures(scenes), strict=True):
            left = _GAP + int(scene) * (_TILE + _GAP)
            tile = Image.fromarray(np.round(255 * picture).astype(np.uint8))
            sheet.paste(
                tile.resize((_TILE, _TILE), Image.Resampling.NEAREST), (left, top + _HEADING)
            )
            for line, words in enumerate(data.describe(name, int(scene))):
                guess = next(guesses, None)
                label = " ".join(words) + (f" > {guess}" if guess else "")
                color = "black" if guess in (None, words[SHAPE]) else "#c43c00"
                draw.text((left, top + _HEADING + _TILE + 2 + line * _LINE), label, color, font)
        top += heights[name]
    file = io.BytesIO()
    sheet.save(file, "PNG")
    return file.getvalue()
