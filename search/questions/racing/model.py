"""Where a race stands: what its configs truly score, allowing for the luck of their seeds."""

from collections.abc import Sequence

from gensweep.analysis.surrogate import Belief, fit_gp
from gensweep.search.definition.settings import COST_SIGN
from gensweep.search.questions.scores import Goals, Summary
from gensweep.search.store.records import RunRecord

_MOST_RUNS = 400  # the model's cost grows with their cube


def fit_race_model(goals: Goals, summaries: Sequence[Summary]) -> tuple[list[Summary], Belief]:
    """Return those of one task's finished configs that were modelled, and the belief about them.

    In a long race, the configs with the worst means are left out.
    """
    ((metric, way),) = goals.objective.items()
    sign, judged, runs = COST_SIGN[way], [], 0
    for summary in sorted(
        summaries, key=lambda s: (not goals.feasible(s), goals.costs(s), s.config.number)
    ):
        if runs < _MOST_RUNS:
            judged.append(summary)
            runs += len(summary.finished)
    costs = [{run.seed: sign * _score(run, metric) for run in s.finished} for s in judged]
    return judged, fit_gp([summary.config.picked for summary in judged], costs)


def _score(run: RunRecord, metric: str) -> float:
    """Return a run's value. One that never crossed is taken to need as many steps again."""
    return 2 * run.censored[metric] if metric in run.censored else run.metrics[metric]


def recommended(goals: Goals, summaries: Sequence[Summary]) -> list[Summary]:
    """Return one task's feasible configs, best first. One with a single seed never leads."""
    judged, belief = fit_race_model(goals, summaries)
    order = sorted(range(len(judged)), key=lambda k: (len(judged[k].finished) < 2, belief.means[k]))
    return [judged[k] for k in order if goals.feasible(judged[k])]
