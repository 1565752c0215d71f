"""Steps at which runs first met a condition, where some runs ended before they did."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from scipy import special

from gensweep.analysis.intervals import TAIL, Estimate, Floats
from gensweep.analysis.text import format_value

CENSORED_AT = "_censored_at"  # ends the name of the column with a censored run's last step


@dataclass(frozen=True)
class Crossings:
    """The runs of one config."""

    steps: Sequence[float]
    """Of each run that got there."""
    censored: Sequence[float]
    """The last step of each run that did not."""

    @property
    def reached(self) -> int:
        return len(self.steps)

    def shares(self) -> dict[float, Fraction]:
        """Return the share that has crossed by each step at which one did (Kaplan and Meier)."""
        left, shares = Fraction(1), {}
        for step in sorted({*self.steps}):
            at_risk = sum(other >= step for other in (*self.steps, *self.censored))
            left *= 1 - Fraction(self.steps.count(step), at_risk)
            shares[step] = 1 - left
        return shares

    @property
    def median(self) -> float | None:
        """The step by which half have crossed, or None if fewer ever do."""
        later = [(step, share) for step, share in self.shares().items() if share >= 0.5]
        if len(later) > 1 and later[0][1] == 0.5:  # as for the median of an even count
            return (later[0][0] + later[1][0]) / 2
        return later[0][0] if later else None

    @property
    def median_estimate(self) -> Estimate:
        """The median with its 95% interval, by the sign test. An end that is open is NaN."""
        count, shares = self.reached + len(self.censored), self.shares()
        # So few runs have crossed by the true median less than 2.5% of the time.
        few = sum(special.bdtr(k, count, 0.5) <= TAIL for k in range(count))
        low, high = (
            next((step for step, share in shares.items() if share * count >= rank), math.nan)
            for rank in (few, count + 1 - few)
        )
        median = math.nan if self.median is None else self.median
        return Estimate(median, low if few else math.nan, high, count)

    @property
    def steps_per_crossing(self) -> float:
        """All steps that the runs took, for each that got there. With none censored, the mean."""
        return (sum(self.steps) + sum(self.censored)) / self.reached if self.steps else math.inf

    @property
    def count_text(self) -> str:
        return f"{self.reached} of {self.reached + len(self.censored)} reached it"

    def __str__(self) -> str:
        median = "" if self.median is None else f"median {format_value(self.median)}; "
        return median + self.count_text


def restricted(steps: Floats, censored_at: Floats) -> Floats:
    """Return the steps cut off where the first censored run ended: up to there, all are known."""
    horizon = np.nanmin(censored_at, initial=math.inf)
    cut: Floats = np.where(np.isnan(censored_at), np.minimum(steps, horizon), horizon)
    return cut


def opened(found: Estimate, excess: float) -> Estimate:
    """Return an estimate of restricted steps, without the end that censored runs could lie beyond.

    `excess` is the same quantity of whether runs are censored, such as a difference of shares.
    """
    if excess > 1e-9:
        return found._replace(high=math.nan, cautious_high=math.nan)
    return found._replace(low=math.nan, cautious_low=math.nan) if excess < -1e-9 else found
