"""Counting what a dataset really holds."""

import numpy as np
from numpy.typing import NDArray

from gensweep.data.scenes.attributes import ABSENT, COLOR, SHAPE, SHAPES, SPHERE
from gensweep.data.scenes.dataset import SceneData


def count_properties(data: SceneData) -> dict[str, float]:
    train = data.splits["train"]
    seen = combinations(data, "train")
    held_out = np.any([combinations(data, name) for name in {"ood", "test"} & {*data.splits}], 0)
    held_out[SPHERE] = False
    colors = np.sort(train.objects[:, :, COLOR], axis=1)
    distinct = (np.diff(colors, axis=1, prepend=np.int16(ABSENT)) != 0).sum(1)
    return {
        "common_color_share": float(seen.all(0).sum() / seen.any(0).sum()),
        "colors_per_scene": float(distinct.mean()),
        "objects_per_scene": float((colors != ABSENT).sum(1).mean()),
        "held_out_in_train": float((seen & held_out).sum()),
        "train_size": float(len(train)),
    }


def combinations(data: SceneData, split: str) -> NDArray[np.bool_]:
    objects = data.splits[split].present_objects()
    table = np.zeros((len(SHAPES), len(data.color_names)), np.bool_)
    table[objects[:, SHAPE], objects[:, COLOR]] = True
    return table
