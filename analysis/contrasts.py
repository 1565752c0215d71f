"""Weighted sums of configs' means, paired by seed where the runs allow it, and else unpaired."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gensweep.analysis.intervals import (
    FLAT,
    STUDENT,
    Bounds,
    Estimate,
    Floats,
    IntervalRule,
    SeedValues,
    chosen,
    undefined,
)
from gensweep.analysis.text import ALL_EQUAL


@dataclass(frozen=True)
class UnpairedValues:
    """The runs of several configs that share no seeds. Their interval is Welch's."""

    groups: Sequence[Floats]
    """Each config's values."""
    weights: Floats
    """[side, config]; the second side is subtracted."""
    bounds: Bounds | None
    """The range of one run's value."""

    @property
    def count(self) -> int:
        """The number of runs on the side that has the fewest."""
        sizes = np.array([len(group) for group in self.groups])
        return int(min(sizes[side != 0].sum() for side in self.weights))

    def side_means(self, count: int | None = None) -> Floats:
        means: Floats = self.weights @ [group.mean() for group in self.groups]
        return means

    def estimate(self, rule: IntervalRule = STUDENT, as_if: int | None = None) -> Estimate:
        """Return the sum. With `as_if`, its interval is what so many runs a side would give."""
        signed = self.weights[0] - self.weights[1:].sum(axis=0)
        estimate = float(signed @ [group.mean() for group in self.groups])
        sizes = np.array([len(group) for group in self.groups], float)
        if sizes.max() < 2:
            return undefined("one run of each config is too few to tell", self.count, estimate)
        found = self._welchs(signed, estimate, rule.tail, (as_if or self.count) / self.count)
        if self.bounds is None:
            return found
        (least, most), everything = self.bounds, np.concatenate(self.groups)
        slack = FLAT * (most - least)
        if everything.min() < least - slack or everything.max() > most + slack:
            reason = f"a value lies outside the declared range, {least:g} to {most:g}"
            return undefined(reason, self.count, estimate)
        ends = np.array([signed * least, signed * most])
        possible = ends.min(axis=0).sum(), ends.max(axis=0).sum()
        cautious = self._cautious(signed, estimate, rule.tail, (as_if or self.count) / self.count)
        return chosen(found, possible, cautious, rule)

    def _welchs(self, signed: Floats, estimate: float, tail: float, factor: float) -> Estimate:
        sizes = np.array([len(group) for group in self.groups], float)
        scale = max(float(np.abs(group).max()) for group in self.groups) or 1.0
        squares = np.array([(group / scale).var() * len(group) for group in self.groups])
        if squares.sum() <= 1e-28:
            return undefined(ALL_EQUAL, self.count, estimate)
        # A config with one run is taken to scatter as the others do.
        pooled = squares.sum() / (sizes - 1).sum()
        variances = np.where(sizes > 1, squares / np.maximum(sizes - 1, 1), pooled)
        parts = signed**2 * variances / (sizes * factor)
        freedom = parts.sum() ** 2 / (parts**2 / np.maximum(sizes * factor - 1, 1)).sum()
        freedom = min(freedom, (sizes * factor - 1).sum())
        reach = float(special.stdtrit(freedom, 1 - tail) * np.sqrt(parts.sum())) * scale
        return Estimate(estimate, estimate - reach, estimate + reach, self.count)

    def _cautious(
        self, signed: Floats, estimate: float, tail: float, factor: float
    ) -> tuple[float, float]:
        """Return each config's cautious interval, combined as in Zou and Donner 2008."""
        assert self.bounds
        below, above = 0.0, 0.0
        for weight, group in zip(signed, self.groups, strict=True):
            ends = self.bounds
            if len(group) > 1:
                own = SeedValues.of(group, bounds=self.bounds)
                ends = own.estimate(IntervalRule(True, tail), round(len(group) * factor))[-2:]
            down, up = sorted(weight * (end - group.mean()) for end in ends)
            below, above = below + down**2, above + up**2
        return estimate - math.sqrt(below), estimate + math.sqrt(above)


Sample = SeedValues | UnpairedValues


@dataclass(frozen=True)
class Contrast:
    """One weighted sum of configs' means, or the difference of two."""

    configs: Sequence[int]
    table: Floats
    """[config, seed], with NaN where there is no run. Each config has at least one."""
    weights: Floats
    """[side, config]"""
    is_shared: NDArray[np.bool_]
    """For each seed, whether it is a real one that configs may share."""
    bounds: Bounds | None

    @cached_property
    def _whole_seeds(self) -> NDArray[np.bool_]:
        whole = np.asarray(~np.isnan(self.table).any(axis=0), bool)
        return whole if len(self.table) < 2 else whole & self.is_shared

    @cached_property
    def is_paired(self) -> bool:
        """Whether the seeds that all configs share hold most of the runs, and give an interval."""
        sizes, seeds = (~np.isnan(self.table)).sum(axis=1), int(self._whole_seeds.sum())
        if len(sizes) < 2:
            return True
        has_an_interval = seeds > 1 or (seeds == 1 and sizes.max() == 1)
        return bool(has_an_interval and 2 * seeds * len(sizes) >= sizes.sum())

    @property
    def unpaired_runs(self) -> int:
        """How many runs are left out, since another config lacks their seed."""
        return int((~np.isnan(self.table[:, ~self._whole_seeds])).sum()) if self.is_paired else 0

    def sample(self) -> Sample:
        if not self.is_paired:
            groups = [row[~np.isnan(row)] for row in self.table]
            return UnpairedValues(groups, self.weights, self.bounds)
        size = float(self.weights[0].sum())
        size = 1.0 if math.isclose(size, 1) else size
        bounds = self.bounds and (size * self.bounds[0], size * self.bounds[1])
        paired = self.table[:, self._whole_seeds] if len(self.table) else self.table[:, :0]
        sides = (_weighted(weights, paired) for weights in self.weights)
        return SeedValues.of(*sides, bounds=bounds)


def _weighted(weights: Floats, table: Floats) -> Floats:
    """Return the weighted sum of the rows. A plain mean is taken as one, so that it rounds so."""
    used = weights != 0
    if used.any() and np.allclose(weights[used], 1 / used.sum(), rtol=1e-12, atol=0):
        mean: Floats = table[used].mean(axis=0)
        return mean
    return weights @ table
