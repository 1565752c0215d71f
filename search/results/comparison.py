"""Two sweeps side by side: paired differences on the configs that they share."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from gensweep.analysis.censoring import opened, restricted
from gensweep.analysis.contrasts import Contrast, Sample
from gensweep.analysis.intervals import IntervalRule, SeedValues
from gensweep.analysis.text import ALL_EQUAL, as_columns, format_mean, format_metric, format_value
from gensweep.data.errors import InputError, first_few
from gensweep.search.definition.space import label
from gensweep.search.definition.stored_spec import StoredTask
from gensweep.search.questions.answer import Row
from gensweep.search.questions.registry import StoredHistory, read_history
from gensweep.search.questions.scores import Summary, default_display_metrics
from gensweep.search.store.records import RunRecord
from gensweep.search.terminal import print_line, print_rows, print_table, say
from gensweep.trainables.observing.fingerprints import LIBRARY, VARIABLE, agree, is_code

_COLUMNS = {"task", "metric", "a", "b", "estimate", "low", "high", "n", "reason", "interval"}
_MOST_METRICS = 6


@dataclass(frozen=True)
class Pair:
    """A config as each of the two sweeps has it."""

    setting: dict[str, Any]
    a: Summary
    b: Summary

    @property
    def runs(self) -> list[tuple[RunRecord, RunRecord]]:
        """The runs that share a seed. There are none if a seed failed on either side."""
        others = {run.seed: run for run in self.b.scored}
        shared = (run for run in self.a.scored if run.seed in others and run.seed >= 0)
        return [(run, others[run.seed]) for run in shared]

    @property
    def is_scored(self) -> bool:
        return bool(self.a.scored and self.b.scored)


class Comparison:
    """B less A. Configs are paired by the parameters that either sweep varies."""

    def __init__(self, a: StoredHistory, b: StoredHistory) -> None:
        self.a, self.b = a, b
        self.rule = IntervalRule(a.interval_rule.is_cautious or b.interval_rule.is_cautious)
        tasks = [(task, task) for task in a.spec.tasks if task in b.spec.tasks]
        if len(a.spec.tasks) == len(b.spec.tasks) == 1:  # one script may be a copy of the other
            tasks = [(next(iter(a.spec.tasks)), next(iter(b.spec.tasks)))]
        self.pairs = [pair for first, second in tasks for pair in self._pairs(first, second)]

    def _pairs(self, first: str, second: str) -> Iterator[Pair]:
        sides = [
            [s for s in history.summaries() if s.config.task == task and not s.config.dropped]
            for history, task in ((self.a, first), (self.b, second))
        ]
        chosen = {*self.a.question.added_space().names, *self.b.question.added_space().names}
        varied = dict.fromkeys(
            n for side in sides for s in side for n in s.config.setting if n not in chosen
        )
        known = [{name for s in side for name in _values(s)} for side in sides]
        names = [name for name in varied if all(name in own for own in known)]
        if not names and varied and (first != second or min(map(len, sides)) > 1):
            return
        matches: dict[str, tuple[list[Summary], list[Summary]]] = defaultdict(lambda: ([], []))
        for place, side in enumerate(sides):
            for summary in side:
                values = [_values(summary).get(name) for name in names]
                key = label([float(v) if type(v) is int else v for v in values])
                matches[key][place].append(summary)
        # A parameter that only one sweep has gives each of its values a row against the other.
        for ours, theirs in matches.values():
            for a in ours if min(len(ours), len(theirs)) == 1 else ():
                for b in theirs:
                    both = _values(b) | _values(a)
                    yield Pair({name: both[name] for name in varied if name in both}, a, b)

    @cached_property
    def metrics(self) -> list[str]:
        """Those that both sides of some pair have, the sweeps' goals first."""
        sides = [[run for p in self.pairs for run in s(p).finished] for s in (_first, _second)]
        ours, theirs = ({n for run in runs for n in (*run.metrics, *run.derived)} for runs in sides)
        both = self.a, self.b
        goals = [name for history in both for name in history.required_metrics()]
        goals += [name for h in both for task in h.spec.tasks for name in h.main_metrics(task)[:1]]
        ordered = dict.fromkeys([*goals, *default_display_metrics(sides[0]), *sorted(ours)])
        return [name for name in ordered if name in ours and name in theirs]

    def sides(self, pair: Pair, metric: str) -> tuple[Sample, float]:
        """Return B's and A's values, and how much more often B's are censored."""
        sides = pair.b.scored, pair.a.scored
        seeds = {seed: at for at, seed in enumerate({run.seed for own in sides for run in own})}
        values, ends = np.full((2, 2, len(seeds)), math.nan)
        for side, runs in enumerate(sides):
            for run in runs:
                values[side, seeds[run.seed]] = run.metrics.get(metric, math.nan)
                ends[side, seeds[run.seed]] = run.censored.get(metric, math.nan)
        table, bounds = restricted(values, ends), self.a.range_of(pair.a.config.task, metric)
        if np.isnan(table).all(axis=1).any():
            return SeedValues.of([], [], bounds=bounds), 0
        contrast = Contrast([1, 0], table, np.eye(2), np.array(list(seeds)) >= 0, bounds)
        flags = np.where(np.isnan(table), math.nan, ~np.isnan(ends))
        shares = replace(contrast, table=flags).sample().side_means()
        return contrast.sample(), shares[0] - shares[1]

    def row(self, pair: Pair, metric: str) -> Row:
        seeds, excess = self.sides(pair, metric)
        found = opened(seeds.estimate(self.rule), excess)
        b, a = seeds.side_means().tolist() if found.n else (math.nan, math.nan)
        is_paired = isinstance(seeds, SeedValues)
        reason = found.reason
        if not (pair.a.scored and pair.b.scored):
            reason = f"it is {pair.a.status} in A, and {pair.b.status} in B"
        elif censored := sum(metric in run.censored for run in (*pair.a.scored, *pair.b.scored)):
            reason = f"{censored} run(s) never got there, so steps are cut off where those ended"
        elif not is_paired:
            reason = reason or "unpaired, since the two share too few seeds"
        row = {
            **({"task": pair.a.config.task} if len(self.a.spec.tasks) > 1 else {}),
            **as_columns(pair.setting, _COLUMNS),
            "metric": metric,
            "a": a,
            "b": b,
            **found._asdict(),
            "reason": reason,
            "interval": f"{self.rule} over seeds" if is_paired else "unpaired Welch's intervals",
        }
        return {n: None if isinstance(v, float) and math.isnan(v) else v for n, v in row.items()}

    def rows(self, metrics: Sequence[str]) -> list[Row]:
        rows = [self.row(pair, metric) for metric in metrics for pair in self.pairs]
        names = dict.fromkeys(n for row in rows for n in [*row][: [*row].index("metric")])
        return [names | row for row in rows]

    def differences(self) -> list[str]:
        """Return a line for each way in which the two differ, beside their results."""
        lines = [line for pair in self.pairs for line in self._differences(pair)]
        for history, side in ((self.a, _first), (self.b, _second)):
            paired = {side(pair).config.key for pair in self.pairs}
            configs = (s.config for s in history.summaries() if not s.config.dropped)
            if alone := [history.describe(c.key) for c in configs if c.key not in paired]:
                lines.append(f"Only {history.sweep.name} has {first_few(alone)}.")
        same = ["They differ in no code, data or fixed value that gensweep has recorded."]
        return list(dict.fromkeys(lines)) or same

    def _differences(self, pair: Pair) -> Iterator[str]:
        a, b = pair.a.config, pair.b.config
        ours, theirs = self.a.spec.tasks[a.task], self.b.spec.tasks[b.task]
        for name in _changed(a.params, b.params):
            if name not in pair.setting:
                yield f"Value: {name} is {_both(a.params, b.params, name)}."
        programs = _program(ours, a.task), _program(theirs, b.task)
        if programs[0] != programs[1]:
            yield "Code: A runs {}, and B runs {}.".format(*programs)
        elif a.version != b.version:
            files = first_few([Path(name).name for name in _changed(ours.files, theirs.files)])
            yield f"Code: {a.task} is another version{files and f' ({files})'}."
        if a.data != b.data:
            yield "Data: the content of the data files or of `inputs` differs."
        for name in _changed(self.a.spec.derive, self.b.spec.derive):
            if name in self.metrics:
                yield f"Metric: {name} is {_both(self.a.spec.derive, self.b.spec.derive, name)}."
        for first, second in pair.runs:
            for name in sorted(first.reads.keys() & second.reads.keys()):
                if not (agree(first.reads[name], second.reads[name]) or name.startswith(LIBRARY)):
                    yield f"{_kind_of_read(name)}: {name} differs."
            used = [run.environment | run.libraries for run in (first, second)]
            for name in _changed(*used):
                if all(name in own for own in used):
                    yield f"Environment: {name} is {_both(used[0], used[1], name)}."


def _kind_of_read(name: str) -> str:
    if name.startswith(VARIABLE):
        return "Environment"
    return "Code" if is_code(name) else "Data"


def _first(pair: Pair) -> Summary:
    return pair.a


def _second(pair: Pair) -> Summary:
    return pair.b


def _values(summary: Summary) -> dict[str, Any]:
    return summary.config.setting | summary.config.params


def _program(task: StoredTask, label: str) -> str:
    return "; ".join(task.commands.values()) or str(task.reference or label)


def _changed(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    return [name for name in {**ours, **theirs} if ours.get(name) != theirs.get(name)]


def _both(ours: Mapping[str, Any], theirs: Mapping[str, Any], name: str) -> str:
    first, second = (format_value(own.get(name, "unset")) for own in (ours, theirs))
    return f"{first} in A, and {second} in B"


def print_comparison(first: str, second: str, store: Path | None, output_format: str) -> None:
    """Print B less A, or raise InputError if the sweeps have nothing to compare."""
    found = Comparison(read_history(first, store), read_history(second, store))
    if not found.pairs:
        raise InputError(
            f"The sweeps {first!r} and {second!r} have no config in common. Give both the same "
            "values of the parameters that they vary."
        )
    if not found.metrics or not any(pair.is_scored for pair in found.pairs):
        what = "finished seed" if found.metrics else "metric of a finished run"
        raise InputError(
            f"The configs that {first!r} and {second!r} share have no {what} in common."
        )
    if output_format != "table":
        print_rows(found.rows(found.metrics), output_format)
        say("\n".join(found.differences()))
        return
    shown = [name for name in found.metrics if not name.startswith("time/")][:_MOST_METRICS]
    rows = found.rows(shown or found.metrics)
    names = [*rows[0]][: [*rows[0]].index("a")]
    print_table(
        [*names, "a", "b", "b − a", "n", ""],
        (
            [
                *("" if row[name] is None else format_value(row[name]) for name in names),
                *map(format_metric, (row["a"], row["b"])),
                format_mean(SimpleNamespace(**row)),
                str(row["n"]),
                "" if row["reason"] == ALL_EQUAL else row["reason"],
            ]
            for row in rows
        ),
    )
    print_line(f"\nA is {first}, and B is {second}.")
    print_line(f"Brackets hold {found.rule}, paired by seed unless a row says otherwise.")
    for line in found.differences():
        print_line(line)
