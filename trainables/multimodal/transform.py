"""A user's own property of the training scenes."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gensweep.data.errors import InputError, brief
from gensweep.data.scenes.attributes import ABSENT, COLOR, MATERIAL, SHAPE, SIZE
from gensweep.data.scenes.audit import combinations
from gensweep.data.scenes.dataset import SceneData, Scenes
from gensweep.data.seeding import stream
from gensweep.trainables.parts import Plugin


class TrainingScenes:
    """The training split. Its pictures follow when scenes are chosen or objects recoloured.

    `shapes`, `colors`, `sizes` and `materials` are numbers [scene, object], and -1 where a scene
    has fewer objects. Shapes are cube, cylinder and sphere. `allowed` [shape, colour] says which
    pairs the split had at first; any other may be held out.
    """

    def __init__(self, scenes: Scenes, allowed: NDArray[np.bool_]) -> None:
        self._scenes, self.allowed = scenes, allowed
        objects = scenes.objects.view()
        objects.flags.writeable = False
        self.shapes, self.colors, self.sizes, self.materials = (
            objects[:, :, attribute] for attribute in (SHAPE, COLOR, SIZE, MATERIAL)
        )

    def __len__(self) -> int:
        return len(self._scenes)

    def take(self, scenes: ArrayLike) -> "TrainingScenes":
        """By their numbers, which may repeat, or by a mask."""
        return TrainingScenes(
            self._scenes.take(np.arange(len(self))[np.asarray(scenes)]), self.allowed
        )

    def with_colors(self, colors: ArrayLike) -> "TrainingScenes":
        """`colors` [scene, object] are places in the palette. Absent objects' are ignored."""
        if self._scenes.palette is None:
            raise InputError("transform: photos from clevr_dir cannot be recoloured. Use `take`.")
        given, present, count = np.asarray(colors), self.shapes != ABSENT, self.allowed.shape[1]
        if given.shape != present.shape or not np.isin(given[present], range(count)).all():
            raise InputError(
                f"transform: with_colors needs an array of shape {present.shape}, with whole "
                f"numbers from 0 to {count - 1}."
            )
        objects = self._scenes.objects.copy()
        objects[:, :, COLOR] = np.where(present, given, ABSENT)
        return TrainingScenes(replace(self._scenes, objects=objects), self.allowed)


class SceneTransform(Plugin, ABC):
    """Changes the training scenes. `id`, `ood` and `test` stay as they are.

    The audit counts the changed scenes, so `data/held_out_in_train` shows a leak.
    """

    def __init__(self, config: Any) -> None:
        self.config = config

    @abstractmethod
    def apply(self, scenes: TrainingScenes, rng: np.random.Generator) -> TrainingScenes:
        """The scenes to train on, from `take` and `with_colors`. Draw only from `rng`."""


def transformed(data: SceneData, transform: SceneTransform, seed: int) -> SceneData:
    before = TrainingScenes(data.splits["train"], combinations(data, "train"))
    after = transform.apply(before, stream(seed, "transform"))
    if not isinstance(after, TrainingScenes) or not len(after):
        raise InputError(
            f"transform: {type(transform).__name__}.apply returned {brief(after)}. Return at least "
            "one scene, from scenes.take(...) or scenes.with_colors(...)."
        )
    return replace(data, splits={**data.splits, "train": after._scenes})
