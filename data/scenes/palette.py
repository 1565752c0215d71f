"""Palettes of any size, and the split that bars some colours from cubes and from cylinders."""

import itertools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gensweep.data.scenes.attributes import CUBE, CYLINDER, SHAPES
from gensweep.data.seeding import stream

# The corners of the RGB cube open every palette. The first four are barred from cubes.
CORNERS = ("#000000", "#0000ff", "#00ff00", "#ff0000", "#ffffff", "#ffff00", "#ff00ff", "#00ffff")
_CORNERS_EACH = len(CORNERS) // 2


def make_palette(colors: int) -> NDArray[np.uint8]:
    """`colors` RGB rows: the paper's n × n × n grid where `colors` is a cube.

    Any other count takes colours from the next larger grid, each as far as possible from those
    already taken.
    """
    levels = next(n for n in itertools.count(2) if n**3 >= colors)
    values = np.round(np.linspace(0, 255, levels)).astype(np.int64)
    grid = np.array(list(itertools.product(values, repeat=3)))
    chosen = [np.frombuffer(bytes.fromhex(name[1:]), np.uint8) for name in CORNERS]
    distance = np.min([((grid - color) ** 2).sum(1) for color in chosen], axis=0)
    while len(chosen) < colors:
        chosen.append(grid[distance.argmax()])
        distance = np.minimum(distance, ((grid - chosen[-1]) ** 2).sum(1))
    return np.array(chosen, np.uint8)


def color_names(palette: NDArray[np.uint8]) -> tuple[str, ...]:
    return tuple(f"#{color.tobytes().hex()}" for color in palette)


@dataclass(frozen=True)
class ColorSplit:
    """Which colours each shape may take in each split, as [shape, colour] tables."""

    train: NDArray[np.bool_]
    ood: NDArray[np.bool_]
    test: NDArray[np.bool_]


def split_colors(colors: int, exclusive: int, seed: int) -> ColorSplit:
    """Bar `exclusive` colours from cubes, and as many others from cylinders.

    Up to four of them are corners, held out for `test`; the rest are drawn at random and held out
    for `ood`. Where one of the two kinds is lacking, both splits hold the same combinations.
    """
    others = len(CORNERS) + stream(seed, "color split").permutation(colors - len(CORNERS))
    drawn = min(len(others) // 2, max(exclusive - _CORNERS_EACH, (exclusive + 1) // 2))
    train, ood, test = np.ones((3, len(SHAPES), colors), np.bool_)
    for side, shape in enumerate((CUBE, CYLINDER)):
        random = others[side::2][:drawn]
        corners = side * _CORNERS_EACH + np.arange(exclusive - drawn)
        train[shape, random] = train[shape, corners] = False
        ood[shape] = test[shape] = False
        ood[shape, random if len(random) else corners] = True
        test[shape, corners if len(corners) else random] = True
    return ColorSplit(train, ood, test)
