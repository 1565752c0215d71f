"""What the output of a command that has ended well adds up to, at once or at any later time."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gensweep.trainables.entry.command_task import Command
from gensweep.trainables.metrics.command_metrics import CommandMetrics, KeptMetrics
from gensweep.trainables.metrics.curve import Curve, CurvePoint, DivergedError
from gensweep.trainables.metrics.pattern_advice import propose_patterns
from gensweep.trainables.metrics.reader import ANY_METRIC
from gensweep.trainables.run.failures import CommandError, failure
from gensweep.trainables.run.records import Outcome


@dataclass(frozen=True)
class Needs:
    """What a sweep needs of a run's reports; see `RunOrder`."""

    required_metrics: Sequence[str]
    needed_finals: Sequence[str]
    must_report: bool

    @property
    def names(self) -> Collection[str]:
        return [*self.required_metrics, *self.needed_finals]


def with_readings(
    outcome: Outcome, command: Command, metrics: CommandMetrics, needs: Needs
) -> Outcome:
    """Return a finished outcome with what only the command's sources can say."""
    reported = metrics.reported
    outcome = replace(outcome, remarks=tuple(reported.remarks))
    for name in (ANY_METRIC, *needs.needed_finals):
        if name in reported.doubts:
            doubt = reported.doubts[name]
            return replace(outcome, unread="doubtful", cause=doubt, error=doubt)
    if needs.must_report and not reported.points:
        cause = f"{command.label} reported nothing. {_advice(command, metrics.last_lines)}"
        failed = failure(CommandError(cause, "\n".join(metrics.last_lines)))
        return replace(outcome, unread="empty", cause=failed.cause, error=failed.error, sources={})
    uncounted = outcome.earlier_steps.keys() - reported.counted - reported.finals.keys()
    return replace(
        outcome,
        metrics=outcome.metrics | reported.finals,
        doubts=reported.doubts,
        sources=reported.sources,
        earlier_steps={n: step for n, step in outcome.earlier_steps.items() if n in uncounted},
        counts_steps=any(point.values.keys() <= reported.counted for point in reported.points[:1]),
    )


def read_again(
    command: Command, params: Mapping[str, Any], folder: Path, needs: Needs
) -> tuple[list[CurvePoint], Outcome]:
    """Return the curve and the outcome that a finished run's folder gives. Nothing is run."""
    metrics = KeptMetrics(command, params, needs.names, folder)
    curve = Curve(tuple(needs.required_metrics), is_patient=True)
    try:
        for step, values in metrics.read_all().points:
            curve.add(step, {name: value for name, value in values.items() if name != "step"})
        curve.check_ending()
    except DivergedError as error:
        cause = f"Diverged: {error}"
        return list(curve.points), Outcome("finished", unread="diverged", cause=cause, error=cause)
    earlier_steps = curve.earlier_steps() if curve.points else {}
    outcome = Outcome("finished", curve.latest, curve.missing, earlier_steps=earlier_steps)
    return list(curve.points), with_readings(outcome, command, metrics, needs)


def _advice(command: Command, last_lines: Sequence[str]) -> str:
    if command.metrics_file:
        return f"It wrote no numbers to {command.metrics_file} in {{dir}} or its own folder."
    if command.patterns:
        return "No line of its output matches a pattern under `metrics`."
    proposed = propose_patterns(last_lines)
    if proposed:
        return (
            "It prints prose, which gensweep reads only by patterns. If these are its metrics, "
            f"add them to the sweep file and run it again: metrics: {json.dumps(proposed)}"
        )
    return (
        'Have it print lines like {"loss": 0.5}, or log to wandb, TensorBoard or MLflow; or '
        "give `metrics` or `metrics_file`."
    )
