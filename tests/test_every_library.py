"""One pass through all that a user does. `make test-oldest` runs it with the oldest libraries."""

import shutil
from pathlib import Path

import pytest

from gensweep.search import load_results
from gensweep.search.watching.viewer import Viewer
from support import ROOT, STORE, gensweep, gensweep_process, mlflow_runs, write_sweep

pytestmark = pytest.mark.slow


@pytest.mark.ray
@pytest.mark.pictures
def test_a_script_goes_through_ray_and_mlflow_to_its_pages():
    assert "results" in gensweep_process("--help").stdout
    Path("t.py").write_text(
        "import argparse, json\nparser = argparse.ArgumentParser()\n"
        "parser.add_argument('--n', type=int)\n"
        "print(json.dumps({'loss': 1 + parser.parse_args().n ** -0.5}))"
    )
    gensweep("init", "t.py")
    keys = {"space": {"n": [1, 4, 16, 64, 256]}, "law": {"metric": "loss", "of": "n"}}
    gensweep_process("run", write_sweep(command="python t.py", **keys))
    result = load_results("s")
    assert result.law["estimate"].tolist() == pytest.approx([1, 1, 0.5], rel=1e-3)
    assert (result.report().parent / "figures/s-law.png").stat().st_size
    assert len(mlflow_runs()) == len(result.study().trials) == 5
    assert Viewer(STORE.resolve()).parts({"sweep": "s"})


def test_an_export_gives_its_table():
    shutil.copy(ROOT / "examples/finished_runs/export.csv", ".")
    gensweep("init", "export.csv")
    assert "linear has the highest mean" in gensweep("run", "sweep.yaml").stdout


def test_a_built_in_task_trains():
    assert "ood/accuracy" in gensweep("train", "multimodal", "--preset", "tiny").stdout
