"""Rays against cubes, cylinders and spheres that stand on the plane z = 0, and the camera."""

import math

import numpy as np
from numpy.typing import NDArray

from gensweep.data.jit import inlined, kernel
from gensweep.data.scenes.attributes import CUBE, SPHERE

Vector = tuple[float, float, float]
Camera = tuple[Vector, Vector, Vector, Vector]  # position, forward, right, down
Solid = tuple[float, float, float, float, float, float, float]
Floats = NDArray[np.float32]

# A solid's fields. HALF is half its height, and so the height of its centre.
X, Y, HALF, COS, SIN, KIND, FINISH = range(7)
SOLID_FIELDS = 7
MISS = 1e9

# CLEVR's 35 mm lens on a 32 mm sensor. Its 4:3 frame is squeezed into a square, as in the paper.
_HALF_WIDTH = 16 / 35
_HALF_HEIGHT = 12 / 35


@inlined
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def along(origin: Vector, direction: Vector, t: float) -> Vector:
    return origin[0] + t * direction[0], origin[1] + t * direction[1], origin[2] + t * direction[2]


@inlined
def unit(a: Vector) -> Vector:
    scale = 1 / math.sqrt(dot(a, a))
    return a[0] * scale, a[1] * scale, a[2] * scale


@inlined
def solid_at(solids: Floats, index: int) -> Solid:
    return (
        float(solids[index, X]),
        float(solids[index, Y]),
        float(solids[index, HALF]),
        float(solids[index, COS]),
        float(solids[index, SIN]),
        float(solids[index, KIND]),
        float(solids[index, FINISH]),
    )


@kernel
def camera_at(position: Vector) -> Camera:
    """A camera that looks at the origin."""
    forward = unit((-position[0], -position[1], -position[2]))
    right = unit((forward[1], -forward[0], 0.0))
    down = (
        -forward[2] * right[1],
        forward[2] * right[0],
        forward[0] * right[1] - forward[1] * right[0],
    )
    return position, forward, right, down


@inlined
def ray_through(camera: Camera, u: float, v: float) -> Vector:
    """The direction, not of unit length, through (u, v) in [0, 1]² from the top left."""
    across = along(camera[1], camera[2], (2 * u - 1) * _HALF_WIDTH)
    return along(across, camera[3], (2 * v - 1) * _HALF_HEIGHT)


@inlined
def on_ground(camera: Camera, direction: Vector) -> Vector:
    return along(camera[0], direction, -camera[0][2] / direction[2])


@inlined
def project(camera: Camera, point: Vector) -> tuple[float, float]:
    offset = along(point, camera[0], -1.0)
    depth = max(dot(offset, camera[1]), 1e-3)
    u = dot(offset, camera[2]) / (depth * _HALF_WIDTH)
    v = dot(offset, camera[3]) / (depth * _HALF_HEIGHT)
    return (u + 1) / 2, (v + 1) / 2


@kernel
def screen_box(
    camera: Camera, solid: Solid, pixels: int, lean: Vector
) -> tuple[int, int, int, int]:
    """Pixel bounds (left, right, top, bottom) of a solid whose top is moved by height × `lean`.

    No lean bounds the solid itself; a lean along the light, down to the ground, bounds its shadow.
    """
    half, cos, sin = solid[HALF], solid[COS], solid[SIN]
    if solid[KIND] != CUBE:  # a round solid's box is tightest when it faces the camera
        cos, sin = camera[2][0], camera[2][1]
    left = top = 1.0
    right = bottom = 0.0
    for corner in range(8):
        a = half * (1 if corner & 1 else -1)
        b = half * (1 if corner & 2 else -1)
        height = 2 * half if corner & 4 else 0.0
        point = (solid[X] + a * cos - b * sin, solid[Y] + a * sin + b * cos, height)
        u, v = project(camera, along(point, lean, height))
        left, right, top, bottom = min(left, u), max(right, u), min(top, v), max(bottom, v)
    return (
        max(int(left * pixels), 0),
        min(int(right * pixels) + 1, pixels),
        max(int(top * pixels), 0),
        min(int(bottom * pixels) + 1, pixels),
    )


@inlined
def _slab(offset: float, direction: float, half: float) -> tuple[float, float]:
    inverse = 1 / (direction if abs(direction) > 1e-9 else 1e-9)
    middle, reach = -offset * inverse, half * abs(inverse)
    return middle - reach, middle + reach


@inlined
def _round(a: float, b: float, c: float, half: float) -> tuple[float, float]:
    """Where a·t² + 2b·t + c = half². On a miss, entry lies past exit, the more the wider it is."""
    inverse = 1 / max(a, 1e-9)
    square = (b * b - a * (c - half * half)) * inverse * inverse
    reach = math.copysign(math.sqrt(abs(square)), square)
    return -b * inverse - reach, -b * inverse + reach


@inlined
def span(solid: Solid, origin: Vector, direction: Vector) -> tuple[float, float]:
    """Where a ray enters and leaves a solid. It misses if it would leave before entering."""
    half = solid[HALF]
    x, y, z = origin[0] - solid[X], origin[1] - solid[Y], origin[2] - half
    dx, dy, dz = direction
    # Seen from above, most rays pass wide of the solid or lead away from it.
    reach, aside = 2.01 * half * half, x * dy - y * dx
    if aside * aside > reach * (dx * dx + dy * dy) or (
        x * dx + y * dy > 0 and x * x + y * y > reach
    ):
        return MISS, -MISS
    if solid[KIND] == SPHERE:
        offset = (x, y, z)
        return _round(dot(direction, direction), dot(offset, direction), dot(offset, offset), half)
    if solid[KIND] == CUBE:
        cos, sin = solid[COS], solid[SIN]
        enter_a, leave_a = _slab(x * cos + y * sin, dx * cos + dy * sin, half)
        enter_b, leave_b = _slab(y * cos - x * sin, dy * cos - dx * sin, half)
        enter, leave = max(enter_a, enter_b), min(leave_a, leave_b)
    else:
        enter, leave = _round(dx * dx + dy * dy, x * dx + y * dy, x * x + y * y, half)
    enter_z, leave_z = _slab(z, dz, half)
    return max(enter, enter_z), min(leave, leave_z)


@inlined
def first_hit(solids: Floats, among: int, origin: Vector, direction: Vector) -> tuple[int, float]:
    """The nearest solid in the bit set `among` that a ray hits, or -1, and how far along."""
    nearest, distance, index = -1, MISS, 0
    while among:
        if among & 1:
            enter, leave = span(solid_at(solids, index), origin, direction)
            if 0 < enter < leave and enter < distance:
                nearest, distance = index, enter
        among >>= 1
        index += 1
    return nearest, distance


@inlined
def _bevel(offset: float, half: float) -> float:
    return math.copysign(max(abs(offset) - 0.9 * half, 0.0), offset)


@inlined
def surface(solid: Solid, point: Vector) -> tuple[Vector, int]:
    """The normal at a point on a solid, bent near edges like CLEVR's bevels, and the face."""
    half = solid[HALF]
    x, y, z = point[0] - solid[X], point[1] - solid[Y], point[2] - half
    if solid[KIND] == SPHERE:
        return (x / half, y / half, z / half), 0
    on_top = z > 0.9999 * half
    up = max(_bevel(z, half), 0.0)
    if solid[KIND] == CUBE:
        cos, sin = solid[COS], solid[SIN]
        a, b = _bevel(x * cos + y * sin, half), _bevel(y * cos - x * sin, half)
        face = 0 if on_top else 1 + (abs(a) > abs(b))
        return unit((a * cos - b * sin, a * sin + b * cos, up)), face
    radius = math.sqrt(x * x + y * y) + 1e-9
    out = _bevel(radius, half) / radius
    return unit((x * out, y * out, up)), 0 if on_top else 1


@kernel
def mark_boxes(
    marks: NDArray[np.uint16],
    camera: Camera,
    solids: Floats,
    count: int,
    lean: Vector,
) -> None:
    """Set bit i of every pixel inside the `screen_box` of solid i."""
    marks[:] = 0
    for index in range(count):
        solid = solid_at(solids, index)
        left, right, top, bottom = screen_box(camera, solid, len(marks), lean)
        for row in range(top, bottom):
            inside = marks[row, left : max(left, right)]
            for column in range(len(inside)):
                inside[column] |= 1 << index
