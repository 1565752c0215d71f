"""Sweep files that were written for W&B and for Hydra."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import yaml

from gensweep.search import InputError, load_results
from gensweep.search.planning.files.sweep_files import load_plan
from gensweep.trainables.entry.command_line import WANDB_STYLES
from support import gensweep, write_sweep

TELLS = """import json, os, sys
# wandb reads its parameters from this file.
json.dump([sys.argv[1:], open(os.environ["WANDB_SWEEP_PARAM_PATH"]).read()], open("seen", "w"))
print(json.dumps({"score": 1}))
"""


def wandb_file(x=None, **keys):
    Path("fit.py").touch()
    usual = {"program": "fit.py", "method": "random", "run_cap": 9}
    return write_sweep(**{**usual, "parameters": {"x": x or {"values": [1, 2]}}, **keys})


def draws(x):
    (task,), rng = load_plan(wandb_file(x)).tasks.values(), np.random.default_rng(0)
    return [task.space.draw(rng).params["x"] for _ in range(600)]


@pytest.mark.parametrize(
    ("x", "kind", "quartiles"),
    [
        ({"min": 0, "max": 100}, int, (25, 50, 75)),
        ({"distribution": "uniform", "min": 0, "max": 1}, float, (0.25, 0.5, 0.75)),
        ({"distribution": "log_uniform_values", "min": 1, "max": 16}, float, (2, 4, 8)),
        ({"distribution": "log_uniform", "min": 0, "max": 2}, float, np.exp([0.5, 1, 1.5])),
        ({"distribution": "inv_log_uniform", "min": 0, "max": 2}, float, np.exp([-1.5, -1, -0.5])),
        (
            {"distribution": "q_log_uniform_values", "min": 16, "max": 256, "q": 8},
            int,
            (32, 64, 128),
        ),
        ({"distribution": "normal", "mu": 10, "sigma": 4}, float, (7.3, 10, 12.7)),
        ({"distribution": "log_normal"}, float, (0.51, 1, 1.96)),
        ({"distribution": "beta", "a": 2, "b": 1}, float, np.sqrt([0.25, 0.5, 0.75])),
        ({"values": [1, 2, 3], "probabilities": [0.1, 0.8, 0.1]}, int, (2, 2, 2)),
    ],
)
def test_distributions(x, kind, quartiles):
    values = draws(x)
    assert {type(value) for value in values} == {kind}
    assert np.quantile(values, [0.25, 0.5, 0.75]) == pytest.approx(quartiles, rel=0.15)


def test_rounding_counts_from_zero_but_a_grid_from_min_and_without_max():
    x = {"distribution": "q_uniform", "min": 3, "max": 23, "q": 5}
    assert set(draws(x)) == {5, 10, 15, 20, 25}
    cells = load_plan(wandb_file(x, method="grid")).design.cells
    assert [cell.params["x"] for cell in cells] == [3, 8, 13, 18]


def test_a_dry_run_shows_the_real_range():
    done = gensweep(
        "run", wandb_file({"distribution": "log_uniform", "min": 1e-4, "max": 0.1}), "--dry-run"
    )
    assert f"{math.exp(1e-4)} to {math.exp(0.1)}" in done.stdout
    assert "write log_uniform_values" in done.stderr


def test_seeds_nesting_and_macros(monkeypatch):
    monkeypatch.setenv("PLACE", "a b")
    parameters = {
        "seed": {"values": [7, 8]},
        "lr": {"value": 1e-5},
        "model": {"parameters": {"wide": {"values": [True, False]}}},
    }
    command = ["${env}", "python", "${program}", "${args_no_boolean_flags}", "--at=${envvar:PLACE}"]
    sweep = wandb_file(method="grid", parameters=parameters, command=command, project="p")
    Path("fit.py").write_text(TELLS)
    assert gensweep("run", sweep, "--inline").stderr.count("`project` has no effect") == 1
    result = load_results("s")
    assert list(result.runs["seed"]) == [7, 8, 7, 8]
    words, config = json.loads((result.files(1, 8) / "seen").read_text())
    assert words == ["--lr=1e-05", "--model={'wide': True}", "--seed=8", "--at=a b"]
    assert yaml.safe_load(config)["lr"] == {"value": 1e-5}
    assert yaml.safe_load(config)["model"] == {"value": {"wide": True}}


AS_TYPED = """program: fit.py
method: random
method: grid
command: [python, "${program}", "out{lr}", "${%s}"]
parameters:
  config: {values: [base.py]}
  config.depth: {value: 2}
  ema: {value: off}
  flip: {values: [yes]}
  layers: {values: ["[64,64]"]}
  lr: {value: 1.0e-5}
  model: {parameters: {a.b: {value: null}, network: {parameters: {seed: {values: [7]}}}}}
  n: {value: [y, "false", 1]}
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "macro", [name for name in WANDB_STYLES if name[-4:] not in ("none", "file")]
)
def test_a_command_is_the_one_that_wandb_builds(macro):
    from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

    def chosen(entry):
        if "parameters" in entry:
            return {name: chosen(inner) for name, inner in entry["parameters"].items()}
        return entry["values"][0] if "values" in entry else entry["value"]

    Path("fit.py").touch()
    Path("s.yaml").write_text(AS_TYPED % macro)
    values = chosen(yaml.safe_load(AS_TYPED))
    theirs = create_sweep_command_args({"args": {n: {"value": v} for n, v in values.items()}})
    plan = load_plan("s.yaml")
    words = plan.tasks["fit.py"].runnable.line.fill(plan.design.cells[0].params, 7, {"dir": Path()})
    assert (words, plan.spec.seeds) == (["python", "fit.py", "out{lr}", *theirs[macro]], [7])


LATE = """import json, sys
k = int(sys.argv[1].split("=")[1])
for epoch in range(1, 11):
    print(json.dumps({"step": 500 * epoch, "acc": 0.2 - k / 100 if epoch == 1 else k / 10}))
"""


def test_bands_count_logs_and_a_target_ends_the_sweep():
    keys = {"x": {"values": [1, 2, 3, 4]}, "method": "grid"}
    metric = {"name": "acc", "goal": "maximize"}
    sweep = wandb_file(**keys, metric=metric, early_terminate={"type": "hyperband", "min_iter": 3})
    Path("fit.py").write_text(LATE)
    gensweep("run", sweep, "--inline")
    assert load_results("s").best["x"] == 4
    assert len(load_results("s").curve(1, 0)) == 3
    sweep = wandb_file(**keys, metric={**metric, "target": 0.2})
    for flags in (["--restart"], []):
        assert "reached the target of 0.2" in gensweep("run", sweep, "--inline", *flags).stdout
        assert load_results("s").runs["x"].tolist() == [1, 2]


@pytest.mark.parametrize(("bands", "first"), [({"min_iter": 2}, 2), ({"max_iter": 27, "s": 2}, 3)])
def test_hyperband_and_the_default_goal(bands, first):
    plan = load_plan(
        wandb_file(metric={"name": "loss"}, early_terminate={"type": "hyperband", **bands})
    )
    assert (plan.spec.early_stopping.min_steps, plan.design.objective) == (first, {"loss": "min"})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"method": "custom"}, "method: 'custom' is refused"),
        ({"scheduler": {}}, "scheduler: "),
        ({"metric": {"name": "a", "goal": "maximise"}}, "metric.goal"),
        ({"metric": {"name": "val_acc"}}, "Add `goal: maximize`"),
        ({"run_cap": None}, "run_cap: without it"),
        ({"method": "bayes"}, "metric: "),
        ({"runcap": 3}, "Did you mean 'run_cap'"),
        ({"x": 0.1}, r"parameters.x: 0.1 is no mapping"),
        ({"x": {"min": 1, "max": 1}}, "not below"),
        ({"x": {"min": 0.0, "max": 1}, "method": "grid"}, "a grid cannot list uniform"),
        ({"x": {"distribution": "loguniform"}}, "Did you mean 'log_uniform'"),
        ({"parameters": {"seed": {"min": 0, "max": 99}}}, "finds only luck"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(InputError, match=message):
        load_plan(wandb_file(**keys))


def test_a_hydra_sweeper_file_is_shown_as_a_sweep_that_loads():
    params = {
        "db": "mysql,postgres",
        "model.depth": "range(2, 8, 2)",
        "lr": "tag(log, interval(1e-5, 1))",
        "+wide": "choice(true, false)",
    }
    sweep = write_sweep(
        hydra={"sweeper": {"params": params, "n_trials": 20, "direction": "maximize"}}
    )
    Path("train.py").touch()
    Path("shown.yaml").write_text(gensweep("run", sweep, code=2).stderr.split("\n\n")[1])
    plan = load_plan("shown.yaml")
    assert {name: str(allowed) for name, allowed in plan.tasks["train.py"].ranges().items()} == {
        "db": "mysql, postgres",
        "model.depth": "2 to 6 in steps of 2",
        "lr": "1e-05 to 1.0, on a log scale",
        "+wide": "True, False",
    }
    assert (plan.spec.configs, plan.design.objective) == (20, {"score": "max"})
