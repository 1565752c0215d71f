"""Independent random streams, each traceable to the run's seed."""

import zlib

import numpy as np


def stream(seed: int, purpose: str, index: int = 0) -> np.random.Generator:
    """The generator for one purpose (and one step or epoch of it).

    Streams never share state, so changing one parameter leaves the draws of every other purpose
    as they were. That is what pairs the runs of one seed across configs.
    """
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), index])
