import json

import pytest

from support import gensweep, rows, run_here, toy


def test_names_that_results_also_use_are_kept_apart():
    result, _ = run_here(
        task=lambda params, seed: {"x": 5, "status": 6}, space={"x": [1], "n": [9]}
    )
    row = result.configs.iloc[0]
    assert [row[name] for name in ("x", "metric/x", "n", "param/n", "metric/status")] == [
        1,
        5,
        1,
        9,
        6,
    ]


def test_pareto_front_constraints_and_a_parameter_as_objective():
    keys = {"task": toy("trade"), "space": {"x": [1, 2, 3], "waste": [0, 1]}}
    configs = run_here(**keys, objective={"gain": "max", "cost": "min"}, constraints=["cost < 9"])[
        0
    ].configs
    assert configs[configs["pareto"]][["x", "waste"]].values.tolist() == [[1, 0], [2, 0]]
    assert configs["feasible"].tolist() == [True] * 4 + [False] * 2
    result, orders = run_here(**keys, objective={"x": "min"}, constraints=["gain >= 2"])
    assert (result.best["x"], result.best["waste"], orders) == (2, 0, [])
    assert (
        run_here(**keys, objective={"time/cpu_s": "min"}, constraints=["gain > 5"])[0].best is None
    )


def test_a_metric_named_like_a_standard_error_overwrites_none():
    result, _ = run_here(task=lambda params, seed: {"acc": seed, "acc_sem": 9}, seeds=2)
    assert result.configs[["acc", "acc_sem", "metric/acc_sem"]].values.tolist() == [[0.5, 0.5, 9]]


def test_no_task_is_ranked_against_another():
    tasks = {toy("ramp"): {"space": {"slope": [1, 2]}}, toy("cliff"): {"space": {"x": [0, 0.1]}}}
    result, _ = run_here(tasks=tasks, objective={"score": "max"})
    assert result.best is None
    assert {task: row["config"] for task, row in result.best_by_task.items()} == {
        "ramp": 2,
        "cliff": 3,
    }
    assert gensweep("status", "s").stdout.count("best:") == 2


@pytest.mark.parametrize("size", [1e200, 1.5e308])
@pytest.mark.pictures
@pytest.mark.slow
def test_huge_values_stay_numbers_in_json_the_sampler_and_the_report(size):
    def task(params, seed):
        return {"y": size * params["x"] * (1 - seed / 2), "geometry/g": size * params["x"] ** 2}

    keys = {"space": {"x": {"min": 0.5, "max": 1.0}}, "objective": {"y": "max"}, "seeds": 2}
    result, _ = run_here(task=task, **keys, configs=9)
    text = gensweep("results", "s", "--format", "json").stdout
    for row in json.loads(text, parse_constant=pytest.fail):
        assert [row["y"], row["y_sem"]] == pytest.approx(
            [size * row["x"] * f for f in (0.75, 0.25)]
        )
    assert result.report().exists()


def test_one_interval_stands_everywhere_and_a_claim_that_came_late_is_marked():
    keys = {"task": lambda params, seed: {"accuracy": 0.9 + seed / 100}, "seeds": 3}
    result, _ = run_here(**keys, claims=[{"mean": "accuracy", "above": 0.5}])
    row, claim = result.configs.iloc[0], result.claims.iloc[0]
    ends = pytest.approx([0.91 - 0.024841, 0.91 + 0.024841], abs=1e-5)  # 4.303 × 0.01 / √3
    assert [row["accuracy_low"], row["accuracy_high"]] == ends
    assert [claim["low"], claim["high"]] == ends
    assert row["accuracy_cautious_low"] == claim["cautious_low"] < 0.5
    assert (claim["verdict"], claim["robust"], claim["edited"]) == ("supported", False, False)
    assert "0.910 [0.885, 0.935]" in gensweep("results", "s").stdout
    assert "0.910 [0.885,\xa00.935]" in result.report().read_text()
    assert rows("s", "--claims")[0]["n"] == 3

    claims = [
        {"says": "Reworded", "mean": "accuracy", "above": 0.5},
        {"mean": "accuracy", "above": 0.6},
    ]
    result, orders = run_here(**keys, claims=claims, intervals="cautious")
    assert (orders, result.claims["edited"].tolist()) == ([], [False, True])
    assert result.configs["accuracy_low"][0] == row["accuracy_cautious_low"]
    assert "edited after 3 of its runs" in gensweep("results", "s", "--claims").stdout


def test_a_metric_that_is_named_like_an_interval_keeps_its_column():
    result, _ = run_here(task=lambda params, seed: {"y": seed, "y_low": 7}, seeds=2)
    assert result.configs["y_low"][0] == 7
    assert result.configs["interval/y_low"][0] < 0
