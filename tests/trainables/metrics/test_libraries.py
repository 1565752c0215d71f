"""gensweep's final values are those that each real logging library gives."""

import http.server
import json
import threading
from pathlib import Path

import pytest

from gensweep.search import load_results
from support import gensweep, run_here, stored_runs, write_sweep

pytestmark = pytest.mark.slow

TELLS = """
import json, os
json.dump(own, open(os.environ["GENSWEEP_DIR"] + "/own.json", "w"))
"""


def both(text, **keys):
    """Return gensweep's final values, and what the script put into `own`."""
    Path("train.py").write_text(text + TELLS)
    result, _ = run_here(command="python train.py", **keys)
    (run,) = stored_runs()
    assert run.status == "finished", run.error
    ours = {name: value for name, value in run.metrics.items() if not name.startswith("time/")}
    return ours, json.loads((result.files(1, 0) / "own.json").read_text())


def test_wandb():
    ours, own = both(
        """import multiprocessing, os, sys, wandb
def work(run):
    run.log({"spawned": 0.9})
if __name__ != "__main__":
    own = {}
else:
    run = wandb.init()
    os.makedirs(os.path.join("checkpoints", run.name))
    run.define_metric("acc", summary="max")
    run.define_metric("val/*", summary="min,mean")
    for step, (acc, text) in enumerate([(0.5, "the the"), (0.95, "the cat"), (0.6, "7")], 1):
        wandb.log({"acc": acc, "val/loss": 1 - acc, "sample": text, "last": acc}, step=10 * step)
    run.log({"last": 99}, step=5)
    run.log({"spawned": 0.1})
    child = multiprocessing.get_context("spawn").Process(target=work, args=(run,))
    child.start(), child.join()
    run.summary["best"] = 7
    summary = run.summary
    own = {name: summary[name] for name in ("last", "spawned", "best")}
    own |= {"acc": summary["acc"]["max"], "acc.max": summary["acc"]["max"]}
    own |= {f"val/loss.{kind}": summary["val/loss"][kind] for kind in ("min", "mean")}"""
    )
    assert ours == pytest.approx(own | {"val/loss": 0.4})


FOLDS = """import wandb
own = {}
for fold, score in enumerate([0.9, 0.9, 0.6], 1):
    with wandb.init() as run:
        for epoch in range(3):
            run.log({"acc": score - 0.1 * (2 - epoch), "epoch": epoch})
        own[f"run{fold}/acc"] = run.summary["acc"]"""


def test_several_runs_of_wandb_stay_apart():
    ours, own = both(FOLDS, objective={"acc": "max"})
    assert ours == pytest.approx(own | {"mean/acc": 0.8})
    assert "Use mean/acc for their mean" in gensweep("results", "s").stdout
    result, orders = run_here(command="python train.py", objective={"mean/acc": "max"})
    assert (result.best["mean/acc"], orders) == (pytest.approx(0.8), [])
    assert result.curve(1, 0)["mean/acc"].tolist() == pytest.approx([0.6, 0.7, 0.8])


def test_bayes_scores_a_run_by_its_best_value():
    Path("train.py").write_text(
        """import wandb
run = wandb.init()
for acc in {"a": [0.5, 0.95, 0.6], "b": [0.5, 0.6, 0.7]}[run.config.kind]:
    run.log({"val": {"acc": acc}})"""
    )
    keys = {"program": "train.py", "method": "bayes", "run_cap": 2}
    keys |= {"metric": {"name": "val.acc", "goal": "maximize"}}
    gensweep("run", write_sweep(**keys, parameters={"kind": {"values": ["a", "b"]}}), "--inline")
    best = load_results("s").best
    assert (best["kind"], best["best/val.acc"]) == ("a", 0.95)


def test_mlflow():
    ours, own = both(
        """import mlflow
class Model(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input, params=None):
        return model_input
with mlflow.start_run() as run:
    for step, acc in enumerate([0.1, 0.6, 0.95]):
        mlflow.log_metric("acc", acc, step=step)
        mlflow.log_metrics({"loss": 1 - acc, "backwards": acc}, step=step)
    mlflow.log_metric("backwards", 5, step=1)
    mlflow.log_metric("once", 3)
    mlflow.pyfunc.log_model(name="model", python_model=Model(), pip_requirements=[])
own = mlflow.get_run(run.info.run_id).data.metrics"""
    )
    assert ours == own
    assert load_results("s").curve(1, 0)["acc"].dropna().tolist() == [0.1, 0.6, 0.95]


def test_no_server_is_contacted(monkeypatch):
    requests = []

    class Server(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(self.path)
            self.send_error(400)

        do_GET = do_POST  # noqa: N815

    with http.server.HTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("WANDB_BASE_URL", address)
        monkeypatch.setenv("WANDB_API_KEY", "a" * 40)
        _, own = both(
            f"""import mlflow, wandb
mlflow.set_tracking_uri({address!r})
mlflow.MlflowClient().create_registered_model("model")
try:
    wandb.sweep({{"method": "grid", "parameters": {{"x": {{"values": [1]}}}}}}, "e", "p")
except RuntimeError as error:
    own = str(error)
print({{"done": 1}})"""
        )
        server.shutdown()
    assert "call your training function directly" in own
    assert requests == []


def test_tensorboard():
    ours, own = both(
        """from pathlib import Path
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.tensorboard import SummaryWriter
with SummaryWriter("runs/lr0.1") as writer:
    for step, acc in enumerate([0.5, 0.8, 0.9]):
        writer.add_scalar("acc", acc, step)
        writer.add_scalars("map", {"iou_0.5": 1.0, "iou_0.75": 1.0}, step)
    writer.add_hparams({"lr": 0.1}, {"acc": 0.7})
def last(folder, tag):
    return EventAccumulator(str(folder)).Reload().Scalars(tag)[-1].value
top = Path("runs/lr0.1")
own = {"acc": last(top, "acc"), "hparams/acc": last(next(top.glob("1*")), "acc")}
own |= {f"{folder.name}/map": last(folder, "map") for folder in top.glob("map_*")}"""
    )
    assert ours == pytest.approx(own)
    assert (len(ours), ours["acc"]) == (4, 0.9)


@pytest.mark.parametrize("logger", ["TensorBoardLogger('logs')", "WandbLogger()"])
def test_lightning(logger):
    ours, own = both(
        f"""import lightning, torch
from lightning.pytorch.loggers import TensorBoardLogger, WandbLogger
class Line(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
    def training_step(self, batch, _):
        loss = self.layer(batch).square().mean()
        self.log("train_loss", loss, on_step=False, on_epoch=True)
        return loss
    def validation_step(self, batch, _):
        self.log("val_loss", self.layer(batch).square().mean())
    def test_step(self, batch, _):
        self.log("test_loss", self.layer(batch + 1).square().mean())
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)
data = torch.utils.data.DataLoader(torch.randn(16, 1), batch_size=4)
trainer = lightning.Trainer(max_epochs=3, logger={logger}, enable_progress_bar=False)
trainer.fit(model := Line(), data, data)
own = {{name: value.item() for name, value in trainer.callback_metrics.items()}}
own |= trainer.test(model, data, verbose=False)[0]""",
        objective={"val_loss": "min"},
    )
    assert len(own) == 3
    assert {name: ours[name] for name in own} == pytest.approx(own)
