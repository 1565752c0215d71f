"""A ray tracer whose output has no colours yet, so that one rendering serves every palette.

A rendering is four bytes a pixel: the two objects that cover most of it (four bits each, counted
from 1), a colour factor for each, and a grey term. See `painting` for the other half.
"""

import numpy as np
from numpy.typing import NDArray

from gensweep.data.cache import Arrays
from gensweep.data.jit import kernel
from gensweep.data.scenes import rays, shading
from gensweep.data.scenes.attributes import ABSENT, MAX_OBJECTS, SHAPE
from gensweep.data.scenes.rays import Camera, Floats, Vector
from gensweep.data.scenes.tracing import trace

Marks = NDArray[np.uint16]  # [row, column]

OWNERS, FIRST_FACTOR, SECOND_FACTOR, GREY = range(4)
PIXEL_BYTES = 4

# Pixels on an edge average their centre and these points of a rotated grid.
_SUBPIXELS = ((0.375, 0.125), (0.875, 0.375), (0.625, 0.875), (0.125, 0.625))
_TILE = 32  # pixels across


def render(layouts: Arrays, image_size: int, *, cull: bool = True) -> NDArray[np.uint8]:
    """Renderings [scene, row, column, 4]. Without `cull`, every ray tries every solid."""
    counts = (layouts["objects"][:, :, SHAPE] != ABSENT).sum(1)
    out = np.zeros((len(counts), image_size, image_size, PIXEL_BYTES), np.uint8)
    _render(out, layouts["solids"], counts, layouts["views"], cull)
    return out


@kernel
def _render(
    out: NDArray[np.uint8], solids: Floats, counts: NDArray[np.int64], views: Floats, cull: bool
) -> None:
    size = out.shape[1]
    covering, shadowing = np.empty((size, size), np.uint16), np.empty((size, size), np.uint16)
    surfaces = np.empty((size, size), np.uint8)
    for scene in range(len(out)):
        view, present = views[scene], solids[scene, : counts[scene]]
        camera = rays.camera_at((float(view[0]), float(view[1]), float(view[2])))
        light = rays.unit((float(view[3]), float(view[4]), float(view[5])))
        if cull:
            fall = (-light[0] / light[2], -light[1] / light[2], -1.0)
            rays.mark_boxes(covering, camera, present, len(present), (0.0, 0.0, 0.0))
            rays.mark_boxes(shadowing, camera, present, len(present), fall)
        else:
            covering[:] = shadowing[:] = (1 << len(present)) - 1
        _open_ground(out[scene], camera, light)
        _centres(out[scene], surfaces, present, camera, light, covering, shadowing)
        _edges(out[scene], surfaces, present, camera, light, covering, shadowing)


@kernel
def _open_ground(out: NDArray[np.uint8], camera: Camera, light: Vector) -> None:
    step, greys = 1 / len(out), np.empty(len(out), np.uint32)
    for row in range(len(out)):
        for column in range(len(out)):
            direction = rays.ray_through(camera, (column + 0.5) * step, (row + 0.5) * step)
            greys[column] = int(255 * shading.ground(rays.on_ground(camera, direction), light, 1.0))
        pixels = out[row].reshape(-1).view(np.uint32)  # a whole pixel at a time vectorises
        for column in range(len(out)):
            pixels[column] = greys[column] << 8 * GREY


@kernel
def _in_tiles(marks: Marks) -> NDArray[np.int32]:
    """[pixel, (row, column)] of the marked ones. In this order a block of rays meets few solids."""
    found, count = np.empty((marks.size + 1, 2), np.int32), 0
    for left in range(0, len(marks), _TILE):
        for row in range(len(marks)):
            strip, any_marked = marks[row, left : left + _TILE], 0
            for column in range(len(strip)):
                any_marked |= strip[column]
            for column in range(len(strip) if any_marked else 0):
                found[count, 0], found[count, 1] = row, left + column
                count += strip[column] != 0
    return found[:count]


@kernel
def _through(
    pixels: NDArray[np.int32],
    places: NDArray[np.float64],
    solids: Floats,
    camera: Camera,
    light: Vector,
    covering: Marks,
    shadowing: Marks,
) -> tuple[NDArray[np.uint8], NDArray[np.float64], NDArray[np.float64]]:
    """Trace a ray through each of the `places` in each pixel."""
    count, step = len(pixels) * len(places), 1 / len(covering)
    u, v, marks = np.empty(count), np.empty(count), np.empty((2, count), np.uint16)
    for place in range(len(places)):
        for pixel in range(len(pixels)):
            row, column, ray = pixels[pixel, 0], pixels[pixel, 1], pixel * len(places) + place
            u[ray], v[ray] = (column + places[place, 0]) * step, (row + places[place, 1]) * step
            marks[0, ray], marks[1, ray] = covering[row, column], shadowing[row, column]
    return trace(solids, camera, light, u, v, marks[0], marks[1])


@kernel
def _centres(
    out: NDArray[np.uint8],
    surfaces: NDArray[np.uint8],
    solids: Floats,
    camera: Camera,
    light: Vector,
    covering: Marks,
    shadowing: Marks,
) -> None:
    pixels = _in_tiles(covering | shadowing)
    found, factors, greys = _through(
        pixels, np.full((1, 2), 0.5), solids, camera, light, covering, shadowing
    )
    surfaces[:] = 0
    for ray in range(len(pixels)):
        row, column = pixels[ray, 0], pixels[ray, 1]
        surfaces[row, column], out[row, column, OWNERS] = found[ray], found[ray] >> 2
        out[row, column, FIRST_FACTOR] = int(255 * factors[ray])
        out[row, column, GREY] = int(255 * greys[ray])


@kernel
def _on_an_edge(surfaces: NDArray[np.uint8], covering: Marks) -> Marks:
    """The pixels in a solid's box whose neighbours show another surface."""
    marks, last = np.zeros_like(covering), len(surfaces) - 1
    for row in range(len(surfaces)):
        own, edge = surfaces[row], marks[row]
        above, below, right = surfaces[max(row - 1, 0)], surfaces[min(row + 1, last)], own[1:]
        for column in range(len(own)):
            edge[column] = (own[column] ^ above[column]) | (own[column] ^ below[column])
        for side in (edge[:-1], edge[1:]):
            for column in range(last):
                side[column] |= own[column] ^ right[column]
        for column in range(len(own)):
            edge[column] *= covering[row, column] != 0
    return marks


@kernel
def _edges(
    out: NDArray[np.uint8],
    surfaces: NDArray[np.uint8],
    solids: Floats,
    camera: Camera,
    light: Vector,
    covering: Marks,
    shadowing: Marks,
) -> None:
    """Trace more rays through the pixels on an edge, and average them."""
    pixels, places = _in_tiles(_on_an_edge(surfaces, covering)), np.array(_SUBPIXELS)
    found, ray_factors, ray_greys = _through(
        pixels, places, solids, camera, light, covering, shadowing
    )
    share, factors = 1 / (1 + len(places)), np.zeros(MAX_OBJECTS + 1)
    for pixel in range(len(pixels)):
        row, column = pixels[pixel, 0], pixels[pixel, 1]
        own, greys = surfaces[row, column], float(out[row, column, GREY])
        factors[:] = 0
        factors[own >> 2] = out[row, column, FIRST_FACTOR]
        for ray in range(pixel * len(places), (pixel + 1) * len(places)):
            factors[found[ray] >> 2] += 255 * ray_factors[ray]
            greys += 255 * ray_greys[ray]
        first = second = 0
        total = 0.0
        for number in range(1, len(solids) + 1):
            total += factors[number]
            if factors[number] > factors[first]:
                first, second = number, first
            elif factors[number] > factors[second]:
                second = number
        if not first and not own:
            continue  # only ground after all
        out[row, column, OWNERS] = first | second << 4
        # A third object in one pixel is rare; it takes the first one's colour.
        out[row, column, FIRST_FACTOR] = int(share * (total - factors[second]))
        out[row, column, SECOND_FACTOR] = int(share * factors[second])
        out[row, column, GREY] = int(share * greys)
