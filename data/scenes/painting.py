"""Turning stored pixels into RGB pictures on a CPU, with the hue turned for jitter."""

import numpy as np
from numpy.typing import NDArray

from gensweep.data.jit import inlined, kernel
from gensweep.data.scenes.attributes import MAX_OBJECTS
from gensweep.data.scenes.renderer import FIRST_FACTOR, GREY, OWNERS, SECOND_FACTOR

Pictures = NDArray[np.float32]  # [scene, row, column, RGB], from 0 to 1


_GROUND = np.array([[[[255, 170, 0]]]], np.uint8)  # its hue, 40°, at full saturation


def object_colors(
    colors: NDArray[np.uint8], turns: NDArray[np.float32], tint: float = 0.0
) -> NDArray[np.float32]:
    """The table [scene, object number, RGB] that `paint` reads, with each scene's hue turned.

    Number 0 is the colour of the ground and of highlights. Turning a hue commutes with scaling and
    with adding grey, so turning a scene's few colours equals turning all its pixels, except the
    ones in which two hues mix.
    """
    table = np.zeros((len(colors), MAX_OBJECTS + 1, 3), np.float32)
    table[:, 0] = 1 - tint + tint * turn_hues(_GROUND, np.zeros(len(turns), int), turns)[:, 0, 0]
    turned = turn_hues(colors[:, None], np.arange(len(colors)), turns)
    table[:, 1 : 1 + colors.shape[1]] = turned[:, 0]
    return table


@kernel
def paint(
    renderings: NDArray[np.uint8], scenes: NDArray[np.int64], table: NDArray[np.float32]
) -> Pictures:
    """Pictures of `renderings[scenes]`, with colours from `object_colors`."""
    height, width = renderings.shape[1:3]
    out = np.empty((len(scenes), height, width, 3), np.float32)
    scale = np.float32(1 / 255)
    for place in range(len(scenes)):
        pixels = renderings[scenes[place]].reshape(-1, 4)
        picture, colors = out[place].reshape(-1, 3), table[place]
        ground_red, ground_green, ground_blue = colors[0, 0], colors[0, 1], colors[0, 2]
        for pixel in range(len(pixels)):
            grey = np.float32(pixels[pixel, GREY])
            red, green, blue = grey * ground_red, grey * ground_green, grey * ground_blue
            owners = pixels[pixel, OWNERS]
            if owners:
                first, second = owners & 15, owners >> 4
                a = np.float32(pixels[pixel, FIRST_FACTOR])
                b = np.float32(pixels[pixel, SECOND_FACTOR])
                red += a * colors[first, 0] + b * colors[second, 0]
                green += a * colors[first, 1] + b * colors[second, 1]
                blue += a * colors[first, 2] + b * colors[second, 2]
            picture[pixel, 0] = red * scale
            picture[pixel, 1] = green * scale
            picture[pixel, 2] = blue * scale
    return out


@inlined
def _channel(sector: np.float32, high: np.float32, spread: np.float32) -> np.float32:
    sector -= np.float32(6) * np.floor(sector * np.float32(1 / 6))
    ramp = min(max(min(sector, np.float32(4) - sector), np.float32(0)), np.float32(1))
    return (high - spread * ramp) * np.float32(1 / 255)


@kernel
def turn_hues(
    photos: NDArray[np.uint8], scenes: NDArray[np.int64], turns: NDArray[np.float32]
) -> Pictures:
    """Pictures of the RGB `photos[scenes]`, each with its HSV hue turned by a share of a turn."""
    height, width = photos.shape[1:3]
    out = np.empty((len(scenes), height, width, 3), np.float32)
    for place in range(len(scenes)):
        pixels, picture = photos[scenes[place]].reshape(-1), out[place].reshape(-1)
        turn = np.float32(6 * turns[place])
        for pixel in range(height * width):
            red = np.float32(pixels[3 * pixel])
            green = np.float32(pixels[3 * pixel + 1])
            blue = np.float32(pixels[3 * pixel + 2])
            high = max(red, green, blue)
            spread = high - min(red, green, blue)
            if high == red:
                lean = green - blue
            elif high == green:
                lean = blue - red + np.float32(2) * spread
            else:
                lean = red - green + np.float32(4) * spread
            hue = lean / max(spread, np.float32(1)) + turn
            picture[3 * pixel] = _channel(hue + np.float32(5), high, spread)
            picture[3 * pixel + 1] = _channel(hue + np.float32(3), high, spread)
            picture[3 * pixel + 2] = _channel(hue + np.float32(1), high, spread)
    return out
