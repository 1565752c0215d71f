"""Results that Hydra, Lightning, Ray Tune, Optuna and MLflow really wrote."""

import json
import subprocess
import sys
from pathlib import Path

import optuna
import pandas as pd
import pytest

from gensweep.search import Sweep
from support import ROOT, gensweep, mlflow_client

LIGHTNING = """
import json, lightning, torch
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger

class Model(lightning.LightningModule):
    def __init__(self, lr, seed, activation=torch.nn.ReLU):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(2, 1)
    def training_step(self, batch, _):
        loss = self.layer(batch).square().mean()
        self.log("train_loss", loss)
        return loss
    def validation_step(self, batch, _):
        self.log("val_loss", self.layer(batch).square().mean())
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.hparams.lr)

finals = []
for logger, lr in ((CSVLogger, 0.1), (TensorBoardLogger, 0.01)):
    for seed in (0, 1):
        lightning.seed_everything(seed)
        data = torch.utils.data.DataLoader(torch.randn(16, 2), 4)
        trainer = lightning.Trainer(max_epochs=3, log_every_n_steps=1, logger=logger("."))
        trainer.fit(Model(lr, seed), data, data)
        finals.append(float(trainer.callback_metrics["val_loss"]))
open("finals.json", "w").write(json.dumps(finals))
"""
TUNE = """
import os, tempfile
# These keep Ray on the loopback address.
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
from ray import tune
from gensweep.search.execution.ray.private import end_own_ray, start_private_ray

def train(config):
    for step in (1, 2, 3):
        if config["x"] == 3 and step == 2:
            raise ValueError("no")
        tune.report({"score": config["x"] * step + config["seed"] / 8})

scratch = tempfile.mkdtemp()
start_private_ray(scratch, num_cpus=1)
space = {"x": tune.grid_search([1, 2, 3]), "seed": tune.grid_search([0, 1])}
settings = tune.TuneConfig(reuse_actors=True)
place = tune.RunConfig("experiment", os.path.abspath("ray_results"), verbose=0)
results = tune.Tuner(train, param_space=space, tune_config=settings, run_config=place).fit()
results.get_dataframe().to_csv("frame.csv")
end_own_ray(scratch)
os._exit(0)
"""


def python(*words):
    subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)


def brought(path, name="s", derive=None, **source):
    return Sweep(name=name, runs_from={"path": path, **source}, derive=derive or {}).run()


@pytest.mark.slow
def test_a_hydra_multirun_with_its_tensorboard_curves():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    script = ROOT / "examples/hydra_script/train.py"
    python(script, "-m", "optimizer.lr=0.1,0.2", "seed=0,1", "hydra.job.chdir=true")
    result = brought("multirun/*/*/*", seed="seed", derive={"worst": {"max": "loss"}})
    assert result.runs[["optimizer.lr", "seed"]].to_numpy().tolist() == [
        [0.1, 0],
        [0.1, 1],
        [0.2, 0],
        [0.2, 1],
    ]
    for run in result.runs.itertuples():
        (folder,) = Path(run.brought_from).glob("runs/*")
        values = [e.value for e in EventAccumulator(str(folder)).Reload().Scalars("loss")]
        assert result.curve(run.config, run.seed)["loss"].tolist() == pytest.approx(values)
        assert (run.loss, run.worst) == pytest.approx((values[-1], max(values)))


@pytest.mark.slow
def test_lightning_folders_of_both_loggers():
    Path("fit.py").write_text(LIGHTNING)
    python("fit.py")
    result = brought("lightning_logs", seed="seed")
    assert result.runs["lr"].tolist() == [0.1, 0.1, 0.01, 0.01]
    finals = json.loads(Path("finals.json").read_text())
    assert result.runs["val_loss"].tolist() == pytest.approx(finals)
    assert "hp_metric" not in result.runs
    assert [result.curve(config, 0)["val_loss"].count() for config in (1, 2)] == [3, 3]


@pytest.mark.slow
def test_ray_tunes_folders_leave_out_the_trials_that_crashed():
    Path("search.py").write_text(TUNE)
    python("search.py")
    frame = pd.read_csv("frame.csv").query("`config/x` < 3")
    expected = frame.groupby("config/x")["score"].mean().to_dict()
    result = brought("ray_results/experiment", seed="seed")
    assert dict(zip(result.configs["x"], result.configs["score"], strict=True)) == expected
    assert result.curve(1, 0)["score"].count() == 3
    assert "2 run(s)" in gensweep("results", "s").stdout
    from_frame = brought(frame, "frame", seed="seed").configs
    assert dict(zip(from_frame["x"], from_frame["score"], strict=True)) == expected


def test_optunas_frame_leaves_out_a_pruned_trial_that_has_a_value():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        trial.report(-5, 0)
        if trial.number == 2:
            raise optuna.TrialPruned
        return (x - 0.3) ** 2

    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    study.optimize(objective, 6)
    study.trials_dataframe().to_csv("trials.csv")
    for name, path in (("frame", study.trials_dataframe()), ("file", "trials.csv")):
        result = Sweep(name=name, runs_from=path, objective={"value": "min"}).run()
        assert len(result.runs) == 5
        assert (result.best["x"], result.best["value"]) == (
            study.best_params["x"],
            study.best_value,
        )


@pytest.mark.slow
def test_an_mlflow_experiment_and_its_frame_leave_out_parents_and_failures(empty_mlflow_database):
    import mlflow

    Path("theirs.db").write_bytes(empty_mlflow_database.read_bytes())
    uri = f"sqlite:///{Path('theirs.db').resolve()}"
    client = mlflow_client(uri)
    experiment = client.create_experiment("old")
    parent = client.create_run(experiment).info.run_id
    client.log_metric(parent, "acc", 0.99)
    client.set_terminated(parent)
    for lr, seed in ((0.1, 0), (0.1, 1), (1e-4, 0), (1e-4, 1), (1e-4, 2)):
        run = client.create_run(experiment, tags={"mlflow.parentRunId": parent}).info.run_id
        client.log_param(run, "lr", lr)
        client.log_param(run, "seed", seed)
        for step, value in enumerate((0.1, 0.8, 0.4 + lr + seed / 10)):
            client.log_metric(run, "acc", value, step=step)
        client.set_terminated(run, "FAILED" if seed == 2 else "FINISHED")
    result = brought(uri, experiment="old", seed="seed", derive={"top": {"max": "acc"}})
    expected = [[0.1, 0.55, 2], [1e-4, 0.4501, 2]]
    assert result.configs[["lr", "acc", "n"]].to_numpy() == pytest.approx(
        pd.DataFrame(expected).to_numpy()
    )
    assert result.configs["top"].tolist() == [0.8, 0.8]
    mlflow.set_tracking_uri(uri)
    frame = mlflow.search_runs([experiment], order_by=["start_time ASC"])
    mlflow.set_tracking_uri(None)
    assert brought(frame, "frame", seed="seed").configs["acc"].tolist() == pytest.approx(
        [0.55, 0.4501]
    )


def test_wandb_folders_count_once_and_an_offline_one_is_named():
    for seed in (0, 1):
        files = Path(f"wandb/run-2026-{seed}/files")
        files.mkdir(parents=True)
        config = (
            f"_wandb: {{value: {{cli_version: 0.1}}}}\nlr: {{value: 0.1}}\nseed: {{value: {seed}}}"
        )
        (files / "config.yaml").write_text(config)
        (files / "wandb-summary.json").write_text(json.dumps({"acc": seed / 2, "_step": 9}))
    Path("wandb/latest-run").symlink_to("run-2026-1")
    Path("wandb/offline-run-2").mkdir()
    Path("wandb/offline-run-2/run-2.wandb").touch()
    result = brought("wandb/*", parameters=["lr"], seed="seed")
    assert result.configs[["lr", "acc", "n"]].to_numpy().tolist() == [[0.1, 0.25, 2]]
    assert "offline-run-2" in gensweep("results", "s").stdout
