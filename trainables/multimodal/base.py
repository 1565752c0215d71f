"""What the multimodal task needs from a model."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from gensweep.analysis import UndefinedMetricError
from gensweep.trainables.multimodal.batches import Batch
from gensweep.trainables.multimodal.text import SceneText
from gensweep.trainables.parts import Plugin


class SceneModel(nn.Module, Plugin):
    """Define `forward(pictures, tokens)`, which gives logits [scene, position, word].

    `pictures` are [scene, row, column, RGB], from 0 to 1. `tokens` are [scene, position]: the
    description with some words masked, filled up with PAD. There are `len(text.words)` words, and
    at most `text.length` positions.
    """

    def __init__(self, config: Any, text: SceneText) -> None:
        super().__init__()
        self.config = config
        self._word_count = len(text.words)

    def represent(self, pictures: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        """Optional: the vectors [scene, position, width] whose geometry is measured."""
        raise UndefinedMetricError(f"{type(self).__name__} has no `represent`")

    @classmethod
    def _lacking(cls) -> Sequence[str]:
        return ["forward"] if cls.forward is nn.Module.forward else []

    def _logits(self, batch: Batch) -> torch.Tensor:
        """At the chosen positions: [prediction, word]."""
        logits: torch.Tensor = self(batch.pictures, batch.tokens)
        if logits.shape != (wanted := (*batch.tokens.shape, self._word_count)):
            raise ValueError(
                f"{type(self).__name__}.forward gave the shape {tuple(logits.shape)}. Give "
                f"[scene, position, word], which is {wanted} here."
            )
        return logits.flatten(0, 1).index_select(0, batch.chosen)

    def _vectors(self, batch: Batch) -> torch.Tensor:
        """At the chosen positions: [prediction, width]."""
        vectors = self.represent(batch.pictures, batch.tokens)
        if vectors.shape[:-1] != batch.tokens.shape:
            raise ValueError(
                f"{type(self).__name__}.represent gave the shape {tuple(vectors.shape)}. Give one "
                f"vector for each of the {tuple(batch.tokens.shape)} tokens."
            )
        return vectors.flatten(0, 1).index_select(0, batch.chosen)

    def _hidden_matrices(self) -> list[torch.Tensor]:
        """The weights that Muon trains: not vectors, embeddings or the head."""
        kinds = (nn.Linear, nn.Conv2d, nn.MultiheadAttention)
        layers = [layer for layer in self.modules() if isinstance(layer, kinds)]
        heads = [layer for layer in layers if getattr(layer, "out_features", 0) == self._word_count]
        hidden = (layer for layer in layers if layer not in heads[-1:])
        weights = dict.fromkeys(w for layer in hidden for w in layer.parameters(recurse=False))
        return [weight for weight in weights if weight.ndim in (2, 4)]
