"""Lines of unequal length as one block of rows, step after step, without padding."""

import numpy as np
import torch
from numpy.typing import NDArray

Integers = NDArray[np.int64]


class Packing:
    """Lines are ranked by falling length, so each step's rows belong to the first so many."""

    def __init__(self, lengths: Integers) -> None:
        self.order = np.argsort(-lengths, kind="stable")
        self.steps, ranks = np.nonzero(np.arange(lengths.max())[:, None] < lengths[self.order])
        self.lines = self.order[ranks]
        self.starts = np.concatenate([[0], np.bincount(self.steps).cumsum()])
        """The first row of each step, and then the number of rows."""
        self.last_rows = self.starts[lengths - 1] + np.argsort(self.order)
        """Of each line, in the lines' own order."""
        self._lengths = lengths

    def places(self, width: int, *, backwards: bool = False) -> torch.Tensor:
        """Where each row lies in a flattened [line, `width`] array."""
        steps = self._lengths[self.lines] - 1 - self.steps if backwards else self.steps
        return torch.from_numpy(self.lines * width + steps)

    def ranked(self, by_line: torch.Tensor) -> torch.Tensor:
        return by_line.index_select(0, torch.from_numpy(self.order))


def padded(rows: torch.Tensor, places: torch.Tensor, lines: int, width: int) -> torch.Tensor:
    """[line, `width`, ...], with zeros wherever no row is."""
    zeros = rows.new_zeros(lines * width, *rows.shape[1:])
    return zeros.index_copy_(0, places, rows).view(lines, width, *rows.shape[1:])
