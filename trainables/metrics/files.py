"""Metrics in the files that a script writes."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gensweep.data.errors import InputError
from gensweep.trainables.entry.command_task import ReportRules
from gensweep.trainables.metrics.curve import OTHER_STEP_NAMES
from gensweep.trainables.metrics.reader import ANY_METRIC, Log, MetricReader, Record
from gensweep.trainables.metrics.rivals import renames_for, without_earlier_copies
from gensweep.trainables.metrics.series import Series

_STEP_NAMES = ("step", "epoch", *OTHER_STEP_NAMES)


@dataclass(frozen=True)
class MadeFile:
    """A file that the run has written."""

    name: str
    """Its path from `{dir}`, or from the script's folder."""
    path: Path
    attempt: int
    """The number of the attempt that began it."""
    earlier_lengths: tuple[int, ...] = ()
    """How many records it had when each later attempt began."""


@dataclass
class _Chain:
    """The sources in which one attempt after another went on with one curve."""

    source: str
    """The latest of them."""
    attempts: list[list[Record]]


class FileReader(MetricReader):
    """Reads files whole, since loggers rewrite them, and keeps apart those that share a metric."""

    def __init__(
        self, files: Callable[[], Sequence[MadeFile]], rules: ReportRules, title: str
    ) -> None:
        """`title` is what the user is told that these files are."""
        self._files, self._rules, self._title = files, rules, title
        self._known: dict[Path, tuple[object, list[Record], list[str]]] = {}

    @abstractmethod
    def source_of(self, file: MadeFile) -> str | None:
        """Return the name of the source that a file belongs to, or None if it is not to be read."""

    @abstractmethod
    def read(self, file: MadeFile, remarks: list[str], *, has_ended: bool) -> list[Record]:
        """Return a file's records. Raises InputError if they cannot be trusted."""

    @abstractmethod
    def kind_of(self, source: str) -> str:
        """Return what a later attempt's source must share with this one to go on from it."""

    @abstractmethod
    def parts_of(self, source: str) -> Sequence[str]:
        """Return the parts of a source's path, from which its metrics may take their names."""

    def logs(self, *, has_ended: bool) -> Iterator[Log]:
        attempts = defaultdict[int, dict[str, list[Record]]](lambda: defaultdict(list))
        troubles = Log(self._title, [])
        sources = {
            file: source for file in self._files() if (source := self.source_of(file)) is not None
        }
        current = set(without_earlier_copies(sources.values()))
        for file, source in sources.items():
            records = self._records(file, troubles, has_ended) if source in current else []
            for later, own in enumerate(_by_attempt(records, file.earlier_lengths)):
                attempts[file.attempt + later][source] += own
        yield troubles
        chains = self._chains([attempts[number] for number in sorted(attempts)])
        logs = [Log(self._title, chain.attempts) for chain in chains]
        if len(logs) < 2:
            yield from logs
            return
        names = [Series(log, self._rules).names for log in logs]
        all_renames = renames_for([self.parts_of(chain.source) for chain in chains], names)
        for log, renames in zip(logs, all_renames, strict=True):
            yield replace(log, renames=renames)

    def lengths(self) -> dict[str, int]:
        """Return how many records each file had when it was last read."""
        known = (file for file in self._files() if file.path in self._known)
        return {file.name: len(self._known[file.path][1]) for file in known}

    def _chains(self, attempts: Sequence[dict[str, list[Record]]]) -> list[_Chain]:
        chains: list[_Chain] = []
        for sources in attempts:
            ended = [chain for chain in chains if chain.source not in sources]
            for source, records in sources.items():
                same = [chain for chain in chains if chain.source == source]
                alike = [c for c in ended if self.kind_of(c.source) == self.kind_of(source)]
                if not (same or alike):
                    chains.append(_Chain(source, [records]))
                    continue
                chain = (same or alike)[0]
                ended = [other for other in ended if other is not chain]
                chain.source = source
                chain.attempts.append(records)
        return chains

    def _records(self, file: MadeFile, troubles: Log, has_ended: bool) -> list[Record]:
        state, records, remarks = self._known.get(file.path, (None, [], []))
        try:
            found = file.path.stat()
            now = (found.st_size, found.st_mtime_ns, has_ended)
            if now != state:
                remarks = []
                fresh = self.read(file, remarks, has_ended=has_ended)
                if fresh or has_ended:  # or else it may be in the middle of being rewritten
                    records = fresh
                self._known[file.path] = now, records, remarks
        except (OSError, InputError) as error:
            if has_ended:
                cause = str(error).replace(str(file.path), file.name)
                troubles.doubts[ANY_METRIC] = f"{file.name} cannot be read: {cause}"
                return []
        troubles.remarks += remarks
        return records


def _by_attempt(records: list[Record], earlier_lengths: Sequence[int]) -> Iterator[list[Record]]:
    """Cut a file that attempts have appended to, where one of them went back to an earlier step."""
    start = 0
    for length in earlier_lengths:
        if start < length < len(records):
            place = _place_of(records[length])
            if place and place in map(_place_of, records[start:length]):
                yield records[start:length]
                start = length
    if records:
        yield records[start:]


def _place_of(record: Record) -> dict[str, object]:
    """Return a record's step and split, or nothing if it has no step."""
    steps: dict[str, object] = {name: record[name] for name in _STEP_NAMES if name in record}
    return steps and steps | {"split": record.get("split"), "names": record.keys()}
