"""The Backend interface."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from gensweep.search.questions.answer import Row
from gensweep.search.verifying.verification import Request


class Backend(ABC):
    """Carries out the commands that work the same wherever a sweep runs. Each prints its result.

    To add one, subclass this, and return it from `backend_for` in `choosing.py`.
    """

    @abstractmethod
    def status(self, name: str) -> None:
        """Print how far a sweep has got."""

    @abstractmethod
    def results(self, name: str, **which: Any) -> None:
        """Print a table. The keywords are those of `print_results`."""

    @abstractmethod
    def table(self, name: str, **which: Any) -> None:
        """Print methods by datasets. The keywords are those of `print_main_table`."""

    @abstractmethod
    def logs(self, name: str, config: int | None, seed: int | None, *, follow: bool) -> None:
        """Print the output of the sweep's job, or of the runs with that config and seed."""

    @abstractmethod
    def stop(self, name: str) -> bool:
        """Stop a submitted sweep, and return whether it was running."""

    @abstractmethod
    def confirm(self, name: str, top: int, seeds: int, *, inline: bool) -> list[Row]:
        """Retrain the best configs, and return the rows of the answer."""

    @abstractmethod
    def measure(self, name: str, function: str, *, inline: bool) -> None:
        """Add a function's metrics to the finished runs."""

    @abstractmethod
    def verify(self, name: str, request: Request, *, inline: bool) -> bool:
        """Replay stored runs with today's code, and return whether all came out the same."""

    @abstractmethod
    def edits(self, take_back: int | None) -> None:
        """Print the edits that were vouched for, after taking one of them back."""

    @abstractmethod
    def fetch(self, names: Sequence[str], note: Callable[[str], object]) -> None:
        """Bring these sweeps into the store on this machine."""

    @abstractmethod
    def ui(self, port: int | None, *, with_ray: bool) -> None:
        """Serve MLflow's UI on loopback until Ctrl-C."""

    @abstractmethod
    def watch(self, name: str | None, port: int | None) -> None:
        """Serve the live page on loopback until Ctrl-C."""
