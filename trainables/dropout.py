"""Dropout whose masks are cheap on a CPU."""

import numpy as np
import torch
from torch.nn import functional

_LEVELS = 2**16
_FEW = 10_000  # below this many elements, setting up a generator costs more than it saves


def dropout(x: torch.Tensor, probability: float) -> torch.Tensor:
    """`functional.dropout`, seeded by torch's generator, with `probability` rounded to 2^-16.

    torch's CPU masks take a Mersenne Twister draw for each element, which costs more than the
    matrix products around them. This takes four elements from each draw of a faster generator.
    """
    if not probability:
        return x
    if x.device.type != "cpu" or x.numel() < _FEW:
        return functional.dropout(x, probability)
    dropped = round(probability * _LEVELS)
    generator = np.random.SFC64(int(torch.randint(2**62, ())))
    draws = generator.random_raw((x.numel() + 3) // 4).view(np.uint16)[: x.numel()]
    kept = torch.from_numpy((draws >= dropped).view(np.uint8)).view(x.shape)
    return x * kept.to(x.dtype).mul_(_LEVELS / (_LEVELS - dropped))
