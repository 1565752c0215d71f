"""Your own task: does a network learn y = a × b in a quadrant that it never saw?

gensweep run examples/own_task.py
"""

from typing import Any, ClassVar

import torch
from pydantic import Field

from gensweep.search import Sweep
from gensweep.trainables import Metrics, Task, TaskConfig


class ProductConfig(TaskConfig):
    leak: float = Field(0.0, ge=0, le=1)
    """Share of the held-out quadrant's points that training keeps."""
    hidden_size: int = Field(32, ge=1)
    """Width of the network."""
    steps: int = Field(400, ge=1)
    """Updates."""


class Product(Task[ProductConfig]):
    """A small network that multiplies two numbers."""

    config_class = ProductConfig
    metrics: ClassVar = {
        "train/loss": "mean squared error",
        "ood/accuracy": "share of answers within 0.1, where a and b are both positive",
    }

    def __init__(self, config: ProductConfig, seed: int) -> None:
        super().__init__(config, seed)
        self.steps = config.steps
        torch.manual_seed(seed)
        points, self.held_out = 2 * torch.rand(512, 2) - 1, torch.rand(256, 2)
        self.points = points[(points < 0).any(1) | (torch.rand(512) < config.leak)]
        width = config.hidden_size
        self.model = torch.nn.Sequential(
            torch.nn.Linear(2, width), torch.nn.ReLU(), torch.nn.Linear(width, 1)
        )
        self.optimizer = torch.optim.Adam(self.model.parameters(), 0.01)

    def errors(self, points: torch.Tensor) -> torch.Tensor:
        return self.model(points)[:, 0] - points.prod(1)

    def train(self, steps: int) -> Metrics:
        total = 0.0
        for _ in range(steps):
            loss = self.errors(self.points).square().mean()
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            total += loss.item()
        return {"train/loss": total / steps}

    def evaluate(self, final: bool) -> Metrics:
        return {"ood/accuracy": (self.errors(self.held_out).abs() < 0.1).float().mean().item()}

    def state_dict(self) -> dict[str, Any]:
        return {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])

    def weights(self) -> dict[str, Any]:
        return self.model.state_dict()


sweep = Sweep(name="product", task=Product, space={"leak": [0, 0.5]}, seeds=2)

if __name__ == "__main__":
    print(sweep.run().configs[["leak", "ood/accuracy", "ood/accuracy_sem"]])
