"""`threshold`, on simulated tasks whose answers are known."""

import math
from pathlib import Path

import pandas as pd
import pytest

from gensweep.search import InputError
from support import gensweep, note, plan_of, rows, run_here, write_sweep

TASK = """
import math, os, random

INTERRUPT = os.environ["GENSWEEP_TEST_NOTES"] + "/interrupt"

def f(params, seed):
    n, kind = params["n"], params.get("kind", "rises")
    if n > params.get("crashes_above", math.inf):
        raise RuntimeError("too many")
    if seed == 5 and os.path.exists(INTERRUPT):
        os.remove(INTERRUPT)
        raise KeyboardInterrupt
    z = math.log(n / params.get("at", 100)) / 0.25
    z = {"rises": z, "falls": -z, "hump": 5 - abs(z + 2), "never": -9, "always": 9}[kind]
    chance = 1 / (1 + math.exp(-z))
    return {"accuracy": 0.97 if random.Random(f"{n} {seed}").random() < chance else 0.1}
"""
N = {"min": 3, "max": 1000, "log": True}
ASKED = {"parameter": "n", "success": "accuracy >= 0.9"}
KEYS = {"task": "simulated.py:f", "space": {"n": N}, "threshold": ASKED, "budget": {"runs": 36}}


@pytest.fixture(autouse=True)
def task(own_folder):
    Path("simulated.py").write_text(TASK)


@pytest.mark.slow
@pytest.mark.pictures
def test_each_setting_gets_its_threshold_on_fresh_seeds_that_they_share():
    keys = {**KEYS, "space": {"n": N, "at": [20, 200]}, "budget": {"runs": 72}}
    result, orders = run_here(**keys)
    for row in result.thresholds.itertuples():
        assert (row.status, row.runs, row.settled) == ("found", 36, True)
        assert row.at / 2 < row.low < row.at < row.high < row.at * 2
        # The chance is 25% and 75% at ln 3 widths from the middle.
        for found, truth in ((row.at_25, 0.76 * row.at), (row.at_75, 1.32 * row.at)):
            assert math.isnan(found) or found == pytest.approx(truth, rel=0.25)
        assert [o.seed for o in orders if o.params["at"] == row.at] == list(range(36))
    assert result.thresholds[["at_25", "at_75"]].count().sum() >= 2  # those that the runs show
    assert result.best is None
    assert rows("s", "--thresholds") == result.thresholds.replace(math.nan, None).to_dict("records")
    for words in (("results", "s"), ("status", "s")):
        assert "at=20: n = " in gensweep(*words).stdout
    assert "estimate" in gensweep("results", "s", "--thresholds").stdout
    page = result.report()
    assert {"s-thresholds.png", "s-threshold-at.png"} <= {f.name for f in page.parent.glob("*/*")}
    table = pd.read_csv(page.parent / "tables/s-thresholds.csv")
    assert table["estimate"].tolist() == pytest.approx(result.thresholds["estimate"].tolist())


@pytest.mark.slow
def test_it_says_when_there_is_no_threshold_and_spends_little_on_that():
    space = {"n": N, "kind": ["falls", "hump", "never", "always"]}
    result, _ = run_here(**{**KEYS, "space": space, "budget": {"runs": 150}})
    falls, *others = result.thresholds.itertuples()
    assert falls.low < 100 < falls.high
    assert "falls" in falls.note
    assert [row.status for row in others] == ["not_monotone", "above_range", "below_range"]
    assert all(math.isnan(row.estimate) and row.runs < falls.runs for row in others)
    assert "no one threshold" in result.report().read_text()


@pytest.mark.slow
def test_a_share_moves_it_and_a_list_or_a_linear_range_will_do():
    keys = {**KEYS, "threshold": {**ASKED, "share": 0.9}, "budget": {"runs": 60}}
    (row,) = run_here(**keys)[0].thresholds.itertuples()
    assert 100 < row.low < 100 * 9**0.25 < row.high
    for name, allowed in (("list", [400, 25, 50, 100, 200]), ("line", {"min": 1.0, "max": 300.0})):
        (row,) = run_here(**{**KEYS, "space": {"n": allowed}}, name=name)[0].thresholds.itertuples()
        assert 10 < row.low < 100 < row.high < 200


def test_a_crash_is_no_failure_to_generalize():
    result, _ = run_here(**KEYS, fixed={"at": 20, "crashes_above": 45})
    (row,) = result.thresholds.itertuples()
    failed = (result.runs["status"] == "failed").sum()
    assert (row.status, row.runs) == ("found", 36 - failed)
    assert row.low < 20 < row.high
    assert 0 < failed < 12
    assert f"{failed} run(s) gave no result" in row.note


@pytest.mark.slow
def test_a_small_budget_settles_nothing_and_a_larger_one_or_a_kill_changes_no_run():
    note("interrupt").touch()
    with pytest.raises(KeyboardInterrupt):
        run_here(**KEYS)
    (row,) = run_here(**{**KEYS, "budget": {"runs": 8}})[0].thresholds.itertuples()
    assert not row.settled
    assert "do not settle it" in row.note
    assert "budget is spent (runs: 8)" in gensweep("status", "s").stdout
    assert "Runs: 28 new, 8 finished" in gensweep("run", write_sweep(**KEYS), "--dry-run").stdout
    in_parts, orders = run_here(**KEYS)
    assert len(orders) == 28
    assert in_parts.thresholds.equals(run_here(**KEYS, name="whole", reuse=False)[0].thresholds)


def test_within_ends_it():
    result, orders = run_here(**{**KEYS, "threshold": {**ASKED, "within": 2.5}, "budget": None})
    (row,) = result.thresholds.itertuples()
    assert row.high / row.low <= 2.5
    assert 10 <= len(orders) < 36


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"threshold": {**ASKED, "parameter": "m"}}, "threshold.parameter: .* not vary 'm'"),
        ({"threshold": {**ASKED, "success": "accuracy"}}, "threshold.success: .* in the form"),
        ({"threshold": {**ASKED, "success": "n > 5"}}, "n is a parameter"),
        ({"threshold": {**ASKED, "share": 1}}, "threshold.share: 1 is refused"),
        ({"threshold": {**ASKED, "within": 0.5}}, "can never be reached"),
        ({"space": {"n": ["a", "b"]}}, "not all numbers"),
        ({"space": {"n": [5]}}, "only one value"),
        ({"space": {"n": N, "lr": {"min": 0.1, "max": 1.0}}}, "space.lr: .* continuous"),
        ({"budget": None}, "needs one"),
        ({"seeds": 3}, "seeds: it cannot go with `threshold`"),
        ({"objective": {"accuracy": "max"}}, "objective: it cannot go"),
        ({"racing": True, "seeds": [0]}, "racing: it cannot go"),
        ({"early_stopping": True}, "early_stopping: it cannot go"),
        ({"tune": {"space": {"lr": [1, 2]}}}, "tune: it cannot go"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(keys, message):
    with pytest.raises(InputError, match=message):
        plan_of(**{**KEYS, **keys})


def test_looking_for_the_least_value_that_passes_is_called_biased():
    said = gensweep("run", "fewest-primitives", "--dry-run").stderr
    assert "biased" in said
    assert "threshold: {parameter: primitives" in said
