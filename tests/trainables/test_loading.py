import math
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from gensweep.data.errors import InputError
from gensweep.trainables.loading import find_task
from gensweep.trainables.records import RunOrder
from gensweep.trainables.run import Run

TASK = """
from parts.scale import FACTOR
from gensweep.search import Sweep

def train(params, seed):
    return {"y": FACTOR * params["x"]}

Sweep(name="s", task=train, space={"x": [1]}, seeds=2).run()
"""


@pytest.fixture
def files():
    Path("parts").mkdir()
    Path("parts/scale.py").write_text("FACTOR = 3")
    Path("mine.py").write_text(TASK, "utf-8-sig", newline="\r\n")


def find(task="mine.py:train"):
    return find_task(task, Path.cwd())


def outcome(task, **params):
    return Run(RunOrder(find(task), params, 0, report_seconds=math.inf)).advance().outcome


def test_a_task_travels_with_its_helpers_to_where_its_files_are_not(files):
    order = pickle.dumps(RunOrder(find(), {"x": 2}, 0, report_seconds=math.inf))
    Path("mine.py").unlink()
    Path("parts/scale.py").unlink()
    script = """import pickle, sys
from gensweep.trainables.run import Run
print(Run(pickle.load(sys.stdin.buffer)).advance().outcome.metrics["y"])"""
    done = subprocess.run(
        [sys.executable, "-c", script], input=order, capture_output=True, cwd=os.sep
    )
    assert done.stdout == b"6.0\n", done.stderr


def test_only_edits_to_what_a_task_does_change_its_code(files):
    before = find().code
    assert outcome("mine.py:train", x=1).metrics["y"] == 3
    Path("mine.py").write_text("# A comment.\n" + TASK.replace("seeds=2", "seeds=5"))
    assert find().code == before
    Path("parts/scale.py").write_text("FACTOR = 4")
    assert find().code != before
    assert outcome("mine.py:train", x=1).metrics["y"] == 4
    assert not Path("gensweep-store").exists()


def test_a_closure_is_known_by_its_values():
    def make(factor):
        return lambda params, seed: {"y": factor}

    assert find(make(1)).code == find(make(1)).code != find(make(2)).code
    assert outcome(make(7)).metrics["y"] == 7


@pytest.mark.parametrize(
    ("text", "task", "message"),
    [
        ("", "seq2sec", "Did you mean 'seq2seq'"),
        ("", "absent.py:train", "Cannot read .*absent.py"),
        ("", "absent.module:train", "neither installed nor in"),
        ("def train(params, seed): ...", "bad.py:trian", "Did you mean 'train'"),
        ("def train(params): ...", "bad.py:train", r"function train\(params, seed\)"),
        ("def train(:", "bad.py:train", "bad.py, line 1"),
        ("\nimport not_there", "bad.py:train", "bad.py, line 2: ModuleNotFoundError"),
        ("from gensweep.trainables import Task\nclass T(Task): ...", "bad.py:T", "Define evaluate"),
    ],
)
def test_a_bad_task_is_named(text, task, message):
    Path("bad.py").write_text(text)
    with pytest.raises(InputError, match=message):
        find(task).load()


@pytest.mark.parametrize(
    ("result", "status", "text"),
    [
        (0.5, "failed", "Return or yield dicts"),
        ({"y": "high"}, "failed", "y is 'high'"),
        ({"train/loss": float("inf")}, "diverged", "train/loss is inf"),
    ],
)
def test_bad_reports(result, status, text):
    found = outcome(lambda params, seed: result)
    assert found.status == status
    assert text in found.error


def test_a_side_metric_that_is_not_finite_is_missing():
    found = outcome(lambda params, seed: {"y": 1, "ratio": float("nan")})
    assert (found.status, found.missing) == ("finished", {"ratio": "it was nan"})
