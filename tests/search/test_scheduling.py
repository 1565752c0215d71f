"""What gets trained, and what counts: the real store, Optuna and driver, without Ray's start-up."""

from pathlib import Path

import pytest

from gensweep.search import Float, InputError, Int, load_results
from support import TOYS, plan_of, run_here, toy

LOSS = {"objective": {"loss": "min"}}
SCORE = {"objective": {"score": "max"}}


def trained(orders, name="x"):
    return [(order.params[name], order.seed) for order in orders]


def test_a_grid_runs_seed_by_seed_and_reports_mean_and_error():
    result, orders = run_here(task=toy("bowl"), space={"x": [0, 1, 3]}, seeds=[5, 7], **LOSS)
    assert trained(orders) == [(0, 5), (1, 5), (3, 5), (0, 7), (1, 7), (3, 7)]
    assert result.configs["loss"].tolist() == pytest.approx([1.06, 0.06, 4.06])
    assert result.configs["loss_sem"].tolist() == pytest.approx([0.01] * 3)
    assert (result.best["x"], result.best["n"], len(result.runs)) == (1, 2, 6)


def test_extending_runs_only_what_is_new():
    keys = {"task": toy("Walk"), "space": {"width": [2, 4]}}
    run_here(**keys)
    assert run_here(**keys)[1] == []
    assert trained(run_here(**keys, seeds=2)[1], "width") == [(2, 1), (4, 1)]
    assert trained(run_here(task=toy("Walk"), space={"width": [2, 6, 4]}, seeds=2)[1], "width") == [
        (6, 0),
        (6, 1),
    ]
    result, orders = run_here(task=toy("Walk"), space={"width": [4], "steps": [40, 20]}, seeds=2)
    assert trained(orders, "steps") == [(20, 0), (20, 1)]
    assert result.configs["status"].tolist() == ["dropped", "finished", "dropped", "finished"]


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


def test_tpe_learns_from_the_means_in_the_store():
    keys = {"task": toy("bowl"), "space": {"x": Float(-10, 10)}, "seeds": 2}
    distances = {}
    for way in ("min", "max"):
        run_here(**keys, name=way, sampler="random", configs=20)
        result = run_here(**keys, name=way, sampler="tpe", configs=29, objective={"loss": way})[0]
        distances[way] = (result.configs["x"][20:] - 1).abs().median()
    assert distances["min"] < 3.5 < 6.5 < distances["max"]  # by chance it is 5


def test_the_sampler_learns_to_avoid_a_region_that_crashes():
    result, _ = run_here(task=toy("cliff"), space={"x": Float(0, 1)}, configs=60, **SCORE)
    assert (result.configs["status"][20:] == "failed").mean() < 0.25  # by chance it is 0.5
    assert result.best["x"] < 0.05


def test_a_change_that_mixes_results_is_refused_and_restart_keeps_them():
    keys = {"task": toy("Walk"), "space": {"width": [2, 4]}}
    run_here(**keys)
    with pytest.raises(InputError, match=r"Walk\.steps: 40 -> 30"):
        run_here(**keys, fixed={"steps": 30})
    assert len(run_here(**keys, fixed={"steps": 30}, restart=True)[1]) == 2
    assert load_results("s.1").configs["steps"].tolist() == [40, 40]
    assert load_results("s").configs["steps"].tolist() == [30, 30]


def test_reuse_follows_code_and_data_content():
    Path("mine.py").write_text(TOYS.read_text())
    Path("a.txt").write_text("one")
    Path("b.txt").write_text("one")
    keys = {"task": "mine.py:Walk", "fixed": {"data_file": "a.txt"}}
    made = run_here(**keys)[0]
    copy, orders = run_here(task="mine.py:Walk", name="copy", fixed={"data_file": "b.txt"})
    assert (orders, copy.runs["reused_from"].tolist()) == ([], ["s"])
    assert copy.curve(1, 0).equals(made.curve(1, 0))
    assert len(run_here(**keys, name="afresh", reuse=False)[1]) == 1
    Path("a.txt").write_text("two")
    with pytest.raises(InputError, match="data files changed"):
        run_here(**keys)
    assert len(run_here(**keys, name="new data")[1]) == 1
    Path("mine.py").write_text(
        TOYS.read_text().replace("self.position + move", "self.position - move")
    )
    with pytest.raises(InputError, match="its code was edited"):
        run_here(**keys, name="new data")
    assert run_here(**keys, name="new code")[0].best["ood/accuracy"] < 0


def test_a_parameter_set_to_what_unset_means_is_the_same_config():
    space = {"exclusive_colors": [None, 3, 4]}
    cells = plan_of(task="multimodal", fixed={"colors": 8}, space=space).cells
    assert [cell.params["exclusive_colors"] for cell in cells] == [None, 3]


def test_a_sweep_with_nothing_finished_takes_a_mended_task():
    Path("mine.py").write_text("def f(params, seed): return {'y': 1 / 0}")
    assert run_here(task="mine.py:f")[0].configs["status"].tolist() == ["failed"]
    Path("mine.py").write_text("def f(params, seed): return {'y': 1}")
    assert run_here(task="mine.py:f")[0].configs["status"].tolist() == ["finished"]


def test_first_runs_that_fail_alike_stop_the_sweep():
    assert len(run_here(task=toy("broken"), space={"x": Int(1, 50)})[1]) == 5


def test_impossible_combinations_cost_no_budget():
    space = {"width": Int(1, 60), "heads": [4, 5, 6]}
    result, orders = run_here(task=toy("Walk"), space=space, configs=12)
    assert len(orders) == 12
    assert (result.configs["status"] == "finished").all()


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


@pytest.mark.parametrize("sampler", ["tpe", "gp"])
def test_a_search_respects_a_constraint(sampler):
    keys = {"task": toy("trade"), "space": {"x": Float(0, 10)}, "sampler": sampler}
    keys |= {"objective": {"x": "min"}, "constraints": ["gain >= 6"]}
    run_here(**keys, configs=6)
    assert 6 <= run_here(**keys, configs=25 if sampler == "tpe" else 10)[0].best["x"] < 6.5


def test_early_stopping_labels_and_never_ranks_and_can_be_undone():
    keys = {"task": toy("ramp"), "space": {"slope": [2, 3, 1, 4]}, **SCORE}
    result, _ = run_here(**keys, early_stopping={"min_steps": 20, "min_configs": 2})
    assert result.configs["status"].tolist() == ["finished", "finished", "stopped", "finished"]
    assert result.curve(3, 0)["step"].tolist() == [10, 20]
    assert result.configs["score"].isna().tolist() == [False, False, True, False]
    assert trained(run_here(**keys)[1], "slope") == [(1, 0)]


def test_several_tasks_share_the_budget():
    tasks = {
        toy("Walk"): {"space": {"width": Int(2, 40, step=2)}},
        "seq2seq": {"preset": "tiny", "space": {"primitives": [3, 4]}},
    }
    result, _ = run_here(tasks=tasks, configs=6)
    assert result.configs["task"].tolist() == ["Walk", "seq2seq"] * 2 + ["Walk"] * 2
    assert result.weights(2, 0)["head.weight"].shape[1] == 16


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
