"""What a script passes to wandb and to MLflow, as the start-up hook notes it."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gensweep.trainables.metrics.literals import record_of
from gensweep.trainables.metrics.reader import Log, MetricReader, Record

LOGGED_FILE = "logged.jsonl"
_ATTEMPT = "attempt"  # in place of a source; its values are the files that the run had by then


class Loggers(MetricReader):
    """Each line of its file is a source, a process's rank, and the values of one call."""

    def __init__(self, folder: Path) -> None:
        self.path, self._offset = folder / LOGGED_FILE, 0
        self._records = defaultdict[tuple[int, str], dict[int, list[Record]]](dict)
        self.earlier_files: list[list[str]] = []
        """For each attempt, the files that were there when it began."""

    def note_attempt(self, files: list[str]) -> None:
        with self.path.open("a") as file:
            file.write(f"\n{json.dumps([_ATTEMPT, 0, files])}\n")
        self.catch_up()

    def catch_up(self) -> None:
        with self.path.open("a+b") as file:
            file.seek(self._offset)
            text = b"".join(file.read().rpartition(b"\n")[:2])
        self._offset += len(text)
        for line in text.splitlines():
            with suppress(ValueError):  # it is empty, or a kill has cut it short
                source, rank, values = json.loads(line)
                if source == _ATTEMPT:
                    self.earlier_files.append(values)
                else:
                    attempts = self._records[rank, source]
                    attempts.setdefault(len(self.earlier_files), []).append(record_of(values))

    def logs(self, *, has_ended: bool) -> Iterator[Log]:
        self.catch_up()
        for rank, source in sorted(self._records, key=lambda key: (key[0], key[1] != "wandb")):
            attempts = list(self._records[rank, source].values())
            yield Log(source + (f" in rank {rank}" if rank else ""), attempts)
