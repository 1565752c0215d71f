"""What a run is told and what it sends back. Plain data, so it crosses processes and machines."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from gensweep.trainables.loading import TaskSource

CHECKPOINT_FILE = "checkpoint.pt"
WEIGHTS_FILE = "weights.pt"
REPRESENTATIONS_FILE = "representations.csv"


@dataclass(frozen=True)
class RunOrder:
    task: TaskSource
    params: dict[str, Any]
    seed: int
    cpu: float = 1
    gpu: float = 0
    halvings: int = 0
    """How often the run has been out of memory."""
    cache: str | None = None
    """The folder for renderings, on a node that names none itself."""
    vital: tuple[str, ...] = ()
    """Metrics besides losses that make the run `diverged` if they are not finite."""
    checkpoint_seconds: float | None = None
    report_seconds: float = 1.0
    """Progress is sent about this often; 0 sends every point of the curve at once."""
    checkpoint: bytes | None = field(default=None, repr=False)


class CurvePoint(NamedTuple):
    step: int
    time: float
    metrics: dict[str, float]


@dataclass(frozen=True)
class Outcome:
    status: Literal["finished", "failed", "diverged", "out_of_memory"]
    metrics: dict[str, float] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    error: str | None = None
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
    environment: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Progress:
    step: int
    steps: int | None
    points: list[CurvePoint]
    """Those since the last Progress. The first one after a resume repeats all before it."""
    checkpoint: bytes | None = field(default=None, repr=False)
    outcome: Outcome | None = None
    resumed_at: int | None = None
    """In the first Progress after a resume, the checkpoint's step."""
