"""The stock glue on the trivial task: Tuner, OptunaSearch and MLflowLoggerCallback.

`sweep_cases.py` starts it with Ray's and MLflow's network traffic off; do not run it bare.
"""

import sys
from pathlib import Path

from ray import tune
from ray.air.integrations.mlflow import MLflowLoggerCallback
from ray.tune.search.optuna import OptunaSearch


def train(config: dict[str, float]) -> None:
    for step in range(10):
        tune.report({"loss": (config["x"] - 0.3) ** 2 + 1 / (1 + step)})


if __name__ == "__main__":
    here = Path.cwd()
    tracker = MLflowLoggerCallback(f"sqlite:///{here}/mlflow.db", experiment_name="stock")
    grid = tune.Tuner(
        train,
        param_space={"x": tune.uniform(0, 1)},
        tune_config=tune.TuneConfig(
            "min", "loss", OptunaSearch(), num_samples=int(sys.argv[1]), reuse_actors=True
        ),
        run_config=tune.RunConfig(storage_path=str(here / "tune"), callbacks=[tracker], verbose=0),
    ).fit()
    sys.exit(grid.num_errors)
