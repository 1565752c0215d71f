"""The FollowUp interface: a question that a command asks of a sweep that has already run."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from gensweep.search.questions.answer import Row
from gensweep.search.questions.history import History
from gensweep.search.store.records import ConfigRecord


class FollowUp(ABC):
    """Trains some of a stored sweep's configs again. The sweep's state and budget stay as they are.

    Its runs have its `name` as their purpose, and count in none of the sweep's means.
    """

    name: ClassVar[str]
    if_changed: ClassVar[str]
    """The end of the error for a task whose code or data has changed since the sweep ran."""

    @abstractmethod
    def configs(self, history: History) -> list[ConfigRecord]:
        """Return the configs to train, or raise GensweepError if there are none."""

    @abstractmethod
    def seeds(self, history: History) -> list[int]:
        """Return the seeds to train each of them on."""

    @abstractmethod
    def rows(self, history: History, keys: Sequence[str]) -> list[Row]:
        """Return the answer, once the runs of the configs with these keys have ended."""
