"""What the terminal, the report, the live page and MLflow say about stages and continued runs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from gensweep.analysis.text import format_value
from gensweep.search.questions.history import History
from gensweep.search.store.records import RunRecord, StageRecord


def stage_sentences(history: History, runs: Sequence[RunRecord]) -> Iterator[str]:
    """Yield what Methods must say about how these finished runs were made."""
    stages = {name: own for name, own in history.stages_behind(runs).items() if own}
    if stages:
        counts = ", ".join(f"{name} ({_times(len(own))})" for name, own in stages.items())
        yield f"The runs went through these stages, each made once for its own values: {counts}."
    for name in _shared_by_seeds(runs):
        yield (
            f"The stage {name} takes no seed, so the seeds of a config share it, and the intervals "
            "leave out its variation."
        )
    continued = sum(run.continued_from is not None for run in runs)
    if continued:
        yield (
            f"{continued} of the runs went on from the files of a run with a smaller "
            f"{history.spec.continues or 'length'}, and did not train from the start."
        )


def _times(count: int) -> str:
    return "1 time" if count == 1 else f"{count} times"


def _shared_by_seeds(runs: Sequence[RunRecord]) -> list[str]:
    seeds = defaultdict[tuple[str, str], set[int]](set)
    for run in runs:
        for name, uid in run.stages.items():
            seeds[name, uid].add(run.seed)
    return list(dict.fromkeys(name for (name, _), own in seeds.items() if len(own) > 1))


def stage_counts(history: History, runs: Sequence[RunRecord]) -> dict[str, str]:
    """Return, for each stage, how many of it these runs have in each state."""
    lines = {}
    for name, stages in history.stages_behind(runs).items():
        counts = Counter("reused" if stage.reused_from else stage.status for stage in stages)
        lines[name] = ", ".join(f"{n} {status}" for status, n in counts.items()) or "none yet"
    return lines


def state_of_stage(stage: StageRecord) -> str:
    """Return a stage's status, with where it came from."""
    words = [stage.status, f"reused from {stage.reused_from}" if stage.reused_from else ""]
    if stage.continued_from is not None:
        words.append(f"continued from {format_value(stage.continued_from)}")
    return ", ".join(filter(None, words))


def position_of(history: History, run: RunRecord) -> str:
    """Return where an unfinished run is, as in "at step 20 of train"."""
    stages = history.stages_of(run)
    if not history.stage_names:
        return f"at step {run.step:,}" + (f" of {run.steps:,}" if run.steps else "")
    for name, stage in stages.items():
        if stage.status != "finished":
            return f"at step {stage.step:,} of {name}"
    waiting = [name for name in history.stage_names if name not in stages]
    return f"waiting for {waiting[0]}" if waiting else "after its last stage"
