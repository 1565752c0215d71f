"""The study of del Rio et al. 2025, and what a model or a transform of your own needs for it."""

from typing import TYPE_CHECKING

from gensweep.data.exports import on_first_use

if TYPE_CHECKING:
    from gensweep.trainables.multimodal.base import SceneModel
    from gensweep.trainables.multimodal.text import PAD
    from gensweep.trainables.multimodal.transform import SceneTransform, TrainingScenes

__all__ = ["PAD", "SceneModel", "SceneTransform", "TrainingScenes"]
_HOMES = {
    "PAD": "trainables.multimodal.text",
    "SceneModel": "trainables.multimodal.base",
    "SceneTransform": "trainables.multimodal.transform",
    "TrainingScenes": "trainables.multimodal.transform",
}
__getattr__ = on_first_use(__name__, _HOMES)
