"""What a sweep must know of the seq2seq task, without the seconds it takes to import torch."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from gensweep.data.files import digest
from gensweep.data.sequences.dataset import SequenceData
from gensweep.data.sequences.files import read_labelled
from gensweep.data.sequences.splits import generate
from gensweep.trainables.seq2seq.config import FIT_ACCURACY, Seq2SeqConfig
from gensweep.trainables.seq2seq.transform import transformed
from gensweep.trainables.task import Task

SPLITS = {"id": "training commands", "ood": "held-out commands", "test": "test commands"}


class Seq2SeqOutline(Task[Seq2SeqConfig]):
    """An LSTM with attention, or a rival, on SCAN-like commands (Kagitha 2020)."""

    config_class = Seq2SeqConfig
    version = "1"
    # The few lines that teach the held-out words hardly move the accuracy over all lines.
    fit = f"id/accuracy >= {FIT_ACCURACY} and id/lone_word_accuracy >= {FIT_ACCURACY}"
    _fit_advice = "Use the preset `benchmark` for files and full SCAN, and else `converged`."
    metrics: ClassVar[Mapping[str, str]] = {
        "train/loss": "training loss: cross-entropy summed over a line",
        "train/steps": "updates, over all rounds",
        **{f"{name}/accuracy": f"exact match on {about}" for name, about in SPLITS.items()},
        **{
            f"{name}/syntax_accuracy": f"syntax match on {about}: primitive actions count as one"
            for name, about in SPLITS.items()
        },
        "id/lone_word_accuracy": "exact match on lone words: those that training shows only alone",
        "ood/compound_same_accuracy": "exact match on repeated directions: `jump left left`",
        "ood/compound_mixed_accuracy": "exact match on mixed directions: `jump left right`",
        "geometry/surgery_accuracy": "surgery accuracy: exact match after instance substitution",
        "geometry/surgery_accuracy_untrained": "surgery accuracy before any training",
        "geometry/p_score_modifier": "p-score of modifiers: how parallel their vectors are",
        "geometry/p_score_modifier_shuffled": "p-score of modifiers with shuffled labels",
        "geometry/p_score_modifier_untrained": "p-score of modifiers before any training",
        "data/train_size": "training lines",
        "data/ood_size": "`ood` lines",
        "data/primitives": "words that training shows alone with one action, held out or not",
        "data/held_out_in_train": "commands of `ood` and `test` found in training; 0 is right",
        "data/unseen_words": "distinct words and actions of `ood` and `test` that training lacks",
        "data/lines_with_unseen_words": "lines of `ood` and `test` with such a word or action",
    }

    @classmethod
    def check_data(cls, config: Seq2SeqConfig) -> str | None:
        if config.train_file is None:
            return None
        data = _untransformed(config, 0)
        # Other configs may name other columns of the same files, so then all of each file counts.
        if config.columns or config.case_column is not None:
            return None
        return digest(data.splits) + (f"+{digest(data.cases)}" if data.cases else "")

    @classmethod
    def data_metrics(cls, config: Seq2SeqConfig) -> Mapping[str, str]:
        cases = _untransformed(config, 0).cases if config.train_file else {}
        return {
            case_metric(split, case): f"exact match on the `{split}` lines of the case {case}"
            for split, labels in cases.items()
            for case in filter(None, dict.fromkeys(labels))
        }

    @classmethod
    def describe_data(cls, config: Seq2SeqConfig) -> Sequence[str]:
        if config.train_file is None:
            return ()
        data = _untransformed(config, 0)
        return [
            f"{name}: {len(lines):,} pairs, the first {' '.join(lines[0].command)[:200]!r} -> "
            f"{' '.join(lines[0].actions)[:200]!r}"
            + (f", of the case {data.cases[name][0]!r}" if name in data.cases else "")
            for name, lines in data.splits.items()
        ]

    @classmethod
    def gpu_memory(cls, config: Seq2SeqConfig) -> int:
        weights = 100 * config.hidden_size**2 + 4 * config.hidden_size * (config.primitives or 1000)
        activations = max(config.batch_size, 512) * 60 * 30 * config.hidden_size
        return 18 * weights + 4 * activations


def case_metric(split: str, case: str) -> str:
    return f"{split}/{case}/accuracy"


def load_lines(config: Seq2SeqConfig, seed: int) -> SequenceData:
    data, transform = _untransformed(config, seed), config.own_part("transform")
    return transformed(data, transform(config), seed) if transform else data


def _untransformed(config: Seq2SeqConfig, seed: int) -> SequenceData:
    if config.train_file is None:
        return generate(config.split, config.primitives, config.train_size, seed)
    splits = {"train": read_labelled(config.train_file, config.columns).pairs}
    cases: dict[str, list[str]] = {}
    for name, files in (("ood", config.ood_file), ("test", config.test_file)):
        if files:
            splits[name], labels = read_labelled(files, config.columns, config.case_column)
            cases |= {name: labels} if labels else {}
    return SequenceData(splits, cases=cases)
