"""`seeds: {until: settled}`, on arms whose true differences are known."""

from pathlib import Path

import pytest
from scipy import stats

from gensweep.search import InputError
from support import gensweep, note, plan_of, rows, run_here, write_sweep

TASK = """
import math, os, random

INTERRUPT = os.environ["GENSWEEP_TEST_NOTES"] + "/interrupt"

def f(params, seed):
    if seed == 5 and os.path.exists(INTERRUPT):
        os.remove(INTERRUPT)
        raise KeyboardInterrupt
    if params["arm"] == "fragile" and seed == 2:
        return {"loss": math.nan}
    gain = {"large": 0.3, "fragile": 0.3, "small": 0.05}.get(params["arm"], 0)
    return {"accuracy": 0.5 + gain + random.Random(f"{params} {seed}").gauss(0, 0.03)}
"""


def beats_base(arm):
    return {"difference": "accuracy", "of": {"arm": arm}, "minus": {"arm": "base"}, "above": 0}


def keys(*claimed, most=13):
    return {
        "task": "arms.py:f",
        "space": {"arm": ["base", "unclaimed", *claimed]},
        "seeds": {"until": "settled", "max": most},
        "claims": [beats_base(arm) for arm in claimed],
    }


@pytest.fixture(autouse=True)
def task(own_folder):
    Path("arms.py").write_text(TASK)


def test_seeds_go_only_to_open_claims_and_the_deciding_interval_is_shown():
    result, _ = run_here(**keys("large", "same", most=30))
    seeds = result.configs.set_index("arm")["n"].to_dict()
    assert seeds == {"base": 30, "unclaimed": 4, "large": 4, "same": 30}
    large, same = result.claims.itertuples()
    assert (large.verdict, large.n, same.verdict, same.n) == ("supported", 4, "inconclusive", 30)
    by_seed = result.runs.pivot_table("accuracy", "seed", "arm")[:4]
    expected = stats.ttest_rel(by_seed["large"], by_seed["base"]).confidence_interval(0.988)
    assert (large.low, large.high) == pytest.approx(expected)
    assert "98.8%" in large.interval
    assert "`seeds.max`" in same.reason
    assert f"(98.8% interval {large.low:.3f} to" in result.report().read_text()


@pytest.mark.slow
def test_a_kill_a_larger_max_and_parallel_runs_give_the_same_verdicts():
    note("interrupt").touch()
    run_here(**keys("small", "same", most=4))
    with pytest.raises(KeyboardInterrupt):
        run_here(**keys("small", "same"))
    assert rows("s", "--claims")[1]["n"] == 4
    assert not run_here(**keys("small", "same"))[0].claims["edited"].any()
    assert run_here(**keys("small", "same"))[1] == []
    said = gensweep("run", write_sweep("whole", **keys("small", "same")), "--no-reuse").stdout
    assert "supported: accuracy, (arm=small) minus (arm=base)" in said
    assert rows("whole", "--claims") == rows("s", "--claims")


def test_a_diverged_seed_ends_its_claim_without_a_verdict():
    result, orders = run_here(**keys("fragile"))
    (claim,) = result.claims.itertuples()
    assert (claim.verdict, len(orders)) == ("inconclusive", 12)
    assert "diverged" in claim.reason


def test_a_budget_that_ends_before_the_first_look_settles_nothing():
    (claim,) = run_here(**keys("large"), budget={"runs": 9})[0].claims.itertuples()
    assert claim.verdict == "inconclusive"
    assert "first judged" in claim.reason
    assert "budget is spent" in gensweep("status", "s").stdout


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"claims": None}, "needs `claims`"),
        ({"seeds": {"until": "done", "max": 9}}, "seeds.until"),
        ({"seeds": {"until": "settled"}}, "seeds.max"),
        ({"seeds": {"until": "settled", "max": 5, "min": 6}}, "no larger than `max`"),
        ({"sampler": "tpe"}, "needs a grid"),
        ({"racing": True}, "cannot go with `racing`"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(changed, message):
    with pytest.raises(InputError, match=message):
        plan_of(**keys("large") | changed)


def test_a_claim_may_name_a_parameter_that_is_called_like_a_column():
    def task(params, seed):
        return {"y": params["n"] * (1 + seed / 20)}

    claims = [
        {"difference": "y", "of": {"n": 2}, "minus": {"n": 1}, "above": 0},
        {"trend": "y", "along": "n", "above": 0},
        {"mean": "y", "where": {"n": 3}, "below": 2},
    ]
    seeds = {"until": "settled", "max": 4}
    result, _ = run_here(task=task, space={"n": [1, 2, 3]}, seeds=seeds, claims=claims)
    assert result.claims["verdict"].tolist() == ["supported", "supported", "contradicted"]
    assert result.claims["estimate"].tolist() == pytest.approx([1.075, 2.15, 3.225])
    assert "contradicted" in result.report().read_text()
