"""Metrics that a script prints as JSON objects or Python dicts."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, cast

from gensweep.data.errors import brief
from gensweep.trainables.metrics.literals import literal_at_start, record_of, unreadable_record
from gensweep.trainables.metrics.packed import PackedRows
from gensweep.trainables.metrics.reader import Log, MetricReader, Record

_START = re.compile(r"""\{\s*+(?:"[^"]*+"\s*+:|'[^']*+'\s*+:|$)""")
_CONFIG_WORD = re.compile(
    r"(config\w*|cfg|\bargs|arguments|params|parameters|settings|\boptions|\bopts?)\W*$", re.I
)
RESULT_NAME = re.compile(r"(acc|accuracy|loss|score|f1|error|reward|ppl|perplexity)$", re.I)
_MOST_LINES = 500  # of one mapping


class PrintedMappings(MetricReader):
    """Reads a mapping that stands anywhere in a line, or that is indented over several.

    JSON on one line is the script's deliberate report. Anything else is often a logger's rounded
    echo, so it is a source of its own, which counts last.
    """

    def __init__(self, params: Mapping[str, Any], required: Collection[str]) -> None:
        self._params, self._required = record_of(params).keys(), required
        self.json, self.others = (
            Log("printed JSON", [PackedRows()]),
            Log("printed dicts", [PackedRows()]),
        )
        self._open: list[str] = []
        self._prefix = ""

    def begin_attempt(self) -> None:
        self._open = []
        for log in (self.json, self.others):
            log.attempts = [*log.attempts, PackedRows()]

    def see(self, line: str) -> None:
        if self._open and line[0] in " \t}]" and len(self._open) < _MOST_LINES:
            self._open.append(line)
            if line.rstrip().endswith("}") and self._take("\n".join(self._open), self.others):
                self._open = []
            return
        if self._open:
            self._give_up()
        if start := _START.search(line):
            self._prefix, text = line[: start.start()], line[start.start() :]
            if not self._take(text, self.json if '"' in start[0] else self.others):
                self._open = [text]

    def logs(self, *, has_ended: bool) -> Iterator[Log]:
        if has_ended:
            self._give_up()
        for log in (self.json, self.others):
            attempts = [self._without_config(records) for records in log.attempts]
            yield Log(log.source, attempts, log.remarks)

    def _take(self, text: str, log: Any) -> bool:
        """Return whether the text starts with a whole mapping."""
        if not isinstance(found := literal_at_start(text), dict):
            return False
        record = record_of(found)
        is_a_config = self._prefix and _CONFIG_WORD.search(self._prefix)
        if not is_a_config or self._has_results(record):
            log.attempts[-1].append(record)
        return True

    def _give_up(self) -> None:
        text, self._open = " ".join(self._open), []
        if re.search(r"""["']\s*:\s*-?\d""", text):
            log = self.json if re.match(r'\{\s*"', text) else self.others
            log.attempts[-1].append(unreadable_record(text))  # type: ignore[attr-defined]
            self.json.remarks[:] = [f"A printed line cannot be read: {brief(text)}"]

    def _has_results(self, record: Record) -> bool:
        numbers = (name for name, value in record.items() if isinstance(value, float))
        return any(name in self._required or RESULT_NAME.search(name) for name in numbers)

    def _without_config(self, records: Any) -> Sequence[Record]:
        """Leave out the first mappings, if they only name the parameters that the script got."""
        for place, record in enumerate(records):
            step = record.get("step")
            is_config = record.keys() & self._params or (isinstance(step, float) and step % 1)
            has_more = self._required or place + 1 < len(records)
            is_repeated = place + 1 < len(records) and records[place + 1].keys() == record.keys()
            if not (is_config and has_more) or is_repeated or self._has_results(record):
                return PackedRows(records.since(place)) if place else cast(PackedRows, records)
        return []
