"""A data property of your own for each study: how unevenly primitives, or colours, occur."""

import numpy as np
from pydantic import Field

from gensweep.trainables import TaskConfig
from gensweep.trainables.multimodal import SceneTransform
from gensweep.trainables.seq2seq import LineTransform


class Skew(TaskConfig):
    exponent: float = Field(1.0, ge=0)
    """The k-th value is k to this power times rarer than the first."""


class ZipfLines(LineTransform):
    """Every line stays, and as many again are drawn by the rank of their first word."""

    Options = Skew

    def apply(self, lines, primitives, rng):
        weight = {word: rank**-self.config.exponent for rank, word in enumerate(primitives, 1)}
        shares = np.array([weight.get(line.command[0], 0) for line in lines])
        return lines + [
            lines[k] for k in rng.choice(len(lines), len(lines), p=shares / shares.sum())
        ]


class ZipfColors(SceneTransform):
    """Each object is given a colour anew, from those that its shape may have."""

    Options = Skew

    def apply(self, scenes, rng):
        colors, ranks = scenes.colors.copy(), 1.0 + rng.permutation(scenes.allowed.shape[1])
        for shape, allowed in enumerate(scenes.allowed):
            shares, objects = allowed * ranks**-self.config.exponent, scenes.shapes == shape
            colors[objects] = rng.choice(len(shares), objects.sum(), p=shares / shares.sum())
        return scenes.with_colors(colors)
