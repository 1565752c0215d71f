"""What a question is given before any run has started, and what it then knows of its runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from gensweep.search.definition.candidate import Candidate
from gensweep.search.definition.groups import Group
from gensweep.search.definition.settings import Direction
from gensweep.search.definition.task_plan import TaskPlan

Tasks = Mapping[str, TaskPlan]


@dataclass
class Design:
    """What a question knows of its runs before any has started."""

    objective: dict[str, Direction] = field(default_factory=dict)
    sampler: str | None = None
    cells: list[Candidate] = field(default_factory=list)
    """Every config, if they can be listed in advance."""
    groups: list[Group] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """The task's refusal of each combination that is impossible."""
    configs: int | None = None
    runs: int | None = None
    """The most runs, apart from the budget."""
    size: str = ""
    """Those numbers in words, and `aims` the question itself, for `--dry-run`."""
    aims: list[str] = field(default_factory=list)

    def holds(self, candidate: Candidate) -> bool:
        """Return whether a config of the space is wanted. A grid may be cut short by `configs`."""
        return not self.cells or candidate.key in self._cell_keys

    @cached_property
    def _cell_keys(self) -> set[str]:
        return {cell.key for cell in self.cells}
