"""`threshold.scales_with`, and thresholds on a grid, on laws that are known."""

import math
from pathlib import Path

import pytest

from gensweep.search import InputError
from support import gensweep, note, plan_of, rows, run_here, write_sweep

TASK = """
import math, os, random

def f(params, seed):
    if seed == 20 and os.path.exists(note := os.environ["GENSWEEP_TEST_NOTES"] + "/interrupt"):
        os.remove(note)
        raise KeyboardInterrupt
    size, law = math.log(params["width"] / 128), params.get("law", "straight")
    middle = math.log(100) + {"straight": -size / 2, "bent": abs(size), "never": 20}[law]
    luck = random.Random(seed if params.get("shares_luck") else f"{params} {seed}").random()
    return {"accuracy": float(luck < 1 / (1 + math.exp((middle - math.log(params["n"])) / 0.25)))}
"""
ASKED = {"parameter": "n", "success": "accuracy >= 0.9"}
SPACE = {"n": {"min": 3, "max": 3000, "log": True}, "width": [32, 64, 128, 256, 512]}
KEYS = {"task": "laws.py:f", "space": SPACE, "threshold": {**ASKED, "scales_with": "width"}}
KEYS |= {"budget": {"runs": 60}}


@pytest.fixture(autouse=True)
def task(own_folder):
    Path("laws.py").write_text(TASK)


@pytest.mark.slow
@pytest.mark.pictures
def test_a_power_law_gives_its_exponent_its_thresholds_and_its_diagram():
    claims = [
        {"estimate": "exponent", "below": 0},
        {"estimate": "threshold", "where": {"width": 32}, "below": 100},
    ]
    result, orders = run_here(**KEYS, claims=claims)
    (law,) = result.scaling.itertuples()
    assert (law.status, law.runs, len({order.seed for order in orders})) == ("power_law", 60, 60)
    assert -0.8 < law.low < -0.5 < law.high < -0.2
    assert result.thresholds["estimate"].tolist() == pytest.approx([200, 141, 100, 71, 50], rel=0.3)
    assert result.claims["verdict"].tolist() == ["supported", "contradicted"]
    assert rows("s", "--scaling") == result.scaling.to_dict("records")
    assert (result.report().parent / "figures/s-phase-width.pdf").exists()


@pytest.mark.slow
def test_a_bend_and_the_lack_of_a_threshold_are_said():
    result, _ = run_here(
        **KEYS | {"space": {**SPACE, "law": ["bent", "never"]}, "budget": {"runs": 150}}
    )
    assert result.scaling["status"].tolist() == ["bends", "not_found"]
    assert result.scaling["exponent"].isna().all()
    for row in result.thresholds.query("law == 'bent'").itertuples():
        assert 0.5 < row.estimate / (100 * math.exp(abs(math.log(row.width / 128)))) < 2
    assert "the law bends" in result.report().read_text()


@pytest.mark.slow
def test_a_kill_or_a_larger_budget_changes_no_run():
    keys = KEYS | {"budget": {"runs": 30}}
    assert "as a power of width" in gensweep("run", write_sweep(**keys), "--dry-run").stdout
    run_here(**KEYS | {"budget": {"runs": 10}})
    note("interrupt").touch()
    with pytest.raises(KeyboardInterrupt):
        run_here(**keys)
    whole = run_here(**keys, name="whole", reuse=False)[0]
    assert run_here(**keys)[0].scaling.equals(whole.scaling)


@pytest.mark.slow
def test_a_threshold_is_fitted_to_a_grid_that_has_run():
    space = {"n": [25, 50, 100, 200, 400], "width": [32, 128, 512]}
    grid = {"task": "laws.py:f", "space": space, "seeds": 6, "objective": {"accuracy": "max"}}
    run_here(**grid)
    result, orders = run_here(**grid, threshold=KEYS["threshold"])
    assert (orders, result.scaling["runs"][0], len(result.configs)) == ([], 90, 15)
    assert result.scaling["low"][0] < -0.5 < result.scaling["high"][0] < 0
    assert "Configs" in result.report().read_text()


@pytest.mark.slow
def test_seeds_that_are_lucky_at_every_value_widen_the_interval():
    space = {"n": [60, 70, 80, 90, 100, 110, 125, 140, 160], "width": [128], "shares_luck": [0, 1]}
    found = run_here(task="laws.py:f", space=space, seeds=12, threshold=ASKED)[0].thresholds
    independent, shared = (found["high"].fillna(160) / found["low"].fillna(60)).tolist()
    assert shared > independent


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"space": {**SPACE, "width": [32, 64]}}, "scales_with: width has 2 value"),
        ({"space": {**SPACE, "width": [0, 1, 2]}}, "needs positive numbers"),
        ({"threshold": {**ASKED, "scales_with": "n"}}, "no other parameter"),
        ({"claims": [{"estimate": "threshold", "above": 3}]}, "picks 5 values"),
        ({"claims": [{"estimate": "exponnent", "above": 3}]}, "estimates no 'exponnent'"),
        ({"claims": [{"mean": "accuracy", "above": 0}]}, "claim only its estimate"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(keys, message):
    with pytest.raises(InputError, match=message):
        plan_of(**KEYS | keys)
