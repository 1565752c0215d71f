"""What each stage holds, and how many runs it takes to keep the machines busy."""

from gensweep.data.errors import InputError
from gensweep.search.definition.settings import Resources
from gensweep.search.definition.stage_plan import resources_of
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.execution import placement
from gensweep.search.execution.executor import Capacity
from gensweep.search.execution.placement import Request


class StagePlacement:
    """Works that out for all stages at once, so that one that no node can run is refused early."""

    def __init__(self, task: TaskPlan, of_the_sweep: Resources) -> None:
        self._task, self._of_the_sweep = task, of_the_sweep
        self._known: dict[Capacity, list[Request | None]] = {}

    def requests(self, capacity: Capacity) -> list[Request | None]:
        """Return each stage's request; see `placement.choose`."""
        if capacity not in self._known:
            found = []
            for stage in self._task.stages:
                resources = resources_of(stage, self._of_the_sweep)
                try:
                    found.append(placement.choose(resources, stage.gpu_memory, capacity))
                except InputError as error:
                    raise InputError(f"stages.{stage.name}.{error}") from None
            self._known[capacity] = found
        return self._known[capacity]

    def positions(self, capacity: Capacity, *, has_free_cards: bool) -> list[int]:
        """Return the positions of the stages that could start now."""
        return [
            position
            for position, request in enumerate(self.requests(capacity))
            if request and (has_free_cards or not request.gpu)
        ]

    def most_runs(self, capacity: Capacity) -> int:
        """Return how many runs a search may have open. It proposes best when it has heard most."""
        requests = [request for request in self.requests(capacity) if request]
        spare = 1 if capacity.may_grow else 0
        on_cards = [placement.slots(request, capacity) for request in requests if request.gpu]
        on_cpus = [placement.slots(request, capacity) for request in requests if not request.gpu]
        if on_cards and on_cpus:  # while the cards train, the CPUs prepare as many runs again
            return max(1, 2 * max(on_cards) + spare)
        return max(1, max([*on_cards, *on_cpus], default=0) + spare)
