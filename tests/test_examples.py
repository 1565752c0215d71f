import runpy
import subprocess
import sys

import pytest

from gensweep.trainables.testing import check_task
from support import ROOT, gensweep, rows

EXAMPLES = ROOT / "examples"
BRIEFLY = (
    "--inline",
    "--set",
    "preset=tiny",
    "--set",
    "fixed.steps=10",
    "--set",
    "configs=4",
    "--set",
    "seeds=1",
)


@pytest.mark.usefixtures("mlflow_ready")
def test_own_task_as_a_script_and_then_from_the_command():
    check_task(runpy.run_path(str(EXAMPLES / "own_task.py"))["Product"], steps=10)
    subprocess.run([sys.executable, EXAMPLES / "own_task.py"], check=True)
    never, sometimes = rows("product")
    assert sometimes["ood/accuracy"] > never["ood/accuracy"] + 0.2
    assert "to train" not in gensweep("run", EXAMPLES / "own_task.py").stderr
    confirmed = gensweep("confirm", "product", "--seeds", 2, "--inline").stdout
    assert "leak=0.5" in confirmed
    assert rows("product") == [never, sometimes]


def test_define_by_run():
    gensweep("run", EXAMPLES / "define_by_run.py", *BRIEFLY)
    configs = rows("define-by-run")
    assert [row["status"] for row in configs] == ["finished"] * 4
    assert {(row["architecture"], row["teacher_forcing"] is None) for row in configs} == {
        ("transformer", True),
        ("lstm_attention", False),
    }


def test_pareto():
    assert "on the front" in gensweep("run", EXAMPLES / "pareto.yaml", *BRIEFLY).stdout
    configs = rows("pareto")
    assert min(configs, key=lambda row: row["time/cpu_s"])["pareto"]
