"""The sampler that lists a whole space."""

from collections.abc import Sequence

from gensweep.search.definition.task_plan import Candidate
from gensweep.search.strategy.sampler import Sampler


class Grid(Sampler):
    """Proposes every cell at the start."""

    def opening(self) -> Sequence[Candidate]:
        return self.plan.cells

    def propose(self) -> Sequence[Candidate]:
        return ()

    def observe(self, key: str) -> None:
        """A grid does not depend on results."""

    def configs_left(self) -> int:
        return 0
