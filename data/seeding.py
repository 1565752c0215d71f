"""Independent random streams, each traceable to the run's seed."""

import zlib
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray


def stream(seed: int, purpose: str, index: int = 0) -> np.random.Generator:
    """The generator for one purpose (and one step or epoch of it).

    Streams never share state, so changing one parameter leaves the draws of every other purpose
    as they were. That is what pairs the runs of one seed across configs.
    """
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), index])


def visits(seed: int, size: int, first: int, count: int) -> NDArray[np.int64]:
    """Visits `first` to `first + count` of an endless series of shuffled epochs."""
    epochs = range(first // size, (first + count - 1) // size + 1)
    parts = (
        _epoch(seed, size, n)[max(first - n * size, 0) : first + count - n * size] for n in epochs
    )
    return np.concatenate(list(parts))


@lru_cache(maxsize=1)
def _epoch(seed: int, size: int, epoch: int) -> NDArray[np.int64]:
    return stream(seed, "epoch", epoch).permutation(size)
