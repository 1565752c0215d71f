"""The Runnable interface: a Task class, a function or a command, as a sweep sees it."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ConfigDict

from gensweep.data.errors import InputError
from gensweep.trainables.config import TaskConfig
from gensweep.trainables.task import Task


class UntypedConfig(TaskConfig):
    """Whatever parameters the sweep names."""

    model_config = ConfigDict(extra="allow")


class Runnable:
    """Answers what a sweep asks about a task before it runs.

    The defaults suit a task that takes any parameters and declares nothing. Only the code that
    starts a run tells the kinds apart.
    """

    config_class: type[TaskConfig] = UntypedConfig
    version = "1"
    metrics: Mapping[str, str] = {}
    metric_ranges: Mapping[str, tuple[float, float] | None] = {}
    fit: str | None = None
    fit_advice = "Train for longer."
    description = ""
    if_edited = "its code was edited, or a value that it refers to has changed"

    @property
    def is_typed(self) -> bool:
        """Whether it declares its parameters."""
        return self.config_class is not UntypedConfig

    def check(self, params: Mapping[str, Any]) -> None:
        """Raise InputError if no run can be started with these parameters."""

    def given_to_the_run(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Return those of a config's parameters that its runs get."""
        return dict(params)

    def gpu_memory(self, config: TaskConfig) -> int | None:
        """Return about how many bytes of a GPU a run needs, or None to keep it on CPUs."""
        return None

    def describe_data(self, config: TaskConfig) -> Sequence[str]:
        """Return lines for `--dry-run` on what a run would read."""
        return ()

    def data_metrics(self, config: TaskConfig) -> Mapping[str, str]:
        """Return the metrics whose names come from the config's data files."""
        return {}

    def check_seeds(self, fixed: Mapping[str, Any]) -> None:
        """Raise InputError if runs with these values would not get their several seeds."""

    def why_seeds_are_lost(self, defaults: Mapping[str, Any]) -> str | None:
        """Return why runs did not get their seeds, if the defaults of their options show that."""
        return None

    def task_class(self) -> type[Task[Any]]:
        """Return its Task class, or raise InputError if it has none."""
        raise InputError(
            "task: it is no Task but a plain function or a command, which has no data or model to "
            "load. What its runs kept is in result.files()."
        )


class ClassTask(Runnable):
    """A subclass of Task."""

    def __init__(self, task: type[Task[Any]]) -> None:
        self._task = task
        self.config_class, self.version, self.fit = task.config_class, task.version, task.fit
        self.metrics, self.metric_ranges = task.metrics, task.metric_ranges
        self.fit_advice = getattr(task, "_fit_advice", self.fit_advice)
        self.description = inspect.cleandoc(task.__doc__ or "")

    def gpu_memory(self, config: TaskConfig) -> int | None:
        return self._task.gpu_memory(config)

    def describe_data(self, config: TaskConfig) -> Sequence[str]:
        return self._task.describe_data(config)

    def data_metrics(self, config: TaskConfig) -> Mapping[str, str]:
        return self._task.data_metrics(config)

    def task_class(self) -> type[Task[Any]]:
        return self._task


class NoTraining(Runnable):
    """Stands for the task of runs that were made elsewhere."""

    def __init__(self, metrics: Sequence[str]) -> None:
        self.metrics = dict.fromkeys(metrics, "")
