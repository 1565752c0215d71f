import json
import runpy
import subprocess
import sys

import pytest

from gensweep.search import load_results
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
pytestmark = pytest.mark.slow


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


def test_an_argparse_script():
    gensweep("run", EXAMPLES / "argparse_script/sweep.yaml", "--inline")
    result = load_results("line")
    assert result.best["lr"] == 1.0
    assert result.best["loss"] == pytest.approx(0.01, abs=0.003)  # the noise's variance
    assert result.best["loss_sem"] > 0
    assert list(result.curve(1, 0)["step"]) == list(range(1, 10))
    assert json.loads((result.files(3, 0) / "checkpoint.json").read_text())[1] == pytest.approx(
        2, abs=0.05
    )


def test_a_wandb_file():
    said = gensweep("run", EXAMPLES / "argparse_script/wandb.yaml", "--inline").stderr
    assert said.count("`bayes` becomes") == said.count("`hyperband` becomes") == 1
    configs = rows("line-bayes")
    assert len(configs) == 9
    assert {row["status"] for row in configs} == {"finished", "paused"}
    assert not list(EXAMPLES.glob("argparse_script/checkpoint*"))


def test_a_hydra_script():
    title = """$(x); 'y' \\"z\\", {seed}=1\\"""
    settings = ("--set", f"fixed.title={title}", "--set", "fixed.optimizer.momentum=0.1")
    gensweep("run", EXAMPLES / "hydra_script/sweep.yaml", "--inline", *settings)
    result = load_results("bowl")
    assert result.best["optimizer.lr"] == 0.3
    assert result.best["loss"] < 1e-3
    assert list(result.curve(1, 0)["step"]) == list(range(1, 11))
    (log,) = result.files(1, 0).glob("outputs/*/*/train.log")
    assert f"starting {title}\n" in log.read_text()


def test_own_models_transforms_and_a_measurement():
    gensweep("run", EXAMPLES / "own_parts/sweep.yaml", "--inline", "--set", "preset=tiny")
    gensweep("measure", "own-parts", EXAMPLES / "own_parts/norms.py:weight_norm", "--inline")
    result = load_results("own-parts")
    runs = result.runs.set_index("config")
    assert list(runs["status"]) == ["finished"] * 8  # `depth` means nothing to lstm_attention
    assert (runs["data/held_out_in_train"] == 0).all()
    lines, scenes = runs[runs["task"] == "seq2seq"], runs[runs["task"] == "multimodal"]
    assert (lines["data/train_size"] == 2 * (7 * 300 + 8)).all()
    assert lines["geometry/p_score_modifier"].notna().all()
    assert scenes["geometry/p_score_shape"].notna().all()
    even, skewed = scenes["data/colors_per_scene"]
    assert skewed < even - 0.3
    deep = lines.index[lines["depth"] == 2][0]
    assert result.load(deep, 0).model.encoder.num_layers == 2
    squares = sum(weight.square().sum() for weight in result.weights(deep, 0).values())
    assert runs.loc[deep, "geometry/weight_norm"] == pytest.approx(squares.sqrt().item())
