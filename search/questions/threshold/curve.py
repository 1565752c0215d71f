"""What both kinds of threshold know of a curve. A place is a value on a scale from 0 to 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike

from gensweep.analysis.intervals import Floats

Status = Literal["found", "below_range", "above_range", "not_monotone"]
PLACES = 129  # runs are picked among so many places


@dataclass(frozen=True)
class ThresholdEstimate:
    """What the runs say. Places are None where they would lie outside the range."""

    status: Status
    certainty: float
    """The probability of that status."""
    place: float | None
    low: float | None
    high: float | None
    rises: bool
    """Whether the condition is met at the larger values."""
    rise: tuple[float | None, float | None] = (None, None)
    """Where 25% and 75% of runs succeed. Each is None if the runs cannot show it."""


class FittedCurve(Protocol):
    """A curve over one threshold's range: the chance of success, or the mean of the metric."""

    def threshold(self) -> ThresholdEstimate: ...

    def curve(self, places: Sequence[float]) -> Floats:
        """Return its expected height at each place."""


class CurveModel(FittedCurve, Protocol):
    """A fit to one threshold's own runs, which can also say where to run next."""

    def gains(self, places: Sequence[float], pending: Sequence[float] = ()) -> Floats:
        """Return what a run at each place should teach, once the runs at `pending` are in."""


def quantiles(values: Floats, weights: Floats, levels: ArrayLike) -> Floats:
    """Return the weighted quantiles of those values that are finite."""
    finite = np.flatnonzero(np.isfinite(values))
    order = finite[np.argsort(values[finite])]
    shares = np.cumsum(weights[order])
    found: Floats = values[order[np.searchsorted(shares, shares[-1] * np.asarray(levels))]]
    return found


def explained_shares(targets: Floats, means: Floats, noise: Floats, pending: int) -> Floats:
    """Return the share of each target's variance that a run should explain, as [target, run].

    `targets` is [draw, target] and `means` is [draw, run], over equally likely draws. `noise` is
    each run's variance. The first `pending` runs are in flight, and get no column.
    """
    targets, means = targets - targets.mean(0), means - means.mean(0)
    with_targets = targets.T @ means / len(means)
    # A run in flight will explain a part of everything, as in a regression on its outcome.
    shared = means[:, :pending].T @ means / len(means)
    known = np.linalg.solve(shared[:, :pending] + np.diag(noise[:pending]), shared[:, pending:])
    covariances = with_targets[:, pending:] - with_targets[:, :pending] @ known
    variances = ((means**2).mean(0) + noise)[pending:] - (shared[:, pending:] * known).sum(0)
    shares: Floats = covariances**2 / variances / np.maximum(targets.var(0), 1e-12)[:, None]
    return shares
