"""What the stages of a run add up to. Their metrics are called `STAGE/name`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

from gensweep.search.store.records import RunRecord, StageRecord
from gensweep.trainables.metrics.curve import CurvePoint
from gensweep.trainables.task import TIME_METRICS

Value = TypeVar("Value")
Stages = Mapping[str, StageRecord]  # by name, in order


def of_stage(stage: str, points: Iterable[CurvePoint]) -> list[CurvePoint]:
    """Return a stage's points with the names that its metrics have in a run."""
    return [CurvePoint(step, time, _named(stage, metrics)) for step, time, metrics in points]


def within_stage(stage: str, names: Iterable[str]) -> tuple[str, ...]:
    """Return those of a run's metrics that are this stage's, by the names that it reports."""
    return tuple(name.removeprefix(f"{stage}/") for name in names if name.startswith(f"{stage}/"))


def _named(stage: str, values: Mapping[str, Value]) -> dict[str, Value]:
    return {f"{stage}/{name}": value for name, value in values.items() if name not in TIME_METRICS}


def under_way(run: RunRecord, stages: Stages) -> RunRecord:
    """Return the run as one that has come to the last of these stages."""
    steps = {name: stage.step for name, stage in stages.items()}
    return replace(
        run,
        status="running",
        ended=None,
        metrics={},
        lendable=False,  # other sweeps take its stages instead
        stages={name: stage.storage_uid for name, stage in stages.items()},
        stage_steps=steps,
        stage_curves={name: stage.curve for name, stage in stages.items() if stage.curve},
        step=next(reversed(steps.values()), 0),
    )


def ended_with(run: RunRecord, stages: Stages) -> RunRecord:
    """Return the run as one that has ended, or paused, as the last of these stages did."""
    run = under_way(run, stages)
    last_name, last = list(stages.items())[-1]
    run = replace(
        run,
        status=last.status,
        started=min(run.started, last.started),
        ended=last.ended,
        step=next((stage.step for stage in reversed([*stages.values()]) if stage.step), 0),
        reused_from=last.reused_from,
        out_of_memory=last.out_of_memory,
        cause=last.cause and f"in the stage {last_name}, {last.cause}",
        error=last.error and f"The stage {last_name} has {last.status}.\n{last.error}",
        missing={},
        environment={},
        reads={},
        remarks=[],
        doubts={},
        earlier_steps={},
        unseen_parameters=[],
        continued_from=None,
    )
    for name, stage in stages.items():
        _add(run, name, stage)
    if last.status == "finished":
        for time in TIME_METRICS:
            run.metrics[time] = sum(stage.metrics[time] for stage in stages.values())
        for name, stage in stages.items():
            run.metrics[f"time/{name}/wall_s"] = stage.metrics["time/wall_s"]
    elif last.status != "paused":
        run.metrics.clear()
    return run


def _add(run: RunRecord, name: str, stage: StageRecord) -> None:
    # The last stage's metrics come first, since tables show the first few.
    run.metrics = _named(name, stage.metrics) | run.metrics
    run.missing |= _named(name, stage.missing)
    run.doubts |= _named(name, stage.doubts)
    run.earlier_steps |= _named(name, stage.earlier_steps)
    run.environment |= stage.environment
    run.reads |= stage.reads
    run.remarks += [f"In the stage {name}: {remark}" for remark in stage.remarks]
    run.unseen_parameters += [n for n in stage.unseen_parameters if n not in run.unseen_parameters]
    if stage.continued_from is not None:
        run.continued_from = stage.continued_from
