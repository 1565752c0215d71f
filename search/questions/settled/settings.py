"""The value of `seeds` where it is a mapping, and the looks that it gives."""

from typing import Literal, Self

from pydantic import Field, model_validator

from gensweep.analysis.intervals import TAIL
from gensweep.search.definition.settings import MAX_SEEDS, Settings

_USUAL_FIRST_LOOK = 4
_GROWTH = 1.5
# Looks share most of their seeds, so K of them err like K ** 0.8 independent tests, or less often.
_OVERLAP = 0.8


class SettledSettings(Settings):
    """Asks for seeds until every claim is settled."""

    until: Literal["settled"]
    """Always `settled`."""
    max: int = Field(ge=2, le=MAX_SEEDS)
    """The most seeds that a config gets."""
    min: int | None = Field(None, ge=2)
    """The seeds that every config gets. Unset: 4."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.min or 0) > self.max:
            raise ValueError(f"make `min` ({self.min}) no larger than `max` ({self.max})")
        return self

    @property
    def looks(self) -> list[int]:
        """The numbers of seeds at which a claim is judged, such as 4, 6, 9, 13, 20 and 30."""
        first = self.min or _USUAL_FIRST_LOOK
        counts = (int(first * _GROWTH**look) for look in range(20))
        return [*(count for count in counts if count < self.max), self.max]

    @property
    def tail(self) -> float:
        """The one-sided error that each look may have, so that all together have 2.5%."""
        return float(f"{TAIL / len(self.looks) ** _OVERLAP:.2g}")
