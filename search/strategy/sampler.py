"""The Sampler interface: which config to try next."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from gensweep.search.definition.plan import Plan
from gensweep.search.definition.task_plan import Candidate
from gensweep.search.store.ledger import Ledger


class Sampler(ABC):
    """Answers "which config next?", given every run so far.

    One is built at each start of a sweep, in the driver. It keeps nothing of its own on disk: what
    it knows comes from the plan and the ledger, which it reads and never writes. An exception from
    any method ends that start of the sweep, with every finished run kept.

    To add one, subclass this, name it in `SamplerName`, and list it in `strategy.SAMPLERS`.
    """

    def __init__(self, plan: Plan, ledger: Ledger, kept: Sequence[Candidate]) -> None:
        """`kept` are the stored configs that the space still holds."""
        self.plan, self.ledger = plan, ledger

    def opening(self) -> Sequence[Candidate]:
        """Configs to take on at the start, before the stored ones' missing runs are queued."""
        return ()

    @abstractmethod
    def propose(self) -> Sequence[Candidate]:
        """Configs to train, new or known. Called whenever a run could start and none waits.

        With none, the sweep ends once no run is in flight; until then it is asked again.
        """

    @abstractmethod
    def observe(self, key: str) -> None:
        """Called for each kept config at the start, and whenever a run of a config has ended.

        The ledger says how: the run may have failed, and the config may have seeds still to run.
        """

    @abstractmethod
    def configs_left(self) -> int | None:
        """How many more it will propose, if that is known. It serves the progress view."""

    def runs_left(self) -> int | None:
        configs = self.configs_left()
        return None if configs is None else configs * len(self.ledger.seeds)

    def closing_note(self) -> str:
        """What to tell the user about why it proposes no more."""
        return ""
