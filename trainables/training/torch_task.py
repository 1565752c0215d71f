"""A task whose training loop, devices and checkpoints are taken care of."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import torch

from gensweep.data.seeding import stream
from gensweep.trainables.config import Precision, Schedule
from gensweep.trainables.task import ConfigType, Metrics, Task
from gensweep.trainables.training import devices
from gensweep.trainables.training.optimizers import lr_scale


class TorchTask(Task[ConfigType]):
    """A Task for a torch model. It brings `train`, checkpoints, weights and mixed precision.

    In `__init__`, set `steps`, `model` (on `self.device`) and `optimizers`. Then define `losses`,
    and `evaluate` inside `with self.measuring(...)`. All randomness in a step follows from the seed
    and the step, so no generator has to be saved.
    """

    model: torch.nn.Module
    optimizers: Sequence[torch.optim.Optimizer]
    lr: float | None = None
    """The peak learning rate. None: each optimiser's own."""
    schedule: Schedule = "constant"
    """Or `linear`, which warms up and falls to zero, or `step`, which drops to a tenth half-way."""
    clip: float | None = None
    """The greatest norm of a gradient."""
    micro_batch: int
    """How many examples go through the model at once. The run records it, and `dtype`."""

    def __init__(self, config: ConfigType, seed: int, precision: Precision = "fp32") -> None:
        """With `precision="auto"`, what runs inside `self.autocast()` may take 16 bits."""
        super().__init__(config, seed)
        self.step, self._round = 0, 1
        self.device = devices.default_device()
        self.dtype = devices.compute_dtype(self.device, precision)
        torch.backends.cudnn.allow_tf32 = precision != "fp32"  # it is on by default
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.dtype == torch.float16)
        devices.seed_torch(stream(seed, "weights"), self.device)

    @abstractmethod
    def losses(self, rng: np.random.Generator) -> Iterator[torch.Tensor]:
        """This step's loss, in parts that sum to it: one for each micro-batch."""

    def train(self, steps: int) -> Metrics:
        self.model.train()
        total = torch.stack([self.take_step() for _ in range(steps)]).mean()
        if self.step == self.steps and self._needs_another_round():
            self._set_round(self._round + 1)
        return {"train/loss": total.item()}  # the block's only wait for the device

    def _needs_another_round(self) -> bool:
        """Asked when the last step has been taken. A round runs through the schedule again."""
        return False

    def _set_round(self, number: int) -> None:
        self.steps, self._round = self.steps // self._round * number, number

    def take_step(self) -> torch.Tensor:
        devices.seed_torch(stream(self.seed, "dropout", self.step), self.device)
        total = torch.zeros((), device=self.device)
        for loss in self.losses(stream(self.seed, "batch", self.step)):
            self.scaler.scale(loss).backward()
            total += loss.detach()
        if self.clip is not None:
            for optimizer in self.optimizers:
                self.scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.clip, foreach=True)
        length = self.steps // self._round
        scale = lr_scale(self.schedule, self.step - (self.steps - length), length)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                peak = self.lr or group.setdefault("peak_lr", group["lr"])
                group["lr"] = peak * scale * group.get("lr_factor", 1.0)
            self.scaler.step(optimizer)
            optimizer.zero_grad()
        self.scaler.update()
        self.step += 1
        return total

    def autocast(self) -> AbstractContextManager[Any]:
        return devices.autocast(self.device, self.dtype)

    @contextmanager
    def measuring(self, purpose: str) -> Iterator[np.random.Generator]:
        """Evaluation mode, with draws that are the same every time and in every config."""
        self.model.eval()
        devices.seed_torch(stream(self.seed, f"{purpose} noise"), self.device)
        with torch.no_grad(), self.autocast():
            yield stream(self.seed, purpose)

    def state_dict(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "round": self._round,
            "model": self.model.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
            "scaler": self.scaler.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step = state["step"]
        self._set_round(state["round"])
        self.model.load_state_dict(state["model"])
        for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])

    def weights(self) -> Mapping[str, Any]:
        return {name: tensor.cpu() for name, tensor in self.model.state_dict().items()}

    def load_weights(self, weights: Mapping[str, Any]) -> None:
        self.model.load_state_dict(weights)
        self.model.eval()
        self.step = self.steps
