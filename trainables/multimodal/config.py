"""Parameters and presets of the multimodal task."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from gensweep.data.scenes.attributes import MAX_OBJECTS
from gensweep.trainables.config import Precision, Schedule
from gensweep.trainables.parts import StudyConfig, built_in_or_own

FIT_ACCURACY = 0.9
_QUICK = {"layers": 2, "mask_probability": 0.5, "steps": 1200, "lr": 1e-2}
_GENERATOR_ONLY = (
    "colors",
    "exclusive_colors",
    "burst_probability",
    "burst_colors",
    "ground_tint",
    "min_objects",
    "max_objects",
    "small_radius",
    "large_radius",
    "min_visible",
)


class MultimodalConfig(StudyConfig):
    """The scenes, the model and the training of a multimodal run."""

    colors: int = Field(216, ge=8, le=4096, title="colours")
    """Size of the palette."""
    exclusive_colors: int | None = Field(None, ge=1, title="colours barred from a shape")
    """Colours barred from cubes, and as many from cylinders. Unset: 8, or half the palette."""
    burst_probability: float = Field(0.0, ge=0, le=1, title="share of bursty scenes")
    """Share of training scenes that use at most `burst_colors` colours."""
    burst_colors: int = Field(2, ge=1, le=MAX_OBJECTS)
    """The most colours in a bursty scene."""
    jitter: float = Field(0.0, ge=0, le=0.5, title="hue jitter")
    """At each visit a training picture's hue turns by up to this share of a full turn."""
    ground_tint: float = Field(0.0, ge=0, le=1)
    """Saturation of the ground, whose hue turns with the picture and so shows the jitter."""
    train_size: int = Field(100_000, ge=1, le=10_000_000, title="training scenes")
    """Training scenes."""
    eval_size: int = Field(3000, ge=1, le=100_000)
    """Scenes in each of `id`, `ood` and `test`."""
    image_size: int = Field(32, ge=8, le=1024)
    """Pixels along each side of a picture."""
    min_objects: int = Field(1, ge=1, le=MAX_OBJECTS)
    """The fewest objects in a scene."""
    max_objects: int = Field(3, ge=1, le=MAX_OBJECTS)
    """The most objects in a scene."""
    small_radius: float = Field(1.1, ge=0.1, le=2)
    """Radius of a small object, on ground that is 6 wide."""
    large_radius: float = Field(1.5, ge=0.1, le=2)
    """Radius of a large object."""
    min_visible: float = Field(0.03, gt=0, le=0.1)
    """Share of the picture that every object must show."""
    clevr_dir: Path | None = None
    """A CLEVR-CoGenT folder to train on, in place of generated scenes."""
    transform: Annotated[str | None, AfterValidator(built_in_or_own())] = None
    """Your own change to the training scenes, as `file.py:Class`."""

    architecture: Annotated[str, AfterValidator(built_in_or_own("transformer"))] = "transformer"
    """`transformer`, or your own model as `file.py:Class`."""
    hidden_size: int = Field(64, ge=4, le=4096, title="width")
    """Width of the transformer."""
    layers: int = Field(3, ge=1, le=48)
    """Transformer layers."""
    heads: int = Field(2, ge=1, le=64)
    """Attention heads; they must divide `hidden_size`."""
    feedforward_size: int | None = Field(None, ge=1, le=16_384)
    """Width of the feed-forward layers. Unset: twice `hidden_size`."""
    patch_size: int = Field(8, ge=1, le=128)
    """Pixels along each side of a patch; it must divide `image_size`."""
    stem: Literal["convolution", "linear"] = "convolution"
    """How patches become vectors. `linear` is the paper's; `convolution` needs fewer steps."""
    dropout: float = Field(0.0, ge=0, le=0.9)
    """Dropout in the transformer's layers."""
    text_layout: Literal["slots", "sentence"] = "slots"
    """`sentence` is the paper's. `slots` tells the model which words describe one object."""
    mask_probability: float = Field(0.3, gt=0, le=1)
    """Share of attribute tokens chosen for prediction in training."""

    steps: int = Field(2500, ge=1, le=100_000_000)
    """Updates."""
    rounds: int = Field(1, ge=1, le=1000)
    """The most rounds of `steps` updates. Each further one runs through the schedule again, and is
    taken only while `id/accuracy` is below `fit_accuracy`."""
    fit_accuracy: float = Field(FIT_ACCURACY, gt=0, le=1)
    """The `id/accuracy` at which no further round is taken."""
    batch_size: int = Field(128, ge=1, le=65_536)
    """Scenes in an update."""
    lr: float = Field(8e-3, gt=0, title="learning rate")
    """Peak learning rate."""
    optimizer: Literal["muon", "adam"] = "muon"
    """`muon` trains the layers' matrices with Muon, and the rest with Adam."""
    schedule: Schedule = "linear"
    """`linear` warms up and falls to zero; `step` drops to a tenth half-way."""
    precision: Precision = "auto"
    """`auto` is bf16 where the hardware has it; else scaled fp16 on a GPU and fp32 on a CPU."""

    geometry_every: int | None = Field(None, ge=1)
    """Also measure geometry every so many steps. Unset: at the end only."""
    dci_model: Literal["forest", "boosting"] = "forest"
    """DCI's importance model. `boosting` is the authors', and far slower with many colours."""

    part_interfaces: ClassVar[Mapping[str, str]] = {
        "architecture": "gensweep.trainables.multimodal:SceneModel",
        "transform": "gensweep.trainables.multimodal:SceneTransform",
    }
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "tiny": {
            "train_size": 512,
            "eval_size": 96,
            "image_size": 16,
            "hidden_size": 16,
            "layers": 2,
            "steps": 20,
            "batch_size": 16,
        },
        "small": {},
        "quick": _QUICK,
        # For bursts and jitter: every config trains until it fits, on ground that shows the hue.
        "converged": {**_QUICK, "rounds": 5, "fit_accuracy": 0.92, "ground_tint": 0.2},
        # `small` with scenes large enough for a limit on their colours to matter.
        "crowded": {
            "min_objects": 3,
            "max_objects": 5,
            "small_radius": 0.85,
            "large_radius": 1.15,
            "min_visible": 0.015,
        },
        "paper": {
            "burst_colors": 3,
            "ground_tint": 0.024,  # the authors' ground is about RGB (126, 125, 123)
            "train_size": 75_000,
            "eval_size": 15_000,
            "image_size": 224,
            "min_objects": 3,
            "max_objects": 10,
            "small_radius": 0.35,
            "large_radius": 0.7,
            "min_visible": 0.0026,  # CLEVR's 200 pixels of 320 × 240
            "hidden_size": 256,
            "layers": 4,
            "heads": 4,
            "feedforward_size": 2048,
            "patch_size": 16,
            "stem": "linear",
            "dropout": 0.1,
            "text_layout": "sentence",
            "mask_probability": 0.15,
            "steps": 293_000,  # 1000 epochs
            "batch_size": 256,
            "lr": 1e-4,
            "optimizer": "adam",
            "schedule": "constant",
        },
    }

    @classmethod
    def unused(cls, values: Mapping[str, Any]) -> Mapping[str, str]:
        if values.get("clevr_dir") is None:
            return super().unused(values)
        made = dict.fromkeys(_GENERATOR_ONLY, "with clevr_dir, whose scenes are already made")
        return {**super().unused(values), **made}

    @model_validator(mode="after")
    def _check_model(self) -> Self:
        for part, whole in (("heads", "hidden_size"), ("patch_size", "image_size")):
            a, b = getattr(self, part), getattr(self, whole)
            if b % a:
                raise ValueError(f"{whole}: {b} is no multiple of {part}={a}. Change one of them.")
        if self.stem == "convolution" and (self.patch_size < 2 or self.patch_size.bit_count() > 1):
            raise ValueError(
                f"patch_size: {self.patch_size} does not suit stem=convolution. "
                "Use 2, 4, 8, 16 and so on, or stem=linear."
            )
        return self

    @model_validator(mode="after")
    def _check_scenes(self) -> Self:
        for low, high in (("min_objects", "max_objects"), ("small_radius", "large_radius")):
            a, b = getattr(self, low), getattr(self, high)
            if a > b:
                raise ValueError(f"{low}: {a} is more than {high}={b}. Change one of them.")
        if 2 * self.barred_colors > self.colors:
            raise ValueError(
                f"exclusive_colors: {self.exclusive_colors} is more than half of "
                f"colors={self.colors}. Use at most {self.colors // 2}."
            )
        if self.max_objects * self.min_visible > 0.2 or self._crowding() > 0.85:
            raise ValueError(
                f"max_objects: {self.max_objects} objects of radius {self.small_radius} to "
                f"{self.large_radius} with min_visible={self.min_visible} do not fit in a scene. "
                "Lower the radii and min_visible; CLEVR's are 0.35, 0.7 and 0.0026."
            )
        return self

    @model_validator(mode="after")
    def _check_bursts(self) -> Self:
        if not self.burst_probability:
            return self
        if self.burst_colors >= min(self.max_objects, self.colors):
            raise ValueError(
                f"burst_colors: {self.burst_colors} limits nothing with max_objects="
                f"{self.max_objects} and colors={self.colors}. Make it smaller than both."
            )
        if self.burst_colors == 1 and 2 * self.barred_colors == self.colors:
            raise ValueError(
                f"burst_colors: 1 needs a colour that both cubes and cylinders may take, and "
                f"colors={self.colors} has none. Use 2, or lower exclusive_colors."
            )
        return self

    def implied(self) -> set[str]:
        usual = {"exclusive_colors": self._usually_barred, "feedforward_size": 2 * self.hidden_size}
        return {name for name, value in usual.items() if getattr(self, name) == value}

    @property
    def barred_colors(self) -> int:
        return self.exclusive_colors or self._usually_barred

    @property
    def _usually_barred(self) -> int:
        """The paper's rule: 4 of 8, and 8 of any palette that has room for them."""
        return min(8, self.colors // 2)

    @property
    def inner_size(self) -> int:
        return self.feedforward_size or 2 * self.hidden_size

    def _crowding(self) -> float:
        """Ground needed by a scene of large objects only, over the ground there is."""
        cell = 2 * self.large_radius + 0.25
        return self.max_objects * cell**2 / (6 + cell) ** 2
