"""The seq2seq task."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch

from gensweep.data.files import digest
from gensweep.data.seeding import stream, visits
from gensweep.data.sequences.dataset import SequenceData
from gensweep.data.sequences.files import read_pairs, write_pairs
from gensweep.data.sequences.grammar import Example
from gensweep.data.sequences.splits import generate
from gensweep.trainables import devices
from gensweep.trainables.seq2seq.config import Seq2SeqConfig
from gensweep.trainables.seq2seq.evaluation import Evaluator
from gensweep.trainables.seq2seq.models import ARCHITECTURES
from gensweep.trainables.seq2seq.models.base import SequenceModel
from gensweep.trainables.seq2seq.vocabulary import Corpus
from gensweep.trainables.task import Metrics, Missing
from gensweep.trainables.torch_task import TorchTask

_PASSES = 25
_ID_LINES = 4000
_CURVE_LINES = 256
_SAMPLE_LINES = 24
_SPLITS = {"id": "training lines", "ood": "`ood`", "test": "`test`"}


class Seq2SeqTask(TorchTask[Seq2SeqConfig]):
    """An LSTM with attention, or a rival, on SCAN-like commands (Kagitha 2020)."""

    config_class = Seq2SeqConfig
    version = "1"
    metrics: ClassVar[Mapping[str, str]] = {
        "train/loss": "cross-entropy summed over a line",
        **{f"{name}/accuracy": f"exact match on {about}" for name, about in _SPLITS.items()},
        **{
            f"{name}/syntax_accuracy": f"match on {about}, counting all primitive actions as one"
            for name, about in _SPLITS.items()
        },
        "ood/compound_same_accuracy": "exact match on commands like `jump left left`",
        "ood/compound_mixed_accuracy": "exact match on commands like `jump left right`",
        "geometry/surgery_accuracy": "exact match after instance substitution surgery",
        "geometry/p_score_modifier": "p-score of modifiers in the encoder's state",
        "geometry/p_score_modifier_shuffled": "the same with shuffled labels",
        "data/train_size": "training lines",
        "data/ood_size": "`ood` lines",
        "data/primitives": "words that training shows alone with one action, held out or not",
        "data/held_out_in_train": "commands of `ood` and `test` found in training; 0 is right",
        "data/unseen_words": "distinct words and actions of `ood` and `test` that training lacks",
        "data/lines_with_unseen_words": "lines of `ood` and `test` with such a word or action",
    }
    model: SequenceModel
    clip = 5.0

    def __init__(self, config: Seq2SeqConfig, seed: int) -> None:
        # These matrices are too small for bf16 to pay on a CPU.
        on_cpu = devices.default_device().type == "cpu"
        super().__init__(config, seed, "fp32" if on_cpu else config.precision)
        self.corpus = Corpus(_load(config, seed))
        passes = math.ceil(_PASSES * len(self.corpus.train) / config.batch_size)
        self.steps, self.geometry_every = config.steps or passes, config.geometry_every
        self.lr, self.schedule = config.lr, config.schedule
        self.model = ARCHITECTURES[config.architecture](config, self.corpus).to(self.device)
        self.optimizers = [torch.optim.Adam(self.model.parameter_groups(), self.lr, fused=True)]
        self.evaluator = Evaluator(self.model, self.corpus)

    def losses(self, rng: np.random.Generator) -> Iterator[torch.Tensor]:
        size = self.config.batch_size
        lines = visits(self.seed, len(self.corpus.train), self.step * size, size)
        for part in np.array_split(lines, min(len(lines), 2 ** devices.halvings())):
            with devices.autocast(self.device, self.dtype):
                loss = self.model.loss(self.corpus.train.take(part), rng)
            yield loss * (len(part) / len(lines))

    def evaluate(self, final: bool) -> Metrics:
        metrics: dict[str, float | Missing] = {}
        for split in _SPLITS if final else ("id", "ood"):
            limit = (_ID_LINES if split == "id" else None) if final else _CURVE_LINES
            with self.measuring(split):
                metrics |= self.evaluator.accuracy(split, self._lines(split, limit))
        if final:
            with self.measuring("compounds"):
                metrics |= self.evaluator.compounds()
        return metrics

    def geometry(self) -> Metrics:
        with self.measuring("geometry") as rng:
            surgery = self.evaluator.surgery(rng)
            return {"geometry/surgery_accuracy": surgery, **self.evaluator.parallelism(rng)}

    def audit(self) -> Metrics:
        return _audit(self.corpus.data)

    def samples(self) -> Mapping[str, bytes]:
        text = []
        with self.measuring("samples"):
            for split in _SPLITS:
                lines = self._lines(split, _SAMPLE_LINES)
                answers = self.evaluator.answers(lines) if lines else []
                for line, answer in zip(lines, answers, strict=True):
                    verdict = "right" if answer == line.actions else "WRONG"
                    text += [
                        f"[{split}, {verdict}] {' '.join(line.command)}",
                        f"    expected  {' '.join(line.actions)}",
                        f"    predicted {' '.join(answer)}",
                    ]
        return {"samples.txt": "\n".join(text).encode() + b"\n"}

    def _lines(self, split: str, limit: int | None) -> Sequence[Example]:
        lines = self.corpus.data.splits.get("train" if split == "id" else split, [])
        if split == "id":
            lines = list(dict.fromkeys(lines))
        if limit is None or len(lines) <= limit:
            return lines
        return [lines[i] for i in stream(self.seed, "scored lines").permutation(len(lines))[:limit]]

    @classmethod
    def check_data(cls, config: Seq2SeqConfig) -> str | None:
        return None if config.train_file is None else digest(_load(config, 0).splits)

    @classmethod
    def gpu_memory(cls, config: Seq2SeqConfig) -> int:
        weights = 100 * config.hidden_size**2 + 4 * config.hidden_size * (config.primitives or 1000)
        activations = max(config.batch_size, 512) * 60 * 30 * config.hidden_size
        return 18 * weights + 4 * activations

    @classmethod
    def write_data(cls, config: Seq2SeqConfig, seed: int, folder: Path) -> Metrics:
        data = _load(config, seed)
        for name, lines in data.splits.items():
            write_pairs(folder / f"{name}.txt", lines)
        return _audit(data)


def _load(config: Seq2SeqConfig, seed: int) -> SequenceData:
    if config.train_file is None:
        return generate(config.split, config.primitives, config.train_size, seed)
    files = {"train": config.train_file, "ood": config.ood_file, "test": config.test_file}
    return SequenceData({name: read_pairs(path) for name, path in files.items() if path})


def _audit(data: SequenceData) -> Metrics:
    return {f"data/{name}": float(value) for name, value in data.count_properties().items()}
