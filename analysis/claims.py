"""What a sweep file can assert about its results, and the figures that others have published."""

import math
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from gensweep.analysis.conditions import parse_constraint

Kind = Literal["mean", "difference", "trend", "correlation", "estimate"]
Verdict = Literal["supported", "contradicted", "inconclusive"]
FITTED = "fitted"  # the column of results, and the condition of a claim

# For each kind, the keys that it needs and the keys that it may have.
_KEYS: dict[Kind, tuple[set[str], set[str]]] = {
    "mean": (set(), set()),
    "difference": ({"of", "minus"}, set()),
    "trend": ({"along"}, set()),
    "correlation": ({"against"}, {"method", "holding"}),
    "estimate": (set(), set()),
}


class _Strict(BaseModel):
    """Refuses unknown keys, and numbers that are not finite."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )


class Claim(_Strict):
    """A statement about a sweep's results, which the report answers."""

    says: str = ""
    """The claim in words."""
    mean: str | None = None
    """A metric, whose mean is claimed."""
    difference: str | None = None
    """A metric, claimed to differ between `of` and `minus`."""
    of: dict[str, Any] | None = None
    """The parameters' values on one side of a difference."""
    minus: dict[str, Any] | None = None
    """Their values on the other side."""
    trend: str | None = None
    """A metric, claimed to rise or fall `along` a parameter."""
    along: str | None = None
    """The numeric parameter of a trend."""
    correlation: str | None = None
    """A metric, claimed to go with `against`."""
    against: str | None = None
    """The other metric of a correlation, or a numeric parameter."""
    method: Literal["pearson", "spearman"] | None = None
    """A correlation's coefficient. Unset: `pearson`."""
    holding: str | None = None
    """A parameter or a metric to hold fixed in a correlation."""
    estimate: str | None = None
    """A quantity that the sweep's question estimates, such as `exponent`."""
    where: dict[str, Any] = Field(default_factory=dict)
    """Only configs with these values count."""
    requires: list[str] = Field(default_factory=list)
    """Conditions that every run behind it must meet, or its verdict is "not tested": `fitted`, or
    one such as `"id/color_accuracy >= 0.8"`."""
    task: str | None = None
    """In a sweep of several tasks, the one that is meant. Unset: each of them."""
    above: float | None = None
    """The quantity is claimed to be above this."""
    below: float | None = None
    """It is claimed to be below this. Give both bounds to claim that an effect is small."""
    published: float | str | None = None
    """The published figure, to show beside the measured one."""

    @field_validator("requires", mode="before")
    @classmethod
    def _check_conditions(cls, given: Any) -> list[str]:
        texts = [str(text) for text in (given if isinstance(given, list | tuple) else [given])]
        for text in texts:
            if text != FITTED:
                parse_constraint(text)
        return texts

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = {name for name, value in self if value is not None}
        if len(given & _KEYS.keys()) != 1:
            raise ValueError(f"give exactly one of {', '.join(_KEYS)}, with a metric's name")
        needed, allowed = _KEYS[self.kind]
        if lacking := needed - given:
            raise ValueError(f"a {self.kind} needs {' and '.join(sorted(lacking))}")
        of_some_kind = {key for groups in _KEYS.values() for keys in groups for key in keys}
        if stray := (given & of_some_kind) - needed - allowed:
            raise ValueError(f"a {self.kind} takes no {' or '.join(sorted(stray))}")
        of, minus = self.of or {}, self.minus or {}
        if self.kind == "difference" and (of == minus or of.keys() != minus.keys()):
            raise ValueError("give `of` and `minus` the same parameters, with other values")
        if self.estimate and self.requires:
            raise ValueError("an estimate takes no `requires`")
        if self.above is None and self.below is None:
            raise ValueError("give it `above` or `below`, as in `above: 0`")
        if self.bounds[0] >= self.bounds[1]:
            raise ValueError("make `above` less than `below`")
        return self

    @property
    def kind(self) -> Kind:
        return next(kind for kind in _KEYS if getattr(self, kind) is not None)

    @property
    def metric(self) -> str:
        return str(getattr(self, self.kind))

    @property
    def bounds(self) -> tuple[float, float]:
        return (
            -math.inf if self.above is None else self.above,
            math.inf if self.below is None else self.below,
        )

    @property
    def sides(self) -> list[dict[str, Any]]:
        """The values of the configs behind it: one mapping, or two for a difference."""
        return [self.where | side for side in filter(None, (self.of, self.minus))] or [self.where]

    @property
    def identity(self) -> str:
        """What it tests, as text. Its wording is no part of that."""
        return self.model_dump_json(exclude={"says", "published"}, exclude_defaults=True)

    def verdict(self, low: float, high: float) -> Verdict:
        """Return whether an interval lies inside the claimed range or outside. NaN is no end."""
        above, below = self.bounds
        if (self.above is None or above < low) and (self.below is None or high < below):
            return "supported"
        return "contradicted" if high <= above or low >= below else "inconclusive"


class Published(_Strict):
    """Figures from a paper, to show beside the measured ones."""

    source: str
    """The citation."""
    values: list[dict[str, Any]] = Field(default_factory=list)
    """A mapping for each published config, of its parameters and its metrics."""
    task: str | None = None
    """In a sweep of several tasks, the one that is meant. Unset: each of them."""
