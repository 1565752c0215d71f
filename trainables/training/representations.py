"""The sample file from which the report draws a model's representations."""

import io
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gensweep.analysis.text import write_csv
from gensweep.trainables.task import REPRESENTATIONS_FILE


class Representation(NamedTuple):
    """The mean vector for one value of a factor in one context."""

    context: str
    value: str
    held_out: bool
    vector: NDArray[np.float32]


def as_sample(representations: Iterable[Representation]) -> dict[str, bytes]:
    rows = [[r.context, r.value, int(r.held_out), *r.vector.round(4)] for r in representations]
    if not rows:
        return {}
    header = ["context", "value", "held_out", *(f"v{k}" for k in range(len(rows[0]) - 3))]
    write_csv([header, *rows], text := io.StringIO())
    return {REPRESENTATIONS_FILE: text.getvalue().encode()}
