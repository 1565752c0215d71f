"""Dropout whose masks are cheap on a CPU."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from gensweep.data.jit import kernel

_LEVELS = 2**16
_FEW = 10_000  # below this many elements, setting up a generator costs more than it saves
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
    dropped, bits = round(probability * _LEVELS), _SAME_SIZE[x.element_size()]
    generator = np.random.SFC64(int(torch.randint(2**62, ())))
    draws = generator.random_raw((x.numel() + 3) // 4).view(np.uint16)
    # Written as bit patterns, since NumPy has no bf16.
    scale = torch.tensor([_LEVELS / (_LEVELS - dropped)], dtype=x.dtype).view(bits)
    mask = torch.empty(x.numel(), dtype=bits)
    _fill(mask.numpy(), draws, np.uint16(dropped), scale.numpy()[0])
    return x * mask.view(x.dtype).view(x.shape)


@kernel
def _fill(mask: NDArray[Any], draws: NDArray[np.uint16], dropped: np.uint16, scale: Any) -> None:
    for index in range(len(mask)):
        mask[index] = scale if draws[index] >= dropped else 0
