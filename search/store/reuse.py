"""Taking over the runs and stages that other sweeps in the store have finished."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from gensweep.search.definition.candidate import Candidate
from gensweep.search.definition.setup import Setup
from gensweep.search.definition.stage_plan import StageIdentity
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.store import rereading
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.lookalikes import Lookalikes
from gensweep.search.store.measurements import without_measurements
from gensweep.search.store.records import ConfigRecord, RunRecord, StageRecord, VouchRecord, new_uid
from gensweep.search.store.validity import DATA, VERSION, Standing, Validity, values_of
from gensweep.search.store.vouches import sentence_on
from gensweep.trainables.entry.command_task import Command
from gensweep.trainables.entry.stages_task import Stage
from gensweep.trainables.metrics.curve import CurvePoint
from gensweep.trainables.project.layers import damage_to
from gensweep.trainables.run.reading import Needs

Record = TypeVar("Record", bound=RunRecord)


@dataclass(frozen=True)
class Loan(Generic[Record]):
    """A new record that shares another's files. Nothing of it is saved yet."""

    run: Record
    vouches: Sequence[VouchRecord]
    points: Sequence[CurvePoint] | None = None
    """Its own curve, if this sweep reads the output in another way."""


class RunCache:
    """Finds a finished run or stage that `Validity` takes for the wanted one."""

    def __init__(
        self, ledger: Ledger, tasks: Mapping[str, TaskPlan], needs: Callable[[Stage | None], Needs]
    ) -> None:
        """`ledger` is that of the sweep that would take the runs. `needs` is `History.needs`."""
        self._ledger, self._store, self._tasks, self._needs = ledger, ledger.store, tasks, needs
        self._oldest = ledger.sweep.created if ledger.sweep.restarted else 0.0
        self._validity = Validity(ledger.sweep, ledger.vouches, ledger.store.salt)
        self._lookalikes: dict[str, Lookalikes] = {}
        self.outdated: dict[str, list[str]] = {}
        """For the key of a stage that could not be taken, what it read that has changed."""

    def find(self, config: ConfigRecord | Candidate, seed: int) -> Loan[RunRecord] | None:
        task, wanted = self._tasks[config.task], config.setup
        setups = {config.key: wanted, **self._lookalikes_of(task).of_config(wanted)}
        for key, stored in setups.items():
            for sweep, made in self._store.finished_runs(key, seed):
                standing = self._standing(task, made, stored, wanted, values_of(config))
                if standing is None or not standing.holds:
                    continue
                # Another sweep's measurements may come from other code than this one's.
                made = without_measurements(made, made.measurements).moved(stored, wanted)
                made = replace(made, key=config.key, copy_of=None)
                command = task.command_of(config.params)
                loan = self._loan(made, sweep, standing, command, stored, None)
                if loan:
                    return loan
        return None

    def find_stage(
        self, task: TaskPlan, stage: Stage, identity: StageIdentity, values: Mapping[str, Any]
    ) -> Loan[StageRecord] | None:
        """Do as `find`, for a stage. `values` are those of a config that needs it."""
        wanted = identity.setup
        for key in dict.fromkeys([identity.key, *self._lookalikes_of(task).of_stage(identity)]):
            for sweep, made in self._store.stages_like(key, "finished"):
                stored = made.identity.setup
                standing = self._standing(task, made, stored, wanted, values)
                if standing is None:
                    continue
                names = [change.name for change in standing.changes]
                if names and not standing.values and not names[0].startswith((VERSION, DATA)):
                    self.outdated[identity.key] = names
                if standing.holds and damage_to(self._store.files(made)) is None:
                    made = made.under(identity)
                    loan = self._loan(made, sweep, standing, stage.task.command, stored, stage)
                    if loan:
                        return loan
        return None

    def accept(self, loan: Loan[Record]) -> Record:
        """Save all of a loan but its record, and return that. Call it in a transaction."""
        if loan.points is not None:
            self._store.save_points(loan.run, 0, loan.points)
        sweep = self._ledger.sweep
        if any(vouch.uid not in sweep.vouches for vouch in loan.vouches):
            sweep.vouches |= {vouch.uid: sentence_on(vouch) for vouch in loan.vouches}
            self._store.save_sweep(sweep)
        return loan.run

    def is_still_there(self, loan: Loan[RunRecord]) -> bool:
        """Return whether no `rm` has taken the run since it was found."""
        return self._store.has_curve(loan.run.storage_uid) or self._store.files(loan.run).exists()

    def sweep_at_work_on(self, key: str) -> str | None:
        """Return the name of another sweep that is running this stage right now."""
        for sweep, made in self._store.stages_like(key, "running"):
            is_fresh = made.continued_from is None or self._ledger.sweep.spec.continues
            is_wanted = sweep != self._ledger.sweep.name and is_fresh and self._may_take(made)
            if is_wanted and self._store.is_live(sweep):
                return sweep
        return None

    def configs(self) -> Iterator[ConfigRecord]:
        """Yield the configs of every sweep."""
        for sweep in self._store.sweeps():
            yield from self._store.configs(sweep.uid)

    def stages(self) -> Iterator[StageRecord]:
        """Yield the stages of every sweep."""
        for sweep in self._store.sweeps():
            yield from self._store.stages(sweep.uid)

    def _lookalikes_of(self, task: TaskPlan) -> Lookalikes:
        if task.label not in self._lookalikes:
            self._lookalikes[task.label] = Lookalikes(self._store, task, self._ledger.vouches)
        return self._lookalikes[task.label]

    def _may_take(self, made: RunRecord) -> bool:
        return made.lendable and made.started >= self._oldest

    def _standing(
        self,
        task: TaskPlan,
        made: RunRecord,
        stored: Setup,
        wanted: Setup,
        values: Mapping[str, Any],
    ) -> Standing | None:
        """Return how a run compares, or None if it may not be lent at all."""
        if not self._may_take(made):
            return None
        standing = self._validity.of(task, made, stored, wanted, values)
        return standing if standing.may_be_lent else None

    def _loan(
        self,
        made: Record,
        sweep: str,
        standing: Standing,
        command: Command | None,
        stored: Setup,
        stage: Stage | None,
    ) -> Loan[Record] | None:
        origin = made.reused_from or sweep
        copy = replace(made, uid=new_uid(), source=made.storage_uid, reused_from=origin)
        if command is None or not rereading.is_due(copy, command):
            return Loan(copy, standing.vouches)
        found = rereading.reread(self._store, copy, command, stored.params, self._needs(stage))
        if found is None or found.run.is_unread:
            return None
        return Loan(found.run, standing.vouches, found.points)
