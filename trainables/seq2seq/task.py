"""The seq2seq task."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gensweep.data.seeding import stream, visits
from gensweep.data.sequences.dataset import SequenceData
from gensweep.data.sequences.files import write_pairs
from gensweep.data.sequences.grammar import Example
from gensweep.trainables.seq2seq.config import Seq2SeqConfig
from gensweep.trainables.seq2seq.evaluation import Evaluator
from gensweep.trainables.seq2seq.models import ARCHITECTURES
from gensweep.trainables.seq2seq.models.base import SequenceModel
from gensweep.trainables.seq2seq.outline import SPLITS, Seq2SeqOutline, load_lines
from gensweep.trainables.seq2seq.vocabulary import Corpus
from gensweep.trainables.task import Metrics, Missing
from gensweep.trainables.training import allowance, devices
from gensweep.trainables.training.representations import as_sample
from gensweep.trainables.training.study_task import StudyTask

_PASSES = 25
_ID_LINES = 4000
_CURVE_LINES = 256
_SAMPLE_LINES = 24


class Seq2SeqTask(StudyTask[Seq2SeqConfig], Seq2SeqOutline):
    """Trains and measures a sequence model; `Seq2SeqOutline` says what it reports."""

    model: SequenceModel
    clip = 5.0

    def __init__(self, config: Seq2SeqConfig, seed: int) -> None:
        # These matrices are too small for bf16 to pay on a CPU.
        on_cpu = devices.default_device().type == "cpu"
        super().__init__(config, seed, "fp32" if on_cpu else config.precision)
        self.corpus = Corpus(load_lines(config, seed))
        self._epoch = self.corpus.with_lone_words_repeated(config.lone_word_share)
        passes = math.ceil(_PASSES * len(self._epoch) / config.batch_size)
        self.steps = config.steps or max(passes, config.min_steps)
        self.geometry_every = config.geometry_every
        self.lr, self.schedule = config.lr, config.schedule
        architecture = config.own_part("architecture") or ARCHITECTURES[config.architecture]
        self._adopt(architecture(config, self.corpus))
        self.optimizers = [torch.optim.Adam(self.model.parameter_groups(), config.lr, fused=True)]
        self.evaluator = Evaluator(self.model, self.corpus)
        self._parts = min(config.batch_size, 2 ** allowance.halvings())
        self.micro_batch = math.ceil(config.batch_size / self._parts)

    def losses(self, rng: np.random.Generator) -> Iterator[torch.Tensor]:
        size = self.config.batch_size
        lines = self._epoch[visits(self.seed, len(self._epoch), self.step * size, size)]
        for part in np.array_split(lines, self._parts):
            with self.autocast():
                loss = self.model.loss(self.corpus.train.take(part), rng)
            yield loss * (len(part) / len(lines))

    def evaluate(self, final: bool) -> Metrics:
        metrics: dict[str, float | Missing] = {}
        for split in SPLITS if final else ("id", "ood"):
            limit = (_ID_LINES if split == "id" else None) if final else _CURVE_LINES
            cases = self.corpus.data.cases.get(split, ()) if final else ()
            with self.measuring(split):
                metrics |= self.evaluator.accuracy(split, self._lines(split, limit), cases)
        if final:
            with self.measuring("compounds"):
                metrics |= self.evaluator.compounds()
            metrics |= {
                "id/lone_word_accuracy": self._lone_word_accuracy(),
                "train/steps": self.step,
            }
        return metrics

    def _lone_word_accuracy(self) -> float | Missing:
        train = self.corpus.data.splits["train"]
        if not (lines := list(dict.fromkeys(train[line] for line in self.corpus.lone_words))):
            return Missing("training shows no word only alone")
        with self.measuring("lone words"):
            return self.evaluator.accuracy("id", lines[:_ID_LINES])["id/accuracy"]

    def _fit_accuracies(self) -> Iterator[float | Missing]:
        yield self._lone_word_accuracy()
        with self.measuring("id"):
            found = self.evaluator.accuracy("id", self._lines("id", _ID_LINES))
        yield found["id/accuracy"]

    def _geometry(self, *, shuffled: bool) -> Metrics:
        with self.measuring("geometry") as rng:
            surgery = self.evaluator.surgery(rng)
            scores = self.evaluator.parallelism(rng, with_control=shuffled)
            return {"geometry/surgery_accuracy": surgery, **scores}

    def audit(self) -> Metrics:
        return _audit(self.corpus.data)

    def samples(self) -> Mapping[str, bytes]:
        text = []
        with self.measuring("samples"):
            for split in SPLITS:
                lines = self._lines(split, _SAMPLE_LINES)
                answers = self.evaluator.answers(lines) if lines else []
                for line, answer in zip(lines, answers, strict=True):
                    mark = "right" if answer == line.actions else "WRONG"
                    text += [
                        f"[{split}, {mark}] {' '.join(line.command)}",
                        f"    expected  {' '.join(line.actions)}",
                        f"    predicted {' '.join(answer)}",
                    ]
            vectors = as_sample(self.evaluator.representations())
        return {"samples.txt": "\n".join(text).encode() + b"\n", **vectors}

    def predictions(self) -> list[dict[str, Any]]:
        rows = []
        for split in SPLITS:
            if lines := self._lines(split, _ID_LINES if split == "id" else None):
                with self.measuring(split):
                    found = self.evaluator.predictions(lines, self.corpus.data.cases.get(split, ()))
                    rows += [{"split": split, **row} for row in found]
        return rows

    def _lines(self, split: str, limit: int | None) -> Sequence[Example]:
        lines = self.corpus.data.splits.get("train" if split == "id" else split, [])
        if split == "id":
            lines = list(dict.fromkeys(lines))
        if limit is None or len(lines) <= limit:
            return lines
        return [lines[i] for i in stream(self.seed, "scored lines").permutation(len(lines))[:limit]]

    @classmethod
    def write_data(cls, config: Seq2SeqConfig, seed: int, folder: Path) -> Metrics:
        data = load_lines(config, seed)
        for name, lines in data.splits.items():
            write_pairs(folder / f"{name}.txt", lines)
        return _audit(data)


def _audit(data: SequenceData) -> Metrics:
    return {f"data/{name}": float(value) for name, value in data.count_properties().items()}
