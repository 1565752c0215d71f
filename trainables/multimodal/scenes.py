"""From a config to its scenes, and their audit."""

from gensweep.analysis import nmi
from gensweep.data.scenes import clevr
from gensweep.data.scenes.attributes import ATTRIBUTES
from gensweep.data.scenes.audit import count_properties
from gensweep.data.scenes.dataset import SceneData
from gensweep.data.scenes.generate import generate_scenes
from gensweep.data.scenes.layouts import LayoutRules
from gensweep.trainables.multimodal.config import MultimodalConfig
from gensweep.trainables.multimodal.outline import NMI_PAIRS
from gensweep.trainables.multimodal.transform import transformed
from gensweep.trainables.task import Metrics, or_missing


def load_scenes(config: MultimodalConfig, seed: int) -> SceneData:
    data, transform = _untransformed(config, seed), config.own_part("transform")
    return transformed(data, transform(config), seed) if transform else data


def _untransformed(config: MultimodalConfig, seed: int) -> SceneData:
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
        ground_tint=config.ground_tint,
    )


def audit_scenes(data: SceneData) -> Metrics:
    columns = dict(zip(ATTRIBUTES, data.splits["train"].present_objects().T, strict=True))
    return {
        **{name: or_missing(nmi, columns[a], columns[b]) for name, (a, b) in NMI_PAIRS.items()},
        **{f"data/{name}": value for name, value in count_properties(data).items()},
    }
