"""Keeping a sweep's brought-in runs in step with their source."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gensweep.data.errors import InputError
from gensweep.search.bringing.choosing import Brought, BroughtRun, LeftOut
from gensweep.search.bringing.columns import hashable
from gensweep.search.definition import space as spaces
from gensweep.search.definition.candidate import Candidate, ImpossibleError
from gensweep.search.definition.ranges import Choice, NamedSettings, Range
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.questions.design import Design
from gensweep.search.questions.history import History
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import RunRecord
from gensweep.search.store.superseding import give_up, keep_earlier_results
from gensweep.search.store.validity import is_the_same


def identity_of(params: Mapping[str, Any]) -> tuple[Any, ...]:
    return tuple((name, hashable(value)) for name, value in params.items())


class Placing:
    """Finds the config of the sweep's space that has a run's values."""

    def __init__(self, task: TaskPlan, design: Design, parameters: Collection[str]) -> None:
        self._task, self._design, self._parameters = task, design, parameters
        self._found: dict[object, Candidate | None] = {}
        if task.space.listed is not None:
            self._found = {identity_of(cell.point.values): cell for cell in design.cells}

    def of(self, params: Mapping[str, Any]) -> Candidate | None:
        key = identity_of(params)
        if key not in self._found and self._task.space.listed is None:
            self._found[key] = self._in_the_space(params)
        return self._found.get(key)

    def _in_the_space(self, params: Mapping[str, Any]) -> Candidate | None:
        def pick(name: str, allowed: Range) -> Any:
            if isinstance(allowed, NamedSettings) and name not in params:
                fitting = (
                    v for v in allowed.values if self._agrees(allowed.settings[str(v)], params)
                )
                return next(fitting, allowed.values[0])
            if isinstance(allowed, Choice):
                same = (v for v in allowed.values if _is_alike(v, params.get(name)))
                return next(same, allowed.values[0])
            value = params.get(name)
            return spaces.snap(allowed, value) if isinstance(value, int | float) else allowed.min

        try:
            found = self._task.candidate(self._task.space.walk(pick))
        except ImpossibleError:
            return None
        is_its = self._agrees(found.axes | found.params, params) and self._design.holds(found)
        return found if is_its else None

    def _agrees(self, values: Mapping[str, Any], params: Mapping[str, Any]) -> bool:
        named = (name for name in values if name in self._parameters)
        return all(_is_alike(values[name], params.get(name)) for name in named)


def _is_alike(ours: Any, theirs: Any) -> bool:
    """A table cannot tell the text "16" from the number, nor "none" from nothing."""
    if isinstance(ours, str) or isinstance(theirs, str):
        return str(ours) == str(theirs) or {str(ours).lower(), str(theirs).lower()} == {"none"}
    return is_the_same(ours, theirs)


class Bringing:
    """Makes a sweep's brought-in runs those that its source holds today."""

    def __init__(
        self, ledger: Ledger, history: History, task: TaskPlan, design: Design, brought: Brought
    ) -> None:
        self._ledger, self._brought = ledger, brought
        self._placing = Placing(task, design, brought.parameters)
        self._left_out = LeftOut(
            defaultdict(list, {r: list(n) for r, n in brought.left_out.names.items()})
        )
        self.wanted: list[tuple[Candidate, BroughtRun]] = []
        needed = [name for name in history.required_curves() if name not in task.parameter_names()]
        for run in brought.runs:
            config = self._placing.of(run.params)
            lacking = [name for name in needed if name not in run.metrics]
            own = (
                ledger.runs.get(config.key, {}).get(run.seed)
                if config and run.seed is not None
                else None
            )
            if config is None:
                self._left_out.add("lie outside the sweep's space", run.found)
            elif lacking:
                self._left_out.add(f"have no value of {lacking[0]}", run.found)
            elif own and not own.brought_from:
                self._left_out.add("have a seed that the sweep has trained itself", run.found)
            else:
                self.wanted.append((config, run))
        if not self.wanted:
            why = " ".join(self._left_out.sentences(brought.source.title))
            raise InputError(f"runs_from: none of its runs would count. {why}")

    def apply(self) -> Iterator[str]:
        """Change the ledger, and yield what the user should hear about that."""
        ledger, title = self._ledger, self._brought.source.title
        stored = defaultdict[object, list[RunRecord]](list)
        for record in ledger.all_runs():
            if record.brought_from:
                own = {n: v for n, v in record.metrics.items() if n not in record.derived}
                stored[_mark(record.key, record.seed if record.seed >= 0 else None, own)].append(
                    record
                )
        new = []
        for config, run in self.wanted:
            alike = stored.get(_mark(config.key, run.seed, run.metrics))
            if not alike:
                new.append((config, run))
            elif (record := alike.pop(0)).brought_from != self._origin(run):
                ledger.save_run(replace(record, brought_from=self._origin(run)))
        yield from self._remove([record for records in stored.values() for record in records])
        self._add(new)
        crashed = (self._placing.of(params) for params in self._brought.crashed)
        ledger.sweep.left_out = [*self._left_out.sentences(title), *self._brought.remarks]
        ledger.sweep.crashed = dict(Counter(config.key for config in crashed if config))
        known = len(self.wanted) - len(new)
        yield f"Brought in {len(new):,} new run(s) from {title}; {known:,} were here already."

    def _origin(self, run: BroughtRun) -> str:
        title, name = self._brought.source.title, run.found.name
        return name if name.startswith(title.partition("*")[0]) else f"{title}: {name}"

    def _remove(self, records: Sequence[RunRecord]) -> Iterator[str]:
        """Take out the runs that no longer count. Those that the source has lost are kept aside."""
        if not records:
            return
        ledger, runs = self._ledger, self._brought.source.runs
        cells = (value for run in runs for value in (*run.values.values(), *run.metrics.values()))
        numbers = {value for value in cells if type(value) in (int, float)}
        lost = [
            record
            for record in records
            if any(v not in numbers for n, v in record.metrics.items() if n not in record.derived)
        ]
        if lost:
            name = keep_earlier_results(ledger, ())
            yield (
                f"{len(lost):,} run(s) have changed in the source, or are gone from it. The "
                f"earlier results stay in the store, as the sweep {name}."
            )
        for record in records:
            give_up(ledger, record)
        for key in {record.key for record in records} - {config.key for config, _ in self.wanted}:
            if not ledger.runs[key]:
                ledger.forget_config(key)

    def _add(self, new: Sequence[tuple[Candidate, BroughtRun]]) -> None:
        ledger = self._ledger
        number = max((config.number for config in ledger.configs.values()), default=0)
        curves = self._brought.source.curves([run.found for _, run in new])
        free: dict[str, int] = {}
        for (config, run), curve in zip(new, curves, strict=True):
            if config.key not in ledger.configs:
                number += 1
                ledger.add_config(config, number)
            seed = run.seed
            if seed is None:
                seed = free[config.key] = (
                    free.get(config.key) or min([0, *ledger.runs[config.key]])
                ) - 1
            record = RunRecord(config.key, seed, "finished", lendable=False)
            record.brought_from, record.ended = self._origin(run), record.started
            record.metrics, record.missing, record.doubts = (
                run.metrics,
                run.missing,
                run.found.doubts,
            )
            record.step = curve[-1].step if curve else 0
            if curve:
                ledger.store.save_points(record, 0, curve)
            ledger.save_run(record)


def _mark(key: str, seed: int | None, metrics: Mapping[str, float]) -> object:
    return key, seed, frozenset(metrics.items())
