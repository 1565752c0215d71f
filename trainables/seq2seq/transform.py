"""A user's own property of the training lines."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gensweep.data.errors import InputError, brief
from gensweep.data.seeding import stream
from gensweep.data.sequences.dataset import SequenceData
from gensweep.data.sequences.grammar import Example
from gensweep.trainables.parts import Plugin


class LineTransform(Plugin, ABC):
    """Changes the training lines before anything else sees them. `ood` and `test` stay as they are.

    The vocabulary, `id` accuracy, the audit and the geometry all follow the changed lines.
    """

    def __init__(self, config: Any) -> None:
        self.config = config

    @abstractmethod
    def apply(
        self, lines: list[Example], primitives: Sequence[str], rng: np.random.Generator
    ) -> Iterable[Example]:
        """The lines to train on: fewer, more, repeated or new ones. Draw only from `rng`.

        `primitives` are the verbs that training shows under modifiers. For your own files, they
        are the words that stand alone in a line and mean one action.
        """


def transformed(data: SequenceData, transform: LineTransform, seed: int) -> SequenceData:
    name, primitives = type(transform).__name__, data.familiar or tuple(data.lexicon)
    given = transform.apply(list(data.splits["train"]), primitives, stream(seed, "transform"))
    lines = [_checked(name, line) for line in (() if given is None else given)]
    if not lines:
        raise InputError(f"transform: {name}.apply returned no lines. Return those to train on.")
    in_phrases = {word for line in lines if len(line.command) > 1 for word in line.command}
    familiar = tuple(verb for verb in data.familiar if verb in in_phrases)
    return replace(data, splits={**data.splits, "train": lines}, familiar=familiar)


def _checked(name: str, line: Any) -> Example:
    is_pair = isinstance(line, tuple | list) and len(line) == 2
    if not is_pair or not all(map(_is_words, line)):
        raise InputError(
            f"transform: {name}.apply gave {brief(line)}. Give Example(command, actions), each a "
            "tuple of words."
        )
    return Example(*(tuple(map(str, words)) for words in line))


def _is_words(words: Any) -> bool:
    return isinstance(words, tuple | list) and {isinstance(word, str) for word in words} == {True}
