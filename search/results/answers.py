"""What `threshold`, `tune` and `racing` found, as rows and as sentences."""

from collections.abc import Iterator

from gensweep.analysis.text import rounded
from gensweep.search.results.rows import Row, filled, run_row
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.thresholds import ThresholdRuns, threshold_runs
from gensweep.search.store.tuning import tuning_warnings, tunings

_RESERVED = {"task", "estimate", "low", "high", "runs", "status", "settled", "note"}


def threshold_rows(ledger: Ledger) -> list[Row]:
    rows = [threshold_row(group) for group in threshold_runs(ledger).values()]
    names = dict.fromkeys(name for row in rows for name in row if name not in _RESERVED)
    return [{"task": row["task"], **names, **row} for row in rows]


def threshold_row(group: ThresholdRuns) -> Row:
    estimate, low, high = group.values()
    others = {f"param/{n}" if n in _RESERVED else n: value for n, value in group.others.items()}
    return {
        "task": group.task,
        **others,
        "estimate": estimate,
        "low": low,
        "high": high,
        "runs": len(group.trials),
        "status": group.found.status if group.trials else None,
        "settled": group.is_settled,
        "note": group.note(),
    }


def threshold_sentence(group: ThresholdRuns, *, with_task: bool = False) -> str:
    estimate, low, high = group.values()
    parameter, found = group.settings.parameter, ""
    if estimate is not None:
        least, most = map(rounded, group.axis.ends)
        ends = rounded(low) or f"below {least}", rounded(high) or f"above {most}"
        found = (
            f"{parameter} = {rounded(estimate)} (95% interval {ends[0]} to {ends[1]}), from "
            f"{len(group.trials)} runs."
        )
    name = group.name(with_task=with_task)
    return " ".join(filter(None, (f"{name}:" if name else "", found, group.note())))


def tuning_rows(ledger: Ledger) -> list[Row]:
    """A row for each tuning run, with whether its setting was `chosen`."""
    trials = (trial for tuning in tunings(ledger).values() for trial in tuning.trials)
    return filled(
        [
            run_row(ledger, run, chosen=trial.config.role == "winner")
            for trial in trials
            for run in trial.runs
        ]
    )


def unfitted(ledger: Ledger, task: str) -> Iterator[str]:
    """A line on the runs that did not fit their training data, if there are any."""
    own = (run for run in ledger.counted_runs() if ledger.configs[run.key].task == task)
    fits = [fit for run in own if (fit := ledger.has_fitted(run)) is not None]
    if not all(fits):
        yield (
            f"{fits.count(False)} of {len(fits)} runs of {task} did not fit their training data "
            f"({ledger.fit_rule(task)}), so they show speed of learning as well as generalization. "
            f"{ledger.about(task)['fit_advice']}"
        )


def findings(ledger: Ledger) -> Iterator[str]:
    """Lines that a table of configs does not say."""
    spec = ledger.sweep.spec
    yield from (f"Warning: {line}" for task in spec["tasks"] for line in unfitted(ledger, task))
    if spec["threshold"]:
        settings = spec["threshold"]
        yield f"Where {settings['share']:.0%} of seeds reach {settings['success']}:"
        for group in threshold_runs(ledger).values():
            yield f"  {threshold_sentence(group, with_task=len(spec['tasks']) > 1)}"
    if tune := spec["tune"]:
        trials = [trial for tuning in tunings(ledger).values() for trial in tuning.trials]
        yield (
            f"Tuned {', '.join(tune['space'])} on {next(iter(tune['objective']))}: "
            f"{sum(trial.is_over for trial in trials)} of {tune['configs'] * len(spec['groups'])} "
            "trials are over. Their seeds count in no mean."
        )
        yield from (f"Warning: {warning}" for warning in tuning_warnings(ledger))
    if spec["racing"]:
        yield (
            "The best config of a race is judged by all runs, its neighbours' too, so it need not "
            "have the highest mean."
        )
