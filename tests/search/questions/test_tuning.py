"""`tune`: every width reaches 0.9, each at a learning rate of its own."""

from pathlib import Path

import pandas as pd
import pytest

from gensweep.search import InputError
from support import gensweep, note, plan_of, rows, run_here, write_sweep

TASK = """
import math, os, random

INTERRUPT = os.environ["GENSWEEP_TEST_NOTES"] + "/interrupt"

def f(params, seed):
    if params["lr"] > params.get("blows_up_above", 9):
        return {"loss": math.nan}
    if os.path.exists(INTERRUPT) and params["width"] == 64 and params["lr"] > 0.01:
        os.remove(INTERRUPT)
        raise KeyboardInterrupt
    best = 0.01 * (32 / params["width"]) ** 1.5
    noise = random.Random(f"{params} {seed}").gauss(0, 0.01)
    return {"score": 0.9 * math.exp(-math.log10(params["lr"] / best) ** 2 / 2) + noise}
"""
LR = {"lr": {"min": 1e-4, "max": 1e-1, "log": True}}
NARROW_WINS = {"difference": "score", "of": {"width": 32}, "minus": {"width": 128}, "above": 0}
KEYS = {"task": "widths.py:f", "space": {"width": [32, 64, 128]}, "objective": {"score": "max"}}
KEYS |= {"seeds": 5, "claims": [NARROW_WINS]}


@pytest.fixture(autouse=True)
def task(own_folder):
    Path("widths.py").write_text(TASK)


def verdict(result):
    return pd.read_csv(next(result.report().parent.glob("tables/*-claims.csv"))).iloc[0]


@pytest.mark.slow
def test_equal_widths_come_out_equal():
    assert verdict(run_here(**KEYS, name="unfair", fixed={"lr": 0.01})[0])["verdict"] == "supported"
    sweep = write_sweep(**KEYS, tune={"space": LR})
    assert (
        "3 configs × (8 tuning runs + 5 seeds) = 39" in gensweep("run", sweep, "--dry-run").stdout
    )
    result, orders = run_here(**KEYS, tune={"space": LR})
    configs = result.configs.sort_values("width")
    assert configs["score"].tolist() == pytest.approx([0.9] * 3, abs=0.02)
    assert configs["lr"].tolist() == pytest.approx([0.01, 0.0035, 0.00125], rel=0.5)
    found = verdict(result)
    assert (found["verdict"], found["n"]) == ("inconclusive", 5)

    assert len(orders) == 39
    assert result.tuning.groupby("width").size().tolist() == [8, 8, 8]
    assert sorted(result.tuning.query("chosen")["lr"]) == sorted(configs["lr"])
    assert set(result.runs["seed"]) == set(range(5))
    assert not set(result.tuning["seed"]) & set(range(5))
    assert len(rows("s", "--tuning")) == 24
    status = gensweep("status", "s").stdout
    assert "24 of 24 trials" in status
    assert "Warning" not in status


def test_a_kill_changes_nothing_and_more_trials_or_seeds_extend_it():
    keys = {**KEYS, "seeds": 2, "tune": {"space": LR, "configs": 4}}
    note("interrupt").touch()
    with pytest.raises(KeyboardInterrupt):
        run_here(**keys)
    resumed, unbroken = run_here(**keys)[0], run_here(**keys, name="whole", reuse=False)[0]
    assert resumed.configs[["width", "lr", "score"]].equals(
        unbroken.configs[["width", "lr", "score"]]
    )
    assert run_here(**keys)[1] == []
    result, orders = run_here(**{**keys, "seeds": 3, "tune": {"space": LR, "configs": 7}})
    assert sum(order.seed > 1000 for order in orders) == 9
    assert result.configs["n"].tolist() == [3, 3, 3]
    assert {order.params["lr"] for order in orders if order.seed < 3} == set(result.configs["lr"])


def test_a_winner_at_the_edge_is_warned_of_and_a_trial_that_diverges_only_loses():
    tune = {"space": {"lr": [0.001, 0.003, 0.01, 1.0]}}
    sweep = write_sweep(**KEYS, tune=tune, fixed={"blows_up_above": 0.5})
    said = gensweep("run", sweep, "--inline").stdout
    assert said.count("Warning") == 1
    assert "For width=128 the best lr, 0.001, lies at the lower end" in said
    assert "lower end" in Path(gensweep("report", "s").stdout.strip()).read_text()
    assert "to train" not in gensweep("run", sweep, "--inline").stderr


def test_an_objective_that_cannot_tell_the_trials_apart_is_warned_of():
    run_here(
        task=lambda params, seed: {"y": 1},
        tune={"space": {"lr": [1, 2, 3]}},
        objective={"y": "max"},
    )
    assert "3 trials tie on y" in gensweep("results", "s").stdout


def test_a_sweep_that_had_one_rate_is_tuned_with_equal_budgets():
    keys = {**KEYS, "claims": None, "seeds": 2}
    run_here(**{**keys, "space": {"width": [32, 128], "lr": [0.01]}})
    tune = {"space": {"lr": [0.001, 0.01]}}
    result, orders = run_here(**{**keys, "space": {"width": [32, 128]}}, tune=tune)
    assert result.configs[["width", "lr", "n"]].values.tolist() == [[32, 0.01, 2], [128, 0.001, 2]]
    assert len(orders) == 4 + 2


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"fixed": {"lr": 1}}, "tune.space.lr: it is also under `fixed`"),
        ({"space": {"width": [32], "lr": [1]}}, "also under `space`"),
        ({"objective": None}, "tune.objective: name the one metric"),
        ({"tune": {"space": LR, "objective": {"lr": "max"}}}, "lr is a parameter"),
        ({"tune": {"space": {}}}, "give it a `space`"),
        ({"sampler": "tpe"}, "as a grid"),
        ({"configs": 5}, "give `tune.configs`"),
        ({"racing": True}, "racing: it cannot go with `tune`"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(keys, message):
    with pytest.raises(InputError, match=message):
        plan_of(**{**KEYS, "tune": {"space": LR}, **keys})


def test_by_default_it_chooses_on_familiar_data():
    plan = plan_of(task="seq2seq", space={"hidden_size": [32, 64]}, tune={"space": LR})
    assert (plan.question.settings.objective, plan.design.objective) == (
        {"id/accuracy": "max"},
        {"ood/accuracy": "max"},
    )


def test_a_widened_range_gets_trials_in_its_new_part_equally_for_every_config():
    keys = {**KEYS, "claims": None, "seeds": 1, "space": {"width": [32, 64]}}
    narrow = {"space": {"lr": {"min": 1e-5, "max": 1e-3, "log": True}}, "configs": 4}
    assert run_here(**keys, tune=narrow)[0].configs["score"].max() < 0.8
    wide = {**narrow, "space": {"lr": {**narrow["space"]["lr"], "max": 0.1}}}
    assert (
        "2 configs × (8 tuning"
        in gensweep("run", write_sweep(**keys, tune=wide), "--dry-run").stdout
    )
    result, orders = run_here(**keys, tune=wide)
    first, second = (
        [o.params["lr"] for o in orders if o.seed and o.params["width"] == w] for w in (32, 64)
    )
    assert len(first) == len(second) == 4
    assert first[:2] == second[:2]
    assert min(first[:2]) > 1e-3
    assert result.configs["score"].min() > 0.8
    assert run_here(**keys, tune=wide)[1] == []
