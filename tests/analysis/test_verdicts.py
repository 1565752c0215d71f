"""What a verdict says, on seeds whose answer can be worked out by hand."""

import numpy as np
import pandas as pd
import pytest

from gensweep.analysis.intervals import mean_interval, two_groups
from gensweep.analysis.report import check_claims


def judged(gains, metric="accuracy", base=0.7, statuses=None, **bounds):
    runs = pd.DataFrame(
        {"x": x, "seed": seed, metric: base + x * gain}
        for x in (0, 1)
        for seed, gain in enumerate(gains)
    ).assign(status=statuses or "finished")
    claim = {"difference": metric, "of": {"x": 1}, "minus": {"x": 0}, **(bounds or {"above": 0})}
    return check_claims(runs, ["x"], [claim]).iloc[0]


@pytest.mark.parametrize("metric", ["test_accuracy", "score"])
def test_the_name_of_a_metric_does_not_change_the_interval(metric):
    found = judged([0.04, 0.05, 0.06, 0.07], metric)
    reach = 3.1824 * 0.012910 / 2  # t with 3 degrees of freedom, and the standard deviation
    assert (found.low, found.high) == pytest.approx((0.055 - reach, 0.055 + reach), abs=1e-5)
    assert (found.verdict, found.robust) == ("supported", False)
    assert "4 of 4 seeds agree" in found.explanation


def test_the_cautious_interval_stands_beside_it_and_decides_robust():
    small, large = judged([0.04, 0.05, 0.06, 0.07]), judged([0.9, 0.91, 0.92, 0.93] * 2, base=0.02)
    assert small.cautious_low < -0.3
    assert "not robust" in small.explanation
    assert large.robust
    assert 0 < large.cautious_low < large.low


def test_students_interval_is_cut_to_the_range():
    assert mean_interval([0.9, 1, 1], (0, 1)).high == 1 < mean_interval([0.9, 1, 1]).high


def test_too_few_seeds_and_no_difference_do_not_read_alike():
    # The mean is 0.02 and the deviation 0.03, so t / √n must fall under 2/3: that takes 12 seeds.
    few = judged([-0.01, 0.02, 0.05])
    assert few.explanation.startswith("There are too few seeds to tell: 2 of 3 seeds agree")
    assert "about 12 would support it" in few.explanation
    none = judged([-0.01, 0.01] * 6)
    assert none.verdict == "inconclusive"
    assert none.explanation.startswith("There is no difference larger than 0.00664")
    small = judged([-0.01, 0.01] * 6, above=-0.02, below=0.02)
    assert small.verdict == "supported"
    assert small.explanation.startswith("There is no difference larger than")


def test_a_diverged_seed_is_named_and_gives_no_verdict():
    found = judged([0.04, 0.05, 0.06], statuses=["finished"] * 5 + ["diverged"])
    assert found.verdict == "inconclusive"
    assert "1 run(s) behind it diverged" in found.explanation


def test_two_groups_are_counted_and_one_is_not():
    assert "3 of 5 seeds succeed" in two_groups("accuracy", [0.1, 0.97, 0.05, 0.96, 0.99], (0, 1))
    assert "3 of 4 seeds succeed" in judged([0.9, 0.91, 0.0, 0.93], base=0.02).explanation
    rng = np.random.default_rng(0)
    for bounds in ((0, 1), None):
        found = [two_groups("y", rng.normal(0.5, 0.05, 8), bounds) for _ in range(300)]
        assert sum(map(bool, found)) <= 1
