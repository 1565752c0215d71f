"""`law`, on losses whose laws are known."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest

from gensweep.search import InputError, load_results
from gensweep.search.questions.law.loss_law import LossLaw
from support import gensweep, mlflow_runs, plan_of, rows, run_here, write_sweep

TASK = """
import math, random
def f(p, seed):
    loss = 1.5 + 8 * p.get("width", 64) ** -0.5 + 20 * p["n"] ** -0.3
    loss *= 1 + math.log(p.get("lr", 1) * p.get("width", 64) / 64) ** 2 * ("lr" in p)
    return {"loss": loss * math.exp(random.Random(f"{p}{seed}").gauss(0, 0.002))}
"""
SPACE = {"width": [16, 64, 256, 1024], "n": [100, 1000, 10_000, 100_000]}
LAW = {"metric": "loss", "of": ["width", "n"], "predict": [{"width": 4096, "n": 1e6}]}
KEYS = {"task": "t.py:f", "space": SPACE, "law": LAW}
SIZES = np.geomspace(10, 10_000, 8)


@pytest.fixture(autouse=True)
def task(own_folder):
    Path("t.py").write_text(TASK)


def law_of(loss, sizes=SIZES, noise=0.005, seeds=3):
    rng = np.random.default_rng(1)
    cells = itertools.product(sizes, range(seeds))
    return LossLaw([((n,), loss(n) * np.exp(rng.normal(0, noise)), seed) for n, seed in cells])


def test_runs_without_noise_give_the_terms_and_the_split_that_are_known_by_hand():
    points = itertools.product([1, 10, 100, 1000], repeat=2)
    law = LossLaw([((x, y), 2 + 4 * x**-0.5 + y**-0.25, 0) for x, y in points])
    assert [term[0] for term in law.terms()] == pytest.approx([2, 4, 0.5, 1, 0.25], rel=1e-4)
    # At x = y = 4096, 0.5 × 4 / 64 equals 0.25 × 1 / 8.
    assert [found[0] for found in law.best_split(4096**2)] == pytest.approx([4096] * 2, rel=1e-3)
    assert law.split_exponent()[0] == pytest.approx(1 / 3, rel=1e-3)
    assert law.fits


def test_a_narrow_range_cannot_tell_the_floor_from_the_exponent_and_the_intervals_show_it():
    floor, _, exponent = law_of(lambda n: 2 + 3 * n**-0.3, np.geomspace(100, 300, 5)).terms()
    assert floor[1] < 0.5  # the truth is 2
    assert exponent[1] < 0.1
    assert exponent[2] > 0.5


def test_a_broken_law_and_a_rising_metric_do_not_fit():
    assert not law_of(lambda n: (1 + 3 * n**-0.5) * max(1, n / 1000) ** -0.1).fits
    rising = law_of(lambda n: 1 - n**-0.5)
    assert (rising.fits, rising.flat_parameters) == (False, [0])


def test_an_undertrained_run_is_named_and_moves_the_law_little():
    runs = [((n,), 1 + 3 * n**-0.5 + k % 5 / 1000, k % 3) for k, n in enumerate(SIZES.repeat(3))]
    runs[0] = runs[0][0], 1.5 * runs[0][1], 0
    law = LossLaw(runs)
    assert law.terms()[2][0] == pytest.approx(0.5, abs=0.01)
    assert law.outliers()[0] == (0, pytest.approx(0.5, abs=0.02))
    assert law.influences(3)[0].run == 0


@pytest.mark.slow
@pytest.mark.pictures
def test_a_law_is_added_to_a_grid_and_extends_with_it():
    run_here(task="t.py:f", space=SPACE)
    claims = [{"estimate": "n/exponent", "above": 0.25}, {"estimate": "floor", "below": 1}]
    assert not run_here(**KEYS)[1]
    result, orders = run_here(**KEYS, seeds=2, claims=claims)
    assert len(orders) == 16
    terms = ["floor", "width/scale", "width/exponent", "n/scale", "n/exponent"]
    assert result.law["term"].tolist() == terms
    assert result.law["estimate"].tolist() == pytest.approx([1.5, 8, 0.5, 20, 0.3], rel=0.05)
    assert rows("s", "--law") == result.law.to_dict("records")
    far = result.law_predictions.iloc[0]
    assert far["low"] < 1.5 + 8 / 64 + 20 * 1e6**-0.3 < far["high"]
    assert result.claims["verdict"].tolist() == ["supported", "contradicted"]
    said = " ".join(gensweep("results", "s").stdout.split())
    for part in ("As a check", "move it most", "the best width is"):
        assert part in said
    assert (result.report().parent / "figures/s-law.pdf").exists()
    assert "1 law(s): loss = floor" in gensweep("run", write_sweep(**KEYS), "--dry-run").stdout


def test_beside_tune_it_rests_on_the_winners():
    keys = {"task": "t.py:f", "space": {"width": [16, 32, 64, 128, 256]}, "fixed": {"n": 1000}}
    tune = {"space": {"lr": [0.25, 0.5, 1, 2, 4]}, "configs": 5, "objective": {"loss": "min"}}
    result, _ = run_here(**keys, tune=tune, seeds=2, law={"metric": "loss", "of": "width"})
    assert result.law["runs"].tolist() == [10] * 3
    assert result.law["low"][2] < 0.5 < result.law["high"][2]


def test_runs_that_were_brought_in_get_a_law_for_each_method():
    lines = [
        {"method": method, "n": n, "loss": 1 + 5 * n**-power}
        for method, power in (("a", 0.2), ("b", 0.6))
        for n in SIZES.tolist()
    ]
    Path("t.json").write_text(json.dumps(lines))
    gensweep("run", write_sweep(runs_from="t.json", law={"metric": "loss", "of": "n"}))
    found = load_results("s").law.query("term == 'n/exponent'")
    assert found["estimate"].tolist() == pytest.approx([0.2, 0.6], rel=1e-3)


@pytest.mark.mlflow
@pytest.mark.usefixtures("mlflow_ready")
def test_mlflow_has_a_run_for_the_law():
    result, _ = run_here(task="t.py:f", space={"n": SPACE["n"]}, law={"metric": "loss", "of": "n"})
    (run,) = mlflow_runs(kind="law")
    assert run.data.metrics["law/n/exponent"] == result.law["estimate"][2]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"space": SPACE | {"n": [1, 2]}}, "law: n has 2 value"),
        (
            {"space": SPACE | {"n": [0, 1, 2]}},
            "law.of: a power law needs a positive number.* n takes",
        ),
        ({"space": {"n": [1, 2, 3]}, "law": {"metric": "loss", "of": "n"}}, "at least 4 configs"),
        ({"law": LAW | {"of": ["width", "m"], "predict": []}}, "does not vary 'm'"),
        ({"law": LAW | {"predict": [{"n": 5}]}}, "predict.0 gives n"),
        ({"claims": [{"estimate": "exponent", "above": 0}]}, "estimates no 'exponent'"),
    ],
)
def test_a_law_that_cannot_be_fitted_is_refused_by_name(keys, said):
    with pytest.raises(InputError, match=said):
        plan_of(**KEYS | keys)
