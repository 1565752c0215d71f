"""The multimodal task."""

from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from gensweep.data.scenes import clevr
from gensweep.data.scenes.attributes import ATTRIBUTES, SHAPE
from gensweep.data.scenes.contact_sheet import contact_sheet
from gensweep.data.scenes.dataset import draw_turns
from gensweep.data.seeding import visits
from gensweep.trainables.multimodal import evaluation, memory
from gensweep.trainables.multimodal.base import SceneModel
from gensweep.trainables.multimodal.batches import make_batch
from gensweep.trainables.multimodal.config import MultimodalConfig
from gensweep.trainables.multimodal.model import SceneTransformer
from gensweep.trainables.multimodal.outline import SPLITS, MultimodalOutline
from gensweep.trainables.multimodal.scenes import audit_scenes, load_scenes
from gensweep.trainables.multimodal.text import PAD, SceneText
from gensweep.trainables.task import Metrics, Missing
from gensweep.trainables.training import allowance
from gensweep.trainables.training.optimizers import Muon
from gensweep.trainables.training.representations import as_sample
from gensweep.trainables.training.study_task import StudyTask

_CURVE_SCENES = 1500
_SAMPLE_SCENES = 6


class MultimodalTask(StudyTask[MultimodalConfig], MultimodalOutline):
    """Trains and measures a SceneModel; `MultimodalOutline` says what it reports."""

    model: SceneModel

    def __init__(self, config: MultimodalConfig, seed: int) -> None:
        super().__init__(config, seed, config.precision)
        self.steps, self.geometry_every = config.steps, config.geometry_every
        self.lr, self.schedule = config.lr, config.schedule
        self.data = load_scenes(config, seed)
        slots = self.data.splits["train"].objects.shape[1]
        self.text = SceneText(self.data.value_names, slots, config.text_layout == "sentence")
        architecture = config.own_part("architecture") or SceneTransformer
        self._adopt(architecture(config, self.text))
        self.optimizers = self._make_optimizers()
        room = allowance.card_bytes() if self.device.type == "cuda" else None
        self.micro_batch = max(1, memory.scenes_that_fit(config, room) >> allowance.halvings())
        self.evaluator = evaluation.Evaluator(
            self.model, self.text, self.data, self.device, self.micro_batch
        )

    def _make_optimizers(self) -> list[torch.optim.Optimizer]:
        if self.config.optimizer == "adam":
            return [torch.optim.Adam(self.model.parameters(), self.config.lr, fused=True)]
        matrices = self.model._hidden_matrices()
        others = [w for w in self.model.parameters() if not any(w is m for m in matrices)]
        dtype = torch.bfloat16 if self.dtype == torch.bfloat16 else torch.float32
        adam = torch.optim.Adam(others, self.config.lr, (0.9, 0.95), fused=True)
        return [Muon(matrices, self.config.lr, dtype), adam] if matrices else [adam]

    def losses(self, rng: np.random.Generator) -> Iterator[torch.Tensor]:
        split, config = self.data.splits["train"], self.config
        scenes = visits(self.seed, len(split), self.step * config.batch_size, config.batch_size)
        turns = draw_turns(rng, config.jitter, len(scenes))
        text = self.text.for_training(split.objects[scenes], config.mask_probability, rng)
        # A micro-batch is padded to its longest text, so let its texts be alike.
        by_length = np.argsort((text.answers != PAD).sum(1), kind="stable")
        for start in range(0, len(scenes), self.micro_batch):
            part = by_length[start : start + self.micro_batch]
            batch = make_batch(split, scenes[part], text[part], self.device, turns[part])
            with self.autocast():
                logits = self.model._logits(batch)
            loss = functional.cross_entropy(logits.float(), batch.answers, reduction="sum")
            yield loss / int(text.chosen.sum())

    def evaluate(self, final: bool) -> Metrics:
        metrics: dict[str, float | Missing] = {}
        scenes = self.config.eval_size if final else _CURVE_SCENES
        for split in SPLITS if final else ("id", "ood"):
            for attribute in ATTRIBUTES if final else ("shape", "color"):
                with self.measuring(f"{split} {attribute} masks") as rng:
                    metrics |= self.evaluator.accuracy(split, attribute, scenes, rng)
        return {**metrics, "train/steps": self.step} if final else metrics

    def _fit_accuracies(self) -> Iterator[float | Missing]:
        with self.measuring("id shape masks") as rng:
            found = self.evaluator.accuracy("id", "shape", self.config.eval_size, rng)
        yield found["id/accuracy"]

    def _geometry(self, *, shuffled: bool) -> Metrics:
        with self.measuring("geometry") as rng:
            return self.evaluator.geometry(self.config.dci_model, rng, with_control=shuffled)

    def audit(self) -> Metrics:
        return audit_scenes(self.data)

    def samples(self) -> Mapping[str, bytes]:
        """The first scenes of each split with every shape masked, and what the model answers."""
        predictions = {}
        with self.measuring("samples"):
            for name, split in self.data.splits.items():
                objects = split.objects[:_SAMPLE_SCENES]
                hidden = np.zeros(objects.shape, np.bool_)
                hidden[:, :, SHAPE] = True
                words = self.evaluator.predict(split, self.text.hide(objects, hidden))
                predictions[name] = [self.text.words[word] for word in words]
            vectors = as_sample(self.evaluator.representations())
        return {"samples.png": contact_sheet(self.data, _SAMPLE_SCENES, predictions), **vectors}

    def predictions(self) -> list[dict[str, Any]]:
        rows = []
        for split, attribute in product(self.data.splits, ATTRIBUTES):
            with self.measuring(f"{split} {attribute} masks") as rng:
                found = self.evaluator.predictions(split, attribute, self.config.eval_size, rng)
                rows += [{"split": split, "attribute": attribute, **row} for row in found]
        return rows

    @classmethod
    def write_data(cls, config: MultimodalConfig, seed: int, folder: Path) -> Metrics:
        data = load_scenes(config, seed)
        clevr.write(data, folder)
        (folder / "contact_sheet.png").write_bytes(contact_sheet(data, _SAMPLE_SCENES))
        return audit_scenes(data)
