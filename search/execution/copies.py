"""Finding two runs whose curves are the same, although their seeds or their parameters differ."""

import math
import re
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction

import numpy as np

from gensweep.search.questions.history import History
from gensweep.search.store.records import RunRecord
from gensweep.trainables.metrics.curve import CurvePoint

_SAME = 1e-6  # two values are the same to six digits
_LEAST_EVIDENCE = 4.0  # a coincidence must be rarer than one in ten to this power
_MOST_RIVALS, _MOST_VALUES = 8, 50
# These differ between copies of one run, or agree between unrelated ones.
_NO_RESULT = re.compile(
    r"(^|[/_ .-])(time|timestamp|runtime|seconds?|secs?|ms|elapsed|duration|eta|speed|throughput"
    r"|wall|took|latency|sps|cpu|gpu"
    r"|fps|mfu|mem|memory|pid|seed|lr|learning.?rate|epochs?|steps?|iter|iteration)($|[/_ .-])",
    re.IGNORECASE,
)
_CONTINUOUS = re.compile(r"(loss|nll|mse|perplexity|ppl)$", re.IGNORECASE)

Curves = dict[str, list[tuple[int, float]]]


class Copies:
    """Holds the finished runs of a sweep in the order of their scores, to find close ones fast."""

    def __init__(self, history: History) -> None:
        self._history = history
        # By a config's key, and by a seed: the sum of each run's final values, and its address.
        self._groups = defaultdict[str | int, list[tuple[float, str, int]]](list)

    def add(self, run: RunRecord) -> tuple[RunRecord | None, list[RunRecord]]:
        """Return the earlier run of its config that it repeats, and those of its seed."""
        finals = results_of(run)
        if not finals:
            return None, []
        entry = (sum(map(abs, finals.values())), run.key, run.seed)
        of_its_config = next(self._repeated(run, entry[0], self._groups[run.key]), None)
        insort(self._groups[run.key], entry)
        if not run.unseen_parameters:
            return of_its_config, []
        of_its_seed = list(self._repeated(run, entry[0], self._groups[run.seed]))
        insort(self._groups[run.seed], entry)
        return of_its_config, of_its_seed

    def _repeated(
        self, run: RunRecord, total: float, group: Sequence[tuple[float, str, int]]
    ) -> Iterator[RunRecord]:
        start, own = bisect_left(group, (total * (1 - 4 * _SAME),)), None
        # Among many runs, some two will be close by chance.
        needed = _LEAST_EVIDENCE + 2 * math.log10(max(1, len(group)))
        for other_total, key, seed in group[start : start + _MOST_RIVALS]:
            other = self._history.runs[key][seed]
            if other_total > total * (1 + 4 * _SAME) or not have_the_same_results(run, other):
                continue
            own = own or _curves(self._history.points(run))
            # What a stage that they share has reported is no sign of anything.
            shared = tuple(f"{n}/" for n, uid in run.stages.items() if other.stages.get(n) == uid)
            ours, theirs = (
                {name: curve for name, curve in curves.items() if not name.startswith(shared)}
                for curves in (own, _curves(self._history.points(other)))
            )
            if evidence_of_a_copy(ours, theirs) >= needed:
                yield other


def results_of(run: RunRecord) -> dict[str, float]:
    """Return the final values that its training decided."""
    measured = {name for noted in run.measurements.values() for name in noted["metrics"]}
    return {
        name: value
        for name, value in run.metrics.items()
        if not (_NO_RESULT.search(name) or name in run.derived or name in measured)
    }


def have_the_same_results(first: RunRecord, second: RunRecord) -> bool:
    ours, theirs = results_of(first), results_of(second)
    return ours.keys() == theirs.keys() and all(_is_same(ours[n], theirs[n]) for n in ours)


def _curves(points: Iterable[CurvePoint]) -> Curves:
    curves: Curves = defaultdict(list)
    for step, _, values in points:
        for name, value in values.items():
            curves[name].append((step, value))
    return {name: curve for name, curve in curves.items() if not _NO_RESULT.search(name)}


def evidence_of_a_copy(first: Curves, second: Curves) -> float:
    """Return x if unrelated runs would agree so well once in about 10^x times; 0 if they differ."""
    if {n: len(own) for n, own in first.items()} != {n: len(own) for n, own in second.items()}:
        return 0.0
    telling: dict[float, tuple[str, float]] = {}
    for name, curve in first.items():
        for (step, value), (other_step, other) in zip(curve, second[name], strict=True):
            if step != other_step or not _is_same(value, other):
                return 0.0
            if value and len(telling) < _MOST_VALUES:
                telling.setdefault(abs(value), (name, abs(other)))
    return sum(_evidence(name, value, other) for value, (name, other) in telling.items())


def _is_same(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=2 * _SAME)


def _evidence(name: str, value: float, other: float) -> float:
    """Return how many digits of one value two unrelated runs would not share.

    An accuracy of 467 in 512 has nine digits, but runs scatter over only some twenty such values.
    """
    text, exact_digits = repr(value), 13
    if 1e-30 < value < 1e30 and float(np.float32(value)) == value:
        text, exact_digits = str(np.float32(value)), 7
    digits = len(text.partition("e")[0].replace(".", "").strip("0"))
    shared = digits - 1.0
    if value != other:
        shared = min(shared, -math.log10(abs(value - other) / value) - 1)
    rounding = value * 10.0 ** (1 - min(max(digits, 4), exact_digits)) / 2
    count = _smallest_denominator(value, rounding)
    if count > 100_000 or (_CONTINUOUS.search(name) and count > 100):
        return shared
    return min(shared, math.log10(count) / 2)


def _smallest_denominator(value: float, tolerance: float) -> int:
    """Return about the fewest examples of which the value could be a share."""
    exact = Fraction(value)
    for most in (10**power for power in range(7)):
        ratio = exact.limit_denominator(most)
        if abs(ratio - exact) <= tolerance:
            return ratio.denominator
    return 10**7
