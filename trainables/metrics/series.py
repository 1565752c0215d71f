"""Turning one source's records into its curve, and finding what in it could mean two things."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice

from gensweep.data.errors import brief, first_few
from gensweep.trainables.entry.command_task import ReportRules
from gensweep.trainables.metrics.columns import Columns
from gensweep.trainables.metrics.curve import OTHER_STEP_NAMES
from gensweep.trainables.metrics.packed import PackedRows
from gensweep.trainables.metrics.reader import (
    ANY_METRIC,
    IS_A_ROW,
    OWN_STEP,
    SUMMARY,
    Log,
    Point,
    Points,
)
from gensweep.trainables.metrics.steps import Steps

ORDER = "order"  # under `split_by`: whether a report is the first of its step, the second, ...
_ROUNDING = 1e-3  # two values that differ by less agree
_NAME_LIKE = re.compile(r"[^\W\d][\w-]*")


class Series:
    """One source's curve. Each attempt replaces it from the first step that it names."""

    def __init__(self, log: Log, rules: ReportRules) -> None:
        self._log, self._rules = log, rules
        self._rows = PackedRows.joined(log.attempts)
        steps = Steps(log.attempts, self._rows, rules.step)
        self._steps = steps.values
        if ORDER in rules.split_by and not any(ORDER in row for row in self._rows.samples()):
            self._rows = self._with_order()
        no_metrics = {rules.step or "step", "step", OWN_STEP, SUMMARY, IS_A_ROW}
        if steps.uses_epochs:
            no_metrics.add("epoch")
        self._columns = Columns(self._rows, self._steps, no_metrics, rules.split_by)
        self.counted: set[str] = set()
        """The metrics whose last report named no step."""
        self._points = self._as_they_stand() or self._walk()
        self._is_rising = self._points.is_rising
        self.points = self._points if self._is_rising else coalesced(self._points)
        self.remarks: list[str] = []
        if not steps.are_whole:
            self.remarks.append("`step` is not always a whole number, so reports are counted.")
        for name in sorted(self._columns.texts.keys() & self._columns.metric_columns):
            example = brief(next(iter(self._columns.texts[name])))
            self.remarks.append(f"{name} is not always a number, as in {example}.")

    @property
    def names(self) -> set[str]:
        return {name for values in self.points.values.samples() for name in values}

    def doubts(self) -> dict[str, str]:
        """Return why each metric's last value may not be its final one."""
        if self._rules.repeats == "last" or self._log.is_a_logger:
            return {}
        return self._repeats_without_a_step() or self._repeats_of_a_step()

    def _with_order(self) -> PackedRows:
        rows, pairs = PackedRows(), zip(self._rows, self._steps, strict=True)
        for records in self._log.attempts:
            seen = Counter[object]()
            for row, step in islice(pairs, len(records)):
                seen[step, frozenset(row)] += 1
                rows.append({ORDER: float(seen[step, frozenset(row)]), **row})
        return rows

    def _as_they_stand(self) -> Points | None:
        """Return what `_walk` would, at once, for one attempt whose rows are a step and numbers."""
        columns, log = self._columns, self._log
        if columns.labels or columns.texts or log.renames or sum(map(bool, log.attempts)) != 1:
            return None
        for row in self._rows.samples():
            has_only_numbers = all(type(cell) is float for cell in row.values())
            if not (has_only_numbers and "step" in row and row.keys() & columns.metric_columns):
                return None
        if None in self._steps:
            return None
        points = Points()
        points.steps.extend(int(step or 0) for step in self._steps)
        points.values = self._rows.only(columns.metric_columns)
        return points

    def _walk(self) -> Points:
        rows, renames = zip(self._rows, self._steps, strict=True), self._log.renames
        points = Points()
        names_steps = False
        for records in self._log.attempts:
            has_restarted, step = True, points.steps[-1] if points else 0
            for record, given in islice(rows, len(records)):
                values = self._columns.metrics(record)
                if not values:
                    continue
                if renames:
                    values = {renames.get(name, name): value for name, value in values.items()}
                if has_restarted and (given is not None or not names_steps):
                    points.keep(points.count_before(-math.inf if given is None else given))
                    has_restarted, step = False, 0
                if given is not None:
                    step, names_steps = int(given), True
                elif SUMMARY not in record or not points:
                    step += 1
                is_loggers_count = "step" not in record and given == record.get(OWN_STEP)
                if given is None or is_loggers_count:
                    self.counted.update(values)
                elif self.counted:
                    self.counted.difference_update(values)
                points.append(step, values)
        return points

    def _repeats_without_a_step(self) -> dict[str, str]:
        """A table's rows may be a curve, or else several models of which the last means nothing."""
        columns = self._columns
        if any(step is not None for step in self._steps):
            return {}
        if any(name in row for row in self._rows[:1] for name in ("step", "epoch")):
            return {}
        kinds = [name for name in columns.unused_texts if _are_names(columns.texts[name])]
        is_a_table = any(IS_A_ROW in row and len(row) > 2 for row in self._rows.samples())
        if not (is_a_table or columns.is_long or kinds):
            return {}
        counts = Counter(name for values in self._points.values for name in values)
        repeated = [name for name, count in counts.items() if count > 1]
        if not repeated:
            return {}
        column = next(iter([*kinds, *self._other_numbers(), *columns.unused_texts]), ORDER)
        return {
            ANY_METRIC: (
                f"{self._log.source} gives {first_few(repeated)} in several rows, and no step. If "
                "the rows are different things, name the column that tells them apart, as in "
                f"`reports: {{split_by: [{json.dumps(column)}]}}`. If they are a curve, add "
                "`reports: {repeats: last}`, or name its column of steps with `reports: {step: "
                "COLUMN}`."
            )
        }

    def _other_numbers(self) -> list[str]:
        """Return the columns of numbers that might tell rows apart."""
        names = (
            name
            for name in max(self._rows.samples(), key=len)
            if name in self._columns.metric_columns
        )
        return [name for name in names if name not in ("value", "epoch", *OTHER_STEP_NAMES)]

    def _repeats_of_a_step(self) -> dict[str, str]:
        last: dict[str, tuple[int, float | None]] = {}
        rivals: dict[str, tuple[int, float | None]] = {}
        for step, values in () if self._is_rising else self._points:
            for name, value in values.items():
                if name not in last or step > last[name][0]:
                    last[name] = step, value
                    rivals.pop(name, None)
                elif not agree(value, last[name][1]):
                    rivals[name] = step, value
        candidates = self._other_numbers() if self._columns.is_long else []
        column = json.dumps(next(iter([*self._columns.unused_texts, *candidates]), ORDER))
        return {
            name: (
                f"{self._log.source} gives {name} as {last[name][1]} at step {last[name][0]}, and "
                f"then as {value} at step {step}. If those are different things, such as training "
                f"and validation, add `reports: {{split_by: [{column}]}}`, which names them apart. "
                "If the later one counts, add `reports: {repeats: last}`."
            )
            for name, (step, value) in rivals.items()
            if name != "epoch" and value is not None
        }


def _are_names(texts: Iterable[str]) -> bool:
    """Return whether texts could name several things, which sentences, paths and times do not."""
    matches = [_NAME_LIKE.fullmatch(text) for text in texts]
    return len(matches) > 1 and all(matches)


def agree(first: float | None, second: float | None) -> bool:
    """Return whether two values are the same, but for the digits that one was printed with."""
    if first is None or second is None:
        return first is second
    if math.isclose(first, second, rel_tol=_ROUNDING) or repr(first) == repr(second):
        return True
    for rounded, exact in ((first, second), (second, first)):
        if any(round(exact, places) == rounded for places in (2, 3, 4, 5, 6)):
            return True
    return False


def coalesced(points: Iterable[Point]) -> Points:
    """Return the points, with neighbours joined that give other metrics at the same step."""
    found, open_step, open_values = Points(), 0, dict[str, float | None]()
    for step, values in points:
        if step == open_step and open_values.keys().isdisjoint(values):
            open_values = open_values | values
        elif values:
            if open_values:
                found.append(open_step, open_values)
            open_step, open_values = step, values
    if open_values:
        found.append(open_step, open_values)
    return found
