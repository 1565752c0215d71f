"""Optimisers and schedules for the built-in tasks."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch

from gensweep.trainables.config import Schedule

_WARM_UP = 0.05
_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


def lr_scale(schedule: Schedule, step: int, steps: int) -> float:
    """`linear` warms up and then falls to zero; `step` drops to a tenth half-way."""
    if schedule == "linear":
        return min((step + 1) / (_WARM_UP * steps), (steps - step) / ((1 - _WARM_UP) * steps), 1.0)
    return 0.1 if schedule == "step" and 2 * step >= steps else 1.0


class Muon(torch.optim.Optimizer):
    """torch.optim.Muon's update (Jordan et al. 2024), scaled to AdamW's size, without decay.

    torch's own works a matrix at a time and always in bf16. For small models that costs more than
    the backward pass on a CPU without bf16, so this one stacks matrices of one shape.
    """

    def __init__(self, matrices: Iterable[torch.Tensor], lr: float, dtype: torch.dtype) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        super().__init__([{"params": group} for group in by_shape.values()], {"lr": lr})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            matrices = group["params"]
            gradient = torch.stack([_gradient(matrix) for matrix in matrices]).flatten(2)
            state = self.state[matrices[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradient)
            state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
            update = _orthogonalise(gradient.lerp(state["momentum"], _MOMENTUM).to(self.dtype))
            size = group["lr"] * 0.2 * max(gradient.shape[1:]) ** 0.5
            for matrix, change in zip(matrices, update, strict=True):
                matrix.sub_(change.reshape(matrix.shape), alpha=size)


def _gradient(matrix: torch.Tensor) -> torch.Tensor:
    """A user's model may have a layer that is frozen, or that a step does not use."""
    return torch.zeros_like(matrix) if matrix.grad is None else matrix.grad


def _orthogonalise(stack: torch.Tensor) -> torch.Tensor:
    tall = stack.shape[1] > stack.shape[2]
    x = stack.mT if tall else stack
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    a, b, c = _NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if tall else x
