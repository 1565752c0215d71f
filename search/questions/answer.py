"""What a question has found. The terminal, DataFrames and MLflow show it as it is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from gensweep.search.store.records import RunRecord

Row = dict[str, Any]


@dataclass(frozen=True)
class Finding:
    """A result that rests on several configs. MLflow shows it as a run of its own."""

    id: str
    """It must stay the same for as long as the finding is about the same thing."""
    name: str
    params: Mapping[str, Any]
    metrics: Mapping[str, float]
    tags: Mapping[str, str]
    runs: Sequence[RunRecord]
    side_question: str = ""
    """The key of the SideQuestion that it answers, if it does not answer the Question."""


@dataclass(frozen=True)
class Answer:
    """What the runs so far say, beyond each config's means."""

    sentences: Sequence[str] = ()
    warnings: Sequence[str] = ()
    tables: Mapping[str, list[Row]] = field(default_factory=dict)
    """By the name that `gensweep results` asks for."""
    run_tables: Mapping[str, Sequence[tuple[RunRecord, Row]]] = field(default_factory=dict)
    """The same for tables with a row for each run. Each run comes with further columns."""
    findings: Sequence[Finding] = ()
    along: str | None = None
    """A parameter against which each run's result tells more than a config's mean does."""
    has_failed: bool = False
    """Whether a part of the question cannot be answered, so that `gensweep run` exits with 1."""

    def joined(self, other: "Answer") -> "Answer":
        """Return it with the sentences, tables and findings of a SideQuestion's answer."""
        return replace(
            self,
            sentences=[*self.sentences, *other.sentences],
            warnings=[*self.warnings, *other.warnings],
            tables={**self.tables, **other.tables},
            findings=[*self.findings, *other.findings],
        )
