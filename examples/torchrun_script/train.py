"""Two processes fit one line together. The first of them logs to MLflow."""

import sys
from pathlib import Path

import mlflow
import torch
import yaml
from torch import distributed

config = yaml.safe_load(Path(sys.argv[1]).read_text())
distributed.init_process_group("gloo")
torch.manual_seed(100 * config["seed"] + distributed.get_rank())
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
optimizer = torch.optim.SGD(model.parameters(), config["optimizer"]["lr"])
for step in range(1, 11):
    x = torch.randn(config["batch_size"], 1)
    loss = (model(x) - 2 * x).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if distributed.get_rank() == 0:
        mlflow.log_metric("loss", loss.item(), step=step)
distributed.destroy_process_group()
