"""Gradient descent on a bowl. It takes its settings from wandb, and logs only there."""

import random

import wandb

run = wandb.init(config={"optimizer": {"lr": 0.5, "momentum": 0.0}, "seed": 0})
optimizer = run.config["optimizer"]
x, speed = random.Random(run.config["seed"]).uniform(1, 2), 0.0
for _ in range(20):
    speed = optimizer["momentum"] * speed - optimizer["lr"] * 2 * x
    x += speed
    wandb.log({"loss": x * x})
run.summary["distance"] = abs(x)
run.finish()
