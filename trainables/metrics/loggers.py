"""What a script passes to wandb and to MLflow, with the meaning that those libraries give it."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from gensweep.trainables.metrics.literals import record_of
from gensweep.trainables.metrics.packed import PackedRows
from gensweep.trainables.metrics.reader import OWN_STEP, SUMMARY, Log, MetricReader, Record
from gensweep.trainables.startup.loggers import ASKED_STEP, COMMITS, DEFINES, RUN, WANDB

LOGGED_FILE = "logged.jsonl"
_ATTEMPT = "attempt"  # in place of a source; its values are the files that the run had by then
_LENGTHS = "lengths"  # likewise; its values are the numbers of records in the files of metrics
_WANDB_STEPS = ("step", "global_step", "trainer/global_step", "train/global_step")
_STATISTICS = ("min", "max", "mean", "first", "last")
_NO_METRICS = {"step", "epoch", OWN_STEP, SUMMARY}


class _LoggedRun:
    """What one attempt has passed to one of a library's runs."""

    def __init__(self) -> None:
        self.records = PackedRows()
        self.names: dict[str, None] = {}
        self.defined: dict[str, list[str]] = {}
        """The statistics that `define_metric` asked for, by a name or a pattern."""
        self.set_by_hand: set[str] = set()
        self._step = 0
        self._counts = Counter[str]()

    def add_from_wandb(self, values: dict[str, Any], wanted: Collection[str]) -> None:
        if DEFINES in values:
            name, statistics = values[DEFINES]
            self.defined[name] = [kind for kind in statistics if kind in _STATISTICS]
            return
        asked, commits = values.pop(ASKED_STEP, None), values.pop(COMMITS, True)
        record = dict(record_of(values))
        for name in wanted:  # W&B calls a nested metric `val.loss`
            if name not in record and name.replace(".", "/") in record:
                record[name] = record[name.replace(".", "/")]
        if SUMMARY in record:
            self.set_by_hand.update(record)
            self._add(record)
            return
        if asked is not None and asked < self._step:  # wandb drops it
            return
        self._step = self._step if asked is None else asked
        named = next((name for name in _WANDB_STEPS if name in record), None)
        step = record.pop(named) if named else None
        if asked is not None or named:
            record["step"] = step if asked is None else float(asked)
        self._add({**record, OWN_STEP: float(self._step)})
        self._step += commits

    def add_from_mlflow(self, values: dict[str, Any]) -> None:
        step = values.pop(ASKED_STEP, None) or values.pop("step", 0)
        for name, value in record_of(values).items():
            if step:
                self._add({name: value, "step": float(step)})
            else:  # MLflow puts every value that names no step at step 0
                self._add({name: value, OWN_STEP: float(self._counts[name])})
                self._counts[name] += 1

    def _add(self, record: Record) -> None:
        self.records.append(record)
        self.names.update(dict.fromkeys(name for name in record if name not in _NO_METRICS))


class Loggers(MetricReader):
    """Each line of its file is a library, a process's rank, and the values of one call."""

    def __init__(self, folder: Path, wanted: Collection[str]) -> None:
        """`wanted` are the metrics that the sweep names."""
        self.path, self._offset = folder / LOGGED_FILE, 0
        self._wanted = [name for name in wanted if "." in name]
        # By rank and library, then by attempt, then by the library's id.
        self._runs = defaultdict[tuple[int, str], dict[int, dict[str, _LoggedRun]]](dict)
        self.earlier_files: list[list[str]] = []
        """For each attempt, the files that were there when it began."""
        self.earlier_lengths: list[dict[str, int]] = []

    @property
    def has_rival_runs(self) -> bool:
        """Whether an attempt gave one metric to several runs, as a loop over folds does."""
        attempts = (runs for by_attempt in self._runs.values() for runs in by_attempt.values())
        return any(_shared_names(list(runs.values())) for runs in attempts)

    @property
    def has_several_steps(self) -> bool:
        """Whether the latest attempt has logged at more than one step."""
        latest = (by_attempt.get(len(self.earlier_files), {}) for by_attempt in self._runs.values())
        records = (record for runs in latest for run in runs.values() for record in run.records)
        return len({record.get("step", record.get(OWN_STEP)) for record in records} - {None}) > 1

    def note_attempt(self, files: list[str], lengths: dict[str, int]) -> None:
        with self.path.open("a") as file:
            file.write(f"\n{json.dumps([_ATTEMPT, 0, files])}\n")
            file.write(f"{json.dumps([_LENGTHS, 0, lengths])}\n")
        self.catch_up()

    def catch_up(self) -> None:
        with self.path.open("a+b") as file:
            file.seek(self._offset)
            text = b"".join(file.read().rpartition(b"\n")[:2])
        self._offset += len(text)
        for line in text.splitlines():
            with suppress(ValueError):  # it is empty, or a kill has cut it short
                self._take(*json.loads(line))

    def _take(self, library: str, rank: int, values: Any) -> None:
        if library == _ATTEMPT:
            self.earlier_files.append(values)
            return
        if library == _LENGTHS:
            self.earlier_lengths.append(values)
            return
        runs = self._runs[rank, library].setdefault(len(self.earlier_files), {})
        run_id = values.pop(RUN, "")
        if run_id not in runs:
            runs[run_id] = _LoggedRun()
        if library == WANDB:
            runs[run_id].add_from_wandb(values, self._wanted)
        else:
            runs[run_id].add_from_mlflow(values)

    def logs(self, *, has_ended: bool) -> Iterator[Log]:
        self.catch_up()
        for rank, library in sorted(self._runs, key=lambda key: (key[0], key[1] != WANDB)):
            attempts = [list(runs.values()) for runs in self._runs[rank, library].values()]
            shared = _shared_names(attempts[-1])
            for number, chain in enumerate(_chains(attempts), 1):
                renames = {name: f"run{number}/{name}" for name in shared}
                for records in _curves(library, chain):
                    yield Log(
                        f"{library} in rank {rank}" if rank else library,
                        records,
                        renames=renames,
                        is_a_logger=True,
                        rank=rank,
                        is_one_of_several_runs=True,
                        summaries=_summaries(chain, renames),
                    )


def _shared_names(runs: Sequence[_LoggedRun]) -> list[str]:
    counts = Counter(name for run in runs for name in run.names)
    return [name for name, count in counts.items() if count > 1]


def _chains(attempts: Sequence[Sequence[_LoggedRun]]) -> list[list[_LoggedRun]]:
    """Return the runs that go on from one another: a later attempt's with the same metrics."""
    chains: list[list[_LoggedRun]] = []
    for runs in attempts:
        open_chains = list(chains)
        for run in runs:
            alike = (c for c in open_chains if any(run.names.keys() & r.names.keys() for r in c))
            chain = next(alike, None)
            if chain is None:
                chains.append([run])
            else:
                chain.append(run)
                open_chains.remove(chain)
    return chains


def _curves(library: str, chain: Sequence[_LoggedRun]) -> Iterator[Sequence[Sequence[Record]]]:
    """Yield the records by attempt. In MLflow each metric is a curve, which its steps order."""
    if library == WANDB:
        yield [run.records for run in chain]
        return
    by_name = defaultdict[str, list[list[Record]]](lambda: [[] for _ in chain])
    for attempt, run in enumerate(chain):
        for record in run.records:
            by_name[next(iter(record))][attempt].append(record)
    for attempts in by_name.values():
        yield [sorted(records, key=lambda r: r.get("step") or 0.0) for records in attempts]


def _summaries(chain: Sequence[_LoggedRun], renames: Mapping[str, str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for run in chain:
        for name in run.names.keys() - run.set_by_hand if run.defined else ():
            patterns = (p for p in run.defined if p.endswith("*") and name.startswith(p[:-1]))
            defined = (text for text in (name, name.replace("/", ".")) if text in run.defined)
            pattern = next(defined, None) or next(patterns, None)
            if pattern and run.defined[pattern]:
                found[renames.get(name, name)] = run.defined[pattern]
    return found
