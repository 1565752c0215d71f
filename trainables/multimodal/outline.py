"""What a sweep must know of the multimodal task, without the seconds it takes to import torch."""

import itertools
from collections.abc import Mapping
from typing import ClassVar

from gensweep.analysis import DCI
from gensweep.data.scenes.attributes import ATTRIBUTES
from gensweep.trainables.multimodal import memory
from gensweep.trainables.multimodal.config import MultimodalConfig
from gensweep.trainables.task import Task

SPLITS = ("train", "id", "ood", "test")
GEOMETRY_ATTRIBUTES = ("shape", "color")
CONTROLS = {"": "", "_shuffled": ", with shuffled labels"}

_ACCURACY_METRICS = {
    f"{split}/{name}accuracy{suffix}": f"{lead}{about} accuracy on `{split}` cubes and cylinders"
    for split in SPLITS
    for name, about in [("", "shape"), *((f"{name}_", name) for name in ATTRIBUTES)]
    for suffix, lead in (("", ""), ("_se", "standard error, over scenes, of "))
}
GEOMETRY_METRICS = {
    f"geometry/{name}_{attribute}{control}": f"{about} of {attribute} vectors{note}"
    for attribute in GEOMETRY_ATTRIBUTES
    for name, about in [("p_score", "p-score"), *((part, f"DCI {part}") for part in DCI._fields)]
    for control, note in CONTROLS.items()
}
NMI_PAIRS = {
    "data/nmi" if (a, b) == ("color", "shape") else f"data/nmi_{a}_{b}": (a, b)
    for a, b in itertools.combinations(ATTRIBUTES, 2)
}
_AUDIT_METRICS = {
    **{name: f"NMI of {a} and {b} over all training objects" for name, (a, b) in NMI_PAIRS.items()},
    "data/common_color_share": "share of the training colours that occur on every shape",
    "data/colors_per_scene": "mean number of distinct colours in a training scene",
    "data/objects_per_scene": "mean number of objects in a training scene",
    "data/held_out_in_train": "held-out colour-shape pairs found in training; 0 is right",
    "data/train_size": "training scenes",
}


class MultimodalOutline(Task[MultimodalConfig]):
    """A masked-language transformer on CLEVR-like scenes (del Rio et al. 2025)."""

    config_class = MultimodalConfig
    version = "1"
    metrics: ClassVar[Mapping[str, str]] = {
        "train/loss": "cross-entropy on the chosen tokens",
        **_ACCURACY_METRICS,
        **GEOMETRY_METRICS,
        **_AUDIT_METRICS,
    }

    @classmethod
    def check_data(cls, config: MultimodalConfig) -> str | None:
        if config.clevr_dir is None:
            return None
        from gensweep.data.scenes import clevr  # brings numba with it

        return clevr.check(config.clevr_dir, config.train_size, config.eval_size)

    @classmethod
    def gpu_memory(cls, config: MultimodalConfig) -> int:
        return memory.training_bytes(config)
