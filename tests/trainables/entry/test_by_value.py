"""Tasks that a script or a notebook passes as objects."""

import os
import subprocess
import sys
from pathlib import Path

from support import run_traced

SCRIPT = """
import sys
from pathlib import Path
import helper
from gensweep.trainables import Task, TaskConfig
from gensweep.trainables.entry.kinds import find_task

SCALE, WORDS = 1, {"a", "b", "c", "d"}

class Config(TaskConfig):
    width: int = 1
    '''A field.'''

class Mine(Task):
    config_class = Config
    train = state_dict = load_state_dict = lambda *_: {}
    def evaluate(self, final):
        return {"y": SCALE * len(WORDS) * helper.FACTOR}

def train(params, seed):
    from helper import FACTOR
    return {"y": SCALE * len(WORDS) * FACTOR}

if __name__ == "__main__":
    for SCALE in map(int, sys.argv[1:]):
        sources = [find_task(task, Path.cwd()) for task in (Mine, train)]
        [source.load() for source in sources]
        print(*(source.code for source in sources))
"""


def codes(*scales, hash_seed=0):
    settings = {**os.environ, "PYTHONHASHSEED": str(hash_seed)}
    printed = subprocess.check_output([sys.executable, "script.py", *scales], env=settings)
    return [line.split() for line in printed.splitlines()]


def test_a_scripts_task_is_known_by_its_globals_and_by_nothing_incidental():
    Path("helper.py").write_text("FACTOR = 1")
    Path("script.py").write_text(SCRIPT)
    one, two, one_again = codes("1", "2", "1")
    assert one == one_again
    assert not set(one) & set(two)
    Path("script.py").write_text(f"# A comment.\n\n{SCRIPT}")
    assert codes("1", hash_seed=5) == [one]


def test_a_notebooks_function_takes_the_local_modules_that_it_imports_along():
    Path("neighbour.py").write_text("VALUE = 1")
    cell = {"__name__": "a notebook"}
    exec("def f(params, seed):\n import neighbour\n return {'y': neighbour.VALUE}", cell)
    assert run_traced(task=cell["f"])[0].runs["y"].tolist() == [1]
    assert run_traced(task=cell["f"], name="same")[1] == []
    Path("neighbour.py").write_text("VALUE = 2")
    assert run_traced(task=cell["f"], name="edited")[0].runs["y"].tolist() == [2]
