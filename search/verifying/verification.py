"""One `gensweep verify`: which runs it replays, and what they show. It changes no result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gensweep.analysis.selection import Selection
from gensweep.data.errors import InputError
from gensweep.search.definition.setup import Setup
from gensweep.search.definition.stage_plan import StageIdentity
from gensweep.search.execution.options import ExecutionOptions
from gensweep.search.planning.selecting import check_selects_some
from gensweep.search.questions.design import Tasks
from gensweep.search.questions.registry import StoredHistory
from gensweep.search.store import rereading
from gensweep.search.store.ledger import Ledger, locked_ledger
from gensweep.search.store.records import RunRecord
from gensweep.search.store.stage_runs import of_stage
from gensweep.search.store.validity import Standing, Validity, values_of
from gensweep.search.terminal import say
from gensweep.search.verifying import choosing
from gensweep.search.verifying.conclusion import Checked, Verified
from gensweep.search.verifying.curves import Curves, by_metric, clocks_among, first_parting
from gensweep.search.verifying.finding_code import todays_tasks
from gensweep.search.verifying.replays import Replayed, replays
from gensweep.trainables.entry.stages_task import Stage
from gensweep.trainables.metrics.curve import CurvePoint

_MOST_ROUNDS = 3  # of further replays, to tell explanations apart


@dataclass(frozen=True)
class Request:
    """What the user asks to have replayed."""

    where: str | None = None
    runs: int | None = None
    """With None, few that cover every value, and then as many as explain a difference."""
    was: Mapping[str, Any] = field(default_factory=dict)

    def condition(self) -> Selection | None:
        try:
            return None if self.where is None else Selection.parse(self.where)
        except ValueError as error:
            raise InputError(f"--where: {error}") from None


def verify(
    name: str,
    folder: Path,
    request: Request,
    execution: ExecutionOptions,
    tasks: Tasks | None = None,
) -> Verified:
    """Replay some of a sweep's runs. Without `tasks`, they are found where the sweep has them."""
    with locked_ledger(folder, name) as ledger:
        return _Verification(ledger, request, tasks).run(execution)


class _Verification:
    """The replays of one sweep, round by round."""

    def __init__(self, ledger: Ledger, request: Request, tasks: Tasks | None) -> None:
        self._ledger, self._request, self._history = ledger, request, StoredHistory(ledger)
        self._runs = self._finished_runs()
        configs = [ledger.configs[key] for key in self._runs]
        self._tasks = tasks or todays_tasks(ledger, configs)
        several_tasks = len({config.task for config in configs}) > 1
        settings = {
            c.key: {"task": c.task, **c.setting} if several_tasks else c.setting for c in configs
        }
        self._found = Verified(ledger.sweep, settings, request.was)
        condition = request.condition()
        if condition:
            check_selects_some("--where", condition, map(values_of, configs))
            configs = [config for config in configs if condition.holds(values_of(config))]
        self._allowed = {config.key: settings[config.key] for config in configs}

    def _finished_runs(self) -> dict[str, list[RunRecord]]:
        """Return them by config, with the quickest config first."""
        runs: dict[str, list[RunRecord]] = {}
        for run in self._history.counted_runs():
            if run.status == "finished" and not run.brought_from:
                runs.setdefault(run.key, []).append(run)
        if not runs:
            name = self._ledger.sweep.name
            raise InputError(f"The sweep {name!r} has trained no run that could be replayed.")
        seconds = {key: round(own[0].metrics.get("time/wall_s", 0)) for key, own in runs.items()}
        return {key: runs[key] for key in sorted(runs, key=seconds.__getitem__)}

    def _first_choice(self) -> list[RunRecord]:
        keys = choosing.covering(self._allowed)
        if self._request.runs is None:
            return [self._runs[key][0] for key in keys]
        places = {key: place for place, key in enumerate(dict.fromkeys([*keys, *self._allowed]))}
        ranked = [
            (nth, places[key], run) for key in places for nth, run in enumerate(self._runs[key])
        ]
        return [run for _, _, run in sorted(ranked, key=lambda r: r[:2])[: self._request.runs]]

    def run(self, execution: ExecutionOptions) -> Verified:
        found, runs = self._found, self._first_choice()
        arguments = self._tasks, execution, self._request.was
        say(f"Replaying {len(runs)} run(s) with today's code. No result changes.")
        with replays(self._ledger, "first", *arguments) as first:
            self._compare(runs, first.of(runs))
            parted = [checked for checked in found.checked if checked.parting]
            for checked in parted[:1]:
                say(
                    "A run differs. Replaying it once more, to see whether the code repeats itself."
                )
                with replays(self._ledger, "second", *arguments) as second:
                    self._check_it_repeats(checked, second.of([checked.stored])[0])
            for _ in range(_MOST_ROUNDS if self._request.runs is None else 0):
                runs = self._telling_runs()
                if runs:
                    say(f"Replaying {len(runs)} more, to find the parameter that explains it.")
                    self._compare(runs, first.of(runs))
        return found

    def _telling_runs(self) -> list[RunRecord]:
        found = self._found
        if found.why_it_cannot_tell or not found.differing:
            return []
        tried = {checked.stored.key for checked in found.checked}
        untried = {key: values for key, values in self._allowed.items() if key not in tried}
        conditions = choosing.explanations(*found.evidence())
        return [self._runs[key][0] for key in choosing.telling_apart(conditions, untried)]

    def _compare(self, runs: Sequence[RunRecord], made: Sequence[Replayed]) -> None:
        history, found = self._history, self._found
        for run, replayed in zip(runs, made, strict=True):
            then, now = self._stored_curves(run), replayed.curves
            clocks = clocks_among(then, history.required_curves())
            checked = Checked(history.configs[run.key].number, history.describe(run.key), run, now)
            if replayed.run.status != "finished":
                checked.failure = replayed.run.cause or replayed.run.status
            elif then.keys().isdisjoint(now.keys() - {*clocks}):
                checked.failure = "it reports none of the stored metrics"
            else:
                checked.parting = first_parting(then, now, clocks, history.stage_names)
                found.uncompared |= dict.fromkeys([*clocks, *(then.keys() ^ now.keys())])
            for name in ("device", "threads") if checked.parting else ():
                old, new = run.environment.get(name), replayed.run.environment.get(name)
                if old != new:
                    found.why_it_cannot_tell = (
                        f"the runs were made with the {name} {old}, and replayed with {new}"
                    )
            standings = self._standings(run)
            found.is_edited |= any(standing.is_edited for standing in standings)
            found.needs_a_vouch |= any(standing.changes for standing in standings)
            found.checked.append(checked)

    def _check_it_repeats(self, checked: Checked, again: Replayed) -> None:
        clocks = clocks_among(again.curves, self._history.required_curves())
        parting = first_parting(checked.curves, again.curves, clocks, self._history.stage_names)
        if parting:
            self._found.why_it_cannot_tell = (
                f"today's code does not repeat itself, as is usual on a GPU. Two replays of config "
                f"{checked.number} differ {parting}"
            )

    def _stages(self, run: RunRecord) -> dict[str, Stage]:
        task = self._tasks[self._ledger.configs[run.key].task]
        return {stage.name: stage for stage in task.stages}

    def _stored_curves(self, run: RunRecord) -> Curves:
        """Return its curves as today's `metrics` would read them."""
        if not run.stages:
            config = self._ledger.configs[run.key]
            return by_metric(self._points(run, None, config.task, config.params))
        task, today, points = self._ledger.configs[run.key].task, self._stages(run), []
        for name, stage in self._ledger.stages_of(run).items():
            points += of_stage(name, self._points(stage, today.get(name), task, stage.params))
        return by_metric(points)

    def _points(
        self, run: RunRecord, stage: Stage | None, task: str, params: Mapping[str, Any]
    ) -> list[CurvePoint]:
        store = self._ledger.store
        command = stage.task.command if stage else self._tasks[task].command_of(params)
        found = None
        if command and rereading.is_due(run, command):
            found = rereading.reread(store, run, command, params, self._history.needs(stage))
        return found.points if found else store.points(run)

    def _standings(self, run: RunRecord) -> list[Standing]:
        ledger, config = self._ledger, self._ledger.configs[run.key]
        task, values = self._tasks[config.task], values_of(config)
        validity = Validity(ledger.sweep, ledger.vouches, ledger.store.salt)
        if not run.stages:
            typed = None if task.path_parameters else task.stored_config(config.params)
            data = task.data_digest(typed) if typed else config.data
            today = Setup(task.version_of(config.params).names, data, config.params)
            return [validity.of(task, run, config.setup, today, values)]
        standings, stages = [], self._stages(run)
        for name, record in ledger.stages_of(run).items():
            wanted = record.identity
            if name in stages:
                wanted = StageIdentity.of(task, stages[name], config.params, run.seed, None)
            standings.append(validity.of(task, record, record.identity.setup, wanted.setup, values))
        return standings
