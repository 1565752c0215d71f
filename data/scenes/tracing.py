"""Tracing many rays at once: for each solid, a loop over a block of rays, which vectorises.

A block is one flat array with `_BLOCK` places for each field, so the compiler can see that the
fields do not overlap.
"""

import numpy as np
from numpy.typing import NDArray

from gensweep.data.jit import inlined, kernel
from gensweep.data.scenes import rays, shading
from gensweep.data.scenes.attributes import METAL
from gensweep.data.scenes.rays import Camera, Floats, Vector

Block = NDArray[np.float64]

_BLOCK = 128
# Where each field starts. The first three are vectors.
_POINT, _RAY, _NORMAL = 0, 3 * _BLOCK, 6 * _BLOCK
_DISTANCE, _SOLID, _LIT, _FACTOR, _GREY, _FACE, _END = range(9 * _BLOCK, 16 * _BLOCK, _BLOCK)


@inlined
def _vector(block: Block, place: int) -> Vector:
    return block[place], block[place + _BLOCK], block[place + 2 * _BLOCK]


@inlined
def _put(block: Block, place: int, vector: Vector) -> None:
    block[place] = vector[0]
    block[place + _BLOCK] = vector[1]
    block[place + 2 * _BLOCK] = vector[2]


@kernel
def trace(
    solids: Floats,
    camera: Camera,
    light: Vector,
    u: Block,
    v: Block,
    covering: NDArray[np.uint16],
    shadowing: NDArray[np.uint16],
) -> tuple[NDArray[np.uint8], Block, Block]:
    """Each ray's surface (4 × object number + face, 0 for the ground), colour factor and grey.

    `covering` and `shadowing` are bit sets: the solids that a ray, or its ground's light, may meet.
    """
    surfaces, factors, greys = np.zeros(len(u), np.uint8), np.zeros(len(u)), np.empty(len(u))
    hits, counts = np.empty((len(solids), len(u)), np.int32), np.zeros(len(solids), np.int64)
    block, distances = np.empty(_END), np.empty(len(u))
    for first in range(0, len(u), _BLOCK):
        size, cover, shadow = min(_BLOCK, len(u) - first), 0, 0
        for ray in range(size):
            cover, shadow = cover | covering[first + ray], shadow | shadowing[first + ray]
        _aim(block, camera, u[first : first + size], v[first : first + size])
        for index in range(len(solids)):
            if cover >> index & 1:
                _meet(block, size, rays.solid_at(solids, index), index, camera[0])
            if shadow >> index & 1:
                _shade(block, size, rays.solid_at(solids, index), light)
        _colour_ground(block, light, greys[first : first + size])
        for ray in range(size if cover else 0):
            index = int(block[_SOLID + ray])
            if index >= 0:
                hits[index, counts[index]], distances[first + ray] = (
                    first + ray,
                    block[_DISTANCE + ray],
                )
                counts[index] += 1
    for index in range(len(solids)):
        for first in range(0, counts[index], _BLOCK):
            chosen = hits[index, first : min(first + _BLOCK, counts[index])]
            for place, hit in enumerate(chosen):
                _put(block, _RAY + place, rays.ray_through(camera, u[hit], v[hit]))
                block[_DISTANCE + place] = distances[hit]
            _colour_solid(block, len(chosen), solids, index, camera[0], light)
            for place, hit in enumerate(chosen):
                surfaces[hit] = 4 * (index + 1) + int(block[_FACE + place])
                factors[hit], greys[hit] = block[_FACTOR + place], block[_GREY + place]
    return surfaces, factors, greys


@kernel
def _aim(block: Block, camera: Camera, u: Block, v: Block) -> None:
    """Start the rays, each at its point on the ground."""
    for ray in range(len(u)):
        direction = rays.ray_through(camera, u[ray], v[ray])
        _put(block, _RAY + ray, direction)
        _put(block, _POINT + ray, rays.on_ground(camera, direction))
        block[_DISTANCE + ray], block[_SOLID + ray], block[_LIT + ray] = rays.MISS, -1, 1


@kernel
def _meet(block: Block, size: int, solid: rays.Solid, index: int, origin: Vector) -> None:
    for ray in range(size):
        enter, leave = rays.span(solid, origin, _vector(block, _RAY + ray))
        is_nearest = (enter > 0) & (enter < leave) & (enter < block[_DISTANCE + ray])
        block[_DISTANCE + ray] = enter if is_nearest else block[_DISTANCE + ray]
        block[_SOLID + ray] = index if is_nearest else block[_SOLID + ray]


@kernel
def _shade(block: Block, size: int, solid: rays.Solid, light: Vector) -> None:
    for ray in range(size):
        block[_LIT + ray] *= shading.daylight(solid, _vector(block, _POINT + ray), light)


@kernel
def _colour_ground(block: Block, light: Vector, greys: Block) -> None:
    for ray in range(len(greys)):
        greys[ray] = shading.ground(_vector(block, _POINT + ray), light, block[_LIT + ray])


@kernel
def _mirror(block: Block, size: int, neighbour: rays.Solid) -> None:
    """Mark the mirrored rays that meet a neighbour."""
    for ray in range(size):
        enter, leave = rays.span(
            neighbour, _vector(block, _POINT + ray), _vector(block, _RAY + ray)
        )
        block[_SOLID + ray] = 1.0 if (enter > 0) & (enter < leave) else block[_SOLID + ray]


@kernel
def _colour_solid(
    block: Block, size: int, solids: Floats, index: int, origin: Vector, light: Vector
) -> None:
    """For rays that all meet solid `index`. They leave it mirrored."""
    solid = rays.solid_at(solids, index)
    for ray in range(size):
        direction = _vector(block, _RAY + ray)
        point, eye = rays.along(origin, direction, block[_DISTANCE + ray]), rays.unit(direction)
        normal, face = rays.surface(solid, point)
        _put(block, _POINT + ray, point)
        _put(block, _NORMAL + ray, normal)
        _put(block, _RAY + ray, rays.along(eye, normal, -2 * rays.dot(eye, normal)))
        block[_LIT + ray] = 1.0 if rays.dot(normal, light) > 0 else 0.0
        block[_FACE + ray], block[_SOLID + ray] = face, 0
    is_metal = solid[rays.FINISH] == METAL
    for other in range(len(solids)):
        neighbour = rays.solid_at(solids, other)
        if other != index and shading.may_shade(neighbour, solid, light):
            _shade(block, size, neighbour, light)
        if other != index and is_metal:
            _mirror(block, size, neighbour)
    for ray in range(size):
        normal, mirrored = _vector(block, _NORMAL + ray), _vector(block, _RAY + ray)
        around = shading.surroundings(
            _vector(block, _POINT + ray), mirrored, light, block[_SOLID + ray] > 0
        )
        block[_FACTOR + ray], block[_GREY + ray] = shading.solid_color(
            is_metal, normal, mirrored, light, block[_LIT + ray], around
        )
