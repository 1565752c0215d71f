"""From a config to its scenes, and their audit."""

import itertools

from gensweep.analysis import nmi
from gensweep.data.scenes import clevr
from gensweep.data.scenes.attributes import ATTRIBUTES
from gensweep.data.scenes.audit import count_properties
from gensweep.data.scenes.dataset import SceneData
from gensweep.data.scenes.generate import generate_scenes
from gensweep.data.scenes.layouts import LayoutRules
from gensweep.trainables.multimodal.config import MultimodalConfig
from gensweep.trainables.task import Metrics, or_missing

_PAIRS = {
    "data/nmi" if (a, b) == ("color", "shape") else f"data/nmi_{a}_{b}": (a, b)
    for a, b in itertools.combinations(ATTRIBUTES, 2)
}
AUDIT_METRICS = {
    **{name: f"NMI of {a} and {b} over all training objects" for name, (a, b) in _PAIRS.items()},
    "data/common_color_share": "share of the training colours that occur on every shape",
    "data/colors_per_scene": "mean number of distinct colours in a training scene",
    "data/objects_per_scene": "mean number of objects in a training scene",
    "data/held_out_in_train": "held-out colour-shape pairs found in training; 0 is right",
    "data/train_size": "training scenes",
}


def load_scenes(config: MultimodalConfig, seed: int) -> SceneData:
    if config.clevr_dir is not None:
        return clevr.read(config.clevr_dir, config.image_size, config.train_size, config.eval_size)
    return generate_scenes(
        seed=seed,
        rules=LayoutRules(
            config.min_objects,
            config.max_objects,
            config.small_radius,
            config.large_radius,
            config.min_visible,
        ),
        image_size=config.image_size,
        train_size=config.train_size,
        eval_size=config.eval_size,
        colors=config.colors,
        exclusive_colors=config.barred_colors,
        burst_probability=config.burst_probability,
        burst_colors=config.burst_colors,
    )


def audit_scenes(data: SceneData) -> Metrics:
    columns = dict(zip(ATTRIBUTES, data.splits["train"].present_objects().T, strict=True))
    return {
        **{name: or_missing(nmi, columns[a], columns[b]) for name, (a, b) in _PAIRS.items()},
        **{f"data/{name}": value for name, value in count_properties(data).items()},
    }
