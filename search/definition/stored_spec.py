"""A sweep's spec as the store keeps it. It says enough to show results without the user's code."""

import re
import shlex
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

from gensweep.search.definition.spec import SharedKeys
from gensweep.trainables.config import DEFAULT_PRESET
from gensweep.trainables.entry.kinds import BUILT_IN
from gensweep.trainables.entry.runnable import Runnable
from gensweep.trainables.task import TIME_METRICS

NO_TASK = "runs"  # the label in a sweep that only brings runs in


class TaskInfo(BaseModel):
    """What a task says about itself. Both mappings are by the name of a metric or a parameter."""

    descriptions: dict[str, str] = {}
    titles: dict[str, str] = {}
    fit: str | None = None
    fit_advice: str = Runnable.fit_advice

    @classmethod
    def of(cls, task: Runnable) -> Self:
        fields = task.config_class.model_fields
        described = {name: info.description for name, info in fields.items() if info.description}
        metrics = {name: str(text) for name, text in task.metrics.items()}
        return cls(
            descriptions={**described, **TIME_METRICS, **metrics},
            titles={name: info.title for name, info in fields.items() if info.title},
            fit=task.fit,
            fit_advice=task.fit_advice,
        )


class StoredTask(BaseModel):
    """One task of a stored sweep, with its section of the sweep file."""

    model_config = ConfigDict(frozen=True)

    reference: str | dict[str, Any] | None
    """What finds the task again; see `TaskSource.reference`."""
    folder: str | None = None
    anchor: str | None = None
    """For a built-in task with plugins: the sweep's folder, where the names of its reads start."""
    preset: str = ""
    fixed: dict[str, Any] = {}
    space: dict[str, dict[str, Any]] = {}
    inputs: dict[str, str] = {}
    parts: list[tuple[str, str, str, str | None]] = []
    """For each plugin: its parameter, the value that names it, its reference and its folder."""
    files: dict[str, str] = {}
    code_digests: dict[str, str] = {}
    """For the same files, a digest in which comments and the sweep's own keys do not count."""
    project: str | None = None
    """The folder at which the names in its runs' reads start."""
    about: TaskInfo = TaskInfo()
    metric_ranges: dict[str, tuple[float, float] | None] = {}

    @property
    def commands(self) -> dict[str, str]:
        """Its command as one would type it, under no name; or each stage's or setting's."""
        if not isinstance(self.reference, dict):
            return {}
        own = self.reference.get("stages") or {"": self.reference}
        for axis in self.reference.get("space", {}).values():
            own = axis["settings"]
        return {name: " ".join(map(_as_typed, keys["command"])) for name, keys in own.items()}


def _as_typed(word: str) -> str:
    return shlex.quote(word) if re.search(r"""[\s'"]|^$""", word) else word


def preset_of(label: str, task: StoredTask) -> str:
    """Return a task's preset, or nothing for a user's task that has chosen none."""
    return task.preset if label in BUILT_IN or task.preset != DEFAULT_PRESET else ""


class StoredSpec(SharedKeys):
    """The keys that a sweep was last run with, with every default settled."""

    tasks: dict[str, StoredTask]
    question: str
    """The `name` of its Question."""
    settings: Any = None
    """The question's own settings, as JSON."""
    beside: dict[str, Any] = Field(default_factory=dict)
    """The settings of each SideQuestion, by its key."""
    memory: Any = None
    """What the question keeps from earlier starts; see `Question.recall`."""
    groups: list[tuple[str, dict[str, Any]]] = Field(default_factory=list)
    """The task and the values of each Group, if the question has any."""
    planned_configs: int | None = None
    planned_runs: int | None = None
    commit: str | None = None
    warnings: list[str] = Field(default_factory=list)
    """What the user was told about the sweep's keys."""
