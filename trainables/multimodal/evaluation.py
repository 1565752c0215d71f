"""Accuracy and geometry of a scene transformer, by the protocol of del Rio et al. 2025."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from gensweep.analysis import DCI, UndefinedMetricError, dci, p_score
from gensweep.analysis.disentanglement import ImportanceModel
from gensweep.data.scenes.attributes import (
    ABSENT,
    ATTRIBUTES,
    COLOR,
    CUBE,
    CYLINDER,
    SHAPE,
    SHAPES,
    SPHERE,
)
from gensweep.data.scenes.dataset import SceneData, Scenes
from gensweep.trainables.multimodal.base import SceneModel
from gensweep.trainables.multimodal.batches import Batch, make_batch
from gensweep.trainables.multimodal.outline import GEOMETRY_ATTRIBUTES, GEOMETRY_METRICS, SHUFFLED
from gensweep.trainables.multimodal.text import PAD, MaskedText, SceneText
from gensweep.trainables.task import Metrics, Missing, or_missing
from gensweep.trainables.training.representations import Representation

_MASK_PROBABILITY = 0.3
_GEOMETRY_SCENES = 1024  # half from `id`, half from `ood`
_P_SCORE_REPEATS = 5
_DCI_SAMPLES = 2000
_PICTURED_COLORS = 8


@dataclass(frozen=True)
class Evaluator:
    """Measures a model's accuracy and the geometry of its vectors."""

    model: SceneModel
    text: SceneText
    data: SceneData
    device: torch.device
    batch_size: int

    def accuracy(
        self, split: str, attribute: str, scenes: int, rng: np.random.Generator
    ) -> Metrics:
        """Mask `attribute` on each cube and cylinder with probability 0.3; leave all else."""
        value: float | Missing
        error: float | Missing
        value = error = Missing(f"the data has no {split} split")
        if split in self.data.splits:
            text = self._masked(split, attribute, scenes, rng)
            value = error = Missing("no cube or cylinder was masked; raise eval_size")
            if text.chosen.any():
                right = self.predict(self.data.splits[split], text) == text.answers[text.chosen]
                value, error = mean_and_error(right, np.nonzero(text.chosen)[0])
        names = [f"{split}/{attribute}_accuracy"]
        if attribute == "shape":
            names.append(f"{split}/accuracy")
        return {**dict.fromkeys(names, value), **{f"{name}_se": error for name in names}}

    def predictions(
        self, split: str, attribute: str, scenes: int, rng: np.random.Generator
    ) -> Iterator[dict[str, Any]]:
        """Just what `accuracy` scores: a row for each masked word."""
        text, words = self._masked(split, attribute, scenes, rng), self.text.words
        outputs = self.predict(self.data.splits[split], text) if text.chosen.any() else ()
        for (scene, position), output in zip(
            np.argwhere(text.chosen).tolist(), outputs, strict=True
        ):
            target = text.answers[scene, position]
            yield {
                "scene": scene,
                "object": position // self.text.object_length,
                "input": " ".join(words[token] for token in text.tokens[scene] if token != PAD),
                "target": words[target],
                "output": words[output],
                "correct": bool(output == target),
            }

    def _masked(
        self, split: str, attribute: str, scenes: int, rng: np.random.Generator
    ) -> MaskedText:
        objects = self.data.splits[split].objects[:scenes]
        hidden = np.zeros(objects.shape, np.bool_)
        drawn = rng.random(objects.shape[:2]) < _MASK_PROBABILITY
        hidden[:, :, ATTRIBUTES.index(attribute)] = drawn & (objects[:, :, SHAPE] != SPHERE)
        return self.text.hide(objects, hidden)

    def predict(self, split: Scenes, text: MaskedText) -> NDArray[np.int64]:
        """The likeliest word of the whole vocabulary at each chosen position."""
        return self._at_chosen(
            lambda batch: self.model._logits(batch).argmax(-1), split, text
        ).numpy()

    def vectors(self, attribute: str) -> tuple[NDArray[np.float32], NDArray[np.int16]]:
        """Each object's vector with `attribute` masked on all objects, and its attributes."""
        vectors, factors = [], []
        for split in (self.data.splits["id"], self.data.splits["ood"]):
            objects = split.objects[: _GEOMETRY_SCENES // 2]
            hidden = np.zeros(objects.shape, np.bool_)
            hidden[:, :, ATTRIBUTES.index(attribute)] = True
            text = self.text.hide(objects, hidden)
            vectors.append(self._at_chosen(self.model._vectors, split, text).float().numpy())
            factors.append(objects[objects[:, :, SHAPE] != ABSENT])
        return np.concatenate(vectors), np.concatenate(factors)

    def geometry(
        self, model: ImportanceModel, rng: np.random.Generator, *, with_control: bool = True
    ) -> Metrics:
        controls = ("", SHUFFLED) if with_control else ("",)
        if not self._has_vectors:
            names = (name + control for name in GEOMETRY_METRICS for control in controls)
            return dict.fromkeys(names, Missing(f"{type(self.model).__name__} has no `represent`"))
        metrics: dict[str, float | Missing] = {}
        for attribute in GEOMETRY_ATTRIBUTES:
            vectors, factors = self.vectors(attribute)
            for control in controls:
                labels = rng.permutation(factors) if control else factors
                seed = int(rng.integers(2**31))
                metrics[f"geometry/p_score_{attribute}{control}"] = or_missing(
                    p_score,
                    vectors,
                    labels,
                    ATTRIBUTES.index(attribute),
                    quadruples=3500 * _P_SCORE_REPEATS,
                    seed=seed,
                )
                some = rng.permutation(len(vectors))[:_DCI_SAMPLES]
                scores: dict[str, float | Missing]
                try:
                    scores = dci(vectors[some], labels[some], model=model, seed=seed)._asdict()
                except UndefinedMetricError as error:
                    scores = dict.fromkeys(DCI._fields, Missing(str(error)))
                metrics |= {f"geometry/{n}_{attribute}{control}": v for n, v in scores.items()}
        return metrics

    def representations(self) -> list[Representation]:
        """Shape vectors of cubes and cylinders, in colours that `ood` gives to one of the two."""
        if not self._has_vectors:
            return []
        vectors, factors = self.vectors("shape")
        ood = self.data.splits["ood"].present_objects()
        held_out = {(c, s) for c, s in ood[:, [COLOR, SHAPE]].tolist() if s != SPHERE}
        pairs = []
        for color in sorted({color for color, _ in held_out}):
            members = {
                shape: vectors[(factors[:, COLOR] == color) & (factors[:, SHAPE] == shape)]
                for shape in (CUBE, CYLINDER)
            }
            if all(len(group) for group in members.values()):
                name = self.data.color_names[color]
                pairs += [
                    Representation(name, SHAPES[shape], (color, shape) in held_out, group.mean(0))
                    for shape, group in members.items()
                ]
        return pairs[: 2 * _PICTURED_COLORS]

    @property
    def _has_vectors(self) -> bool:
        return type(self.model).represent is not SceneModel.represent

    def _at_chosen(
        self, compute: Callable[[Batch], torch.Tensor], split: Scenes, text: MaskedText
    ) -> torch.Tensor:
        needed = np.flatnonzero(text.chosen.any(1))
        parts = []
        for start in range(0, len(needed), self.batch_size):
            scenes = needed[start : start + self.batch_size]
            parts.append(compute(make_batch(split, scenes, text[scenes], self.device)))
        return torch.cat(parts).cpu()


def mean_and_error(
    right: NDArray[np.bool_], scene: NDArray[np.int64]
) -> tuple[float, float | Missing]:
    """Accuracy, and its standard error with scenes as the units: their objects err together."""
    mean, scenes = float(right.mean()), len(np.unique(scene))
    if scenes < 2:
        return mean, Missing("only one scene was scored")
    residuals = np.bincount(scene, right - mean)
    return mean, math.sqrt(scenes / (scenes - 1) * (residuals**2).sum()) / len(right)
