import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gensweep.search import load_results
from gensweep.trainables.testing import check_task
from support import ROOT, gensweep, mlflow_client, rows, stored_runs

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


def login(number):
    """Return the variables that differ between two logins to one machine."""
    session = {"SSH_TTY": f"/dev/pts/{number}", "SSH_CONNECTION": f"client {number}"}
    session |= {"XDG_SESSION_ID": str(number), "SHLVL": str(number), "OLDPWD": f"/{number}"}
    session |= {"TERM": ["xterm", "screen"][number], "COLUMNS": str(80 + number)}
    return {**os.environ, **session, "PATH": f"{os.environ['PATH']}:/login/{number}"}


def swept(folder, name, *settings):
    """Sweep an example, use it by hand, and then extend the sweep from a second login."""
    assert "gensweep" not in (EXAMPLES / folder / "train.py").read_text()
    sweep = shutil.copytree(EXAMPLES / folder, Path(folder)) / "sweep.yaml"
    said = gensweep("run", sweep, "--inline", *settings, env=login(0)).stderr
    assert "\nWarning: " not in said.partition("--- gensweep runs")[2]
    result, runs = load_results(name), stored_runs(name)
    assert {run.environment["observer"] for run in runs} == {"tracer"}
    shutil.copytree(result.files(1, runs[0].seed), folder, symlinks=True, dirs_exist_ok=True)
    Path(folder, "notes.md").write_text("new")
    seeds = [*sorted({run.seed for run in runs}), 9]
    gensweep("run", sweep, *settings, "--set", f"seeds={seeds}", env=login(1))
    assert {run.uid for run in runs} < {run.uid for run in stored_runs(name)}
    assert {run.status for run in stored_runs(name)} == {"finished"}
    return result


def curve_of(result, metric, seed=0):
    return [*result.curve(1, seed)[["step", metric]].dropna().itertuples(index=False, name=None)]


def in_tensorboard(result, tag):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    (file,) = result.files(1, 0).rglob("events.out.*")
    events = EventAccumulator(str(file)).Reload().Scalars(tag)
    return [(event.step, pytest.approx(event.value, rel=2e-7)) for event in events]  # float32


def test_a_script_that_logs_to_wandb():
    from wandb.proto.wandb_internal_pb2 import Record

    result = swept("wandb_script", "wandb-bowl")
    assert result.best["optimizer.lr"] == 0.1
    assert result.best["distance"] ** 2 == pytest.approx(result.best["loss"])
    (file,) = result.files(1, 1).glob("wandb/offline-run-*/*.wandb")
    raw, place, theirs = file.read_bytes(), 7, []
    while place < len(raw):  # a short file is one block of records, each behind 7 bytes
        start, place = place + 7, place + 7 + int.from_bytes(raw[place + 4 : place + 6], "little")
        items = Record.FromString(raw[start:place]).history.item
        if row := {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}:
            theirs.append((row["_step"], row["loss"]))
    assert len(theirs) == 20
    assert curve_of(result, "loss", 1) == theirs


def test_a_lightning_script():
    result = swept("lightning_script", "lightning-line")
    assert result.best["lr"] == 0.5
    for tag in ("train/loss", "val/accuracy"):
        assert curve_of(result, tag) == in_tensorboard(result, tag)


def test_a_trainer_script():
    result = swept("trainer_script", "trainer-parity")
    assert result.best["learning_rate"] == 0.01
    history = json.loads((result.files(1, 0) / "trainer_state.json").read_text())["log_history"]
    theirs = [
        (row["step"], pytest.approx(row["eval_loss"])) for row in history if "eval_loss" in row
    ]
    assert len(theirs) == 3
    assert curve_of(result, "eval/loss") == theirs


def test_a_torchrun_script(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    result = swept("torchrun_script", "torchrun-line")
    assert result.best["recipe"] == "bold"
    client = mlflow_client(f"sqlite:///{result.files(1, 0)}/mlflow.db")
    history = client.get_metric_history(client.search_runs(["0"])[0].info.run_id, "loss")
    assert len(history) == 10
    assert curve_of(result, "loss") == [(metric.step, metric.value) for metric in history]


def test_a_hydra_script():
    title = """$(x); 'y' \\"z\\", {seed}=1\\"""
    settings = ("--set", f"fixed.title={title}", "--set", "fixed.optimizer.momentum=0.1")
    result = swept("hydra_script", "bowl", *settings)
    assert result.best["optimizer.lr"] == 0.3
    assert result.best["loss"] < 1e-3
    assert list(result.curve(1, 0)["step"]) == list(range(1, 11))
    assert curve_of(result, "loss") == in_tensorboard(result, "loss")
    (log,) = result.files(1, 0).glob("outputs/*/*/train.log")
    assert f"starting {title}\n" in log.read_text()


def test_three_stages_give_the_numbers_of_the_same_commands_by_hand():
    project = shutil.copytree(EXAMPLES / "three_stages", Path("project"))
    assert not any("gensweep" in file.read_text() for file in project.glob("*.*"))
    gensweep("run", project / "sweep.yaml")
    runs = load_results("three_stages").runs.set_index(["layers", "seed"])

    def by_hand(*words):
        command = [sys.executable, *words, "--seed", "1"]
        printed = subprocess.run(command, cwd=project, check=True, capture_output=True).stdout
        return json.loads(printed.splitlines()[-1])

    by_hand("make_data.py", "--diversity", "3")
    loss = by_hand("pretrain.py")["loss"]
    for layers in ("head", "all"):
        last, run = by_hand("finetune.py", "--layers", layers), runs.loc[layers, 1]
        assert (run["pretrain/loss"], run["finetune/loss"]) == (loss, last["loss"])
        assert run["finetune/accuracy"] == last["accuracy"]
    assert "to train" not in gensweep("run", project / "sweep.yaml").stderr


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
