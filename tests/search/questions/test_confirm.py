import subprocess
from pathlib import Path

import pytest

from gensweep.search import Sweep
from support import GENSWEEP, STORE, gensweep, run_here

TASK = """import os
def f(params, seed):
    if seed > 100 and os.path.exists("die"):
        os.kill(os.getpid(), 9)
    return {"y": params["x"] + seed % 2}
"""
KEYS = {"space": {"x": [1, 2]}, "objective": {"y": "max"}}


@pytest.mark.usefixtures("mlflow_ready")
def test_killing_it_leaves_the_sweep_done_and_it_resumes():
    Path("mine.py").write_text(TASK)
    run_here(task="mine.py:f", **KEYS)
    Path("die").touch()
    assert subprocess.run([GENSWEEP, "confirm", "s", "--inline"]).returncode == -9
    assert gensweep("status", "s").stdout.startswith("s: done")
    Path("die").unlink()
    assert "2.400" in gensweep("confirm", "s", "--inline").stdout


def test_it_finds_a_module_from_another_folder(monkeypatch):
    Path("my_module.py").write_text(TASK)
    run_here(task="my_module:f", **KEYS)
    store = STORE.resolve()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert "x=2" in gensweep("confirm", "s", "--inline", "--store", store).stdout


def test_its_intervals_respect_a_range_and_equal_seeds_give_none():
    def task(params, seed):
        return {"ood/accuracy": seed % 2, "test/loss": 1}

    sweep = Sweep(name="s", task=task, objective={"ood/accuracy": "max"})
    sweep.run(inline=True)
    accuracy, loss = sweep.confirm(seeds=3, inline=True).itertuples()
    assert 0 <= accuracy.low < 1 / 3 < accuracy.high <= 1
    assert (loss.mean, str(loss.low)) == (1, "nan")


def test_it_says_whether_the_winner_still_meets_its_constraints():
    def task(params, seed):
        return {"y": 1, "a": (9 if seed < 100 else 1) + seed % 2 / 10, "b": 9 + seed % 2 / 10}

    keys = {"objective": {"y": "max"}, "constraints": ["a >= 5", "b >= 5"]}
    Sweep(name="s", task=task, **keys).run(inline=True)
    found = Sweep(name="s", task=task, **keys).confirm(inline=True).set_index("metric")
    assert found["constraints"][["a", "b"]].tolist() == ["not met", "met"]
