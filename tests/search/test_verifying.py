"""`gensweep verify`."""

import os
import shlex
import shutil
from pathlib import Path

import pytest
from edited import edit, run, trainings, write_script

import staged
from gensweep.analysis.selection import Selection
from gensweep.search.verifying import choosing
from projects import leave
from support import STORE, gensweep, mlflow_client, rows, stored_runs, write_sweep

GRID = {"lr": [1.0, 2.0, 3.0], "wd": [0.0, 0.5]}


@pytest.fixture(autouse=True)
def script(own_folder):
    write_script()


def proposed(done):
    return shlex.split(done.stdout.splitlines()[-1])[1:]


def test_a_harmless_edit_is_the_same_on_few_runs_and_no_result_changes():
    run(space=GRID, seeds=2)
    edit("begining", "beginning")
    before, _ = stored_runs(), trainings()
    done = gensweep("verify", "s")
    assert (trainings(), stored_runs()) == (3, before)
    assert not list((STORE / "replays").iterdir())
    gensweep(*proposed(done))
    assert trainings() == 0
    assert "--keep-runs" not in gensweep("verify", "s", "--runs", 1).stdout


@pytest.mark.slow
@pytest.mark.mlflow
def test_a_late_change_to_one_config_is_found_and_redo_leaves_no_old_value(mlflow_ready):
    run(space={"lr": [1.0, 2.0, 3.0]})
    old = rows("s")[1]["score"]
    gensweep("report", "s")
    edit("    print(f", "    score += 100 * (args.lr == 2 and step > 2)\n    print(f")
    done = gensweep("verify", "s", code=1)
    assert done.stdout.count("the same") == 2
    assert "differs from step 3, where score was 6.008444 and is 106.0084" in done.stdout
    assert proposed(done)[-2:] == ["--redo", "lr == 2.0"]
    trainings()
    gensweep(*proposed(done))
    assert (trainings(), round(rows("s")[1]["score"])) == (1, 108)
    for flags in ([], ["--runs"]):
        assert old not in [value for row in rows("s", *flags) for value in row.values()]
    client = mlflow_client()
    shown = client.search_runs([found.experiment_id for found in client.search_experiments()])
    assert sorted(round(run.data.metrics["score"]) for run in shown) == [4, 4, 12, 12, 108, 108]
    assert not (STORE / "reports/s").exists()


def test_further_replays_find_the_parameter_that_explains_a_difference():
    run(space={"lr": [1.0, 2.0], "wd": [0.0, 0.5]})
    edit("- args.wd", "- 4 * args.wd")
    assert proposed(gensweep("verify", "s", code=1))[-1] == "wd > 0.0"


def test_code_that_does_not_repeat_itself_cannot_be_judged():
    edit("random.Random(args.seed)", "random")
    run()
    done = gensweep("verify", "s", code=1)
    assert "cannot tell" in done.stdout
    assert "--redo" not in done.stdout


def test_clocks_and_new_metrics_are_named_and_not_compared():
    edit('print("begining")', 'print(json.dumps({"step": 0, "epoch_time": random.random()}))')
    run()
    edit('"step": 0', '"step": 0, "size": 3')
    assert "only one side has them: epoch_time, size." in gensweep("verify", "s").stdout


def test_a_run_that_fails_today_differs():
    run()
    edit('print("begining")', "assert args.lr < 2")
    done = gensweep("verify", "s", code=1)
    assert "fails: train.py exited with code 1" in done.stdout


def test_a_co_author_checks_an_imported_sweep_with_their_own_copy():
    run()
    gensweep("export", "s", "--out", "../s.zip")
    Path("../theirs").mkdir()
    shutil.copy("train.py", "../theirs")
    os.chdir("../theirs")
    gensweep("import", "../s.zip")
    assert "gives the same curves" in gensweep("verify", "s").stdout
    edit("step * args.lr", "step / args.lr")
    assert "differs from step 1" in gensweep("verify", "s", code=1).stdout


def test_a_function_is_replayed_with_the_value_of_its_new_option():
    leave({"f.py": "def train(params, seed):\n    return {'y': params['x'] + 0}\n"})
    gensweep("run", write_sweep(task="f.py:train", space={"x": [1, 2]}))
    edit("+ 0", "+ params['shift']", "f.py")
    assert "KeyError" in gensweep("verify", "s", code=1).stdout
    assert proposed(gensweep("verify", "s", "--was", "shift=0"))[-2:] == ["--was", "shift=0"]


@pytest.mark.slow
def test_stages_and_continued_runs_are_replayed_whole():
    staged.write_project()
    space = {"n": [1], "steps": [3, 5]}
    gensweep("run", write_sweep(**staged.keys(space=space, seeds=1, continues="steps")))
    gensweep("verify", "s", "--where", "steps > 3")
    edit("weight + args.bonus", "weight + 1", "eval.py")
    assert "where eval/score was" in gensweep("verify", "s", "--runs", 1, code=1).stdout


@pytest.mark.parametrize(
    ("where", "said"), [("lr > 9", "no stored config has"), ("rate > 0", "is no parameter")]
)
def test_a_condition_that_selects_nothing_is_refused(where, said):
    run("--inline")
    assert said in gensweep("verify", "s", "--where", where, code=2).stderr


def test_few_configs_cover_a_grid_and_a_search():
    grid = {f"{a}{b}{c}": {"a": a, "b": b, "c": c} for a in "xyz" for b in "xy" for c in "xyzw"}
    chosen = [grid[key] for key in choosing.covering(grid)]
    assert len(chosen) == 4
    assert [len({values[name] for values in chosen}) for name in "abc"] == [3, 2, 4]
    assert sorted(choosing.covering({str(k): {"lr": k} for k in range(99)})) == ["0", "49", "98"]


def test_a_proposal_covers_an_interaction():
    everyone = [{"a": a, "b": b} for a in (0, 1) for b in (0, 1)]
    assert str(choosing.proposal(everyone[:3], everyone[3:], everyone)) == "a == 1 and b == 1"
    assert choosing.proposal([], everyone, everyone) is None


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("wd > 1e-4 and opt == sgd", True),
        ("wd>=0.1 or opt = 'a and b'", False),
        ("amp == true and amp != 1 and clip == null", True),
        ("absent != 3", False),
        ("opt > 0", False),
        ('`test acc` < 1 and opt == "sgd"', True),
    ],
)
def test_conditions(text, holds):
    values = {"wd": 0.01, "opt": "sgd", "amp": True, "clip": None, "test acc": 0.5}
    assert Selection.parse(text).holds(values) is holds
    assert Selection.parse(str(Selection.parse(text))) == Selection.parse(text)
