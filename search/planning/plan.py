"""A sweep's keys, checked against its tasks and its question."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from gensweep.data.errors import InputError, prefix_errors, suggest
from gensweep.data.files import digest
from gensweep.search.bringing.choosing import Brought
from gensweep.search.definition.check_claims import check_derived, check_report_keys
from gensweep.search.definition.mistakes import refuse_likely_mistakes
from gensweep.search.definition.own_keys import COMMAND_KEYS
from gensweep.search.definition.samplers import GRID
from gensweep.search.definition.settings import MAX_RUNS, CommandSection
from gensweep.search.definition.spec import SweepSpec, validated
from gensweep.search.definition.stored_spec import StoredSpec, StoredTask, TaskInfo
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.planning import brought_in
from gensweep.search.planning.commit import commit_of
from gensweep.search.questions.design import Design
from gensweep.search.questions.designing import is_one_metric
from gensweep.search.questions.registry import QUESTIONS, read_sweep
from gensweep.trainables.entry.command_line import CommandLine
from gensweep.trainables.entry.command_task import Command, ReportRules
from gensweep.trainables.entry.kinds import find_task, locate
from gensweep.trainables.entry.methods_task import MethodCommands
from gensweep.trainables.entry.source import TaskSource
from gensweep.trainables.entry.stages_task import StageCommands, naming_the_stage

log = logging.getLogger(__name__)


def task_named(spec: SweepSpec, task: object) -> object:
    """Return what `find_task` is given for one of the spec's sections."""
    if spec.stages:
        commands, resources = {}, {}
        for name, stage in spec.stages.items():
            with naming_the_stage(name):
                commands[name] = _command(spec, stage)
            resources[name] = stage.resources.model_dump(exclude_unset=True)
        return StageCommands(commands, resources)
    for axis, settings in spec.own_commands.items():
        if len(spec.own_commands) > 1:
            raise InputError(f"space.{axis}: only one axis can hold commands. Join the two.")
        commands = {}
        for name, own in settings.items():
            with prefix_errors(f"space.{axis}.{name}."):
                commands[str(name)] = _command(spec, _section_of(spec, own))
        return MethodCommands(axis, commands)
    return task if spec.command is None else _command(spec, spec)


def _section_of(spec: SweepSpec, setting: Mapping[str, Any]) -> CommandSection:
    """Return a named setting's command and its kin. What it lacks is the sweep's."""
    keys = {key: setting.get(key, getattr(spec, key)) for key in COMMAND_KEYS}
    if keys["command"] is None:
        raise InputError("command: the other settings have one, and this has none. Give it one.")
    return validated(CommandSection, keys)


def _command(spec: SweepSpec, own: CommandSection) -> Command:
    if not isinstance(own.command, str | list | tuple):
        raise InputError(f"command: {own.command!r} is no command. Give text, or a list of words.")
    line = CommandLine.parse(own.command, spec.fixed)
    reports = spec.reports.model_dump() | own.reports.model_dump(exclude_unset=True)
    return Command(
        line, own.metrics, own.metrics_file, spec.hidden, spec.shared, ReportRules(**reports)
    )


def _with_inputs(source: TaskSource, inputs: Sequence[str], folder: Path) -> TaskSource:
    start = source.home or folder
    names = sorted({name for name in inputs if not name.startswith("!")})
    places = {name: str(locate(Path(name), start)) for name in names}
    return replace(source, inputs=source.inputs or places) if names else source


class Plan:
    """A sweep that is ready to run.

    Building one raises InputError for all that can be known now.
    """

    def __init__(
        self,
        keys: Mapping[str, Any],
        folder: Path,
        measured: Collection[str] | None = (),
    ) -> None:
        """`measured` are the metrics that `measure` has added to its runs; None if unknown."""
        self.keys, self.folder, self.measured = keys, folder, measured
        self.spec, self.question = read_sweep(keys)
        self.tasks, self.brought = self._tasks_and_runs()
        self._check_folders()
        self._check_parameters()
        self._check_continues()
        check_derived(self.spec, self.tasks)
        self.design = self._design()
        self._check_goals()
        self._check_across()
        beside = [name for side in self.question.beside for name in side.estimates]
        check_report_keys(self.spec, self.tasks, [*self.question.estimates, *beside])
        self.planned_runs = self._count_runs()
        log.info("planned %s: %s runs", self.spec.name, self.planned_runs or "endless")
        self.warnings = [*dict.fromkeys(w for t in self.tasks.values() for w in self._warnings(t))]

    @cached_property
    def commit(self) -> str | None:
        """The git commit of the user's task, or else of the sweep's own folder."""
        if self.spec.trains_nothing:
            return None
        own = (task.source.folder for task in self.tasks.values())
        return commit_of(Path(next(filter(None, own), self.folder)))

    @property
    def stage_names(self) -> list[str]:
        return [stage.name for task in self.tasks.values() for stage in task.stages]

    def recall(self, earlier: StoredSpec) -> None:
        """Let the question see the spec that the sweep was last run with, which may add runs."""
        if earlier.question == self.question.name:
            self.question.recall(earlier)
        if self.question.memory:
            self.design = self._design()
            self.planned_runs = self._count_runs()

    def _design(self) -> Design:
        design = self.question.check(self.tasks)
        for side in self.question.beside:
            design.aims += side.check(self.tasks, design)
        return design

    def _tasks_and_runs(self) -> tuple[dict[str, TaskPlan], Brought | None]:
        """Return its tasks, and the runs that it brings in."""
        spec = self.spec
        if spec.runs_from is None:
            return self._plan_tasks(), None
        question = self.question
        metrics = [*spec.named_metrics(), *question.named_metrics(), *question.metrics_beside()]
        if not spec.trains_nothing:
            tasks = self._plan_tasks()
            (task,) = tasks.values()
            return tasks, brought_in.beside(task, spec, self.folder, metrics)
        parameters = [name for side in question.beside for name in side.parameters]
        parameters += [*question.named_parameters(), *filter(None, [spec.across])]
        task, brought = brought_in.alone(spec, self.folder, metrics, parameters)
        return {task.label: task}, brought

    def _check_across(self) -> None:
        name = self.spec.across
        if name is None:
            return
        for task in self.tasks.values():
            varied = list(task.ranges())
            if name not in varied:
                raise InputError(
                    f"across: the sweep does not vary {name!r}. {suggest(name, varied)}"
                )
        if self.design.sampler not in (None, GRID):
            raise InputError(
                f"across: each value of {name} needs the same configs, and so a grid. Remove the "
                "`sampler`, `configs` and `budget`, or set `sampler: grid`."
            )
        compared: dict[str, list[str | None]] = {"baseline": [*self.spec.baseline]}
        for place, claim in enumerate(self.spec.claims):
            compared[f"claims.{place}"] = [*(claim.of or ()), claim.along]
        for key, names in compared.items():
            if name in names:
                raise InputError(
                    f"{key}: it compares values of {name}, which `across` rules out. To speak of "
                    f"one of them, put it under `where`."
                )

    def _plan_tasks(self) -> dict[str, TaskPlan]:
        spec, folder, tasks = self.spec, self.folder, dict[str, TaskPlan]()
        for task, section in spec.sections().items():
            source = _with_inputs(find_task(task_named(spec, task), folder), spec.inputs, folder)
            if source.label in tasks:
                raise InputError(f"tasks: two tasks are called {source.label!r}. Rename one.")
            tasks[source.label] = TaskPlan(
                source,
                section,
                folder,
                prefix=f"tasks.{source.label}." if spec.tasks else "",
                added=self.question.added_space(),
                measured=self.measured,
                derived=spec.derive,
                hidden=spec.hidden,
                shared=spec.shared,
            )
            tasks[source.label].example()  # it raises if no config is possible
        return tasks

    def _check_folders(self) -> None:
        named = [f"inputs: !{name}" for name in self.spec.hidden]
        named += [f"shared: {name}" for name in self.spec.shared]
        if named and not any(task.project for task in self.tasks.values()):
            raise InputError(
                f"{named[0]} has no effect, since only your own code runs in a copy of your "
                "folder. Remove it."
            )

    def _check_parameters(self) -> None:
        known = ["seed"]
        for task in self.tasks.values():
            refuse_likely_mistakes(task)
            if len(self.spec.seeds) > 1 or self.question.seeds_vary:
                task.runnable.check_seeds(task.fixed)
            known += task.parameter_names()
        for name in self.spec.unchecked:
            if name not in known:
                raise InputError(f"unchecked: {name!r} is no parameter. {suggest(name, known)}")

    def _check_continues(self) -> None:
        name = self.spec.continues
        for task in self.tasks.values() if name else ():
            if not task.is_untyped:
                raise InputError(
                    f"continues: {task.label} is a Task, which keeps no checkpoint once it has "
                    "finished. Only a command, a stage or a function can continue. Remove it."
                )
            known = task.parameter_names()
            if name not in known:
                raise InputError(f"continues: {name!r} is no parameter. {suggest(name, known)}")
            values = getattr(task.ranges().get(name), "values", [task.fixed.get(name, 0)])
            for value in values:
                if type(value) not in (int, float):
                    raise InputError(
                        f"continues: {name} is {value!r}, not a number. Name the parameter that "
                        "says how long to train."
                    )

    def _check_goals(self) -> None:
        spec, objective = self.spec, self.design.objective
        goals = [("objective", name) for name in objective]
        for key, name in goals + [("constraints", rule.name) for rule in spec.constraints]:
            for task in self.tasks.values():
                with prefix_errors(f"{key}: "):
                    task.check_goal(name)
                if not isinstance(value := task.example().params.get(name, 0), int | float):
                    raise InputError(f"{key}: {name} is {value!r}, not a number. Name a metric.")
        if spec.budget.target is not None and not objective:
            raise InputError("budget.target: it is a value of the objective. Give an `objective`.")
        has_curve = all(spec.curve_behind(name, way) for name, way in objective.items())
        if spec.early_stopping and not (has_curve and is_one_metric(objective, self.tasks)):
            raise InputError("early_stopping: it needs one objective, which has a curve.")

    def _count_runs(self) -> int | None:
        if self.brought and self.spec.trains_nothing:
            return None
        runs = min(filter(None, (self.design.runs, self.spec.budget.runs)), default=None)
        if (runs or 0) > MAX_RUNS:
            raise InputError(
                f"seeds: {runs:,} runs of {self.design.configs:,} configs are more than "
                f"{MAX_RUNS:,} runs. Use fewer seeds or configs."
            )
        return runs

    def _warnings(self, task: TaskPlan) -> Iterator[str]:
        yield from task.warnings
        for kind in QUESTIONS:
            yield from kind.advice(self.spec, task)

    def for_the_store(self) -> StoredSpec:
        """Return the sweep as the store keeps it: each task in full, and defaults settled."""
        design = self.design
        tasks = {
            label: StoredTask(
                reference=task.source.reference,
                folder=task.source.folder,
                anchor=str(task.folder.resolve()) if task.source.parts else None,
                inputs=task.inputs.paths if task.inputs else {},
                parts=[
                    (*key, str(part.reference), part.folder)
                    for key, part in task.source.parts.items()
                ],
                files={path: digest(text) for path, text in task.code_files().items()},
                code_digests=task.code_digests(),
                project=str(task.project.anchor) if task.project else None,
                about=TaskInfo.of(task.runnable),
                metric_ranges=task.runnable.metric_ranges,
                **task.as_written(),
            )
            for label, task in self.tasks.items()
        }
        return StoredSpec(
            **{**self.spec.as_written(), "objective": design.objective, "sampler": design.sampler},
            tasks=tasks,
            question=self.question.name,
            settings=self.question.settings_as_json(),
            beside=self.question.settings_beside(),
            memory=self.question.memory,
            groups=[(group.task.label, group.values) for group in design.groups],
            planned_configs=design.configs,
            planned_runs=self.planned_runs,
            commit=self.commit,
            warnings=self.warnings,
        )
