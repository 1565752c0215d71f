"""Reading a sweep's kept output again, after its `metrics`, `metrics_file` or `reports` changed."""

from collections.abc import Sequence
from dataclasses import replace

from gensweep.data.errors import GensweepError, InputError
from gensweep.search.planning.plan import Plan
from gensweep.search.questions.history import History
from gensweep.search.store import rereading
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import RunRecord, StageRecord, SweepRecord
from gensweep.search.store.rereading import Reread
from gensweep.search.store.stage_runs import ended_with, under_way


def read_again(
    plan: Plan, ledger: Ledger, due: Sequence[RunRecord], *, retries: bool
) -> list[Reread[RunRecord]]:
    """Return these runs and stages as they read today, with their new curves already stored.

    With `retries`, the failed ones are left for training. Raises InputError if a result would be
    lost, and GensweepError if one is still in doubt.
    """
    if not due:
        return []
    unsaved = SweepRecord(plan.spec.name, plan.for_the_store())
    needs = History(Ledger(ledger.store, unsaved), plan.question).needs
    stages = {stage.name: stage for task in plan.tasks.values() for stage in task.stages}
    readings = []
    for run in due:
        if retries and run.is_unread:
            continue
        if isinstance(run, StageRecord):
            stage = stages[run.name]
            command, params, needed = stage.task.command, run.params, needs(stage)
        else:
            config = ledger.configs[run.key]
            own = plan.tasks[config.task].command_of(config.params)
            assert own
            command, params, needed = own, config.params, needs(None)
        found = rereading.reread(ledger.store, run, command, params, needed)
        if found is None and run.is_unread:
            continue
        found = _checked(found, run, ledger)
        if found.run.reading != run.reading or not found.run.is_unread:
            ledger.store.save_points(found.run, 0, found.points)
            readings.append(replace(found, points=[]))
    return readings


def _checked(found: Reread[RunRecord] | None, run: RunRecord, ledger: Ledger) -> Reread[RunRecord]:
    if found is None:
        raise InputError(
            f"The way to read metrics has changed, and {ledger.store.files(run)} does not hold all "
            "that its run reported, so that run cannot be read again. Undo the change, or add "
            "--restart or --redo to train it again."
        )
    if found.run.is_unread and not run.is_unread:
        raise InputError(
            f"With today's `metrics`, `metrics_file` and `reports`, finished runs would have no "
            f"result, so nothing was changed: {found.run.cause}"
        )
    if found.is_doubtful:
        raise GensweepError(f"{found.run.cause}\nThe sweep has stopped; finished runs are safe.")
    return found


def save_readings(ledger: Ledger, readings: Sequence[Reread[RunRecord]]) -> None:
    """Put the new readings in place of the old, and reopen what a pruner decided by those."""
    renewed = set()
    for reading in readings:
        if isinstance(reading.run, StageRecord):
            ledger.save_stage(reading.run)
            renewed.add(reading.run.storage_uid)
        else:
            ledger.save_run(reading.run)
    for run in ledger.all_runs():
        if renewed.intersection(run.stages.values()):
            ledger.save_run(_with_its_stages(run, ledger))
    if any(reading.moves_a_goal for reading in readings):
        for config in list(ledger.configs.values()):
            if config.stopped_at is not None:
                ledger.save_config(replace(config, stopped_at=None))
        for run in ledger.all_runs():
            if run.status == "paused":
                ledger.save_run(replace(run, status="killed"))


def _with_its_stages(run: RunRecord, ledger: Ledger) -> RunRecord:
    stages, bare = ledger.stages_of(run), rereading.without_readings(run)
    if run.status == "finished":
        return rereading.with_lasting_measurements(ended_with(bare, stages), run)
    return replace(under_way(bare, stages), status="killed", cause=None, error=None)
