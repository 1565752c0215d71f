"""Intervals for metrics that have a range, where seeds may split into two modes."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gensweep.analysis.intervals import (
    IntervalRule,
    SeedValues,
    mean_interval,
    metric_range,
)
from gensweep.analysis.report import check_claims, effects

UNIT, CAUTIOUS = (0, 1), IntervalRule(is_cautious=True)


def paired(first, second, bounds, *rule):
    return SeedValues.of(first, second, bounds=bounds).estimate(*rule)


def two_modes(rng, share, seeds):
    """Seeds that generalize score about 0.97, and the others about 0.1."""
    scores = np.where(
        rng.random(seeds) < share, rng.normal(0.97, 0.01, seeds), rng.uniform(0, 0.2, seeds)
    )
    return scores.clip(0, 1)


def coverage(intervals, truth):
    return np.mean([found.low <= truth <= found.high for found in intervals])


def test_zeros_and_ones_get_clopper_and_pearsons_interval():
    exact = stats.binomtest(3, 4).proportion_ci()
    assert mean_interval([1, 1, 1, 0], UNIT, CAUTIOUS)[:3] == pytest.approx(
        (0.75, exact.low, exact.high)
    )
    equal = mean_interval([0, 0], UNIT).for_a_verdict()
    assert equal[:3] == pytest.approx((0, 0, 1 - 0.025**0.5))


@pytest.mark.parametrize("seeds", [2, 3, 5, 10])
def test_a_mean_keeps_its_coverage_where_students_interval_does_not(seeds):
    rng, worst = np.random.default_rng(seeds), {}
    for share in (0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95):
        samples = [two_modes(rng, share, seeds) for _ in range(300)]
        for bounds in (UNIT, None):
            found = [mean_interval(sample, bounds, CAUTIOUS) for sample in samples]
            worst[bounds] = min(worst.get(bounds, 1), coverage(found, 0.1 + 0.87 * share))
            assert not bounds or all(0 <= one.low <= one.high <= 1 for one in found)
    assert worst[UNIT] >= 0.95
    assert worst[None] < 0.85


@pytest.mark.parametrize("seeds", [2, 3, 5, 10])
def test_a_difference_keeps_its_coverage(seeds):
    rng = np.random.default_rng(seeds)
    for first, second in ((0.5, 0.5), (0.9, 0.9), (0.7, 0.3), (0.8, 0), (0.9, 0.1), (0.3, 0.1)):
        found = [
            paired(two_modes(rng, first, seeds), two_modes(rng, second, seeds), UNIT, CAUTIOUS)
            for _ in range(300)
        ]
        assert coverage(found, 0.87 * (first - second)) >= 0.92
        assert all(-1 <= one.low <= one.high <= 1 for one in found)


def test_an_accuracy_is_recognised_and_a_declaration_wins():
    assert metric_range("ood/shape_accuracy", [0.5], {}) == metric_range("val_acc", [1], {}) == UNIT
    assert metric_range("acc@1", [76.1], {}) == (0, 100)
    assert metric_range("ood/accuracy_se", [0.5], {}) is metric_range("loss", [0.5], {}) is None
    assert metric_range("accuracy", [0.5], {"accuracy": None}) is None
    assert "outside the declared range" in mean_interval([0.5, 2], UNIT).reason


@pytest.mark.parametrize(
    ("metric", "seeds", "verdict"),
    [("accuracy", 2, "inconclusive"), ("accuracy", 3, "supported"), ("score", 5, "inconclusive")],
)
def test_equal_seeds_are_not_certainty(metric, seeds, verdict):
    runs = pd.DataFrame({"x": x, "seed": seed, metric: x} for x in (0, 1) for seed in range(seeds))
    claims = [
        {"difference": metric, "of": {"x": 1}, "minus": {"x": 0}, "above": 0},
        {"mean": metric, "where": {"x": 1}, "above": 0.9},
    ]
    assert check_claims(runs, ["x"], claims)["verdict"].tolist() == [verdict, "inconclusive"]
    found = effects(runs, ["x"], metric)
    assert not (found["low"] == found["high"]).any()
