"""A paper's main table: methods by datasets, with the best of each column and an average."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gensweep.analysis import aggregates
from gensweep.analysis.contrasts import Contrast
from gensweep.analysis.intervals import Estimate, Floats, undefined
from gensweep.analysis.runs import UNSET, Runs, levels
from gensweep.analysis.text import (
    PARAMETER_PREFIX,
    column_of,
    format_mean,
    format_value,
)

MEAN, IQM, RANK = "mean", "iqm", "rank"
_FEW = 6


@dataclass(frozen=True)
class Cell:
    """One method's result on one dataset, or over all of them."""

    found: Estimate
    is_best: bool = False
    is_tied: bool = False
    """Whether it is not the best, and yet cannot be told from it."""


class MainTable:
    """The rows are called methods here, and the columns datasets. Any parameters will do."""

    def __init__(
        self,
        runs: Runs,
        metric: str,
        rows: Sequence[str],
        columns: str,
        direction: str | None,
        ineligible: Collection[int] = (),
    ) -> None:
        """Without a `direction` nothing is best. No `ineligible` config is ever the best."""
        self.runs, self.metric, self.direction = runs, metric, direction
        self.row_names, self.column_name = list(rows), columns
        scored = runs.by_seed(metric).dropna(how="all")
        configs = runs.configs.loc[scored.index]
        self._all = runs.contrast(metric, pd.Series(1.0, scored.index))
        self._ineligible = set(np.flatnonzero(scored.index.isin(ineligible)).tolist())
        self.datasets = levels(configs[columns])
        places = {dataset: place for place, dataset in enumerate(self.datasets)}
        members: dict[tuple[Any, ...], list[list[int]]] = {}
        for at, (dataset, *method) in enumerate(configs[[columns, *rows]].to_numpy(object)):
            own = members.setdefault(tuple(method), [[] for _ in self.datasets])
            own[places[dataset]].append(at)
        self.methods = [dict(zip(rows, method, strict=True)) for method in members]
        self._members = list(members.values())  # by method and dataset, the places of its configs
        self._complete = [row for row, own in enumerate(self._members) if all(own)]
        self.averaged = [name for name in runs.varied if name not in (*rows, columns)]
        if all(len(cell) < 2 for own in self._members for cell in own):
            self.averaged = []

    @cached_property
    def columns(self) -> list[tuple[Any, list[Cell | None]]]:
        """Each column's name with its cells: the datasets, and then the aggregates."""
        found = [(dataset, self._column([place])) for place, dataset in enumerate(self.datasets)]
        if len(self.datasets) > 1 and self._complete:
            found.append((MEAN, self._column(range(len(self.datasets)))))
            found.append((IQM, self._interquartile_column()))
            if self.direction and len(self._complete) > 1:
                found.append((RANK, self._rank_column()))
        return found

    def _contrast(self, methods: Sequence[int], datasets: Sequence[int]) -> Contrast:
        """Return one method's mean over some datasets, or that of the first less the second's."""
        sides = [[self._members[method][d] for d in datasets] for method in methods]
        places = [place for side in sides for cell in side for place in cell]
        weights, start = np.zeros((len(sides), len(places))), 0
        for row, side in enumerate(sides):
            for cell in side:
                weights[row, start : start + len(cell)] = 1 / (len(cell) * len(side))
                start += len(cell)
        return replace(self._all, configs=places, table=self._all.table[places], weights=weights)

    def difference(self, first: int, second: int, datasets: Sequence[int]) -> Estimate:
        """Return one method less another. Both, and the datasets, are given by their places."""
        if not all(self._members[method][d] for method in (first, second) for d in datasets):
            return undefined("one of the two has no run there")
        return self._contrast([first, second], datasets).sample().estimate(self.runs.rule)

    def _column(self, datasets: Sequence[int]) -> list[Cell | None]:
        least = self.runs.least(self.metric)
        found = {
            row: self._contrast([row], datasets).sample().estimate(self.runs.rule).at_least(least)
            for row, own in enumerate(self._members)
            if all(own[dataset] for dataset in datasets)
        }
        return self._marked(found, datasets, lambda a, b: self.difference(a, b, datasets))

    def _runs_of(self, method: int) -> Floats:
        """Return a method's values as [dataset, seed]."""
        cells = (self._all.table[cell] for cell in self._members[method])
        return np.array([cell[0] if len(cell) == 1 else _mean_by_seed(cell) for cell in cells])

    def _interquartile_column(self) -> list[Cell | None]:
        tables, bounds = {row: self._runs_of(row) for row in self._complete}, self._all.bounds
        found = {
            row: aggregates.interquartile_interval([own], bounds) for row, own in tables.items()
        }
        return self._marked(
            found,
            range(len(self.datasets)),
            lambda a, b: aggregates.interquartile_interval([tables[a], tables[b]], bounds),
        )

    def _rank_column(self) -> list[Cell | None]:
        costs = self._sign * np.array([self._runs_of(row) for row in self._complete])
        found = dict(zip(self._complete, aggregates.mean_ranks(costs), strict=True))

        def gap(a: int, b: int) -> Estimate:
            return found[a]._replace(
                low=found[a].low - found[b].high, high=found[a].high - found[b].low
            )

        return self._marked(found, range(len(self.datasets)), gap, sign=1)

    @property
    def _sign(self) -> int:
        """A value times this is a cost."""
        return -1 if self.direction == "max" else 1

    def _marked(
        self,
        found: Mapping[int, Estimate],
        datasets: Sequence[int],
        less: Callable[[int, int], Estimate],
        sign: int | None = None,
    ) -> list[Cell | None]:
        costs = {
            row: (sign or self._sign) * own.estimate
            for row, own in found.items()
            if self._ineligible.isdisjoint(c for d in datasets for c in self._members[row][d])
        }
        cells: list[Cell | None] = [
            Cell(found[row]) if row in found else None for row in range(len(self.methods))
        ]
        if self.direction is None or len(found) < 2 or not costs:
            return cells
        best = min(costs, key=costs.__getitem__)
        for row, cost in costs.items():
            if math.isclose(cost, costs[best], rel_tol=1e-12):
                cells[row] = Cell(found[row], is_best=True)
            else:
                gap = less(row, best).for_a_verdict()
                cells[row] = Cell(found[row], is_tied=not (gap.low > 0 or gap.high < 0))
        return cells

    def name_of(self, method: int) -> str:
        values = {name: v for name, v in self.methods[method].items() if v != UNSET}
        if len(values) == 1 and isinstance(next(iter(values.values())), str):
            return str(next(iter(values.values())))
        return " ".join(f"{name}={format_value(value)}" for name, value in values.items())

    def best_of(self, column: int) -> list[int]:
        return [row for row, cell in enumerate(self.columns[column][1]) if cell and cell.is_best]

    @property
    def overall(self) -> int | None:
        """The place of the column that sums the others up, if there is one."""
        count = len(self.datasets)
        return 0 if count == 1 else count if len(self.columns) > count else None

    def headline(self, label: Callable[[str], str] = str) -> str:
        """Return which method is best over all and on each dataset; nothing if none is."""
        parts = []
        if self.overall is not None and self.best_of(self.overall):
            parts.append(self._overall_sentence(self.overall, label))
        winners: dict[str, list[str]] = {}
        for place, dataset in enumerate(self.datasets if len(self.datasets) > 1 else ()):
            for row in self.best_of(place):
                winners.setdefault(self.name_of(row), []).append(format_value(dataset))
        if winners:
            in_order = sorted(winners.items(), key=lambda pair: -len(pair[1]))[:_FEW]
            said = (
                f"{name} on {', '.join(own) if len(self.datasets) <= _FEW else len(own)}"
                for name, own in in_order
            )
            parts.append(f"Within each {label(self.column_name)}, the best is {'; '.join(said)}.")
        return " ".join(parts)

    def _overall_sentence(self, column: int, label: Callable[[str], str]) -> str:
        cells, best = self.columns[column][1], self.best_of(column)[0]
        costs = {row: self._sign * cell.found.estimate for row, cell in enumerate(cells) if cell}
        second = min(costs.keys() - {best}, key=costs.__getitem__)
        leader, runner_up = cells[best], cells[second]
        assert leader
        assert runner_up
        gap = self.difference(best, second, range(len(self.datasets)))
        is_clear = not (runner_up.is_tied or runner_up.is_best)
        return (
            f"Over the {len(self.datasets)} values of {label(self.column_name)}, "
            f"{self.name_of(best)} has the {'highest' if self.direction == 'max' else 'lowest'} "
            f"mean {label(self.metric)}, {format_mean(leader.found)}. It differs from the "
            f"next, {self.name_of(second)}, by {format_mean(gap)}, which is "
            f"{'a clear lead' if is_clear else 'within what chance could give'}."
        )

    def notes(self, label: Callable[[str], str] = str) -> Iterator[str]:
        """Yield what a caption must say about the numbers."""
        kind = self.runs.intervals_of([self.metric])
        yield f"Each cell is the mean {label(self.metric)}, with {kind} over seeds."
        if self.averaged:
            yield f"It is averaged over {', '.join(map(label, self.averaged))}."
        if len(self.columns) > len(self.datasets):
            how = "is paired by seed" if self.runs.has_shared_seeds else "has Welch's interval"
            yield (
                f"The mean over all {how}. iqm is the mean of the middle half of all runs, with a "
                f"jackknife interval. They hold only for these values of {label(self.column_name)}."
            )
        if self.columns[-1][0] == RANK and len(self.columns) > len(self.datasets):
            yield "The mean rank's interval decides each open comparison for a row, and against it."
        lacking = [self.name_of(r) for r in range(len(self.methods)) if r not in self._complete]
        if lacking:
            more = f" and {len(lacking) - _FEW} more" if len(lacking) > _FEW else ""
            yield f"These lack a column, and so have no average: {', '.join(lacking[:_FEW])}{more}."
        if self.direction is None:
            yield "Nothing is marked as best, since no objective says which way is better."

    def texts(self, label: Callable[[str], str] = str) -> tuple[list[str], list[list[str]]]:
        """Return the header and the rows, as text."""
        header = [*map(label, self.row_names), *(_text(name) for name, _ in self.columns)]
        body = [[*map(_text, method.values())] for method in self.methods]
        for place, (name, cells) in enumerate(self.columns):
            is_a_rank = name == RANK and place >= len(self.datasets)
            for line, cell in zip(body, cells, strict=True):
                line.append("" if cell is None else _cell_text(cell.found, is_a_rank=is_a_rank))
        return header, body

    def marked(self, *, best: bool) -> list[tuple[int, int]]:
        """Return the row and the column in `texts` of each best cell, or of each tied one."""
        return [
            (row, len(self.row_names) + column)
            for column, (_, cells) in enumerate(self.columns)
            for row, cell in enumerate(cells)
            if cell and (cell.is_best if best else cell.is_tied)
        ]

    def rows(self) -> list[dict[str, Any]]:
        """Return a mapping for each cell that has a value."""
        return [
            {
                **{_column_for(name): _plain(value) for name, value in method.items()},
                _column_for(self.column_name): _plain(column),
                **{name: _plain(getattr(cell.found, name)) for name in Estimate._fields[:4]},
                "best": cell.is_best,
                "tied": cell.is_tied,
            }
            for row, method in enumerate(self.methods)
            for column, cells in self.columns
            if (cell := cells[row])
        ]


def _mean_by_seed(configs: Floats) -> Floats:
    """Return the mean over several configs for each seed. A gap is filled by its config's mean."""
    filled = np.where(np.isnan(configs), np.nanmean(configs, axis=1, keepdims=True), configs)
    return np.where(np.isnan(configs).all(axis=0), math.nan, filled.mean(axis=0))


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return None if value == UNSET or (isinstance(value, float) and math.isnan(value)) else value


def _column_for(parameter: str) -> str:
    taken = (*Estimate._fields[:4], "best", "tied")
    return column_of(parameter.removeprefix(PARAMETER_PREFIX), taken)


def _text(value: Any) -> str:
    return "" if value == UNSET else format_value(value)


def _cell_text(found: Estimate, *, is_a_rank: bool) -> str:
    if not is_a_rank:
        return format_mean(found)
    interval = "" if math.isnan(found.low) else f" [{found.low:.2f}, {found.high:.2f}]"
    return f"{found.estimate:.2f}{interval}"
