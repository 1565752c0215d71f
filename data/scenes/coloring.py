"""Giving each object a colour: the only step that depends on the colour parameters."""

import numpy as np
from numpy.typing import NDArray

from gensweep.data.scenes.attributes import ABSENT, SHAPES
from gensweep.data.seeding import stream

_CHUNK = 8192  # scenes coloured at once, so that working memory does not grow with their number


def draw_colors(
    shapes: NDArray[np.int16],
    allowed: NDArray[np.bool_],
    seed: int,
    split: str,
    burst_probability: float = 0.0,
    burst_colors: int = 0,
) -> NDArray[np.int16]:
    """A colour for each of `shapes` [scene, object], uniform over `allowed` [shape, colour].

    A bursty scene first draws `burst_colors` colours, and its objects choose among those. Scenes
    that are not bursty look the same at every `burst_probability`.
    """
    colors = np.empty_like(shapes)
    choices, counts = np.argsort(~allowed, axis=1, kind="stable"), allowed.sum(1)
    for start in range(0, len(shapes), _CHUNK):
        chunk = shapes[start : start + _CHUNK]
        draws = stream(seed, f"{split} colors", start).random(chunk.shape)
        drawn = choices[chunk, (draws * counts[chunk]).astype(np.int64)]
        bursty = stream(seed, f"{split} bursts", start).random(len(chunk)) < burst_probability
        if bursty.any():
            rng = stream(seed, f"{split} burst colors", start)
            few = _few_colors(chunk[bursty], allowed, burst_colors, rng)
            ranks = allowed[chunk[bursty][:, :, None], few[:, None, :]].cumsum(-1)
            picked = (ranks > draws[bursty][:, :, None] * ranks[:, :, -1:]).argmax(-1)
            drawn[bursty] = np.take_along_axis(few, picked, axis=1)
        colors[start : start + _CHUNK] = np.where(chunk == ABSENT, ABSENT, drawn)
    return colors


def _few_colors(
    shapes: NDArray[np.int16], allowed: NDArray[np.bool_], count: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """`count` distinct colours a scene, redrawn until each of its shapes may take one of them."""
    present = np.stack([(shapes == shape).any(1) for shape in range(len(SHAPES))])
    few = np.empty((len(shapes), count), np.int64)
    pending = np.arange(len(shapes))
    colors = allowed.shape[1]
    while len(pending):
        # Floyd's sampling without replacement, for all pending scenes at once.
        for place, top in enumerate(range(colors - count, colors)):
            draw = rng.integers(0, top + 1, len(pending))
            taken = (few[pending, :place] == draw[:, None]).any(1)
            few[pending, place] = np.where(taken, top, draw)
        served = allowed[:, few[pending]].any(-1)
        pending = pending[(present[:, pending] & ~served).any(0)]
    return few
