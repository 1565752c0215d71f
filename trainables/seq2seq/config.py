"""Parameters and presets of the seq2seq task."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from gensweep.data.sequences.columns import Column
from gensweep.data.sequences.files import PairFiles, with_partner
from gensweep.data.sequences.splits import DEFAULT_TRAIN_SIZE, PHRASE_SPLITS, Split
from gensweep.trainables.config import Precision, Schedule
from gensweep.trainables.parts import StudyConfig, built_in_or_own

ARCHITECTURE_NAMES = (
    "lstm_attention",
    "lstm_content",
    "syntactic_attention",
    "meta_seq2seq",
    "transformer",
)
Files = Annotated[PairFiles | None, AfterValidator(with_partner)]
TRANSFORMER_HEADS = 4
FIT_ACCURACY = 0.98
_PAPER_PRIMITIVES = 300
_FOR_FILES = ("ood_file", "test_file", "input_column", "output_column", "case_column")
_ONLY_FOR = {
    "teacher_forcing": ("lstm_attention",),
    "word_lr_scale": ("lstm_attention",),
    "meaning_lr_scale": ("syntactic_attention",),
    "layers": ("lstm_content", "transformer"),
    "fixed_action_vectors": ("lstm_content",),
    "positions": ("transformer",),
    "scaled_embeddings": ("transformer",),
}

# Where a rival's recipe departs from the LSTM's, by preset.
_SMALL_RIVALS: Mapping[str, Mapping[str, Any]] = {
    "syntactic_attention": {
        "hidden_size": 128,
        "dropout": 0.5,
        "batch_size": 16,
        "lr": 1e-3,
        "steps": 2000,
    },
    "meta_seq2seq": {"hidden_size": 64, "batch_size": 20, "lr": 4e-3, "steps": 1500},
    "transformer": {"hidden_size": 64, "steps": 1500},
}
_RIVALS: Mapping[str, Mapping[str, Mapping[str, Any]]] = {
    "small": _SMALL_RIVALS,
    "converged": {
        **_SMALL_RIVALS,
        "syntactic_attention": {**_SMALL_RIVALS["syntactic_attention"], "meaning_lr_scale": 50.0},
    },
    "benchmark": {
        "transformer": {
            "layers": 2,
            "positions": "relative",
            "scaled_embeddings": True,
            "dropout": 0.1,
            "lr": 2e-3,
        },
    },
    "paper": {
        "syntactic_attention": {"hidden_size": 200, "dropout": 0.5},
        "meta_seq2seq": {
            "hidden_size": 200,
            "dropout": 0.5,
            "batch_size": 20,
            "steps": 10_000,
            "schedule": "step",
        },
        "transformer": {"hidden_size": 128, "lr": 3e-4},
    },
}


class Seq2SeqConfig(StudyConfig):
    """The data, the model and the training of a seq2seq run."""

    primitives: int | None = Field(None, ge=1, le=10_000, title="primitives")
    """Primitives that training shows under modifiers. Unset: 300 for `modifiers` and
    `multipliers`, else official SCAN."""
    split: Split = "modifiers"
    """What is held out."""
    train_size: int | None = Field(None, ge=10, le=1_000_000, title="training lines")
    """The most training lines, for the five SCAN splits. Unset: all, or 20,000 with more than 3
    primitives."""
    train_file: Files = None
    """A file of training pairs, or `[commands, actions]`, in place of generated data."""
    ood_file: Files = None
    """The pairs that `ood/accuracy` is measured on."""
    test_file: Files = None
    """The pairs that `test/accuracy` is measured on."""
    input_column: int | str | None = None
    """The files' column of commands: a name in their header, or a number from 1. Unset: the one
    that plainly is."""
    output_column: int | str | None = None
    """Likewise, their column of actions."""
    case_column: int | str | None = None
    """Likewise, the column of case labels in `ood_file` and `test_file`."""
    transform: Annotated[str | None, AfterValidator(built_in_or_own())] = None
    """Your own change to the training lines, as `file.py:Class`."""

    architecture: Annotated[str, AfterValidator(built_in_or_own(*ARCHITECTURE_NAMES))] = (
        "lstm_attention"
    )
    """`lstm_attention`, one of its rivals, or your own model as `file.py:Class`."""
    hidden_size: int = Field(144, ge=2, le=4096, title="width")
    """Width of the model."""
    layers: int = Field(2, ge=1, le=24)
    """Layers in the encoder, and in the decoder, of `lstm_content` and `transformer`."""
    positions: Literal["learned", "relative"] = "learned"
    """How `transformer` tells where a word is: by its place, or by its distance from another."""
    scaled_embeddings: bool = False
    """Start the `transformer`'s embeddings at a length of 1, not the root of its width."""
    fixed_action_vectors: bool = False
    """Keep the vectors with which `lstm_content` reads and writes actions at their random start.
    That helps it to use an action that training shows only alone in longer lines too."""
    dropout: float = Field(0.1, ge=0, le=0.9)
    """Dropout on embeddings; in the rivals, also between layers."""

    steps: int | None = Field(1200, ge=1, le=100_000_000)
    """Updates. Unset: 25 passes over the training lines."""
    min_steps: int = Field(1, ge=1, le=100_000_000)
    """The fewest updates, if `steps` is unset."""
    rounds: int = Field(1, ge=1, le=1000)
    """The most rounds of `steps` updates. Each further one runs through the schedule again, and is
    taken only while `id/accuracy` or `id/lone_word_accuracy` is below `fit_accuracy`."""
    fit_accuracy: float = Field(FIT_ACCURACY, gt=0, le=1)
    """The accuracy at which no further round is taken."""
    batch_size: int = Field(32, ge=1, le=65_536)
    """Lines in an update; for `meta_seq2seq`, queries in an episode."""
    lone_word_share: float = Field(0.0, ge=0, le=0.5)
    """If words that training shows only alone are under half this share of its lines, all
    one-word lines are repeated alike, up to 50 times a pass, until they are this share."""
    lr: float = Field(2e-3, gt=0, title="learning rate")
    """Adam's peak learning rate."""
    word_lr_scale: float = Field(40.0, gt=0)
    """The multiple of `lr` for the input words of `lstm_attention`. A batch holds few of the
    primitives, so at 1 their embeddings lag."""
    meaning_lr_scale: float = Field(1.0, gt=0)
    """Likewise for the meanings of `syntactic_attention`, which at 1 lag so far behind its
    attention that it learns to look elsewhere."""
    schedule: Schedule = "constant"
    """`linear` warms up and falls to zero; `step` drops to a tenth half-way."""
    teacher_forcing: float = Field(0.5, ge=0, le=1)
    """Share of lines on which `lstm_attention` is fed the right actions, not its own."""
    precision: Precision = "auto"
    """`auto` is bf16 or scaled fp16 on a GPU. A CPU always uses fp32."""

    geometry_every: int | None = Field(None, ge=1)
    """Also measure geometry every so many steps. Unset: at the end only."""

    part_interfaces: ClassVar[Mapping[str, str]] = {
        "architecture": "gensweep.trainables.seq2seq:SequenceModel",
        "transform": "gensweep.trainables.seq2seq:LineTransform",
    }
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "tiny": {"hidden_size": 16, "steps": 20, "batch_size": 8},
        "small": {},
        "converged": {"rounds": 10},
        "benchmark": {
            "architecture": "lstm_content",
            "hidden_size": 64,
            "layers": 1,
            "fixed_action_vectors": True,
            "dropout": 0.25,
            "steps": None,
            "min_steps": 2000,
            "rounds": 4,
            "batch_size": 64,
            "lone_word_share": 0.1,
            "lr": 5.3e-3,
            "schedule": "linear",
        },
        "paper": {
            "hidden_size": 100,
            "steps": None,
            "batch_size": 1,
            "lr": 1e-3,
            "word_lr_scale": 1.0,
        },
    }

    @classmethod
    def preset_values(cls, preset: str, given: Mapping[str, Any]) -> dict[str, Any]:
        rival = _RIVALS.get(preset, {}).get(str(given.get("architecture")), {})
        return {**cls.presets[preset], **rival}

    @classmethod
    def unused(cls, values: Mapping[str, Any]) -> Mapping[str, str]:
        unused = dict(super().unused(values))
        if values.get("train_file") is not None:
            unused |= dict.fromkeys(("primitives", "split", "train_size"), "with train_file")
        else:
            unused |= dict.fromkeys(_FOR_FILES, "without train_file")
            if (split := values.get("split", "modifiers")) in PHRASE_SPLITS:
                unused["train_size"] = f"with split={split}, which trains on every line"
        if values.get("steps", 1) is not None:
            unused["min_steps"] = "while steps is set"
        architecture = values.get("architecture", "lstm_attention")
        for name, takers in _ONLY_FOR.items():
            if architecture not in takers:
                unused[name] = f"with architecture={architecture}"
        return unused

    @property
    def columns(self) -> tuple[Column, Column] | None:
        if self.input_column is None or self.output_column is None:
            return None
        return self.input_column, self.output_column

    @model_validator(mode="before")
    @classmethod
    def _default_primitives(cls, values: Any) -> Any:
        if not isinstance(values, dict) or values.get("primitives") is not None:
            return values
        generated = values.get("train_file") is None
        if generated and values.get("split", "modifiers") in PHRASE_SPLITS:
            return {**values, "primitives": _PAPER_PRIMITIVES}
        return values

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.input_column is None) != (self.output_column is None):
            raise ValueError("input_column and output_column go together. Give both, or neither.")
        if self.architecture == "transformer" and self.hidden_size % TRANSFORMER_HEADS:
            raise ValueError(
                f"hidden_size: {self.hidden_size} is no multiple of the transformer's "
                f"{TRANSFORMER_HEADS} heads. Use one that is."
            )
        lines = self.train_size or DEFAULT_TRAIN_SIZE
        if self.split not in PHRASE_SPLITS and lines < 2 * (self.primitives or 0):
            raise ValueError(
                f"train_size: {lines} lines cannot teach primitives={self.primitives}. "
                "Use at least twice as many lines as primitives."
            )
        return self
