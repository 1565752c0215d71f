"""What a sweep's tuning runs say: each config's trials, and the best of them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gensweep.analysis.text import format_params, format_value
from gensweep.search.definition import space as spaces
from gensweep.search.definition.groups import Axis, group_id
from gensweep.search.definition.ranges import Choice, Range, to_range
from gensweep.search.definition.settings import COST_SIGN
from gensweep.search.questions.history import History
from gensweep.search.questions.scores import Summary
from gensweep.search.questions.tune.settings import TuneSettings
from gensweep.search.store.records import OVER, ConfigRecord, RunRecord

WrittenSpace = Mapping[str, Any]

_FIRST_TUNING_SEED = 2_000_000
_EDGE = 0.05  # of a range


def tuning_seeds(history: History, tune: TuneSettings) -> list[int]:
    """Return the seeds that every trial trains on. None of them is one of the sweep's."""
    count, own = tune.seeds, set(history.seeds)
    stop = _FIRST_TUNING_SEED + count + len(own)
    return [seed for seed in range(_FIRST_TUNING_SEED, stop) if seed not in own][:count]


def allowed_trials(tune: TuneSettings, narrower: Sequence[WrittenSpace] | None) -> int:
    """Return how many trials each config gets: `configs`, and as many again for each widening."""
    return tune.configs * (1 + len(narrower or ()))


def lies_in(written: WrittenSpace, values: Mapping[str, Any]) -> bool:
    """Return whether an earlier space held these values of the tuned parameters."""
    return all(
        name in written and spaces.contains(to_range(written[name], None), value)
        for name, value in values.items()
    )


def is_wider(tune: TuneSettings, earlier: WrittenSpace) -> bool:
    # A setting that is new widens nothing for the others.
    known = {name.rpartition(" ")[0] for name in earlier} | {""}
    ranges = {
        name: to_range(written, None)
        for name, written in tune.whole_space.items()
        if name in tune.space or name.rpartition(" ")[0] in known
    }
    return any(
        not lies_in(
            earlier, {name: value if isinstance(allowed, Choice) else spaces.snap(allowed, value)}
        )
        for name, allowed in ranges.items()
        for value in (allowed.values if isinstance(allowed, Choice) else Axis(allowed).ends)
    )


@dataclass(frozen=True)
class TuningTrial:
    """One setting of the tuned parameters."""

    config: ConfigRecord
    runs: list[RunRecord]
    is_over: bool
    cost: float | None
    """The tuning objective's mean, turned so that less is better; None unless every run gave it."""


@dataclass
class Tuning:
    """The search for one config of the sweep's space."""

    task: str
    others: dict[str, Any]
    trials: list[TuningTrial] = field(default_factory=list)

    @property
    def best(self) -> TuningTrial | None:
        scored = (trial for trial in self.trials if trial.cost is not None)
        return min(scored, key=lambda trial: trial.cost or 0.0, default=None)


def tunings(history: History, tune: TuneSettings) -> dict[str, Tuning]:
    """Return each group's search by its id, with as many trials as it is allowed."""
    found = {
        group_id(task, others, ()): Tuning(task, others) for task, others in history.spec.groups
    }
    ((metric, way),), seeds = tune.objective.items(), tuning_seeds(history, tune)
    allowed = allowed_trials(tune, history.spec.memory)
    for config in history.configs_in_order():
        tuning = found.get(group_id(config.task, config.picked, tune.names))
        if tuning is None or config.dropped or len(tuning.trials) >= allowed:
            continue
        runs = [run for seed in seeds if (run := history.runs[config.key].get(seed))]
        finished = [run for run in runs if run.status == "finished"]
        value = Summary(config, "finished", finished).value(metric)
        is_scored = len(finished) == len(seeds) and value is not None and math.isfinite(value)
        cost = COST_SIGN[way] * (value or 0.0) if is_scored else None
        is_over = sum(run.status in OVER for run in runs) == len(seeds)
        tuning.trials.append(TuningTrial(config, runs, is_over, cost))
    return found


def tuning_warnings(history: History, tune: TuneSettings, task: str | None = None) -> Iterator[str]:
    """Yield the reasons why the comparison may not be fair after all."""
    for tuning in tunings(history, tune).values():
        if task not in (None, tuning.task) or not tuning.trials:
            continue
        name = format_params(tuning.others) or tuning.task
        winner = next((t.config for t in tuning.trials if t.config.role == "winner"), None)
        if tuning.best is None and all(trial.is_over for trial in tuning.trials):
            problem = next(filter(None, map(history.problem, tuning.trials[0].runs)), "")
            yield f"No tuning run of {name} gave a result, so it has no row. {problem}"
        if winner and tuning.best:
            yield from _doubts_about(name, winner, tuning, tune)


def _doubts_about(
    name: str, winner: ConfigRecord, tuning: Tuning, tune: TuneSettings
) -> Iterator[str]:
    costs = [trial.cost for trial in tuning.trials if trial.cost is not None]
    if (ties := costs.count(min(costs))) > max(1, len(tuning.trials) / 3):
        yield (
            f"For {name}, {ties} trials tie on {next(iter(tune.objective))}, so the first "
            "won. Give `tune` an objective that tells them apart."
        )
        return
    for parameter, written in tune.space_for(tuning.others).items():
        value = winner.picked.get(parameter)
        if end := _edge(to_range(written, None), value):
            yield (
                f"For {name} the best {parameter}, {format_value(value)}, lies at the {end} end of "
                "its range, so a better one may lie beyond. Widen it under `tune`."
            )


def _edge(allowed: Range, value: Any) -> str | None:
    has_inside = (spaces.size(allowed) or 3) > 2
    is_numeric = not isinstance(allowed, Choice) or spaces.are_numbers(allowed.values)
    if value is None or not has_inside or not is_numeric:
        return None
    place, margin = Axis(allowed).place(value), 0 if isinstance(allowed, Choice) else _EDGE
    return "lower" if place <= margin else "upper" if place >= 1 - margin else None
