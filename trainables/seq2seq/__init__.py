"""The seq2seq study of Kagitha 2020, and what a model or a transform of your own needs for it."""

from typing import TYPE_CHECKING

from gensweep.data.exports import on_first_use
from gensweep.data.sequences.grammar import Example
from gensweep.trainables.seq2seq.transform import LineTransform
from gensweep.trainables.seq2seq.vocabulary import PAD

if TYPE_CHECKING:
    from gensweep.trainables.seq2seq.models.base import SequenceModel

__all__ = ["PAD", "Example", "LineTransform", "SequenceModel"]
__getattr__ = on_first_use(__name__, {"SequenceModel": "trainables.seq2seq.models.base"})
