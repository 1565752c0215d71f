"""The architectures, each in its own file behind `SequenceModel`."""

from collections.abc import Mapping

from gensweep.trainables.seq2seq.models.base import SequenceModel
from gensweep.trainables.seq2seq.models.lstm_attention import LstmAttention
from gensweep.trainables.seq2seq.models.lstm_content import LstmContent
from gensweep.trainables.seq2seq.models.meta_seq2seq import MetaSeq2Seq
from gensweep.trainables.seq2seq.models.syntactic_attention import SyntacticAttention
from gensweep.trainables.seq2seq.models.transformer import Transformer

ARCHITECTURES: Mapping[str, type[SequenceModel]] = {
    "lstm_attention": LstmAttention,
    "lstm_content": LstmContent,
    "syntactic_attention": SyntacticAttention,
    "meta_seq2seq": MetaSeq2Seq,
    "transformer": Transformer,
}
