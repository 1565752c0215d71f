"""Turning logs into one curve: finding the steps, naming the metrics, choosing the sources."""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from gensweep.data.errors import brief, first_few
from gensweep.trainables.metrics.curve import MAX_STEP
from gensweep.trainables.metrics.reader import OWN_STEP, SUMMARY, Log, Point, Record

_VALUE = "value"  # the column of a long table that holds every metric's numbers
_NAMING = ("metric", "name", "key", "tag")  # its columns that say which metric that is
_BLANKS = {"", "-", "--", "na", "n/a", "none", "null"}
_TIME_OR_PATH = re.compile(r"\d[:-]\d|\w\.[a-z]{2,}$")
_ROUNDING = 1e-3  # two sources that differ by less agree, since one may print fewer digits


class MergedCurve(NamedTuple):
    """All that a script has reported so far."""

    points: list[Point]
    sources: dict[str, list[str]]
    """The metrics that were taken from each source."""
    remarks: list[str]


def merge(logs: Iterable[Log]) -> MergedCurve:
    """Return one curve, in which each metric comes from the first log that has it."""
    owners: dict[str, tuple[str, float | None]] = {}
    curves, sources, remarks = [], defaultdict[str, list[str]](list), list[str]()
    for log in logs:
        doubts: list[str] = []
        points = points_of(log.attempts, doubts)
        finals = {name: value for point in points for name, value in point.values.items()}
        own = finals.keys() - owners.keys()
        rivals = [n for n in finals if n not in own and not _agree(finals[n], owners[n][1])]
        for name in [name for name in rivals if name != "epoch"]:
            remarks.append(
                f"{owners[name][0]} and {log.source} disagree on {name}. The value from "
                f"{owners[name][0]} counts."
            )
        remarks += [*log.remarks, *(f"in {log.source}, {doubt}" for doubt in doubts if own)]
        if own:
            owners |= {name: (log.source, finals[name]) for name in own}
            sources[log.source] += [name for name in finals if name in own]
            if len(own) < len(finals):
                points = [Point(s, {n: v for n, v in got.items() if n in own}) for s, got in points]
            curves.append(points)
    merged = heapq.merge(*curves, key=lambda point: point.step)
    return MergedCurve(_coalesced(merged), dict(sources), list(dict.fromkeys(remarks)))


def _agree(first: float | None, second: float | None) -> bool:
    if first is None or second is None:
        return first is second
    return math.isclose(first, second, rel_tol=_ROUNDING) or repr(first) == repr(second)


def _coalesced(points: Iterable[Point]) -> list[Point]:
    """Return the points, with neighbours joined that give other metrics at the same step."""
    found: list[Point] = []
    for step, values in points:
        if found and found[-1].step == step and found[-1].values.keys().isdisjoint(values):
            found[-1] = Point(step, found[-1].values | values)
        elif values:
            found.append(Point(step, values))
    return found


def points_of(attempts: Sequence[Sequence[Record]], doubts: list[str]) -> list[Point]:
    """Return one source's curve. Each attempt replaces it from the first step that it names."""
    everything = [record for records in attempts for record in records]
    uses_epochs = _epochs_are_steps(attempts)
    steps = [_step(record, uses_epochs) for record in everything]
    if any(step is not None and not (abs(step) <= MAX_STEP and step % 1 == 0) for step in steps):
        doubts.append("`step` is not always a whole number, so the reports are counted instead.")
        steps = [None] * len(steps)
    no_metrics = {"step", OWN_STEP, SUMMARY}
    if uses_epochs:
        no_metrics.add("epoch")
    table = _Table(everything, steps, no_metrics, doubts)
    rows, points, names_steps = zip(everything, steps, strict=True), list[Point](), False
    for records in attempts:
        has_restarted, step = True, points[-1].step if points else 0
        for _, (record, given) in zip(records, rows, strict=False):
            if not (values := table.metrics(record)):
                continue
            if has_restarted and (given is not None or not names_steps):
                back = -math.inf if given is None else given
                del points[next((k for k, p in enumerate(points) if p.step >= back), len(points)) :]
                has_restarted, step = False, 0
            names_steps |= given is not None
            step = int(given) if given is not None else step + (SUMMARY not in record or not points)
            points.append(Point(step, values))
    doubts += _repeats(points)
    return _coalesced(points)


def _epochs_are_steps(attempts: Sequence[Sequence[Record]]) -> bool:
    """Return whether `epoch` can serve where there is no `step`, and is then no metric."""
    for records in attempts:
        stepless = [r for r in records if r.get("step") is None and SUMMARY not in r]
        epochs = [r.get("epoch", r.get("Epoch")) for r in stepless]
        if any(isinstance(epoch, float) and epoch % 1 != 0 for epoch in epochs):
            return False
        if stepless and OWN_STEP in stepless[0]:  # the logger's own count may be the finer one
            kinds = {(epoch, *r) for epoch, r in zip(epochs, stepless, strict=True)}
            if None in epochs or len(kinds) < len(stepless):
                return False
    return any(r.get("step") is None and "epoch" in r for records in attempts for r in records)


def _step(record: Record, uses_epochs: bool) -> float | None:
    for name in ("step", "epoch" if uses_epochs else "step", OWN_STEP):
        if isinstance(step := record.get(name), float | int):
            return step
    return None


def _repeats(points: Sequence[Point]) -> Iterator[str]:
    """Yield a doubt if a metric's last value is not plainly its final one."""
    last: dict[str, tuple[int, Any]] = {}
    doubtful: dict[str, bool] = {}
    for step, values in points:
        for name, value in values.items():
            if name not in last or step > last[name][0]:
                last[name], doubtful[name] = (step, value), False
            elif not _agree(value, last[name][1]):
                doubtful[name] = True
    if names := [name for name, is_doubtful in doubtful.items() if is_doubtful and name != "epoch"]:
        yield (
            f"{first_few(names)} got more than one value for the last step, or went back to an "
            "earlier one. The value that came last counts."
        )


class _Table:
    """Knows which columns hold metrics, and which say what those are of, as `split` does."""

    def __init__(
        self, rows: list[Record], steps: list[float | None], others: set[str], doubts: list[str]
    ) -> None:
        texts, numbers = defaultdict[str, list[str]](list), defaultdict[str, int](int)
        for row in rows:
            for name, cell in row.items():
                if isinstance(cell, str):
                    texts[name].append(cell)
                else:
                    numbers[name] += 1
        self._rows, self._steps = rows, steps
        self._metrics = numbers.keys() - others
        self._is_long = _VALUE in numbers and bool(texts)
        words = {n: [t for t in own if t.lower() not in _BLANKS] for n, own in texts.items()}
        self._metrics -= {
            name
            for name, own in words.items()
            if name != _VALUE and (len(own) > numbers[name] or (own and self._is_long))
        }
        self._labels = [n for n in texts.keys() - self._metrics - others if self._is_label(n)]
        if self._is_long and self._labels:  # a number such as `layer` may tell rows apart too
            kinds = [(step, self._name(row)) for row, step in zip(rows, steps, strict=True)]
            if any(step is not None for step in steps) and len(set(kinds)) < len(kinds):
                self._labels += [n for n in self._metrics - {_VALUE} if self._is_label(n)]
            self._metrics -= {*self._labels}
        longest: Record = max(rows, key=len) if rows else {}
        order = dict.fromkeys([*longest, *texts, *numbers])
        self._labels = [name for name in order if name in self._labels]
        for name in sorted(texts.keys() & self._metrics):
            doubts.append(f"{name} is not always a number, as in {brief(texts[name][0])}.")

    def metrics(self, row: Record) -> dict[str, float | None]:
        """Return a row's metrics. Text that is no blank takes the metric's earlier value back."""
        label = self._name(row) if self._labels else ""
        return {
            (label if name == _VALUE else f"{label}/{name}") if label else name: None
            if isinstance(cell, str)
            else cell
            for name, cell in row.items()
            if name in self._metrics and not (isinstance(cell, str) and cell.lower() in _BLANKS)
        }

    def _name(self, row: Record) -> str:
        cells = ((name, row.get(name)) for name in self._labels)
        parts = (f"{n}_{c:g}" if isinstance(c, float) else c for n, c in cells if c is not None)
        return "/".join(filter(None, parts))

    def _is_label(self, column: str) -> bool:
        """Return whether a column tells apart rows that give the same metric at the same step."""
        if self._is_long and column in _NAMING:
            return True
        groups = defaultdict[tuple[float | None, str], set[object]](set)
        for row, step in zip(self._rows, self._steps, strict=True):
            for name in row.keys() & self._metrics - {column}:
                groups[None if column == "split" or OWN_STEP in row else step, name].add(
                    row.get(column)
                )
        cells = set[object]().union(*groups.values()) - {None}
        most = max(map(len, groups.values()), default=0)
        if any(
            _TIME_OR_PATH.search(cell)
            if isinstance(cell, str)
            else not float(str(cell)).is_integer()
            for cell in cells
        ):
            return False
        if all(step is None for step, _ in groups):  # then a message or an id would do so too
            is_unique = len(cells) == sum(column in row for row in self._rows)
            return most > 1 and not (is_unique and any(re.search(r"\d", str(c)) for c in cells))
        return most > 1 and len(cells) <= 3 * most
