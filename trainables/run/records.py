"""What a run is told and what it sends back. Plain data, so it crosses processes and machines."""

import signal
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from gensweep.trainables.entry.data_files import DataDigest, InputsDigest
from gensweep.trainables.entry.source import TaskSource
from gensweep.trainables.metrics.curve import CurvePoint
from gensweep.trainables.observing.notes import TRACER
from gensweep.trainables.project.run_files import OUTPUT_FILE

if TYPE_CHECKING:
    import pandas as pd

CHECKPOINT_FILE = "checkpoint.pt"
WEIGHTS_FILE = "weights.pt"
CONFIG_FILE = "config.json"
TRACEBACK_FILE = "traceback.txt"
OWN_FILES = (
    CHECKPOINT_FILE,
    OUTPUT_FILE,
    CONFIG_FILE,
    TRACEBACK_FILE,
)  # no sample may be called so

SAVE_NOW_VARIABLE = "GENSWEEP_SAVE_NOW"  # names a file; once that exists, each run saves its state
STACK_SIGNAL = signal.SIGUSR1  # makes a run print where it is

# The last eight say nothing about the run's config.
OutcomeStatus = Literal[
    "finished",
    "paused",
    "failed",
    "diverged",
    "out_of_memory",
    "no_space",
    "no_card",
    "data_changed",
    "data_touched",
    "unsafe",
    "no_progress",
    "lost",
]


@dataclass(frozen=True)
class StageOrder:
    """What a run needs besides, if it is one stage of several."""

    earlier: dict[str, str]
    """The folder of each stage before it, by name and in order."""
    must_report: bool = False
    """Whether it fails if it reports no metric."""
    copies_all: bool = False
    """Whether the earlier stages' files are all copied, since no tracer would guard a link."""


@dataclass(frozen=True)
class RunOrder:
    """All that a process needs to make one run."""

    task: TaskSource
    params: dict[str, Any]
    seed: int
    cpu: float = 1
    gpu: float = 0
    halvings: int = 0
    """How often the run has been out of memory."""
    folder: str | None = None
    """Where the run keeps its files, and finds its checkpoint. With None it keeps nothing."""
    cache: str | None = None
    """The folder for renderings, on a node that names none itself."""
    data: DataDigest | None = None
    inputs: InputsDigest | None = None
    variables: dict[str, str] | None = field(default=None, repr=False)
    """The environment that a command starts from. None: that of the node."""
    observer: str = TRACER
    salt: str = field(default="0", repr=False)
    """Goes into the digests of environment variables."""
    sweep_began_ns: int | None = None
    """When this start of the sweep began."""
    stage: StageOrder | None = None
    measure: TaskSource | None = None
    """A function to call on the finished run in `folder`, in place of training."""
    curve: Sequence[CurvePoint] | None = field(default=None, repr=False)
    """That run's curve, if the function takes it."""
    required_metrics: tuple[str, ...] = ()
    """Metrics besides losses that make the run `diverged` if they are not finite."""
    needed_finals: tuple[str, ...] = ()
    """The metrics whose final values the sweep decides by. A doubt about one of them stops it."""
    unchecked: tuple[str, ...] = ()
    """The parameters whose arrival is not checked."""
    until_step: int | None = None
    """The run pauses when it first reports its objective from this step on."""
    counts_reports: bool = False
    """Whether `until_step` counts the reports of its objective, and not steps."""
    timeout_seconds: float | None = None
    checkpoint_seconds: float | None = None
    report_seconds: float = 1.0
    """Progress is sent about this often; 0 sends every point of the curve at once."""

    @property
    def keeps_printed(self) -> bool:
        """Whether its process's output is the run's. A command keeps its own."""
        return bool(self.folder) and not (self.measure or self.task.is_command)


@dataclass(frozen=True)
class Outcome:
    """How a run ended."""

    status: OutcomeStatus
    metrics: dict[str, float] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    cause: str | None = None
    """Why it gave no result, in one line."""
    error: str | None = None
    """The same with its traceback, or its last output."""
    environment: dict[str, str] = field(default_factory=dict)
    dtype: str | None = None
    micro_batch: int | None = None
    reads: dict[str, str] = field(default_factory=dict)
    """The fingerprint of each thing that it read, by its name."""
    young_reads: tuple[str, ...] = ()
    """The files outside its project that it read, and that were written after the sweep began."""
    remarks: tuple[str, ...] = ()
    """Warnings about what the script reported."""
    doubts: dict[str, str] = field(default_factory=dict)
    """For each metric whose final value may be the wrong one: why, and what to add."""
    earlier_steps: dict[str, int] = field(default_factory=dict)
    """The step of each final value that comes from before the run's last step."""
    defaults: dict[str, Any] = field(default_factory=dict)
    """What each of the script's options ends with if it is left out."""
    unseen_parameters: tuple[str, ...] = ()
    """Those that the script was given, and that no parser was seen to take."""
    sources: dict[str, list[str]] | None = None
    """For a command that came to a good end: the metrics that each of its sources gave."""
    unread: Literal["empty", "doubtful", "diverged"] | None = None
    """Set if a command has finished, but its output gives no result; `cause` then says why. Its
    files are kept, so other `metrics` can read them without training it again."""
    counts_steps: bool = False
    """Whether its curve begins with a report that named no step."""
    is_continued: bool = False
    """Whether it was given a shorter run's files, and was seen to go on from them."""


@dataclass(frozen=True)
class Progress:
    """How far a run has got."""

    step: int
    steps: int | None
    points: list[CurvePoint]
    """Those since the last Progress. The first one after a resume repeats all before it."""
    outcome: Outcome | None = None
    saved: bool = False
    """A checkpoint of `step` is in the run's folder."""
    notes: tuple[str, ...] = ()
    """What the user should hear, such as that the run has resumed."""
    taken_back: int = 0
    """So many points that were sent earlier no longer count: the task has gone back before them."""


@dataclass(frozen=True)
class Silence:
    """A run's process is alive, but has neither reported nor printed for so long."""

    seconds: float


@dataclass(frozen=True)
class WorkerLost:
    """A run's process or machine is gone. Another attempt may well succeed."""

    cause: str
    """How it went, as in "its process was ended by SIGSEGV"."""
    details: str = ""


RunEvent = Progress | Silence | WorkerLost


def is_last(event: RunEvent) -> bool:
    """Return whether nothing more will be heard of the run."""
    return isinstance(event, WorkerLost) or (isinstance(event, Progress) and bool(event.outcome))


def curve_frame(points: Sequence[CurvePoint]) -> "pd.DataFrame":
    """Return a curve with a row for each report: its `step`, and a column for each metric."""
    import pandas as pd  # slow to import

    return pd.DataFrame([{"step": step, **metrics} for step, _, metrics in points])
