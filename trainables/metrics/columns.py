"""Which columns of a log hold metrics, and which say what those are of, as `split` does.

That follows from the names of the columns and the layout of the rows, never from a metric's value.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from gensweep.trainables.metrics.packed import PackedRows
from gensweep.trainables.metrics.reader import UNREADABLE, Record

_VALUE = "value"  # the column of a long table that holds every metric's numbers
_NAMING = ("metric", "name", "key", "tag", "variable")  # its columns that say which metric
_SPLITS = ("split", "phase", "mode", "stage", "set", "subset", "part", "dataset", "task", "loader")
_NUMBERING = ("layer", "head", "class", "fold", "index", "position", "length", "k")  # in a long one
_BLANKS = {"", "-", "--", "na", "n/a", "none", "null"}
_CLOCK = re.compile(r"(^|[_/ -])(time|timestamp|date|datetime|at)$", re.IGNORECASE)


class Columns:
    """Names the metrics in the rows of one source."""

    def __init__(
        self,
        rows: PackedRows,
        steps: Sequence[float | None],
        others: Collection[str],
        split_by: Sequence[str],
    ) -> None:
        """`others` are no metrics, such as the step. `split_by` is the sweep's."""
        self.texts = defaultdict[str, dict[str, None]](dict)
        """The distinct texts of each column that has any."""
        numbers: dict[str, None] = {}
        samples = rows.samples()
        for row in samples:
            for name, cell in row.items():
                if not isinstance(cell, str):
                    numbers[name] = None
                elif cell != UNREADABLE:
                    self.texts[name][cell] = None
        self._rows, self._steps = rows, steps
        self.is_long = _VALUE in numbers and bool(self.texts)
        self.metric_columns = numbers.keys() - {*others, *split_by}
        if self.is_long:
            self.metric_columns -= self.texts.keys() - {_VALUE}
        words = [name for name in self.texts if name not in {*self.metric_columns, *others}]
        labels = {name for name in words if self._is_a_label(name)}
        labels |= {name for name in split_by if name in numbers or name in self.texts}
        longest: Record = max(samples, key=len) if samples else {}
        order = list(dict.fromkeys([*longest, *self.texts, *numbers]))
        if self.is_long:
            numbered = self.metric_columns.intersection(_NUMBERING)
            labels |= {name for name in numbered if self._has_a_row_for_each_cell(name)}
            self.metric_columns -= labels
        self.labels = [name for name in order if name in labels]
        self.unused_texts = [name for name in words if name not in labels and not _is_a_clock(name)]

    def metrics(self, row: Record) -> dict[str, float | None]:
        """Return a row's metrics. Text that is no blank takes the metric's earlier value back."""
        label = self._label_of(row) if self.labels else ""
        found: dict[str, float | None] = {}
        for column, cell in row.items():
            if column not in self.metric_columns:
                continue
            name = column
            if label:
                name = label if column == _VALUE else f"{label}/{column}"
            if not isinstance(cell, str):
                found[name] = cell
            elif cell.lower() not in _BLANKS:
                found[name] = None
        return found

    def _label_of(self, row: Record) -> str:
        parts = []
        for name in self.labels:
            cell = row.get(name)
            if isinstance(cell, str):
                parts.append(cell)
            elif cell is not None:
                parts.append(f"{name}_{cell:g}")
        return "/".join(filter(None, parts))

    def _is_a_label(self, column: str) -> bool:
        if self.is_long and column in _NAMING:
            return True
        if _is_a_clock(column):
            return False
        has_steps = any(step is not None for step in self._steps)
        if column == "split" or (column in _SPLITS and not has_steps):
            return max(map(len, self._cells_by_group(column, by_step=False)), default=0) > 1
        return has_steps and self._has_a_row_for_each_cell(column)

    def _has_a_row_for_each_cell(self, column: str) -> bool:
        """Return whether some step gives one metric once for each of the column's several cells."""
        groups = self._cells_by_group(column, by_step=True)
        shared = [cells for cells in groups if len(cells) > 1]
        return bool(shared) and max(map(len, shared)) == len(set[object]().union(*shared))

    def _cells_by_group(self, column: str, *, by_step: bool) -> list[set[object]]:
        """Return the column's cells for each metric, or for each metric at each step."""
        groups = defaultdict[tuple[float | None, str], set[object]](set)
        for row, step in zip(self._rows, self._steps, strict=True):
            if by_step and step is None:
                continue
            for name in row.keys() & self.metric_columns - {column}:
                groups[step if by_step else None, name].add(row.get(column))
        return list(groups.values())


def _is_a_clock(column: str) -> bool:
    return bool(_CLOCK.search(column))
