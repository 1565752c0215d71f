"""What a sweep's runs say about its laws, as rows and as sentences."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from gensweep.analysis.text import as_columns, format_estimate, format_params, format_value
from gensweep.search.definition.groups import group_id
from gensweep.search.questions.answer import Row
from gensweep.search.questions.history import History
from gensweep.search.questions.law.settings import LawSettings
from gensweep.search.store.records import RunRecord

if TYPE_CHECKING:
    from gensweep.search.questions.law.loss_law import Interval, LossLaw

_COLUMNS = {"task", "term", "quantity", "estimate", "low", "high", "runs", "status"}
_NAMED_RUNS = 3


@dataclass
class LawRuns:
    """The runs for one setting of the other parameters, and the law that they give."""

    settings: LawSettings
    history: History
    task: str
    others: dict[str, Any]
    runs: list[RunRecord] = field(default_factory=list)
    left_out: int = 0
    """The configs that have a failed run, or one with no value."""
    columns: Row = field(default_factory=dict)
    """`others` as a table has them, beside those that only other laws have."""

    def point_of(self, run: RunRecord) -> tuple[float, ...]:
        picked = self.history.configs[run.key].picked
        return tuple(float(picked[name]) for name in self.settings.of)

    @cached_property
    def why_unfitted(self) -> str:
        metric = self.settings.metric
        for run in self.runs:
            if run.metrics[metric] <= 0:
                value, name = format_value(run.metrics[metric]), self.history.describe_run(run)
                return f"{metric} is {value} at {name}, and a law needs it to be positive"
        return self.settings.why_too_few({self.point_of(run) for run in self.runs})

    @cached_property
    def law(self) -> "LossLaw | None":
        from gensweep.search.questions.law.loss_law import law_of  # slow to import

        if self.why_unfitted:
            return None
        metric = self.settings.metric
        return law_of(tuple((self.point_of(r), r.metrics[metric], r.seed) for r in self.runs))

    @property
    def status(self) -> str:
        if self.law is None:
            return "not_fitted"
        return "fits" if self.law.fits else "does_not_fit"

    @property
    def id(self) -> str:
        return group_id(self.task, self.others, ())

    @property
    def name(self) -> str:
        task = self.task if len(self.history.spec.tasks) > 1 else ""
        return f"{task} {format_params(self.others)}".strip()

    def terms(self) -> dict[str, "Interval"]:
        unknown = [(math.nan,) * 3] * len(self.settings.terms)
        return dict(
            zip(self.settings.terms, self.law.terms() if self.law else unknown, strict=True)
        )

    def _row(self, about: Row, found: "Interval") -> Row:
        estimate, low, high = (None if math.isnan(value) else value for value in found)
        row = {"task": self.task, **self.columns, **about}
        row |= {"estimate": estimate, "low": low, "high": high}
        return row | {"runs": len(self.runs), "status": self.status}

    def term_rows(self) -> list[Row]:
        return [self._row({"term": term}, found) for term, found in self.terms().items()]

    def _asked_points(self) -> list[list[float]]:
        return [[values[name] for name in self.settings.of] for values in self.settings.predict]

    def _splits(self) -> dict[float, tuple["Interval", "Interval"]]:
        """Return the best split of each predicted product, or else of the largest run's."""
        if self.law is None or len(self.settings.of) < 2 or self.law.flat_parameters:
            return {}
        products = [*map(math.prod, self._asked_points())]
        products = products or [max(math.prod(self.point_of(run)) for run in self.runs)]
        return {product: self.law.best_split(product) for product in products}

    def prediction_rows(self) -> list[Row]:
        of, rows = self.settings.of, []
        for point in self._asked_points() if self.law else ():
            assert self.law
            where = format_params(dict(zip(of, point, strict=True)))
            rows.append(
                self._row({"quantity": f"{self.settings.metric} at {where}"}, self.law.at(point))
            )
        for product, best in self._splits().items():
            for name, found in zip(of, best, strict=True):
                quantity = f"best {name} where {of[0]} × {of[1]} = {format_estimate(product)}"
                rows.append(self._row({"quantity": quantity}, found))
        return rows

    def formula(self) -> str:
        floor, *rest = (format_estimate(found[0]) for found in self.terms().values())
        parts = zip(rest[::2], self.settings.of, rest[1::2], strict=True)
        powers = (f"{scale} × {name}^−{exponent}" for scale, name, exponent in parts)
        return f"{self.settings.metric} = {' + '.join([floor, *powers])}"

    def headline(self) -> str:
        """Return the law and its exponents, or why there is none."""
        if self.law is None:
            return f"No law is fitted yet: {self.why_unfitted}."
        if not self.law.fits:
            return (
                f"The runs do not follow a law of this form, so do not rely on its terms or "
                f"predictions. The closest is {self.formula()}, which misses a config by "
                f"{_percent(self.law.misfit)}."
            )
        terms = self.terms()
        exponents = (f"of {n} is {in_words(terms[f'{n}/exponent'])}" for n in self.settings.of)
        return (
            f"{self.formula()}, from {len(self.runs)} runs. The exponent "
            f"{', and that '.join(exponents)}. The floor is {in_words(terms['floor'])}."
        )

    def details(self) -> Iterator[str]:
        """Yield sentences on its predictions, its checks, and the runs that move it most."""
        law, of = self.law, self.settings.of
        if self.left_out:
            yield f"{self.left_out} config(s) are left out, since a run failed or gave no value."
        if law is None:
            return
        for place in law.flat_parameters:
            yield f"The runs do not show that {self.settings.metric} falls with {of[place]}."
        for point in self._asked_points():
            where = format_params(dict(zip(of, point, strict=True)))
            yield f"At {where} it predicts {in_words(law.at(point))}."
        splits = self._splits()
        for product, (first, second) in splits.items():
            yield (
                f"Where {of[0]} × {of[1]} is {format_estimate(product)}, the best {of[0]} is "
                f"{in_words(first)}, with {of[1]} {format_estimate(second[0])}."
            )
        if splits:
            power = in_words(law.split_exponent())
            yield f"The best {of[0]} grows as that product to the power {power}."
        yield self._checked(law)
        yield from self._notable_runs(law)

    def _checked(self, law: "LossLaw") -> str:
        if law.check is None:
            return "There are too few runs to check it by predicting the largest from the others."
        way = "above" if law.check.error > 0 else "below"
        judged = "more than" if law.check.is_clear_miss else "no more than"
        return (
            f"As a check, it was fitted without the {law.check.runs} largest run(s). They lie "
            f"{_percent(law.check.error)} {way} its prediction, which is {judged} noise explains."
        )

    def _notable_runs(self, law: "LossLaw") -> Iterator[str]:
        def named(run: int, residual: float) -> str:
            way = "above" if residual > 0 else "below"
            return f"{self.history.describe_run(self.runs[run])} ({_percent(residual)} {way} it)"

        moves = [
            f"without {named(found.run, found.residual)} the exponent of "
            f"{self.settings.of[found.parameter]} is {format_estimate(found.exponent)}"
            for found in law.influences(_NAMED_RUNS)
        ]
        if moves:
            yield f"These runs move it most: {'; '.join(moves)}."
        far = law.outliers()
        if far:
            listed = ", ".join(named(*own) for own in far[:_NAMED_RUNS])
            yield f"{len(far)} run(s) lie far from it, and count for less, such as {listed}."


def in_words(found: "Interval") -> str:
    estimate, low, high = (format_estimate(None if math.isnan(v) else v) for v in found)
    return f"{estimate} (95% interval {low} to {high or 'any larger'})"


def _percent(share: float) -> str:
    return f"{float(f'{100 * abs(share):.2g}'):g}%" if abs(share) >= 1e-4 else "under 0.01%"


def law_runs(history: History, settings: LawSettings, chosen: Collection[str]) -> Sequence[LawRuns]:
    """Return the runs of each law. Another question may have `chosen` some parameters."""
    groups: dict[str, LawRuns] = {}
    for summary in history.summaries():
        config, free = summary.config, [*settings.of, *chosen]
        if config.dropped or not config.picked.keys() >= {*settings.of}:
            continue
        others = {name: value for name, value in config.picked.items() if name not in free}
        new = LawRuns(settings, history, config.task, others)
        group = groups.setdefault(new.id, new)
        is_whole = all(settings.metric in run.metrics for run in summary.finished)
        if summary.scored and is_whole:
            group.runs += summary.scored
        elif summary.finished or summary.status in ("failed", "diverged"):
            group.left_out += 1
    names = dict.fromkeys(name for group in groups.values() for name in group.others)
    for group in groups.values():
        group.columns = as_columns(names | group.others, _COLUMNS)
    return list(groups.values()) or [LawRuns(settings, history, t, {}) for t in history.spec.tasks]
