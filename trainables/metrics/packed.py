"""Long lists of records and points, kept in arrays. A million take 40 MB, where dicts take 300."""

from array import array
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Generic, NamedTuple, Self, TypeVar, overload

Item = TypeVar("Item")
Row = dict[str, Any]
_ONLY_FLOATS = frozenset([float])
_HIDDEN = "\0"  # in place of the name of a cell that is left out


class _Shape(NamedTuple):
    """What the rows share that differ only in their numbers."""

    numbers: tuple[str, ...]
    """The names of the cells that hold floats."""
    others: Row | None
    """All cells in their order, with None for each float; or None if there are only floats."""


class _Packed(Sequence[Item], Generic[Item]):
    """Its items are made anew each time that they are read."""

    def _between(self, start: int, stop: int) -> Iterator[Item]:
        raise NotImplementedError

    def __iter__(self) -> Iterator[Item]:
        return self._between(0, len(self))

    @overload
    def __getitem__(self, place: int) -> Item: ...

    @overload
    def __getitem__(self, place: slice) -> list[Item]: ...

    def __getitem__(self, place: int | slice) -> Item | list[Item]:
        if isinstance(place, slice):
            start, stop, step = place.indices(len(self))
            return list(self._between(start, stop)) if step == 1 else list(self)[place]
        at = range(len(self))[place]
        return next(self._between(at, at + 1))

    def since(self, start: int) -> Iterator[Item]:
        return self._between(start, len(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))


class PackedRows(_Packed[Row]):
    """Mappings from names to floats, texts or None."""

    def __init__(self, rows: Iterable[Mapping[str, Any]] = ()) -> None:
        self._shapes: list[_Shape] = []
        self._known: dict[object, int] = {}
        self._firsts: list[int] = []  # the place of each shape's first row
        self._kinds, self._ends, self._cells = array("I"), array("Q", [0]), array("d")
        self.extend(rows)

    @classmethod
    def joined(cls, parts: Sequence[Sequence[Mapping[str, Any]]]) -> "PackedRows":
        filled = [part for part in parts if part]
        if len(filled) == 1 and isinstance(filled[0], PackedRows):
            return filled[0]
        return cls(row for part in filled for row in part)

    def __len__(self) -> int:
        return len(self._kinds)

    def append(self, row: Mapping[str, Any]) -> None:
        numbers = [*row.values()]
        key: object = tuple(row)
        if not _ONLY_FLOATS.issuperset(map(type, numbers)):
            numbers = [cell for cell in numbers if type(cell) is float]
            key = tuple((name, ... if type(cell) is float else cell) for name, cell in row.items())
        kind = self._known.get(key)
        if kind is None:
            kind = self._known[key] = len(self._shapes)
            names = tuple(name for name, cell in row.items() if type(cell) is float)
            others = {**row, **dict.fromkeys(names)} if len(names) < len(row) else None
            self._shapes.append(_Shape(names, others))
            self._firsts.append(len(self._kinds))
        self._kinds.append(kind)
        self._cells.fromlist(numbers)
        self._ends.append(len(self._cells))

    def extend(self, rows: Iterable[Mapping[str, Any]]) -> None:
        for row in rows:
            self.append(row)

    def keep(self, count: int) -> None:
        """Forget all but the first rows."""
        if count < len(self):
            del self._cells[self._ends[count] :], self._ends[count + 1 :], self._kinds[count:]
            while self._firsts and self._firsts[-1] >= count:
                del self._firsts[-1], self._shapes[-1]
                self._known.popitem()

    def samples(self) -> list[Row]:
        """Return the first of each set of rows that differ only in their numbers."""
        return [self[place] for place in self._firsts]

    def last_places(self) -> list[int]:
        """Return the place of the last of each such set, in rising order."""
        backwards, last = self._kinds[::-1], len(self) - 1
        if len(self._shapes) > 100:
            return sorted({kind: place for place, kind in enumerate(self._kinds)}.values())
        return sorted(last - backwards.index(kind) for kind in range(len(self._shapes)))

    def column(self, name: str) -> "array[float] | None":
        """Return a cell of each row, or None unless it is a number in every row."""
        if not all(name in shape.numbers for shape in self._shapes):
            return None
        offsets, cells = [shape.numbers.index(name) for shape in self._shapes], self._cells
        places = zip(self._ends, self._kinds, strict=False)
        return array("d", (cells[start + offsets[kind]] for start, kind in places))

    def only(self, names: Container[str]) -> "PackedRows":
        """Return the rows with just these numbers. The result shares arrays: do not change it."""
        some = PackedRows()
        some._kinds, some._ends, some._cells = self._kinds[:], self._ends, self._cells
        some._firsts = self._firsts[:]
        for shape in self._shapes:
            kept = tuple(name if name in names else _HIDDEN for name in shape.numbers)
            some._shapes.append(_Shape(kept, None))
        return some

    def starts_with(self, other: Self) -> bool:
        count, end = len(other), other._ends[len(other)]
        if (
            self._shapes[: len(other._shapes)] != other._shapes
            or self._kinds[:count] != other._kinds
        ):
            return False
        # As bytes, so that NaN equals NaN.
        return (
            self._cells is other._cells
            or self._cells[:end].tobytes() == other._cells[:end].tobytes()
        )

    def _between(self, start: int, stop: int) -> Iterator[Row]:
        shapes, cells, ends = self._shapes, self._cells, self._ends
        for place in range(start, stop):
            names, others = shapes[self._kinds[place]]
            numbers = dict(zip(names, cells[ends[place] : ends[place + 1]], strict=False))
            numbers.pop(_HIDDEN, None)
            yield numbers if others is None else others | numbers


class PackedSteps(_Packed[Item]):
    """Points that each have a step and some values."""

    def __init__(self) -> None:
        self.steps, self.values = array("q"), PackedRows()

    def __len__(self) -> int:
        return len(self.steps)

    def keep(self, count: int) -> None:
        """Forget all but the first points."""
        del self.steps[count:]
        self.values.keep(count)

    def count_before(self, step: float) -> int:
        """Return how many points come before the first that is at this step or later."""
        return next((place for place, own in enumerate(self.steps) if own >= step), len(self))

    @property
    def is_rising(self) -> bool:
        """Whether each step is above the one before."""
        return all(map(int.__lt__, self.steps, islice(self.steps, 1, None)))

    def shared_start(self, other: "PackedSteps[Any]") -> int:
        """Return how many of its first points are those of another."""
        if self.steps[: len(other)] == other.steps and self.values.starts_with(other.values):
            return len(other)
        ours, theirs = (zip(own.steps, own.values, strict=True) for own in (self, other))
        pairs = enumerate(zip(ours, theirs, strict=False))
        changed = (place for place, (new, old) in pairs if new != old and repr(new) != repr(old))
        return next(changed, min(len(self), len(other)))
