"""Finding the step of each record."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from gensweep.trainables.metrics.curve import MAX_STEP, OTHER_STEP_NAMES
from gensweep.trainables.metrics.packed import PackedRows
from gensweep.trainables.metrics.reader import OWN_STEP, SUMMARY, Record

_NUMBERS = (float, int)


class Steps:
    """The step of each record of one source, over all its attempts."""

    def __init__(
        self, attempts: Sequence[Sequence[Record]], rows: PackedRows, column: str | None
    ) -> None:
        """`rows` are all those records. `column` is what the sweep names as the step, if any."""
        self._column = column or "step"
        names = set[str]().union(*rows.samples())
        self._other_names = [] if column else [n for n in OTHER_STEP_NAMES if n in names]
        self._attempts = attempts
        self.uses_epochs = "epoch" in names and self._epochs_can_serve()
        """Whether `epoch` stands in for a missing step, and is then no metric."""
        offsets = self._offsets_of_epochs() if "epoch" in names else {}
        named = None if offsets else rows.column(self._column)
        self.values: Sequence[float | None] = named or [self._of(row, offsets) for row in rows]
        self.are_whole = all(step is None or _is_whole(step) for step in self.values)
        if not self.are_whole:
            self.values = [None] * len(self.values)

    def _named(self, record: Record) -> float | None:
        step = record.get(self._column if self._column in record else "step")
        if isinstance(step, _NUMBERS):
            return step
        for name in self._other_names:
            step = record.get(name)
            if isinstance(step, _NUMBERS) and _is_whole(step) and SUMMARY not in record:
                return step
        return None

    def _of(self, record: Record, offsets: dict[object, float]) -> float | None:
        step = self._named(record)
        if step is not None:
            return step + offsets.get(record.get("epoch"), 0) if offsets else step
        for name in ("epoch", OWN_STEP) if self.uses_epochs else (OWN_STEP,):
            other = record.get(name)
            if isinstance(other, float | int):
                return other
        return None

    def _epochs_can_serve(self) -> bool:
        has_epochs = False
        for records in self._attempts:
            stepless = [r for r in records if self._named(r) is None and SUMMARY not in r]
            epochs = [record.get("epoch") for record in stepless]
            if any(isinstance(epoch, float) and epoch % 1 != 0 for epoch in epochs):
                return False
            if stepless and OWN_STEP in stepless[0]:  # the logger's own count may be the finer one
                kinds = {(epoch, *r) for epoch, r in zip(epochs, stepless, strict=True)}
                if None in epochs or len(kinds) < len(stepless):
                    return False
            has_epochs |= any(epoch is not None for epoch in epochs)
        return has_epochs

    def _offsets_of_epochs(self) -> dict[object, float]:
        """Return what to add to each epoch's steps, if those start again in every epoch."""
        lengths = defaultdict[float, float](float)
        rises, falls = 0, 0
        for records in self._attempts:
            places = []
            for record in records:
                epoch = record.get("epoch")
                step = self._named(record) if isinstance(epoch, float) else None
                if step is not None and isinstance(epoch, float):
                    places.append((epoch, step))
                    lengths[epoch] = max(lengths[epoch], step)
            for (epoch, step), (next_epoch, next_step) in pairwise(places):
                if next_epoch > epoch:
                    falls += next_step < step
                    rises += next_step > step
        offsets: dict[object, float] = {}
        total = 0.0
        for epoch in sorted(lengths) if falls > rises else ():
            offsets[epoch] = total
            total += lengths[epoch]
        return offsets


def _is_whole(step: float) -> bool:
    return abs(step) <= MAX_STEP and step % 1 == 0
