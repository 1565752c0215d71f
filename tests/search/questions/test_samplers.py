"""What gets trained, and what counts: the real store and Optuna, with runs inline."""

import random

import pytest

from gensweep.search import Float, Int
from support import (
    gensweep,
    mlflow_runs,
    rows,
    run_here,
    toy,
    trained,
    write_sweep,
)

LOSS = {"objective": {"loss": "min"}}
SCORE = {"objective": {"score": "max"}}


def test_a_grid_runs_seed_by_seed_and_reports_mean_and_error():
    result, orders = run_here(task=toy("bowl"), space={"x": [0, 1, 3]}, seeds=[5, 7], **LOSS)
    assert trained(orders) == [(0, 5), (1, 5), (3, 5), (0, 7), (1, 7), (3, 7)]
    assert result.configs["loss"].tolist() == pytest.approx([1.06, 0.06, 4.06])
    assert result.configs["loss_sem"].tolist() == pytest.approx([0.01] * 3)
    assert (result.best["x"], result.best["n"], len(result.runs)) == (1, 2, 6)


@pytest.mark.parametrize("sampler", ["random", "qmc", "tpe", "gp"])
def test_more_configs_repeat_none_and_an_exhausted_space_ends(sampler):
    keys = {"task": toy("bowl"), "sampler": sampler, **LOSS}
    first = run_here(**keys, space={"x": Int(0, 5)}, configs=4)[1]
    second = run_here(**keys, space={"x": Int(0, 5)}, configs=100)[1]
    third = run_here(**keys, space={"x": [0, 1, 2, 3, 4, 5, 9]}, configs=100)[1]
    assert len(first) == 4
    assert sorted(trained(first + second)) == [(x, 0) for x in range(6)]
    assert trained(third) == [(9, 0)]


def test_a_random_search_in_two_starts_is_the_one_in_one():
    keys = {"task": toy("bowl"), "sampler": "random", "space": {"x": Float(0, 1)}}
    parts = run_here(**keys, configs=3)[1] + run_here(**keys, configs=7)[1]
    assert trained(parts) == trained(run_here(**keys, name="whole", configs=7, reuse=False)[1])


@pytest.mark.slow
def test_tpe_learns_from_the_means_in_the_store():
    keys = {"task": toy("bowl"), "space": {"x": Float(-10, 10)}, "seeds": 2}
    distances = {}
    for way in ("min", "max"):
        run_here(**keys, name=way, sampler="random", configs=20)
        result = run_here(**keys, name=way, sampler="tpe", configs=29, objective={"loss": way})[0]
        distances[way] = (result.configs["x"][20:] - 1).abs().median()
    assert distances["min"] < 3.5 < 6.5 < distances["max"]  # by chance it is 5


@pytest.mark.slow
def test_the_sampler_learns_to_avoid_a_region_that_crashes():
    result, _ = run_here(task=toy("cliff"), space={"x": Float(0, 1)}, configs=60, **SCORE)
    assert (result.configs["status"][20:] == "failed").mean() < 0.25  # by chance it is 0.5
    assert result.best["x"] < 0.05


def test_impossible_combinations_cost_no_budget():
    space = {"width": Int(1, 60), "heads": [4, 5, 6]}
    result, orders = run_here(task=toy("Walk"), space=space, configs=12)
    assert len(orders) == 12
    assert (result.configs["status"] == "finished").all()


@pytest.mark.parametrize("sampler", ["tpe", "gp"])
def test_a_search_respects_a_constraint(sampler):
    keys = {"task": toy("trade"), "space": {"x": Float(0, 10)}, "sampler": sampler}
    keys |= {"objective": {"x": "min"}, "constraints": ["gain >= 6"]}
    run_here(**keys, configs=6)
    assert 6 <= run_here(**keys, configs=25 if sampler == "tpe" else 10)[0].best["x"] < 6.5


def test_several_tasks_share_the_budget():
    tasks = {
        toy("Walk"): {"space": {"width": Int(2, 40, step=2)}},
        "seq2seq": {"preset": "tiny", "space": {"primitives": [3, 4]}},
    }
    result, _ = run_here(tasks=tasks, configs=6)
    assert result.configs["task"].tolist() == ["Walk", "seq2seq"] * 2 + ["Walk"] * 2
    assert result.weights(2, 0)["head.weight"].shape[1] == 16


@pytest.mark.slow
@pytest.mark.mlflow
@pytest.mark.usefixtures("mlflow_ready")
def test_a_longer_search_repeats_nothing_and_avoids_the_region_that_crashes():
    keys = {"space": {"x": {"min": 0.0, "max": 1.0}}, "objective": {"score": "max"}}
    sweep = write_sweep(task=toy("cliff"), **keys, configs=12)
    gensweep("run", sweep, "--inline", code=1)
    first = rows("s")
    gensweep("run", sweep, "--set", "configs=32", "--inline", code=1)
    configs = rows("s")
    assert configs[:12] == first
    assert len({row["x"] for row in configs}) == len(mlflow_runs()) == 32
    assert sum(row["status"] == "failed" for row in configs[12:]) <= 5  # by chance, half would


def test_a_list_of_numbers_is_ordered_for_the_sampler():
    values = list(range(-150, 150))
    random.Random(0).shuffle(values)
    result, _ = run_here(task=toy("bowl"), space={"x": values}, configs=40, **LOSS)
    assert (result.configs["x"][20:] - 1).abs().median() < 30  # by chance it is 75


def test_a_budget_of_runs_buys_whole_configs_and_can_be_raised():
    keys = {"task": toy("bowl"), "space": {"x": Float(0, 1)}, "seeds": 3, **LOSS}
    assert run_here(**keys, budget={"runs": 8})[0].configs["n"].tolist() == [3, 3]
    assert len(run_here(**keys, budget={"runs": 9})[1]) == 3
    grid = {**keys, "name": "grid", "space": {"x": [5, 6]}, "sampler": "grid"}
    assert trained(run_here(**grid, budget={"runs": 3})[1]) == [(5, 0), (6, 0), (5, 1)]
    assert "budget is spent (runs: 3)" in gensweep("status", "grid").stdout
