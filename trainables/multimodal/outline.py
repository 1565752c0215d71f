"""What a sweep must know of the multimodal task, without the seconds it takes to import torch."""

import itertools
from collections.abc import Mapping
from typing import ClassVar

from gensweep.analysis import DCI
from gensweep.data.scenes.attributes import ATTRIBUTES
from gensweep.trainables.multimodal import memory
from gensweep.trainables.multimodal.config import FIT_ACCURACY, MultimodalConfig
from gensweep.trainables.task import UNTRAINED, Task

SPLITS = {
    "train": "in training scenes: of cubes and cylinders",
    "id": "on familiar pairs: new scenes whose colour-shape pairs training showed",
    "ood": "on held-out pairs: cubes and cylinders in colours that training never gave them",
    "test": "on test pairs: other colours that training never gave cubes and cylinders",
}
_WORDS = {name: name.replace("color", "colour") for name in ATTRIBUTES}
GEOMETRY_ATTRIBUTES = ("shape", "color")
SHUFFLED = "_shuffled"
_CONTROLS = {"": "", SHUFFLED: ", with shuffled labels", UNTRAINED: ", before any training"}

_ACCURACY_METRICS = {
    f"{split}/{name}accuracy{suffix}": f"{lead}{_WORDS[about]} accuracy {where}"
    for split, where in SPLITS.items()
    for name, about in [("", "shape"), *((f"{name}_", name) for name in ATTRIBUTES)]
    for suffix, lead in (("", ""), ("_se", "standard error, over scenes, of "))
}
GEOMETRY_METRICS = {
    f"geometry/{name}_{attribute}": f"{about} of {_WORDS[attribute]} vectors"
    for attribute in GEOMETRY_ATTRIBUTES
    for name, about in [("p_score", "p-score"), *((part, f"DCI {part}") for part in DCI._fields)]
}
NMI_PAIRS = {
    "data/nmi" if (a, b) == ("color", "shape") else f"data/nmi_{a}_{b}": (a, b)
    for a, b in itertools.combinations(ATTRIBUTES, 2)
}
_AUDIT_METRICS = {
    **{
        name: f"NMI of {_WORDS[a]} and {_WORDS[b]} in training"
        for name, (a, b) in NMI_PAIRS.items()
    },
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
    fit = f"id/accuracy >= {FIT_ACCURACY}"
    _fit_advice = "Use the preset `converged`, or raise `rounds`."
    metrics: ClassVar[Mapping[str, str]] = {
        "train/loss": "training loss: cross-entropy on the chosen tokens",
        "train/steps": "updates, over all rounds",
        **_ACCURACY_METRICS,
        **{
            name + control: about + note
            for name, about in GEOMETRY_METRICS.items()
            for control, note in _CONTROLS.items()
        },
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
