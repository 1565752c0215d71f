"""How bright a point is, as a factor for its object's colour plus a grey term.

The two never sum to more than 1, so nothing clips and a hue can be turned before painting.
"""

import math

from gensweep.data.jit import inlined
from gensweep.data.scenes import rays
from gensweep.data.scenes.rays import Solid, Vector, along, dot

_SOFTEST = 0.9  # the length inside a solid at which a ray is fully blocked, far from the solid
_FILL = (0.76, 0.45, 0.47)  # a weaker light from the right, which casts no shadow
_SHADOW_DEPTH = 0.42


@inlined
def _smoothstep(x: float) -> float:
    x = min(max(x, 0.0), 1.0)
    return x * x * (3 - 2 * x)


@inlined
def daylight(solid: Solid, point: Vector, light: Vector) -> float:
    """How much of the key light reaches a point past a solid.

    A ray that grazes a solid spends little length inside it, which gives soft edges from one ray.
    """
    enter, leave = rays.span(solid, point, light)
    softness = min(0.1 + 0.3 * leave, _SOFTEST)
    return 1 - _smoothstep((leave - enter) / softness) if leave > 0 else 1.0


@inlined
def may_shade(neighbour: Solid, solid: Solid, light: Vector) -> bool:
    """False if, seen from above, no light on its way to `solid` passes `neighbour`."""
    x, y = neighbour[rays.X] - solid[rays.X], neighbour[rays.Y] - solid[rays.Y]
    reach = 1.42 * (neighbour[rays.HALF] + solid[rays.HALF]) * math.hypot(light[0], light[1])
    return abs(x * light[1] - y * light[0]) <= reach and x * light[0] + y * light[1] >= -reach


@inlined
def ground(point: Vector, light: Vector, lit: float) -> float:
    """The grey of the ground, which dims away from the key light."""
    towards = point[0] * light[0] + point[1] * light[1]
    return min(max(0.47 + 0.012 * towards, 0.3), 0.6) * (1 - _SHADOW_DEPTH * (1 - lit))


@inlined
def solid_color(
    is_metal: bool, normal: Vector, mirrored: Vector, light: Vector, lit: float, around: float
) -> tuple[float, float]:
    """The colour factor and the grey term. `around` is what `surroundings` gives."""
    diffuse = 0.3 + 0.5 * lit * dot(normal, light) + 0.25 * max(dot(normal, _FILL), 0.0)
    key = lit * max(dot(mirrored, light), 0.0) ** 4
    if is_metal:
        fill = max(dot(mirrored, _FILL), 0.0) ** 16
        factor = 0.35 * diffuse + around + 0.45 * key + 0.4 * fill
        grey = 0.05 * factor + 0.95 * _smoothstep(5 * key**4 - 2.4) + 0.6 * fill**4
    else:
        factor, grey = 0.9 * diffuse, 0.09 * diffuse + 0.05 * key
    grey = min(grey, 1.0)
    return min(factor, 1 - grey), grey


@inlined
def surroundings(point: Vector, mirrored: Vector, light: Vector, meets_neighbour: bool) -> float:
    """What metal mirrors: bright ground, a dark studio above, and its neighbours as dark shapes."""
    if meets_neighbour:
        return 0.14
    horizon = _smoothstep(0.5 - 5 * mirrored[2])
    if mirrored[2] >= 0:
        return 0.16 + 0.2 * mirrored[2] + 0.36 * horizon
    floor = along(point, mirrored, min(-point[2] / mirrored[2], 20.0))
    near_foot = _smoothstep(3 * point[2])
    return 0.16 + horizon * near_foot * (ground(floor, light, 1.0) - 0.08)
