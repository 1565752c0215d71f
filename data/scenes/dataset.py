"""Scenes as a task sees them, whether generated or read from a CLEVR folder."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gensweep.data.scenes import painting
from gensweep.data.scenes.attributes import ABSENT, COLOR, MATERIALS, SHAPE, SHAPES, SIZES


@dataclass(frozen=True)
class Scenes:
    """One split."""

    objects: NDArray[np.int16]  # [scene, object, attribute]; absent objects come last
    pixels: NDArray[np.uint8]  # renderings if there is a palette, else RGB photos
    palette: NDArray[np.uint8] | None = None
    solids: NDArray[np.float32] | None = None
    rows: NDArray[np.int64] | None = None  # each scene's place in `pixels`, if not its own number
    tint: float = 0.0  # the saturation of all that a rendering has as grey

    def __len__(self) -> int:
        return len(self.objects)

    def take(self, scenes: NDArray[np.int64]) -> "Scenes":
        """The pixels, which may be gigabytes on disk, are shared."""
        solids = None if self.solids is None else self.solids[scenes]
        return replace(self, objects=self.objects[scenes], solids=solids, rows=self.rows_of(scenes))

    def rows_of(self, scenes: NDArray[np.int64]) -> NDArray[np.int64]:
        return scenes if self.rows is None else self.rows[scenes]

    def present_objects(self) -> NDArray[np.int16]:
        """Every object of every scene, as [object, attribute]."""
        present: NDArray[np.int16] = self.objects[self.objects[:, :, SHAPE] != ABSENT]
        return present

    def color_table(
        self, scenes: NDArray[np.int64], turns: NDArray[np.float32]
    ) -> NDArray[np.float32] | None:
        """The objects' colours after jitter; None for photos, which are jittered by the pixel."""
        if self.palette is None:
            return None
        return painting.object_colors(
            self.palette[self.objects[scenes, :, COLOR]], turns, self.tint
        )

    def pictures(
        self, scenes: NDArray[np.int64], turns: NDArray[np.float32] | None = None
    ) -> painting.Pictures:
        """RGB pictures of `scenes`, the hue of each turned by its share of a full turn."""
        if turns is None:
            turns = np.zeros(len(scenes), np.float32)
        table = self.color_table(scenes, turns)
        if table is None:
            return painting.turn_hues(self.pixels, self.rows_of(scenes), turns)
        return painting.paint(self.pixels, self.rows_of(scenes), table)


@dataclass(frozen=True)
class SceneData:
    """`train`, `id`, `ood` and, if there is one, `test`."""

    splits: dict[str, Scenes]
    color_names: tuple[str, ...]

    @property
    def value_names(self) -> tuple[tuple[str, ...], ...]:
        """The words for each attribute's values, in the order of `ATTRIBUTES`."""
        return SIZES, self.color_names, MATERIALS, SHAPES

    def describe(self, split: str, scene: int) -> list[list[str]]:
        """The four words of each object in a scene."""
        return [
            [names[value] for names, value in zip(self.value_names, values, strict=True)]
            for values in self.splits[split].objects[scene]
            if values[SHAPE] != ABSENT
        ]


def draw_turns(rng: np.random.Generator, jitter: float, count: int) -> NDArray[np.float32]:
    return (jitter * (2 * rng.random(count) - 1)).astype(np.float32)
