"""Metrics and parameters in words."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gensweep.analysis.text import PARAMETER_PREFIX, format_value

_LONGEST = 52  # characters; a longer description is no label


@dataclass(frozen=True)
class Labels:
    """What the report calls things. Both mappings are by the name of a metric or a parameter."""

    given: Mapping[str, str] = field(default_factory=dict)
    descriptions: Mapping[str, str] = field(default_factory=dict)

    def __call__(self, name: str) -> str:
        """The given words; else the first clause of a description; else the name, as words."""
        name = name.removeprefix(PARAMETER_PREFIX)
        if name in self.given:
            return self.given[name]
        clause = re.split(r"[:;]|\.(?:\s|$)", self._description(name))[0]
        if 0 < len(clause) <= _LONGEST:
            return clause[0].lower() + clause[1:] if clause[1:2].islower() else clause
        return re.sub("[/_]+", " ", name).strip() or name

    def meaning(self, metric: str) -> str:
        """A sentence for where it first appears."""
        if description := self._description(metric):
            return f"{metric} is {description.rstrip('.')}."
        if metric.startswith("ood/"):
            return f"{metric} is measured out of distribution, on what training never showed."
        return ""

    def setting(self, values: Mapping[str, Any]) -> str:
        return ", ".join(f"{self(name)} = {format_value(value)}" for name, value in values.items())

    def _description(self, name: str) -> str:
        return " ".join(self.descriptions.get(name, "").replace("`", "").split())
