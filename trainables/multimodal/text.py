"""Scenes as token sequences, and the masking that training and evaluation apply."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gensweep.data.scenes.attributes import ABSENT, ATTRIBUTES, SHAPE

PAD, MASK, CLS, SEP = range(4)
_SPECIAL = ("[PAD]", "[MASK]", "[CLS]", "[SEP]")
_MASKED, _REPLACED = 0.8, 0.1  # of the chosen tokens; the rest are kept

Tokens = NDArray[np.int64]


@dataclass(frozen=True)
class MaskedText:
    """Descriptions of scenes with some words hidden, and what those were."""

    tokens: Tokens  # [scene, position], after masking
    chosen: NDArray[np.bool_]  # [scene, position]: where the model must predict
    answers: Tokens  # [scene, position], before masking

    def __getitem__(self, scenes: slice | NDArray[np.int64]) -> "MaskedText":
        return MaskedText(self.tokens[scenes], self.chosen[scenes], self.answers[scenes])


class SceneText:
    """`small #00ff80 rubber cube` for each object, after [CLS] or [SEP] if there are separators."""

    def __init__(
        self, value_names: tuple[tuple[str, ...], ...], max_objects: int, separators: bool
    ) -> None:
        # Colours come last, so that all other words keep their numbers as the palette grows.
        order = sorted(range(len(ATTRIBUTES)), key=lambda index: ATTRIBUTES[index] == "color")
        self.words = list(_SPECIAL)
        self._offsets = np.zeros(len(ATTRIBUTES), np.int64)
        for attribute in order:
            self._offsets[attribute] = len(self.words)
            self.words += value_names[attribute]
        self._separators = separators
        self.object_length = len(ATTRIBUTES) + separators
        self.length = max_objects * self.object_length

    def hide(self, objects: NDArray[np.int16], hidden: NDArray[np.bool_]) -> MaskedText:
        """The text of `objects` [scene, object, attribute], with [MASK] wherever `hidden`."""
        present = objects[:, :, SHAPE, None] != ABSENT
        answers = np.where(present, objects + self._offsets, PAD)
        chosen = hidden & present
        if self._separators:
            separator = np.where(present, SEP, PAD)
            separator[:, 0] = CLS
            answers = np.concatenate([separator, answers], axis=2)
            chosen = np.pad(chosen, ((0, 0), (0, 0), (1, 0)))
        answers, chosen = answers.reshape(len(objects), -1), chosen.reshape(len(objects), -1)
        return MaskedText(np.where(chosen, MASK, answers), chosen, answers)

    def for_training(
        self, objects: NDArray[np.int16], probability: float, rng: np.random.Generator
    ) -> MaskedText:
        """Objects in a new order, with BERT's masking. At least one token is always chosen."""
        absent = objects[:, :, SHAPE] == ABSENT
        order = np.argsort(rng.random(absent.shape) + absent, axis=1)
        hidden = rng.random(objects.shape) < probability
        if not hidden[~absent].any():
            hidden[0, 0, rng.integers(len(ATTRIBUTES))] = True
        text = self.hide(np.take_along_axis(objects, order[:, :, None], axis=1), hidden)
        fate, draws = rng.random((2, *text.tokens.shape))
        random_words = len(_SPECIAL) + (draws * (len(self.words) - len(_SPECIAL))).astype(np.int64)
        unmasked = np.where(fate < _MASKED + _REPLACED, random_words, text.answers)
        tokens = np.where(text.chosen & (fate >= _MASKED), unmasked, text.tokens)
        return MaskedText(tokens, text.chosen, text.answers)
