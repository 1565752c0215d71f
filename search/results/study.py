"""A stored sweep as an Optuna study, with its parameters' own values."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import optuna
from optuna import distributions
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from gensweep.data.errors import InputError, suggest
from gensweep.search.definition import space as spaces
from gensweep.search.definition.groups import Axis
from gensweep.search.definition.ranges import Choice, Float, Int, to_range
from gensweep.search.questions.history import History
from gensweep.search.questions.optuna_study import quietly
from gensweep.search.questions.scores import Summary

_DIRECTIONS = {"max": StudyDirection.MAXIMIZE, "min": StudyDirection.MINIMIZE}
_STATES = {
    "finished": TrialState.COMPLETE,
    "stopped": TrialState.PRUNED,
    "paused": TrialState.PRUNED,
    "incomplete": TrialState.RUNNING,
}


def study_of(history: History, task: str | None) -> optuna.Study:
    tasks = list(history.spec.tasks)
    if (task is None and len(tasks) > 1) or task not in (None, *tasks):
        raise InputError(f"task: name one of the sweep's tasks. {suggest(task, tasks)}")
    task = task or tasks[0]
    names = list(history.goals.objective) or history.main_metrics(task)[:1]
    ways = [history.direction(name) for name in names]
    if not (ways and all(ways)):
        raise InputError(
            "A study needs to know which way is better. Give the sweep an `objective`."
        )
    own = [s for s in history.summaries() if s.config.task == task and not s.config.dropped]
    declared = history.spec.tasks[task].space
    varied = dict.fromkeys(name for summary in own for name in summary.config.picked)
    ranges = {
        name: _distribution(
            declared.get(name), [s.config.picked[name] for s in own if name in s.config.picked]
        )
        for name in varied
    }
    with quietly():
        directions = [_DIRECTIONS[str(way)] for way in ways]
        study = optuna.create_study(study_name=history.sweep.name, directions=directions)
        study.set_metric_names(names)
        study.add_trials(_trial(history, summary, names, ranges) for summary in own)
    return study


def _distribution(declared: Any, values: Sequence[Any]) -> distributions.BaseDistribution:
    """Return a range for numbers, even if they were listed, so that plots keep their order."""
    if not spaces.are_numbers(values):
        return distributions.CategoricalDistribution(list(dict.fromkeys(map(_plain, values))))
    allowed = to_range(declared, None) if declared else None
    axis = Axis(allowed if isinstance(allowed, Int | Float) else Choice(values))
    low, high = min(*values, axis.ends[0]), max(*values, axis.ends[1])
    if all(isinstance(value, int) for value in (*values, low, high)):
        return distributions.IntDistribution(int(low), int(high), log=axis.is_log)
    return distributions.FloatDistribution(low, high, log=axis.is_log)


def _plain(value: Any) -> Any:
    return spaces.label(value) if isinstance(value, list | dict) else value


def _trial(
    history: History,
    summary: Summary,
    names: Sequence[str],
    ranges: dict[str, distributions.BaseDistribution],
) -> FrozenTrial:
    config, values = summary.config, [summary.value(name) for name in names]
    state = _STATES.get(summary.status, TrialState.FAIL)
    if state == TrialState.COMPLETE and None in values:
        state = TrialState.FAIL
    is_complete = state == TrialState.COMPLETE
    trial = optuna.trial.create_trial(
        state=state,
        values=[value or 0.0 for value in values] if is_complete else None,
        params={name: _plain(value) for name, value in config.picked.items()},
        distributions={name: ranges[name] for name in config.picked},
        user_attrs={"config": config.number, "seeds": len(summary.finished)},
        constraints=history.goals.shortfalls(summary) if is_complete else None,
    )
    runs = history.runs[config.key].values()
    if runs:
        trial.datetime_start = datetime.fromtimestamp(min(run.started for run in runs))
    if runs and state.is_finished():
        trial.datetime_complete = datetime.fromtimestamp(max(r.ended or r.started for r in runs))
    return trial
