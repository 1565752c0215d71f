import json
import subprocess
import sys
from pathlib import Path

import pytest

from gensweep.data.errors import InputError
from gensweep.trainables.entry.kinds import find_task
from support import gensweep_process, outcome, rows

TASK = """
from parts.scale import FACTOR
from gensweep.search import Sweep

def train(params, seed):
    return {"y": FACTOR * params["x"]}

Sweep(name="s", task=train, space={"x": [1]}, seeds=2).run()
"""
POOLED = """
import multiprocessing, os, psutil, sys
from concurrent.futures import ProcessPoolExecutor
from parts.scale import FACTOR
from gensweep.search import Sweep

def scaled(x):
    return FACTOR * x

def train(params, seed):
    if params and not os.path.exists("died"):
        open("died", "w").close()
        next(p for p in psutil.Process().parents() if p.name().startswith("ray::")).kill()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return {"y": pool.submit(scaled, 4).result(timeout=60)}

if __name__ == "__main__":
    result = Sweep(name="s", task=train, fixed={"dies": True}, resources={"cpu": 2}).run()
    assert [*result.files(1, 0).rglob("died")] and "ray" not in sys.modules
"""


@pytest.fixture
def files():
    Path("parts").mkdir()
    Path("parts/scale.py").write_text("FACTOR = 3")
    Path("mine.py").write_text(TASK, "utf-8-sig", newline="\r\n")


def find(task="mine.py:train"):
    return find_task(task, Path.cwd())


def test_comments_and_the_sweep_in_a_tasks_file_are_no_part_of_its_code(files):
    before = find().code
    assert outcome("mine.py:train", x=1).metrics["y"] == 3
    Path("mine.py").write_text("# A comment.\n" + TASK.replace("seeds=2", "seeds=5"))
    assert find().code == before
    Path("parts/scale.py").write_text("FACTOR = 4")
    assert outcome("mine.py:train", x=1).metrics["y"] == 4
    assert not Path("gensweep-store").exists()


def test_a_users_own_class_called_sweep_is_part_of_the_code():
    codes = set()
    for hertz in (10, 99):
        Path("own.py").write_text(f"Sweep = abs\ndef f(p, s): return {{'y': Sweep({hertz})}}")
        codes.add(find_task("own.py:f", Path.cwd()).code)
    assert len(codes) == 2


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


def test_what_a_worker_runs_instead_of_the_main_block_counts():
    text = "def f(params, seed): ...\nif __name__ == '__main__':\n  A = {}\nelse:\n  B = {}"
    codes = []
    for values in ((1, 1), (2, 1), (1, 2)):
        Path("guarded.py").write_text(text.format(*values))
        codes.append(find("guarded.py:f").code)
    assert codes[0] == codes[1] != codes[2]


@pytest.mark.usefixtures("files", "mlflow_ready")
@pytest.mark.slow
@pytest.mark.ray
def test_spawned_children_import_a_task_from_a_file_and_from_a_script():
    """The script also loses a worker, which must not bring Ray into its process."""
    Path("pooled.py").write_text(POOLED)
    assert json.loads(gensweep_process("train", "pooled.py:train", "--json").stdout)["y"] == 12
    subprocess.run([sys.executable, "pooled.py"], check=True)
    assert rows("s")[0]["y"] == 12


def test_a_field_may_not_hide_a_method_of_the_config():
    Path("bad.py").write_text(
        "from gensweep.trainables import TaskConfig\nclass C(TaskConfig):\n  unused: int = 1"
    )
    with (
        pytest.raises(InputError, match=r"C\.unused: .* Rename"),
        pytest.warns(UserWarning, match="shadows"),
    ):
        find("bad.py:C").load()
