"""Drawing scenes without colours: what stands where, and where the camera and light are."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gensweep.data.cache import Arrays
from gensweep.data.errors import InputError
from gensweep.data.jit import kernel
from gensweep.data.scenes import rays
from gensweep.data.scenes.attributes import ABSENT, ATTRIBUTES, CUBE, MATERIAL, SHAPE, SIZE
from gensweep.data.scenes.rays import Floats

_CAMERA = (7.48, -6.51, 5.34)
_CAMERA_JITTER = 0.5
_LIGHT = (1.0, -6.0, 6.5)
_LIGHT_JITTER = 1.0
_ARENA = 3.0
_GAP = 0.25
_CHECK_PIXELS = 64  # visibility is judged at one size, so layouts do not depend on image_size
_PLACING_TRIES = 50
_SCENE_TRIES = 20_000


@dataclass(frozen=True)
class LayoutRules:
    """How many objects a scene has, how large they are, and how much of each must show."""

    min_objects: int
    max_objects: int
    small_radius: float
    large_radius: float
    min_visible: float  # the share of the picture that every object must show


def draw_layouts(rules: LayoutRules, count: int, rng: np.random.Generator) -> Arrays:
    """`objects` [scene, object, attribute], `solids` [scene, object, field] and `views` [scene, 6].

    A scene that fails the visibility check keeps its objects and is placed again, so the check
    cannot favour a shape or a size.
    """
    objects = np.full((count, rules.max_objects, len(ATTRIBUTES)), ABSENT, np.int16)
    solids = np.zeros((count, rules.max_objects, rays.SOLID_FIELDS), np.float32)
    views = np.zeros((count, 6), np.float32)
    radii = (float(rules.small_radius), float(rules.large_radius))
    if not _draw(objects, solids, views, rules.min_objects, radii, float(rules.min_visible), rng):
        raise InputError(
            f"No way was found to show max_objects={rules.max_objects} objects of radius "
            f"{rules.small_radius} to {rules.large_radius} with min_visible={rules.min_visible}. "
            "Lower max_objects or min_visible, or change the radii."
        )
    return {"objects": objects, "solids": solids, "views": views}


@kernel
def _draw(
    objects: NDArray[np.int16],
    solids: Floats,
    views: Floats,
    min_objects: int,
    radii: tuple[float, float],
    min_visible: float,
    rng: np.random.Generator,
) -> bool:
    marks = np.empty((_CHECK_PIXELS, _CHECK_PIXELS), np.uint16)
    radius = np.empty(objects.shape[1])
    for scene in range(len(objects)):
        count = min_objects + int(rng.random() * (objects.shape[1] + 1 - min_objects))
        for index in range(count):
            size, material = int(rng.random() * 2), int(rng.random() * 2)
            shape = int(rng.random() * 3)
            objects[scene, index, SIZE] = size
            objects[scene, index, MATERIAL] = solids[scene, index, rays.FINISH] = material
            objects[scene, index, SHAPE] = solids[scene, index, rays.KIND] = shape
            radius[index] = radii[size]
            solids[scene, index, rays.HALF] = radii[size] / (math.sqrt(2) if shape == CUBE else 1)
        for axis in range(3):
            views[scene, axis] = _CAMERA[axis] + _CAMERA_JITTER * (2 * rng.random() - 1)
            views[scene, 3 + axis] = _LIGHT[axis] + _LIGHT_JITTER * (2 * rng.random() - 1)
        for _ in range(_SCENE_TRIES):
            placed = _place(solids[scene], radius, count, rng)
            if placed and _least_visible(solids[scene], count, views[scene], marks) >= min_visible:
                break
        else:
            return False
    return True


@kernel
def _place(
    solids: Floats, radius: NDArray[np.float64], count: int, rng: np.random.Generator
) -> bool:
    for index in range(count):
        for _ in range(_PLACING_TRIES):
            x, y = _ARENA * (2 * rng.random() - 1), _ARENA * (2 * rng.random() - 1)
            clear = True
            for other in range(index):
                apart = math.hypot(x - solids[other, rays.X], y - solids[other, rays.Y])
                clear &= apart >= radius[index] + radius[other] + _GAP
            if clear:
                break
        else:
            return False
        angle = 2 * math.pi * rng.random()
        solids[index, rays.X], solids[index, rays.Y] = x, y
        solids[index, rays.COS], solids[index, rays.SIN] = math.cos(angle), math.sin(angle)
    return True


@kernel
def _least_visible(solids: Floats, count: int, view: Floats, marks: NDArray[np.uint16]) -> float:
    camera = rays.camera_at((float(view[0]), float(view[1]), float(view[2])))
    rays.mark_boxes(marks, camera, solids, count, (0.0, 0.0, 0.0))
    shown = np.zeros(count)
    step = 1 / _CHECK_PIXELS
    for row in range(_CHECK_PIXELS):
        for column in range(_CHECK_PIXELS):
            if marks[row, column]:
                direction = rays.ray_through(camera, (column + 0.5) * step, (row + 0.5) * step)
                index, _ = rays.first_hit(solids, int(marks[row, column]), camera[0], direction)
                if index >= 0:
                    shown[index] += step * step
    return float(shown.min())
