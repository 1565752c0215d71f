"""The Policy interface: which seeds a config trains on, and how far each run goes."""

from collections.abc import Iterable, Sequence

from gensweep.search.store.database import Point
from gensweep.search.store.records import Purpose, RunRecord

RunId = tuple[str, int]  # a config's key and a seed


class Policy:
    """Answers "which seed next?" and "go on, pause or stop?". Override the parts that you need.

    A sweep has several, built at each start, in the driver. Like a Sampler, a policy reads the
    ledger and keeps nothing of its own on disk. It may name runs that are over or in flight, which
    are skipped. An exception from any method ends that start, with every finished run kept.

    To add one, subclass this and add a line to `strategy.policies_for`.
    """

    def runs_for(self, keys: Sequence[str]) -> Iterable[RunId]:
        """The runs, in order, for configs that the sampler has just proposed."""
        return ()

    def resume(self, keys: Sequence[str]) -> Iterable[RunId]:
        """Called once, at the start: the runs that the stored configs and the opening ones need."""
        return self.runs_for(keys)

    def observe(self, key: str) -> None:
        """Called as `Sampler.observe` is: a run of this config has ended or paused."""

    def follow_up(self) -> Iterable[RunId]:
        """Further runs of known configs, such as paused ones that should go on.

        It is called whenever a run could start and none is waiting, before the sampler is asked.
        """
        return ()

    def last_resort(self) -> Iterable[RunId]:
        """As `follow_up`, but called when the sampler has nothing, or may add nothing."""
        return ()

    def purpose(self, run: RunId) -> Purpose | None:
        """What a run that this policy named is recorded as, if not as one of the sweep's own."""
        return None

    def pause_step(self, run: RunId) -> int | None:
        """The step at which a run that is about to start should save itself and pause."""
        return None

    def stop_step(self, run: RunRecord, points: Sequence[Point]) -> int | None:
        """Called with each run's new points. A step gives up the run's whole config there."""
        return None

    @property
    def watches_curves(self) -> bool:
        """Whether `stop_step` must hear of each point before the run trains on. That costs time."""
        return False
