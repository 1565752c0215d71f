"""The Task contract."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from gensweep.analysis import UndefinedMetricError
from gensweep.data.errors import InputError
from gensweep.trainables.config import TaskConfig

TIME_METRICS = {  # every run reports these besides its task's
    "time/cpu_s": "processor seconds, over all threads",
    "time/wall_s": "seconds from start to end, without pauses between resumes",
}
UNTRAINED = "_untrained"  # ends the name of a metric's value before any training
REPRESENTATIONS_FILE = "representations.csv"  # the sample that the report draws


@dataclass(frozen=True)
class Missing:
    """Stands in for a metric that has no value here. It is never counted as 0."""

    reason: str


Metrics = Mapping[str, float | Missing]
ConfigType = TypeVar("ConfigType", bound=TaskConfig)


class Task(ABC, Generic[ConfigType]):
    """A data generator, a model and its metrics. A task returns numbers; it logs nothing.

    A run builds the task from `(config, seed)`, restores it with `load_state_dict` if it is
    resuming, and calls `train` until `steps` are done. It calls `evaluate` at `evaluations` evenly
    spaced points, and `geometry` every `geometry_every` steps. At the end it calls `evaluate`,
    `geometry`, `audit`, `samples` and `weights`.

    Every random draw must follow from the seed, and measuring must not change later training. An
    exception marks the run `failed`; a loss or objective that is not finite marks it `diverged`.
    `gensweep.trainables.testing.check_task` tests a task against all this.
    """

    config_class: ClassVar[type[TaskConfig]]
    metrics: ClassVar[Mapping[str, str]] = {}
    """Every metric's name, and a line that says what it is."""
    metric_ranges: ClassVar[Mapping[str, tuple[float, float] | None]] = {}
    """The least and the greatest value that a metric can take, which its intervals then respect.
    Accuracies need no entry; None says that a metric has no bounds."""
    fit: ClassVar[str | None] = None
    """What holds of a run that has fitted its training data, such as `id/accuracy >= 0.98`."""
    version: ClassVar[str] = "1"
    """Runs are reused only within a version. Editing a user's task file also starts a new one."""

    steps: int
    """How many training steps the run takes. `train` may raise it, to go on for longer."""
    evaluations: int = 10
    geometry_every: int | None = None

    def __init__(self, config: ConfigType, seed: int) -> None:
        self.config = config
        self.seed = seed

    @abstractmethod
    def train(self, steps: int) -> Metrics:
        """Take `steps` more steps, and return means over them, such as `train/loss`."""

    @abstractmethod
    def evaluate(self, final: bool) -> Metrics:
        """Accuracies now. Before the `final` call a cheaper estimate will do."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """All that training changes, as tensors, NumPy arrays and plain Python values."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Continue from `state_dict`'s result exactly as if training had never stopped."""

    def geometry(self) -> Metrics:
        """Measures of the model's representations, named `geometry/...`."""
        return {}

    def audit(self) -> Metrics:
        """Realised properties of the training data, named `data/...`."""
        return {}

    def samples(self) -> Mapping[str, bytes]:
        """Files, by name, that show some inputs with the model's predictions."""
        return {}

    def weights(self) -> Mapping[str, Any]:
        """The trained tensors worth keeping, by name."""
        return {}

    def load_weights(self, weights: Mapping[str, Any]) -> None:
        """Take back what `weights` gave, for `result.load`. By default `self.model` takes them."""
        if not hasattr(model := getattr(self, "model", None), "load_state_dict"):
            raise InputError(
                f"{type(self).__name__} has no `model`. Give it a load_weights method."
            )
        model.load_state_dict(weights)  # type: ignore[union-attr]

    def predictions(self) -> Iterable[Mapping[str, Any]]:
        """For `result.predictions`: rows with an `input`, its `target` and the model's `output`."""
        raise InputError(f"{type(self).__name__} has no predictions. Give it such a method.")

    @classmethod
    def data_metrics(cls, config: ConfigType) -> Mapping[str, str]:
        """As `metrics`, for those whose names come from the config's data files."""
        return {}

    @classmethod
    def check_data(cls, config: ConfigType) -> str | None:
        """Raise InputError for unusable data files; it is called before any worker starts.

        May return a digest of the data, to be used in place of hashing the `Path` fields. It is
        called once for each set of files, so the digest must cover all that any config reads.
        """
        return None

    @classmethod
    def describe_data(cls, config: ConfigType) -> Sequence[str]:
        """Lines for `train` and `--dry-run` that show how the config's data files were read."""
        return ()

    @classmethod
    def gpu_memory(cls, config: ConfigType) -> int | None:
        """About how many bytes of a GPU a run needs. None keeps runs on CPUs unless asked."""
        return None

    @classmethod
    def write_data(cls, config: ConfigType, seed: int, folder: Path) -> Metrics:
        """Write the dataset into `folder` and return its audit, for `gensweep data`."""
        raise InputError(f"{cls.__name__} cannot write its data. Give it a write_data method.")


def or_missing(measure: Callable[..., float], *arguments: Any, **options: Any) -> float | Missing:
    try:
        return measure(*arguments, **options)
    except UndefinedMetricError as error:
        return Missing(str(error))
