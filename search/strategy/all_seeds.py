"""The policy that trains every config on the same seeds."""

from collections.abc import Iterable, Sequence

from gensweep.search.strategy.policy import Policy, RunId


class AllSeeds(Policy):
    """Configs that come together go a seed at a time, so that each has a first answer early."""

    def __init__(self, seeds: Sequence[int]) -> None:
        self._seeds = seeds

    def runs_for(self, keys: Sequence[str]) -> Iterable[RunId]:
        return ((key, seed) for seed in self._seeds for key in keys)
