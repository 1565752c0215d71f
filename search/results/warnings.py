"""What a reader of a sweep's numbers must know about them. Every view shows the same lines."""

from collections import Counter
from collections.abc import Iterator, Sequence

from gensweep.data.errors import first_few
from gensweep.search.questions.history import History
from gensweep.search.questions.scores import Summary
from gensweep.search.results.code_changes import changes_since, code_on_record, replaced_elsewhere
from gensweep.search.results.origins import disagreements
from gensweep.search.store.measurements import measured_names
from gensweep.search.store.records import RunRecord
from gensweep.trainables.entry.kinds import BUILT_IN

_MOST_REMARKS = 6


def warnings_of(history: History, task: str | None = None) -> list[str]:
    """Return the warnings on one task, or on all."""
    summaries = [s for s in history.summaries() if task in (None, s.config.task)]
    runs = [
        run
        for run in history.counted_runs()
        if run.status == "finished" and task in (None, history.configs[run.key].task)
    ]
    return [
        *changes_since(history.sweep.name, code_on_record(history, task)),
        *replaced_elsewhere(history, runs),
        *history.spec.warnings,
        *history.sweep.left_out,
        *(
            line
            for own in ([task] if task else history.spec.tasks)
            for line in disagreements(history, own)
        ),
        *_remarks(runs),
        *_copies(runs, summaries),
        *_uneven_endings(summaries),
        *_earlier_values(runs),
        *_unmeasured(runs),
        *_partial_metrics(history, runs),
    ]


def step_of(run: RunRecord, metric: str) -> int:
    """Return the step that a run's final value of a metric comes from."""
    return run.earlier_steps.get(metric, run.last_step(metric))


def uneven_metrics(runs: Sequence[RunRecord]) -> list[str]:
    """Return the metrics whose steps must be shown beside the final values of one config's runs."""
    runs = [run for run in runs if run.step or not run.brought_from]  # a table has no steps
    ends_evenly = len({(run.step, *run.stage_steps.values()) for run in runs}) < 2
    names: dict[str, None] = {}
    for run in runs:
        measured = {name for noted in run.measurements.values() for name in noted["metrics"]}
        for name in run.earlier_steps if ends_evenly else run.metrics:
            is_uneven = name in run.earlier_steps or run.last_step(name) != runs[0].last_step(name)
            if is_uneven and not (
                name.startswith("time/") or name in run.derived or name in measured
            ):
                names[name] = None
    return list(names)


def _remarks(runs: Sequence[RunRecord]) -> list[str]:
    """A doubt quotes values, so that of one run stands for the others' on the same metric."""
    doubts = {name: doubt for run in reversed(runs) for name, doubt in run.doubts.items()}
    lines = list(dict.fromkeys([*doubts.values(), *(text for r in runs for text in r.remarks)]))
    if len(lines) > _MOST_REMARKS:
        lines[_MOST_REMARKS:] = [f"There are {len(lines) - _MOST_REMARKS} more such warnings."]
    return lines


def _copies(runs: Sequence[RunRecord], summaries: Sequence[Summary]) -> Iterator[str]:
    left_out = len(runs) - sum(len(s.finished) for s in summaries if not s.config.dropped)
    if left_out > 0 and any(run.copy_of is not None for run in runs):
        yield (
            f"{left_out} of {len(runs)} runs repeat another seed's curves to six "
            "digits. Such copies count as one run, in `n` and in every interval."
        )


def _uneven_endings(summaries: Sequence[Summary]) -> Iterator[str]:
    ranges = []
    for summary in summaries:
        for stage in (summary.scored[0].stages if summary.scored else None) or [""]:
            steps = [
                run.last_step(stage) for run in summary.scored if run.step or not run.brought_from
            ]
            if len(set(steps)) > 1:
                name = f"{stage} of config" if stage else "config"
                ranges.append(
                    f"{name} {summary.config.number} from step {min(steps)} to {max(steps)}"
                )
    if ranges:
        yield f"The runs of one config ended at different steps: {first_few(ranges)}."


def _earlier_values(runs: Sequence[RunRecord]) -> Iterator[str]:
    examples: dict[str, str] = {}
    for run in runs:
        for name, step in run.earlier_steps.items():
            examples.setdefault(name, f"{name} at step {step} of {run.last_step(name)}")
    if examples:
        found = first_few(list(examples.values()))
        yield f"Some final values were reported before their run's last step, such as {found}."


def _unmeasured(runs: Sequence[RunRecord]) -> Iterator[str]:
    for name, count in Counter(name for run in runs for name in run.measurements).items():
        if count < len(runs):
            yield (
                f"{len(runs) - count} of {len(runs)} finished runs lack the measurement {name}. "
                "Run `gensweep measure` again."
            )


def _partial_metrics(history: History, runs: Sequence[RunRecord]) -> Iterator[str]:
    """Yield a line on the metrics that some runs of a user's task have, and others never gave."""
    explained, parts = {*history.spec.derive, *measured_names(runs)}, []
    for task in history.spec.tasks.keys() - BUILT_IN.keys():
        own = [run for run in runs if history.configs[run.key].task == task]
        counts = Counter(name for run in own for name in (*run.metrics, *run.missing))
        parts += [
            f"{name} ({count} of {len(own)})"
            for name, count in counts.items()
            if count < len(own) and name not in explained
        ]
    if parts:
        yield f"Only some of the finished runs have reported {first_few(parts)}."
