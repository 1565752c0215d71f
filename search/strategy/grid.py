"""The sampler that lists a whole space."""

from collections.abc import Sequence

from gensweep.search.definition.plan import Plan
from gensweep.search.definition.task_plan import Candidate
from gensweep.search.store.ledger import Ledger
from gensweep.search.strategy.sampler import Sampler


class Grid(Sampler):
    """Proposes every cell at once."""

    def __init__(self, plan: Plan, ledger: Ledger, kept: Sequence[Candidate]) -> None:
        super().__init__(plan, ledger, kept)
        known = {candidate.key for candidate in kept}
        self._waiting = [cell for cell in plan.cells if cell.key not in known]

    def propose(self) -> Sequence[Candidate]:
        cells, self._waiting = self._waiting, []
        return cells

    def observe(self, key: str) -> None:
        """A grid does not depend on results."""

    def configs_left(self) -> int:
        return len(self._waiting)
