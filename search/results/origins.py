"""Where a sweep's runs came from, and whether those that were brought in agree with its own."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean

from scipy import special

from gensweep.analysis.text import format_metric
from gensweep.data.errors import first_few
from gensweep.search.questions.history import History
from gensweep.search.store.records import RunRecord

_LEVEL = 0.025  # for each of two tests: of the configs one by one, and of all together


def origin_sentences(history: History, runs: Sequence[RunRecord]) -> Iterator[str]:
    asked, count = history.spec.runs_from, sum(run.brought_from is not None for run in runs)
    if asked and count:
        where = f"{asked.path}" + (f" (experiment {asked.experiment})" if asked.experiment else "")
        share = f"All {count:,}" if count == len(runs) else f"{count:,} of the {len(runs):,}"
        yield f"{share} runs were brought in from {where}."


def disagreements(history: History, task: str) -> Iterator[str]:
    """Yield a sentence if old and new runs of the same configs differ by more than seeds do."""
    for metric in history.main_metrics(task)[:1] if history.spec.runs_from else ():
        groups: dict[str, list[list[float]]] = {}
        for summary in (s for s in history.summaries() if s.config.task == task):
            own = groups[summary.config.key] = [[], []]
            for run in summary.finished:
                if metric in run.metrics:
                    own[run.brought_from is None].append(run.metrics[metric])
        both = {key: own for key, own in groups.items() if all(own)}
        values = [own for pair in groups.values() for own in pair if own]
        freedom = sum(len(own) - 1 for own in values)
        if both and freedom:
            squares = sum((v - mean) ** 2 for own in values for mean in [fmean(own)] for v in own)
            yield from _disagreement(history, metric, both, math.sqrt(squares / freedom), freedom)


def _disagreement(
    history: History, metric: str, both: dict[str, list[list[float]]], spread: float, freedom: int
) -> Iterator[str]:
    gaps = {key: fmean(new) - fmean(old) for key, (old, new) in both.items()}
    variances = {key: spread**2 * (1 / len(old) + 1 / len(new)) for key, (old, new) in both.items()}
    rounding = 1e-6 * max(abs(value) for pair in both.values() for own in pair for value in own)

    def is_clear(gap: float, variance: float, tests: int) -> bool:
        return bool(
            abs(gap) > special.stdtrit(freedom, 1 - _LEVEL / 2 / tests) * variance**0.5 + rounding
        )

    apart = [key for key in both if is_clear(gaps[key], variances[key], len(both))]
    if not apart and is_clear(sum(gaps.values()), sum(variances.values()), 1):
        apart = sorted(both, key=lambda key: -abs(gaps[key]))
    if apart:
        examples = [
            f"{history.describe(key)} ({format_metric(fmean(both[key][0]))} then, "
            f"{format_metric(fmean(both[key][1]))} now)"
            for key in apart
        ]
        yield (
            f"The runs that were brought in disagree with those made here on {metric}, at "
            f"{first_few(examples, 3)}. Their code or data may differ, and the means mix both."
        )
