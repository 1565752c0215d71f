"""A ray tracer whose output has no colours yet, so that one rendering serves every palette.

A rendering is four bytes a pixel: the two objects that cover most of it (four bits each, counted
from 1), a colour factor for each, and a grey term. See `painting` for the other half.
"""

import numpy as np
from numpy.typing import NDArray

from gensweep.data.cache import Arrays
from gensweep.data.jit import inlined, kernel
from gensweep.data.scenes import rays, shading
from gensweep.data.scenes.attributes import ABSENT, MAX_OBJECTS, SHAPE
from gensweep.data.scenes.rays import Camera, Floats, Vector

OWNERS, FIRST_FACTOR, SECOND_FACTOR, GREY = range(4)
PIXEL_BYTES = 4

# Pixels on an edge average their centre and these points of a rotated grid.
_SUBPIXELS = ((0.375, 0.125), (0.875, 0.375), (0.625, 0.875), (0.125, 0.625))


def render(layouts: Arrays, image_size: int, *, cull: bool = True) -> NDArray[np.uint8]:
    """Renderings [scene, row, column, 4]. Without `cull`, every ray tries every solid."""
    counts = (layouts["objects"][:, :, SHAPE] != ABSENT).sum(1)
    out = np.zeros((len(counts), image_size, image_size, PIXEL_BYTES), np.uint8)
    _render(out, layouts["solids"], counts, layouts["views"], cull)
    return out


@inlined
def _on_ground(camera: Camera, direction: Vector) -> Vector:
    return rays.along(camera[0], direction, -camera[0][2] / direction[2])


@inlined
def _trace(
    solids: Floats,
    count: int,
    camera: Camera,
    light: Vector,
    covering: int,
    shadowing: int,
    u: float,
    v: float,
) -> tuple[int, float, float]:
    """One ray's surface (4 × object number + face, 0 for the ground), colour factor and grey."""
    direction = rays.ray_through(camera, u, v)
    index, distance = rays.first_hit(solids, covering, camera[0], direction)
    if index < 0:
        point = _on_ground(camera, direction)
        lit = shading.daylight(solids, shadowing, point, light)
        return 0, 0.0, shading.ground(point, light, lit)
    point = rays.along(camera[0], direction, distance)
    eye = rays.unit(direction)
    factor, grey, face = shading.solid_color(solids, count, index, point, eye, light)
    return 4 * (index + 1) + face, factor, grey


@kernel
def _render(
    out: NDArray[np.uint8], solids: Floats, counts: NDArray[np.int64], views: Floats, cull: bool
) -> None:
    size = out.shape[1]
    covering, shadowing = np.empty((size, size), np.uint16), np.empty((size, size), np.uint16)
    surfaces = np.empty((size, size), np.uint8)
    for scene in range(len(out)):
        view, count = views[scene], counts[scene]
        camera = rays.camera_at((float(view[0]), float(view[1]), float(view[2])))
        light = rays.unit((float(view[3]), float(view[4]), float(view[5])))
        if cull:
            fall = (-light[0] / light[2], -light[1] / light[2], -1.0)
            rays.mark_boxes(covering, camera, solids[scene], count, (0.0, 0.0, 0.0))
            rays.mark_boxes(shadowing, camera, solids[scene], count, fall)
        else:
            covering[:] = shadowing[:] = (1 << count) - 1
        _centres(out[scene], surfaces, solids[scene], count, camera, light, covering, shadowing)
        _edges(out[scene], surfaces, solids[scene], count, camera, light, covering, shadowing)


@kernel
def _centres(
    out: NDArray[np.uint8],
    surfaces: NDArray[np.uint8],
    solids: Floats,
    count: int,
    camera: Camera,
    light: Vector,
    covering: NDArray[np.uint16],
    shadowing: NDArray[np.uint16],
) -> None:
    step = 1 / len(out)
    greys = np.empty(len(out), np.uint8)
    for row in range(len(out)):
        # Most pixels are open ground, and without branches this loop vectorises.
        for column in range(len(out)):
            direction = rays.ray_through(camera, (column + 0.5) * step, (row + 0.5) * step)
            greys[column] = int(255 * shading.ground(_on_ground(camera, direction), light, 1.0))
        for column in range(len(out)):
            cover, shadow = int(covering[row, column]), int(shadowing[row, column])
            if not cover | shadow:
                surfaces[row, column], out[row, column, GREY] = 0, greys[column]
                continue
            u, v = (column + 0.5) * step, (row + 0.5) * step
            surface, factor, grey = _trace(solids, count, camera, light, cover, shadow, u, v)
            surfaces[row, column] = surface
            out[row, column, OWNERS] = surface >> 2
            out[row, column, FIRST_FACTOR] = int(255 * factor)
            out[row, column, GREY] = int(255 * grey)


@kernel
def _edges(
    out: NDArray[np.uint8],
    surfaces: NDArray[np.uint8],
    solids: Floats,
    count: int,
    camera: Camera,
    light: Vector,
    covering: NDArray[np.uint16],
    shadowing: NDArray[np.uint16],
) -> None:
    """Trace more rays through the pixels whose neighbours show another surface."""
    last, step = len(out) - 1, 1 / len(out)
    share = 1 / (1 + len(_SUBPIXELS))
    factors = np.zeros(MAX_OBJECTS + 1)
    for row in range(len(out)):
        above, below = max(row - 1, 0), min(row + 1, last)
        for column in range(len(out)):
            cover, own = int(covering[row, column]), surfaces[row, column]
            if not cover or (
                own == surfaces[above, column]
                and own == surfaces[below, column]
                and own == surfaces[row, max(column - 1, 0)]
                and own == surfaces[row, min(column + 1, last)]
            ):
                continue
            shadow = int(shadowing[row, column])
            factors[own >> 2] = out[row, column, FIRST_FACTOR]
            greys = float(out[row, column, GREY])
            for across, down in _SUBPIXELS:
                u, v = (column + across) * step, (row + down) * step
                surface, factor, grey = _trace(solids, count, camera, light, cover, shadow, u, v)
                factors[surface >> 2] += 255 * factor
                greys += 255 * grey
            first = second = 0
            total = 0.0
            for number in range(1, count + 1):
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
            for number in range(count + 1):
                factors[number] = 0.0
