"""What one stage of a run is: its command, its own values, and the stage that it builds on."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gensweep.data.files import digest
from gensweep.search.definition.settings import Resources
from gensweep.search.definition.setup import Setup
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.trainables.entry.stages_task import Stage


@dataclass(frozen=True)
class StageIdentity:
    """Runs whose stages agree in all this share that stage, as long as what it read holds."""

    recipe: str
    """A digest of its command, and one of the sweep's `inputs`."""
    params: dict[str, Any]
    seed: int | None
    """None if the command does not name it."""
    base: str | None
    """The `layer` of the stage before it."""

    @classmethod
    def of(
        cls, task: TaskPlan, stage: Stage, params: Mapping[str, Any], seed: int, base: str | None
    ) -> "StageIdentity":
        recipe = f"{stage.recipe} {task.inputs.digest}" if task.inputs else stage.recipe
        return cls(recipe, stage.own_params(params), seed if stage.takes_seed else None, base)

    @cached_property
    def key(self) -> str:
        return digest([self.recipe, self.params, self.seed, self.base])

    @property
    def setup(self) -> Setup:
        command, _, inputs = self.recipe.partition(" ")
        return Setup([command], inputs or None, self.params)


def resources_of(stage: Stage, of_the_sweep: Resources) -> Resources:
    return of_the_sweep.model_copy(update=stage.resources)
