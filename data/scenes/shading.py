"""How bright a point is, as a factor for its object's colour plus a grey term.

The two never sum to more than 1, so nothing clips and a hue can be turned before painting.
"""

from gensweep.data.jit import inlined
from gensweep.data.scenes import rays
from gensweep.data.scenes.attributes import METAL
from gensweep.data.scenes.rays import Floats, Vector, along, dot

_SOFTEST = 0.9  # the length inside a solid at which a ray is fully blocked, far from the solid
_FILL = (0.76, 0.45, 0.47)  # a weaker light from the right, which casts no shadow
_SHADOW_DEPTH = 0.42


@inlined
def _smoothstep(x: float) -> float:
    x = min(max(x, 0.0), 1.0)
    return x * x * (3 - 2 * x)


@inlined
def daylight(solids: Floats, among: int, point: Vector, light: Vector) -> float:
    """How much of the key light reaches a point past the solids in the bit set `among`.

    A ray that grazes a solid spends little length inside it, which gives soft edges from one ray.
    """
    reaching, index = 1.0, 0
    while among:
        if among & 1:
            enter, leave = rays.span(rays.solid_at(solids, index), point, light)
            if leave > 0:
                softness = min(0.1 + 0.3 * leave, _SOFTEST)
                reaching *= 1 - _smoothstep((leave - enter) / softness)
        among >>= 1
        index += 1
    return reaching


@inlined
def ground(point: Vector, light: Vector, lit: float) -> float:
    """The grey of the ground, which dims away from the key light."""
    towards = point[0] * light[0] + point[1] * light[1]
    return min(max(0.47 + 0.012 * towards, 0.3), 0.6) * (1 - _SHADOW_DEPTH * (1 - lit))


@inlined
def solid_color(
    solids: Floats, count: int, index: int, point: Vector, eye: Vector, light: Vector
) -> tuple[float, float, int]:
    """The colour factor, the grey term and the face of solid `index`, seen along `eye`."""
    solid = rays.solid_at(solids, index)
    normal, face = rays.surface(solid, point)
    others = ((1 << count) - 1) & ~(1 << index)
    facing = dot(normal, light)
    lit = daylight(solids, others, point, light) if facing > 0 else 0.0
    diffuse = 0.3 + 0.5 * lit * facing + 0.25 * max(dot(normal, _FILL), 0.0)
    mirrored = along(eye, normal, -2 * dot(eye, normal))
    key = lit * max(dot(mirrored, light), 0.0) ** 4
    if solid[rays.FINISH] == METAL:
        fill = max(dot(mirrored, _FILL), 0.0) ** 16
        factor = 0.35 * diffuse + _surroundings(solids, others, point, mirrored, light)
        factor += 0.45 * key + 0.4 * fill
        grey = 0.05 * factor + 0.95 * _smoothstep(5 * key**4 - 2.4) + 0.6 * fill**4
    else:
        factor, grey = 0.9 * diffuse, 0.09 * diffuse + 0.05 * key
    grey = min(grey, 1.0)
    return min(factor, 1 - grey), grey, face


@inlined
def _surroundings(
    solids: Floats, others: int, point: Vector, mirrored: Vector, light: Vector
) -> float:
    """What metal mirrors: bright ground, a dark studio above, and its neighbours as dark shapes."""
    neighbour, _ = rays.first_hit(solids, others, point, mirrored)
    if neighbour >= 0:
        return 0.14
    horizon = _smoothstep(0.5 - 5 * mirrored[2])
    if mirrored[2] >= 0:
        return 0.16 + 0.2 * mirrored[2] + 0.36 * horizon
    floor = along(point, mirrored, min(-point[2] / mirrored[2], 20.0))
    near_foot = _smoothstep(3 * point[2])
    return 0.16 + horizon * near_foot * (ground(floor, light, 1.0) - 0.08)
