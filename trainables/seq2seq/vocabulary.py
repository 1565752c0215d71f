"""Words as numbers, and lines as padded arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gensweep.data.sequences.dataset import SequenceData
from gensweep.data.sequences.grammar import Example, Words

PAD, START, END, UNKNOWN = range(4)
_SPECIAL = ("<pad>", "<start>", "<end>", "<unknown>")

Tokens = NDArray[np.int64]  # [line, position]: words, END, then PAD
_MOST_REPEATS = 50  # of a line in an epoch


class Vocabulary:
    """The words of the training lines. Any other is UNKNOWN, which is never a right answer."""

    def __init__(self, lines: Iterable[Words]) -> None:
        words = sorted({word for line in lines for word in line}, key=lambda w: (len(w), w))
        self.numbers = {word: number for number, word in enumerate(words, len(_SPECIAL))}
        self.words = (*_SPECIAL, *words)

    def __len__(self) -> int:
        return len(self.words)

    def encode(self, lines: Sequence[Words]) -> Tokens:
        tokens = np.full((len(lines), 1 + max(map(len, lines))), PAD)
        for row, line in zip(tokens, lines, strict=True):
            row[: len(line) + 1] = [*(self.numbers.get(word, UNKNOWN) for word in line), END]
        return tokens

    def decode(self, row: Tokens) -> Words:
        """The words before the first END."""
        numbers = [*np.trim_zeros(row, "b").tolist(), END]  # PAD follows an output that was cut off
        return tuple(self.words[number] for number in numbers[: numbers.index(END)])


@dataclass(frozen=True)
class Pairs:
    """Commands and their actions as padded arrays of numbers."""

    source: Tokens
    target: Tokens

    def __len__(self) -> int:
        return len(self.source)

    def take(self, lines: NDArray[np.int64] | slice) -> "Pairs":
        return Pairs(trim(self.source[lines]), trim(self.target[lines]))


def trim(tokens: Tokens) -> Tokens:
    return tokens[:, : lengths(tokens).max()]


def lengths(tokens: Tokens) -> NDArray[np.int64]:
    """Counting END."""
    counts: NDArray[np.int64] = (tokens != PAD).sum(1)
    return counts


class Corpus:
    """A dataset with its two vocabularies."""

    def __init__(self, data: SequenceData) -> None:
        self.data = data
        self.commands = Vocabulary(line.command for line in data.splits["train"])
        self.actions = Vocabulary(line.actions for line in data.splits["train"])
        lines = [line for split in data.splits.values() for line in split]
        self.longest_source = 1 + max(len(line.command) for line in lines)
        self.longest_target = 1 + max(len(line.actions) for line in lines)

    def encode(self, lines: Sequence[Example]) -> Pairs:
        return Pairs(
            self.commands.encode([line.command for line in lines]),
            self.actions.encode([line.actions for line in lines]),
        )

    @cached_property
    def train(self) -> Pairs:
        return self.encode(self.data.splits["train"])

    @cached_property
    def lone_words(self) -> NDArray[np.int64]:
        """The numbers of the training lines that are one word, which no longer command has."""
        source = self.train.source
        is_single = lengths(source) == 2
        return np.flatnonzero(is_single & ~np.isin(source[:, 0], source[~is_single]))

    def with_lone_words_repeated(self, share: float) -> NDArray[np.int64]:
        """The numbers of an epoch's lines.

        Where lone words are rare, all one-word lines are repeated alike, so that the model does
        not learn the lone ones as special cases. Data that repeats them itself is left as it is.
        """
        source, target = self.train.source, self.train.target
        if not 0 < len(self.lone_words) < share / 2 * len(source):
            return np.arange(len(source))
        is_single = lengths(source) == 2
        _, first = np.unique(np.hstack([source, target])[is_single], axis=0, return_index=True)
        singles, rest = np.flatnonzero(is_single)[first], np.flatnonzero(~is_single)
        repeats = round(len(rest) * share / (1 - share) / len(singles))
        return np.concatenate([rest, np.tile(singles, np.clip(repeats, 1, _MOST_REPEATS))])

    @cached_property
    def primitives(self) -> NDArray[np.int64]:
        """[primitive, (its word, its action)]"""
        pairs = self.data.lexicon.items()
        numbers = [(self.commands.numbers[w], self.actions.numbers[a]) for w, a in pairs]
        return np.array(numbers, np.int64).reshape(-1, 2)
