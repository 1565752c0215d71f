"""Functions that ask for a folder, and sweeps' `inputs`."""

from pathlib import Path

import pytest

from gensweep.search import GensweepError, InputError
from support import note, run_here, run_traced

RESUMES = """
import os
def train(params, seed, folder):
    done = int((folder / "done").read_text()) if (folder / "done").exists() else 0
    for step in range(done + 1, 5):
        yield {"step": step, "score": step, "began": done}
        if step == 3 and not os.path.exists(os.environ["GENSWEEP_TEST_NOTES"] + "/gate"):
            raise KeyboardInterrupt
        (folder / "done").write_text(str(step))

def by_default(params, seed, scale=2):
    return {"score": scale}

def reads(params, seed):
    return {"score": float(open("data/x.txt").read())}

def edits(params, seed, folder):
    (folder / "checkpoint").write_text("rests on the edit")
    os.system(f"echo 5 > {params['real']}")  # as an editor would
    return {"score": 5}
"""


@pytest.fixture(autouse=True)
def files(own_folder):
    Path("f.py").write_text(RESUMES)
    Path("data").mkdir()
    Path("data/x.txt").write_text("1")


def test_a_function_resumes_from_its_folder_with_its_whole_curve():
    with pytest.raises(KeyboardInterrupt):
        run_here(task="f.py:train")
    note("gate").touch()
    result, _ = run_here(task="f.py:train")
    assert result.curve(1, 0).to_dict("list") == {
        "step": [1, 2, 3, 4],
        "score": [1, 2, 3, 4],
        "began": [0, 0, 2, 2],
    }
    assert [path.name for path in result.files(1, 0).iterdir()] == ["done"]


def test_a_third_argument_with_a_default_keeps_it():
    assert run_here(task="f.py:by_default")[0].runs["score"][0] == 2


def test_inputs_are_part_of_a_functions_identity():
    keys = {"task": "f.py:reads", "inputs": ["data"]}
    run_traced(**keys)
    assert not run_traced(**keys, name="same")[1]
    Path("data/x.txt").write_text("2")
    assert run_traced(**keys, name="other")[0].runs["score"][0] == 2
    with pytest.raises(InputError, match="content of its data files or data changed"):
        run_traced(**keys)


def test_an_input_that_changes_during_a_run_leaves_no_result_and_no_checkpoint():
    with pytest.raises(GensweepError, match="changed while the sweep ran"):
        run_here(task="f.py:edits", inputs=["data"], fixed={"real": f"{Path.cwd()}/data/x.txt"})
    assert not list(Path("gensweep-store").glob("runs/*/files/*"))
