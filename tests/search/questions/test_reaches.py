"""`threshold.reaches`, and what a grid can show of a threshold by success."""

import math
from pathlib import Path

import numpy as np
import pytest

from gensweep.analysis.conditions import parse_constraint
from gensweep.search import InputError
from gensweep.search.questions.threshold.by_score import MeanCurve, Score
from support import gensweep, plan_of, run_here

TASK = """
import math, random
def smooth(p, seed):
    noise = math.exp(random.Random(f"{p}{seed}").gauss(0, 0.01))
    loss = (0.02 + 0.5 / p.get("width", 64) ** 0.7 + 3 / p["n"] ** 0.5) * noise
    return {"loss": loss, "accuracy": math.exp(-loss)}

def split(p, seed):
    rng = random.Random(f"{p}{seed}")
    return {"accuracy": rng.gauss(0.97 if rng.random() < p["n"] / 8000 else 0.1, 0.01)}
"""
WIDTHS = [64, 256, 1024]
TRUTH = [(3 / (-math.log(0.9) - 0.02 - 0.5 / width**0.7)) ** 2 for width in WIDTHS]
GRID = {"space": {"n": [250, 1000, 4000, 16000, 64000], "width": WIDTHS}, "seeds": 3}
RANGE = {"space": {"n": {"min": 100, "max": 100_000, "log": True}}}


@pytest.fixture(autouse=True)
def task(own_folder):
    Path("t.py").write_text(TASK)


def said():
    return " ".join(gensweep("results", "s").stdout.split())


@pytest.mark.slow
def test_a_grid_brackets_a_threshold_by_success_and_finds_it_by_score():
    asked = {"parameter": "n", "scales_with": "width"}
    result, _ = run_here(
        task="t.py:smooth", **GRID, threshold=asked | {"success": "accuracy >= 0.9"}
    )
    assert result.thresholds[["at_25", "at_75"]].isna().all(axis=None)
    assert result.scaling["exponent"].isna().all()
    assert "between 1,000 and 4,000" in said()
    assert "Write `reaches`" in said()

    claims = [{"estimate": "exponent", "below": 0}]
    asked["reaches"] = "accuracy >= 0.9"
    result, orders = run_here(task="t.py:smooth", **GRID, threshold=asked, claims=claims)
    assert not orders
    assert result.thresholds["estimate"].tolist() == pytest.approx(TRUTH, rel=0.05)
    assert result.scaling["low"][0] < -0.243 < result.scaling["high"][0] < 0
    assert result.claims["verdict"].tolist() == ["supported"]
    assert "fitted mean" in result.report().read_text()


def test_it_picks_its_runs_stops_within_a_factor_and_extends_alike():
    asked = {"parameter": "n", "reaches": f"loss <= {-math.log(0.9)}"}
    keys = {"task": "t.py:smooth", **RANGE, "threshold": asked}
    whole, _ = run_here(name="whole", **keys, budget={"runs": 12})
    (row,) = whole.thresholds.itertuples()
    assert 0.9 * TRUTH[0] < row.low < TRUTH[0] < row.high < 1.1 * TRUTH[0]
    run_here(**keys, budget={"runs": 5})
    assert run_here(**keys, budget={"runs": 12})[0].thresholds.equals(whole.thresholds)
    early, orders = run_here(name="early", **keys | {"threshold": asked | {"within": 1.5}})
    assert early.thresholds["settled"][0]
    assert len(orders) < 12


def test_seeds_in_two_groups_are_pointed_to_success():
    asked = {"parameter": "n", "reaches": "accuracy >= 0.535"}
    result, _ = run_here(task="t.py:split", **RANGE, threshold=asked, budget={"runs": 24})
    assert result.thresholds["low"][0] < 4000 < result.thresholds["high"][0]
    assert "write `success`" in said()


@pytest.mark.parametrize(
    ("mean", "status"),
    [
        (lambda x: 0.2 + 0.1 * x, "above_range"),
        (lambda x: 0.9 - 0.1 * x, "below_range"),
        (lambda x: 4 * x * (1 - x), "not_monotone"),
    ],
)
def test_no_threshold_is_made_up(mean, status):
    rng = np.random.default_rng(0)
    scores = [
        Score(x, mean(x) + rng.normal(0, 0.01), k) for k, x in enumerate(np.linspace(0, 1, 15))
    ]
    found = MeanCurve(parse_constraint("y >= 0.5"), scores).threshold()
    assert (found.status, found.place) == (status, None)


def test_seeds_that_are_lucky_at_every_value_widen_the_interval():
    def width(shares_seeds):
        cells = [(x, seed) for x in np.linspace(0, 1, 9) for seed in range(3)]
        scores = [Score(x, x + seed / 20, seed if shares_seeds else -1) for x, seed in cells]
        found = MeanCurve(parse_constraint("y >= 0.55"), scores).threshold()
        return found.high - found.low

    assert width(True) > 3 * width(False)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"reaches": "a > 1", "success": "a > 1"}, "`reaches` asks about the mean, and `success`"),
        ({}, "give `reaches` or `success`"),
        ({"reaches": "a > 1", "share": 0.8}, "`share` belongs to `success`"),
        ({"reaches": "late < 5"}, "threshold.reaches: late has no mean"),
    ],
)
def test_a_condition_that_makes_no_sense_is_refused_by_name(more, message):
    derive = {"late": {"first": "accuracy >= 0.9"}}
    with pytest.raises(InputError, match=message):
        plan_of(task="t.py:smooth", **GRID, derive=derive, threshold={"parameter": "n", **more})
