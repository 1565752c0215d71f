"""Choosing a source's finished runs, and saying what is left out and why."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from gensweep.analysis.selection import Selection
from gensweep.data.errors import InputError, first_few, shorten
from gensweep.search.bringing.columns import Columns, hashable
from gensweep.search.bringing.found import FoundRun, Source
from gensweep.search.definition.runs_from import RunsFrom
from gensweep.search.definition.settings import MAX_RUNS

_OF_MEANS = re.compile(
    r"\W*(means?|averages?|avg|median|std|stdev|sd|sem|totals?|overall|all)\W*", re.IGNORECASE
)
_WITH_A_SPREAD = re.compile(r"[-+]?[\d.,]+ *%? *(±|\+/?-|\$?\\pm\$?) *[\d.,]+ *%?")
_MEANS = "are means of other runs"
_TELLING_DIGITS = 8  # two runs do not agree in so many by chance


@dataclass
class BroughtRun:
    """A finished run of the source, as a sweep takes it."""

    found: FoundRun
    params: dict[str, Any]
    seed: int | None
    metrics: dict[str, float]
    missing: dict[str, str]


@dataclass
class LeftOut:
    """The names of the runs that do not count, by the reason."""

    names: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, reason: str, run: FoundRun) -> None:
        self.names[reason].append(run.name)

    def sentences(self, title: str) -> Iterator[str]:
        for reason, names in self.names.items():
            examples = first_few(names, 3)
            yield f"{len(names):,} run(s) of {title} are left out, since they {reason}: {examples}."


class Brought:
    """What a sweep takes from a source. Building one raises InputError for a missing column."""

    def __init__(
        self, source: Source, asked: RunsFrom, metrics: Collection[str], known: Collection[str] = ()
    ) -> None:
        """`metrics` are those that the sweep names, and `known` the parameters that it sets."""
        self.source, self._asked = source, asked
        self.left_out, self.remarks = LeftOut(), list[str]()
        self.crashed: list[dict[str, Any]] = []
        """The parameters of each run that did not finish."""
        titles = source.columns
        self.seed = asked.seed and self._column("seed", asked.seed, titles)
        named = [self._column("parameters", name, titles) for name in asked.parameters]
        ignored = [self._column("ignore", name, titles) for name in asked.ignore]
        named += [n for n in titles if _as_a_parameter(n) in known and n not in (*named, self.seed)]
        chosen = self._meeting_where(titles)
        runs = self._finished(chosen, named)
        self.columns = Columns(source, runs, [n for n in (*metrics, *ignored) if n not in named])
        self.further = self.columns.further(named, self.seed)
        """The columns that vary like parameters, and that the sweep does not name."""
        self._parameters = [*named, *self.further]
        self.parameters = [*map(_as_a_parameter, self._parameters), *asked.fixed]
        taken = {*self._parameters, self.seed}
        self._metrics = [
            name
            for name in titles
            if name not in taken
            and self.columns.is_a_metric(name)
            and self.columns.is_numeric(name)
        ]
        self.runs = self._without_repeats(self._without_means(list(map(self._brought, runs))))
        self.crashed = [self._params_of(run) for run in chosen if run.problem]
        self._remark_on_columns(taken, has_named=bool(asked.parameters))
        self._check_size()

    @property
    def metrics(self) -> list[str]:
        return list(
            dict.fromkeys(name for run in self.runs for name in (*run.metrics, *run.missing))
        )

    def _column(self, key: str, name: str, titles: Sequence[str]) -> str:
        for title in (self.source.aliases.get(name, name), f"param/{name}"):
            if title in titles:
                return title
        alike = [title for title in titles if title.lower() == name.lower()]
        if len(alike) == 1:
            return alike[0]
        listed = shorten(", ".join([*titles, *self.source.metrics]), 1500)
        raise InputError(
            f"runs_from.{key}: {self.source.title} has no column {name!r}, or none with a value. "
            f"Its columns are {listed}."
        )

    def _meeting_where(self, titles: Sequence[str]) -> list[FoundRun]:
        if self._asked.where is None:
            return self.source.runs
        condition = Selection.parse(self._asked.where)
        known = [*titles, *self.source.metrics]
        columns = {name: self._column("where", name, known) for name in condition.names}
        chosen = []
        for run in self.source.runs:
            cells = {**run.metrics, **run.values}
            if condition.holds({name: cells.get(column) for name, column in columns.items()}):
                chosen.append(run)
            else:
                self.left_out.add(f"do not meet `{condition}`", run)
        return chosen

    def _finished(self, runs: Sequence[FoundRun], named: Sequence[str]) -> list[FoundRun]:
        columns = Columns(self.source, runs, ())
        # A word such as "mean" is a value like any other only among a parameter's words.
        labels = [
            name
            for name in columns.cells
            if columns.is_numeric(name)
            or name == self.seed
            or name.lower() in ("name", "run", "seed")
        ]
        has_seeds = bool(self.seed) and any(self.seed in run.values for run in runs)
        kept = []
        for run in runs:
            texts = [value for name in labels if isinstance(value := run.values.get(name), str)]
            seed = run.values.get(self.seed or "")
            if run.problem:
                self.left_out.add(run.problem, run)
            elif any(_OF_MEANS.fullmatch(text) or _WITH_A_SPREAD.fullmatch(text) for text in texts):
                self.left_out.add(_MEANS, run)
            elif named and not any(name in run.values for name in named):
                self.left_out.add("have none of the parameters", run)
            elif has_seeds and seed is None and not run.id:
                self.left_out.add("have no seed, and so may be means", run)
            elif seed is not None and not (
                _is_a_number(seed) and seed == seed // 1 and seed < 2**63
            ):
                self.left_out.add(f"have a {self.seed} that is no whole number", run)
            else:
                kept.append(run)
        return kept

    def _params_of(self, run: FoundRun) -> dict[str, Any]:
        params = {
            _as_a_parameter(name): value
            for name in self._parameters
            if (value := run.values.get(name)) is not None
            if not isinstance(value, float) or math.isfinite(value)
        }
        return self._asked.fixed | params

    def _brought(self, run: FoundRun) -> BroughtRun:
        cells = {n.removeprefix("metric/"): run.values[n] for n in self._metrics if n in run.values}
        metrics, missing = {}, {}
        for name, value in (cells | run.metrics).items():
            if _is_a_number(value) and abs(value) < 1e308:
                metrics[name] = float(value)
            else:
                missing[name] = f"it was {shorten(str(value), 100)}"
        seed = run.values.get(self.seed or "")
        is_seeded = seed is not None and seed >= 0  # scripts take -1 for "at random"
        return BroughtRun(
            run, self._params_of(run), int(seed or 0) if is_seeded else None, metrics, missing
        )

    def _without_means(self, runs: list[BroughtRun]) -> list[BroughtRun]:
        """Leave out the likes of `dataset: Average`, if its values are the means of the others'."""
        means = set()
        for name in self.parameters:
            words = {run.params.get(name) for run in runs if isinstance(run.params.get(name), str)}
            words = {word for word in words if _OF_MEANS.fullmatch(str(word))}
            for word in words:
                own = [run for run in runs if run.params.get(name) == word]
                others = [run for run in runs if hashable(run.params.get(name)) not in words]
                if _are_means(own, others, name):
                    means |= set(map(id, own))
        for run in runs:
            if id(run) in means:
                self.left_out.add(_MEANS, run.found)
        return [run for run in runs if id(run) not in means]

    def _without_repeats(self, runs: list[BroughtRun]) -> list[BroughtRun]:
        kept, seeded, unseeded = [], dict[object, BroughtRun](), dict[object, BroughtRun]()
        for run in runs:
            config = tuple((name, hashable(value)) for name, value in run.params.items())
            if run.seed is None:
                first = unseeded.setdefault((config, tuple(run.metrics.items())), run)
                is_repeated = first is not run and _is_a_copy(first, run)
            else:
                first = seeded.setdefault((config, run.seed), run)
                is_repeated = first is not run
            if not run.metrics:
                self.left_out.add("have no metric", run.found)
                if first is run and run.seed is not None:
                    del seeded[config, run.seed]
            elif is_repeated and first.metrics == run.metrics:
                self.left_out.add("are duplicates of an earlier run", run.found)
            elif is_repeated:
                why = "are duplicates of an earlier run's parameters and seed, with other results"
                self.left_out.add(why, run.found)
            else:
                kept.append(run)
        return kept

    def _remark_on_columns(self, taken: Collection[str | None], *, has_named: bool) -> None:
        columns, title = self.columns, self.source.title
        if self.further and has_named:
            self.remarks.append(
                f"In {title}, {first_few(self.further, 10)} also vary. Runs that differ in them "
                "are not averaged, so they count as parameters too. Name any that is no parameter "
                "under `runs_from.ignore`, or pick one value with `where`."
            )
        for name in filter(columns.is_numeric, (*self._parameters, *self._metrics)):
            texts = [value for value in columns.cells[name] if isinstance(value, str)]
            if texts:
                fate = "settings of their own" if name in self._parameters else "missing values"
                self.remarks.append(
                    f"In {title}, {len(texts):,} cell(s) of {name} are no numbers, such as "
                    f"{shorten(texts[0], 40)!r}, and count as {fate}."
                )
        seed = columns.seed()
        if seed and self.seed is None and columns.varies(seed):
            self.remarks.append(
                f"Runs are not paired. To pair them, add `seed: {seed}` to `runs_from`."
            )
        bound = [
            name
            for name in columns.cells
            if name not in taken and columns.varies(name) and columns.is_a_parameter(name)
        ]
        if bound:
            self.remarks.append(
                f"In {title}, {first_few(bound, 10)} vary together with the parameters or the "
                "seed, so their effects cannot be told from those."
            )

    def _check_size(self) -> None:
        if not self.runs:
            why = " ".join(self.left_out.sentences(self.source.title))
            listed = shorten(", ".join(self.source.columns), 1000)
            raise InputError(f"runs_from: no finished run is left. {why} The columns are {listed}.")
        if len(self.runs) > MAX_RUNS:
            raise InputError(
                f"runs_from: {len(self.runs):,} runs are more than {MAX_RUNS:,}. Pick some with "
                "`where`."
            )


def _as_a_parameter(column: str) -> str:
    return column.removeprefix("param/")  # as in gensweep's own tables


def _is_a_number(value: Any) -> bool:
    return type(value) in (int, float)


def _is_a_copy(first: BroughtRun, second: BroughtRun) -> bool:
    """Return whether two runs with the same values are one, and not merely equal by chance."""
    if first.found.id and first.found.id == second.found.id:
        return True
    digits = sum(
        len(f"{value:.12e}".partition("e")[0].strip("-0")) - 1 for value in first.metrics.values()
    )
    return digits >= _TELLING_DIGITS


def _are_means(suspects: Sequence[BroughtRun], others: Sequence[BroughtRun], name: str) -> bool:
    for suspect in suspects[:5]:
        rest = _without(suspect.params, name)
        peers = [run for run in others if _without(run.params, name) == rest]
        peers = [run for run in peers if run.seed == suspect.seed] or peers or list(others)
        for metric, value in suspect.metrics.items():
            values = [run.metrics[metric] for run in peers if metric in run.metrics]
            rounding = 0.51 * 10.0 ** -min(len(repr(value).partition(".")[2]), 9)
            if len(values) < 2 or abs(fmean(values) - value) > 2 * rounding:
                return False
    return True


def _without(params: Mapping[str, Any], name: str) -> dict[str, Any]:
    return {other: value for other, value in params.items() if other != name}
