"""Dropout whose masks are cheap on a CPU."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from gensweep.data.jit import kernel

_LEVELS = 2**16
_FEW = 4000  # below this many elements, setting up a generator costs more than it saves
_SAME_SIZE = {2: torch.int16, 4: torch.int32, 8: torch.int64}


def dropout(x: torch.Tensor, probability: float) -> torch.Tensor:
    """`functional.dropout`, seeded by torch's generator, with `probability` rounded to 2^-16.

    torch's CPU masks take a Mersenne Twister draw for each element, which costs more than the
    matrix products around them. This takes four elements from each draw of a faster generator.
    """
    if not probability:
        return x
    if x.device.type != "cpu" or x.numel() < _FEW:
        return functional.dropout(x, probability)
    dropped, bits, draws = round(probability * _LEVELS), _SAME_SIZE[x.element_size()], _draws(x)
    # Written as bit patterns, since NumPy has no bf16.
    scale = torch.tensor([_LEVELS / (_LEVELS - dropped)], dtype=x.dtype).view(bits)
    mask = torch.empty(x.numel(), dtype=bits)
    _fill(mask.numpy(), draws, np.uint16(dropped), scale.numpy()[0])
    return x * mask.view(x.dtype).view(x.shape)


def relu_dropout(x: torch.Tensor, probability: float) -> tuple[torch.Tensor, float]:
    """`dropout(x.relu())`, as a tensor and the factor that it still needs. It writes over `x`.

    What is zeroed before the ReLU gets no gradient from it, so no mask has to be kept or applied.
    """
    if not probability or x.device.type != "cpu" or x.numel() < _FEW:
        return dropout(x.relu(), probability), 1.0
    dropped, numbers = round(probability * _LEVELS), x.detach().view(_SAME_SIZE[x.element_size()])
    _zero_some(numbers.view(-1).numpy(), _draws(x), np.uint16(dropped))
    return x.relu(), _LEVELS / (_LEVELS - dropped)


def _draws(x: torch.Tensor) -> NDArray[np.uint16]:
    generator = np.random.SFC64(int(torch.randint(2**62, ())))
    return generator.random_raw((x.numel() + 3) // 4).view(np.uint16)


@kernel
def _zero_some(numbers: NDArray[Any], draws: NDArray[np.uint16], dropped: np.uint16) -> None:
    for index in range(len(numbers)):
        numbers[index] = numbers[index] if draws[index] >= dropped else 0


@kernel
def _fill(mask: NDArray[Any], draws: NDArray[np.uint16], dropped: np.uint16, scale: Any) -> None:
    for index in range(len(mask)):
        mask[index] = scale if draws[index] >= dropped else 0


class Dropout(torch.nn.Dropout):
    """The same as a layer."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return dropout(input, self.p) if self.training else input
