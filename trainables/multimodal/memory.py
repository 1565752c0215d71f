"""An estimate of the memory that training takes, from the sizes of its tensors."""

from gensweep.trainables.multimodal.config import MultimodalConfig

_CPU_BYTES = 90_000_000  # larger micro-batches only fall out of the processor's caches


def training_bytes(config: MultimodalConfig) -> int:
    return _weight_bytes(config) + config.batch_size * _scene_bytes(config)


def scenes_that_fit(config: MultimodalConfig, card_bytes: int | None) -> int:
    """How many scenes of a batch to take through the model at once; None stands for a CPU."""
    room = _CPU_BYTES if card_bytes is None else card_bytes - _weight_bytes(config)
    return min(config.batch_size, room // _scene_bytes(config))


def _weight_bytes(config: MultimodalConfig) -> int:
    width = config.hidden_size
    layers = config.layers * (4 * width**2 + 2 * width * config.inner_size)
    ends = width * (3 * config.patch_size**2 + 2 * config.colors)
    return 18 * (layers + ends)  # weight, gradient and two moments in fp32, and a 16-bit copy


def _scene_bytes(config: MultimodalConfig) -> int:
    positions = (config.image_size // config.patch_size) ** 2 + 5 * config.max_objects
    kept = 12 * config.hidden_size + 3 * config.inner_size  # for the backward pass
    element = 4 if config.precision == "fp32" else 2
    return element * config.layers * positions * kept + 60 * config.image_size**2
