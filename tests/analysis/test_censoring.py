"""First crossings where some runs never cross. Every answer is worked out by hand."""

import math
from fractions import Fraction

import pandas as pd
import pytest

from gensweep.analysis.censoring import Crossings
from gensweep.analysis.report import check_claims, effects


@pytest.mark.parametrize(
    ("steps", "censored", "median", "steps_per_crossing"),
    [
        ([10, 30, 20], [], 20, 20),
        ([10, 20, 30, 40], [], 25, 25),
        ([10, 20, 30], [100, 100], 30, 260 / 3),  # those that crossed have a median of 20
        ([10, 20], [100] * 3, None, 165),
        ([], [100], None, math.inf),
        ([10, 40], [20, 20, 20], 40, 55),  # the one run that was still going crossed
    ],
)
def test_the_median_allows_for_runs_that_never_cross(steps, censored, median, steps_per_crossing):
    found = Crossings(steps, censored)
    assert (found.median, found.steps_per_crossing) == (median, steps_per_crossing)


def test_the_shares_are_kaplan_and_meiers():
    # 1 of 5 crosses, then 1 of the 3 left, then the last: 4/5 stay, then 4/5 × 2/3, then none.
    found = Crossings([10, 30, 50], [20, 30])
    assert found.shares() == {10: Fraction(1, 5), 30: Fraction(7, 15), 50: 1}
    assert str(found) == "median 50; 3 of 5 reached it"


def arms(end=1000, **steps):
    return pd.DataFrame(
        {"arm": arm, "seed": seed, "t": step, "t_censored_at": None if step else end}
        for arm, own in steps.items()
        for seed, step in enumerate(own)
    )


def sooner(runs, first, second):
    claim = {"difference": "t", "of": {"arm": first}, "minus": {"arm": second}, "below": 0}
    return check_claims(runs, ["arm"], [claim]).iloc[0]


def test_an_arm_that_seldom_gets_there_is_never_called_sooner():
    runs = arms(seldom=[100, 110, None, None, None] * 6, steady=[950, 960, 970, 980, 990] * 6)
    found = sooner(runs, "seldom", "steady")
    assert (found.estimate, found.verdict) == (642 - 970, "inconclusive")
    assert math.isnan(found.high)
    assert "12 of 30 runs with arm=seldom and 30 of 30 runs with arm=steady" in found.explanation
    assert effects(runs, ["arm"], "t")["estimate"].isna().tolist() == [True, False]


def test_an_arm_that_always_gets_there_early_beats_one_that_never_does():
    runs = arms(early=[100, 120, 140], never=[None] * 3)
    assert sooner(runs, "early", "never").verdict == "supported"
    assert sooner(runs, "never", "early").verdict == "contradicted"
    short = arms(50, early=[100, 120, 140], never=[None] * 3)  # it was not given the time
    assert sooner(short, "early", "never").verdict == "inconclusive"


def test_a_mean_with_censored_runs_has_only_a_lower_bound():
    runs = arms(one=[900, 920, 940, None])
    claims = [{"mean": "t", "below": 5000}, {"mean": "t", "above": 500}]
    assert check_claims(runs, ["arm"], claims)["verdict"].tolist() == ["inconclusive", "supported"]
