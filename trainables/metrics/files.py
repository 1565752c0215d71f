"""Metrics in the files that a script writes."""

import csv
import io
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path, PurePosixPath
from typing import Any

from gensweep.data.errors import InputError, brief, first_few
from gensweep.data.files import read_text
from gensweep.trainables.metrics.literals import literal_at_start, number_in, record_of
from gensweep.trainables.metrics.merging import points_of
from gensweep.trainables.metrics.reader import SUMMARY, Log, MetricReader, Record


@dataclass(frozen=True)
class MadeFile:
    """A file that the run has written."""

    name: str
    """Its path from `{dir}`, or from the script's folder."""
    path: Path
    attempt: int
    """The number of the attempt that began it."""


class FileReader(MetricReader):
    """Reads files whole, since loggers rewrite them, and keeps apart those that share a metric."""

    def __init__(self, files: Callable[[], Sequence[MadeFile]]) -> None:
        self._files = files
        self._known: dict[Path, tuple[object, list[Record], list[str]]] = {}

    @abstractmethod
    def source_of(self, file: MadeFile) -> str | None:
        """Return the name of the source that a file belongs to, or None if it is not to be read."""

    @abstractmethod
    def read(self, file: MadeFile, remarks: list[str], *, has_ended: bool) -> list[Record]:
        """Return a file's records. Raises InputError if it cannot be read at all."""

    @abstractmethod
    def describe(self, sources: Sequence[str]) -> str:
        """Return what the user is told that these sources are."""

    def logs(self, *, has_ended: bool) -> Iterator[Log]:
        attempts = defaultdict[int, dict[str, list[Record]]](lambda: defaultdict(list))
        remarks: list[str] = []
        for file in self._files():
            if (source := self.source_of(file)) is not None:
                records, said = self._current(file, has_ended)
                attempts[file.attempt][source] += records
                remarks += said
        joined = [_side_by_side(attempts[number], remarks) for number in sorted(attempts)]
        sources = list(dict.fromkeys(source for own in attempts.values() for source in own))
        for place in range(max(map(len, joined), default=bool(remarks))):
            own = [parts[place] for parts in joined if place < len(parts)]
            yield Log(self.describe(sources), own, remarks)

    def _current(self, file: MadeFile, has_ended: bool) -> tuple[list[Record], list[str]]:
        state, records, remarks = self._known.get(file.path, (None, [], []))
        try:
            found = file.path.stat()
            if (now := (found.st_size, found.st_mtime_ns, has_ended)) != state:
                records = self.read(file, remarks := [], has_ended=has_ended) or (
                    [] if has_ended else records  # it may be in the middle of being rewritten
                )
                self._known[file.path] = now, records, remarks
        except (OSError, InputError) as error:
            if has_ended:
                return [], [
                    f"{file.name} cannot be read: {str(error).replace(str(file.path), 'it')}"
                ]
        return records, remarks


def _side_by_side(sources: Mapping[str, list[Record]], remarks: list[str]) -> list[list[Record]]:
    """Return each source's records. A metric that several give is named after each of them."""
    if len(sources) == 1:
        return list(sources.values())
    points = {source: points_of([records], []) for source, records in sources.items()}
    texts = {source: repr(own)[:-1] for source, own in points.items()}  # in which NaN equals NaN
    for source in sorted(points, key=lambda source: len(texts[source])):
        start = repr(points[source][:-1] or points[source])[:-1]  # its last may hold final values
        if any(other != source and texts[other].startswith(start) for other in points) and (
            len(points[source]) < max(map(len, points.values()))
            or [*texts.values()].count(texts[source]) > 1
        ):
            del points[source], texts[source]  # it is an earlier copy, as in a checkpoint
    curves = defaultdict[str, dict[str, list[object]]](lambda: defaultdict(list))
    for source, own in points.items():
        for name, value in (pair for point in own for pair in point.values.items()):
            curves[name][source].append(value)
    shared = sorted(n for n, own in curves.items() if len({*map(repr, own.values())}) > 1)
    parts = {source: PurePosixPath(source).with_suffix("").parts for source in points if source}
    common = set.intersection(*map(set, parts.values())) if len(parts) == len(points) else set()
    prefixes = {s: "".join(f"{p}/" for p in parts.get(s, ()) if p not in common) for s in points}
    if shared:
        examples = [prefixes[source] + shared[0] for source in curves[shared[0]]]
        remarks.append(
            f"several files give {first_few(shared)}, so each is named after its file, as in "
            f"{first_few(examples)}."
        )

    def named(source: str, values: Mapping[str, Any]) -> dict[str, Any]:
        return {prefixes[source] + n if n in shared else n: value for n, value in values.items()}

    return [
        [{**named(source, values), "step": step} for step, values in own]
        for source, own in points.items()
    ]


_KEY_COLUMNS = ("step", "epoch", "split", "metric", "value")  # known in any case of letters


class MetricsFiles(FileReader):
    """The sweep's `metrics_file`: tables, JSON lines, or JSON with a list of records."""

    def __init__(self, files: Callable[[], Sequence[MadeFile]], pattern: str) -> None:
        super().__init__(files)
        self._pattern = pattern

    def source_of(self, file: MadeFile) -> str | None:
        return None if "tfevents" in file.path.name else file.name

    def describe(self, sources: Sequence[str]) -> str:
        return self._pattern

    def read(self, file: MadeFile, remarks: list[str], *, has_ended: bool) -> list[Record]:
        text = read_text(file.path).lstrip()
        lines = [line for line in text.split("\n")[: None if has_ended else -1] if line.strip()]
        first = next((line.strip() for line in lines if not line.startswith("#")), text)
        if not (first.startswith("[") or any(line.lstrip().startswith("{") for line in lines[:9])):
            return _table(lines, file.name, remarks)
        if first.startswith("[") or not isinstance(literal_at_start(first), dict) or len(lines) < 2:
            if (whole := literal_at_start(text)) is not None:
                return _document(whole)
            if has_ended and not any(line.startswith("{") for line in lines[1:]):
                raise InputError("it is no whole JSON value.")
        records = []
        for line in lines:
            if isinstance(found := literal_at_start(line.strip()), dict):
                records.append(record_of(found))
            elif not (remarks or line.startswith("#")):
                remarks.append(
                    f"a line of {file.name} cannot be read, and is left out: {brief(line)}"
                )
        return records


def _document(found: Any) -> list[Record]:
    """Return the records of a list of them, or of an object that holds lists and final values."""
    if not isinstance(found, dict):
        return [record_of(item) for item in found if isinstance(item, dict)]
    lists = {name: value for name, value in found.items() if isinstance(value, list) and value}
    tables = {name: _document(v) for name, v in lists.items() if isinstance(v[0], dict)}
    columns = {name: v for name, v in lists.items() if isinstance(v[0], int | float)}
    records: list[Record] = [
        {**record, **({"part": name} if len(tables) > 1 else {})}
        for name, table in tables.items()
        for record in table
    ]
    records = records or [
        record_of({name: v for name, v in zip(columns, row, strict=True) if v is not None})
        for row in zip_longest(*columns.values())
    ]
    known = {name for record in records for name in record} | lists.keys()
    rest = record_of({n: v for n, v in found.items() if n not in known and v is not None})
    return [*records, {**rest, SUMMARY: 1}] if records else [record_of(found)]


def _table(lines: list[str], name: str, remarks: list[str]) -> list[Record]:
    separator = max(";\t,", key=lambda mark: sum(mark in line for line in lines[:1000]))
    if lines and not any(separator in line for line in lines[:1000]):
        lines, separator = ["\t".join(line.lstrip("# ").split()) for line in lines], "\t"
    try:
        text = io.StringIO("\n".join(lines))
        rows = list(csv.reader(text, delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"{error}.") from None

    def cell(text: str) -> float | str:
        number = number_in(text.replace(",", ".") if separator == ";" else text)
        return text.strip() if number is None else number

    # The header is the fullest line above the first numbers. A title or units may stand there too.
    with_numbers = (at for at, row in enumerate(rows) if at and float in map(type, map(cell, row)))
    first = next(with_numbers, len(rows))
    above = [row for row in rows[: first - 1] if not row[0].startswith("#")] + rows[
        first - 1 : first
    ]
    width = len(rows[first]) if first < len(rows) else 0
    titles = max(above, key=lambda row: (len(row) == width, len({*row} - {"", "-"})), default=[])
    header = [title.lstrip("# ").strip() for title in titles]
    header = [title.lower() if title.lower() in _KEY_COLUMNS else title for title in header]
    records: list[Record] = []
    for row in rows[first:]:
        if any(map(str.strip, row[len(header) :])) and not remarks:
            remarks.append(f"a row of {name} has more cells than its header: {brief(row)}")
        if row != titles and not row[0].startswith("#"):  # a resumed script repeats it
            cells = zip(header, row, strict=False)
            records.append({title: cell(text) for title, text in cells if title and text.strip()})
    return records
