"""The runs of a source as they stand there, before any of them is chosen."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from gensweep.trainables.metrics.curve import CurvePoint

Curve = list[CurvePoint]


@dataclass
class FoundRun:
    """A row of a table, a folder, or a run in MLflow."""

    name: str
    """What finds it there, such as `run-3` or `line 12`."""
    values: dict[str, Any]
    """Its parameters and all else that is known of it, by column. An empty cell is left out."""
    metrics: dict[str, float] = field(default_factory=dict)
    """Its final values, if the source says which columns those are. They may be NaN."""
    id: str = ""
    """What its tool calls it, if anything. A row without one need not be a run."""
    problem: str = ""
    """Why it is no finished run, as the end of "those that ..."."""
    doubts: dict[str, str] = field(default_factory=dict)
    """As in a RunRecord."""


def no_curves(runs: Sequence[FoundRun]) -> Iterable[Curve]:
    return ([] for _ in runs)


@dataclass
class Source:
    """All that a source holds."""

    title: str
    runs: list[FoundRun]
    parameters: list[str] | None = None
    """The columns that are parameters, if the source says so."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """The name that each column has here, by its title in the source, as for `params.lr`."""
    curves: Callable[[Sequence[FoundRun]], Iterable[Curve]] = no_curves
    """Reads the curves of some of its runs, in their order."""

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for run in self.runs for name in run.values))

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(name for run in self.runs for name in run.metrics))

    def in_memory(self) -> "Source":
        """Return it with all its curves read, so that it can be sent to another machine."""
        if self.curves is no_curves:
            return self
        finished = [run for run in self.runs if not run.problem]
        curves = dict(zip((run.id for run in finished), self.curves(finished), strict=True))
        return replace(self, curves=partial(_looked_up, curves))


def _looked_up(curves: Mapping[str, Curve], runs: Sequence[FoundRun]) -> Iterable[Curve]:
    return (curves[run.id] for run in runs)


def flattened(values: Mapping[Any, Any], joint: str, prefix: str = "") -> dict[str, Any]:
    """Return nested mappings as one, with names such as `optimizer.lr`."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, Mapping):
            flat |= flattened(value, joint, f"{prefix}{name}{joint}")
        else:
            flat[f"{prefix}{name}"] = value
    return flat
