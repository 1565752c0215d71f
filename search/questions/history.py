"""A read-only view of a sweep's records, and of what its runs add up to."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from gensweep.analysis.conditions import Constraint, FitRule, parse_constraint
from gensweep.analysis.intervals import (
    Bounds,
    Estimate,
    IntervalRule,
    is_a_time,
    is_accuracy,
    mean_interval,
    metric_range,
    usual_direction,
)
from gensweep.analysis.text import format_params, format_value
from gensweep.search.definition.stored_spec import StoredSpec, TaskInfo
from gensweep.search.questions.scores import (
    ConfigStatus,
    Goals,
    Summary,
    crossings_of,
    default_display_metrics,
    mean_and_sem,
    shared_metrics,
    without_copies,
)
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import FAILURES, ConfigRecord, RunRecord, StageRecord
from gensweep.search.store.stage_runs import within_stage
from gensweep.trainables.entry.stages_task import Stage
from gensweep.trainables.metrics.curve import CurvePoint
from gensweep.trainables.run.reading import Needs

_ACCURACIES = ("ood/accuracy", "id/accuracy")
_MOST_METRICS = 3


class Rules:
    """The part of a Question that says which runs count, and how configs rank."""

    purposes: ClassVar[Sequence[str]] = ("sweep",)
    """The purposes of its own runs. A run with any other comes from a follow-up."""
    seeds_vary = False
    """Whether a config is complete with however many seeds it has been given."""
    finding_columns: Sequence[str] = ()
    """The metrics of its findings. If it has any, they are its result, and not configs' means."""

    def counts(self, history: "History", run: RunRecord) -> bool:
        """Return whether a run counts in its config's means."""
        return run.brought_from is not None or run.seed in history.seeds

    def required_metrics(self, history: "History", purpose: str) -> list[str]:
        """Return the metrics without which a run of this purpose is of no use."""
        return history.goals.names

    def metrics_beside(self) -> list[str]:
        """Return the metrics that the questions beside it need of the runs that count."""
        return []

    def conditions(self) -> Sequence[Constraint]:
        """Return the conditions that it holds runs against, beside those of the shared keys."""
        return ()

    def rank(self, history: "History") -> dict[str, list[Summary]]:
        """Return the configs that can be recommended, best first, as `Goals.ranked` does."""
        return history.goals.ranked(history.summaries())


class History:
    """A sweep's configs and runs, those in flight included. It follows its ledger's changes."""

    def __init__(self, ledger: Ledger, rules: Rules) -> None:
        self._ledger, self.rules = ledger, rules
        self.sweep = ledger.sweep
        self.store_folder = ledger.store.folder
        self.configs: Mapping[str, ConfigRecord] = ledger.configs
        self.runs: Mapping[str, Mapping[int, RunRecord]] = ledger.runs
        """By a config's key, and then by seed."""
        self.vouches = ledger.vouches
        self._ranges: dict[tuple[str, str], Bounds | None] = {}
        self._ranges_at = ledger.revision

    @property
    def spec(self) -> StoredSpec:
        return self.sweep.spec

    @property
    def seeds(self) -> list[int]:
        return self.spec.seeds

    @property
    def goals(self) -> Goals:
        return Goals(self.spec.objective, self.spec.constraints, self.spec.across)

    @property
    def why_stopped(self) -> str:
        """What ended its last start before its time, if that was a fault."""
        return self.sweep.note if self.sweep.state == "aborted" else ""

    @property
    def edit_sentences(self) -> list[str]:
        """A sentence on each edit across which its runs are compared."""
        return [*self.sweep.kept_despite, *self.sweep.vouches.values()]

    @property
    def crossings(self) -> list[str]:
        """The derived metrics that a run lacks if it never meets their condition."""
        return [name for name, how in self.spec.derive.items() if how.first]

    def points(self, run: RunRecord) -> list[CurvePoint]:
        """Return a run's curve. The store must still be open."""
        return self._ledger.store.points(run)

    def files(self, run: RunRecord) -> Path:
        """Return a run's folder. With stages, that is the folder of the last that it came to."""
        return self._ledger.store.folder_of(next(reversed(run.stages.values()), run.storage_uid))

    def stages_of(self, run: RunRecord) -> Mapping[str, StageRecord]:
        return self._ledger.stages_of(run)

    def stages_behind(self, runs: Iterable[RunRecord]) -> dict[str, list[StageRecord]]:
        """Return, for each stage's name, the records that these runs have of it. None repeats."""
        found: dict[str, dict[str, StageRecord]] = {name: {} for name in self.stage_names}
        for run in runs:
            for name, stage in self.stages_of(run).items():
                found.setdefault(name, {})[stage.key] = stage
        return {name: list(stages.values()) for name, stages in found.items()}

    @property
    def stage_names(self) -> list[str]:
        references = (task.reference for task in self.spec.tasks.values())
        return [name for r in references if isinstance(r, dict) for name in r.get("stages", ())]

    def configs_in_order(self) -> list[ConfigRecord]:
        return self._ledger.configs_in_order()

    def all_runs(self) -> list[RunRecord]:
        return self._ledger.all_runs()

    def own_runs(self) -> list[RunRecord]:
        """Return the runs that results list, which leaves out those of trials and follow-ups."""
        runs = (run for run in self.all_runs() if self.configs[run.key].role != "trial")
        return [run for run in runs if run.purpose == "sweep" or run.seed in self.seeds]

    def counted_runs(self) -> list[RunRecord]:
        """Return the runs of the configs and seeds that the sweep has now."""
        kept = (run for run in self.own_runs() if not self.configs[run.key].dropped)
        return [run for run in kept if self.rules.counts(self, run)]

    def is_auxiliary(self, run: RunRecord) -> bool:
        """Return whether the question made this run to choose by, and not to report."""
        return run.purpose != "sweep" and run.purpose in self.rules.purposes

    def required_metrics(self, purpose: str = "sweep") -> list[str]:
        beside = self.rules.metrics_beside() if purpose == "sweep" else []
        return list(dict.fromkeys([*self.rules.required_metrics(self, purpose), *beside]))

    def required_curves(self, purpose: str = "sweep") -> list[str]:
        """Return what a run must report: the required metrics, or what they are derived from."""
        derive, names = self.spec.derive, self.required_metrics(purpose)
        return [curve for n in names for curve in (derive[n].curves if n in derive else [n])]

    def needs(self, stage: Stage | None) -> Needs:
        """Return what the sweep needs of a command's reports, or of one stage's."""
        curves, finals = self.required_curves(), self.needed_finals()
        if stage is None:
            return Needs(curves, finals, must_report=True)
        own = within_stage(stage.name, curves), within_stage(stage.name, finals)
        command = stage.task.command
        return Needs(*own, must_report=any((*own, command.patterns, command.metrics_file)))

    def needed_finals(self) -> list[str]:
        """Return the metrics by whose final values the sweep ranks, judges or chooses."""
        names = [name for purpose in self.rules.purposes for name in self.required_metrics(purpose)]
        for claim in self.spec.claims:
            names += filter(None, (claim.metric, claim.against, claim.holding))
        return list(dict.fromkeys(names))

    def main_metrics(self, task: str) -> list[str]:
        """Return the few metrics that a task's results are shown by, the most important first."""
        runs = [run for run in self.own_runs() if self.configs[run.key].task == task]
        # A first crossing is shown apart, in a way that allows for the runs that never cross.
        reported = {name for run in runs for name in run.metrics} - {*self.crossings}
        derive, claimed = self.spec.derive, [claim.metric for claim in self.spec.claims[:1]]
        goals = [name for name in self.required_metrics() or claimed if name in reported]
        goals = goals or [derive[name].curve for name in self.crossings[:1]]
        wanted = [name for name in dict.fromkeys([*goals, *_ACCURACIES]) if name in reported]
        others = (name for name in default_display_metrics(runs) if name in reported)
        return (wanted or list(others))[: max(_MOST_METRICS, len(goals))]

    def leaders(self) -> list[Summary]:
        """Return each ranking's best config, or with several objectives the Pareto front."""
        if len(self.goals.objective) > 1:
            return self.goals.front(self.summaries())
        return list(self.best().values())

    def conditions(self) -> list[Constraint]:
        """Return every bound that the sweep holds a metric against."""
        fits = (self.fit_rule(task) for task in self.spec.tasks)
        of_fits = [rule for fit in fits if fit for rule in fit.conditions]
        crossings = (parse_constraint(how.first) for how in self.spec.derive.values() if how.first)
        return [*crossings, *self.spec.constraints, *self.rules.conditions(), *of_fits]

    def metric_ranges(self, task: str) -> dict[str, tuple[float, float] | None]:
        """Return the ranges that the task declares, and over them the sweep's."""
        return {**self.spec.tasks[task].metric_ranges, **self.spec.metric_ranges}

    @property
    def interval_rule(self) -> IntervalRule:
        return IntervalRule(is_cautious=self.spec.intervals == "cautious")

    def range_of(self, task: str, metric: str) -> Bounds | None:
        """Return a metric's range. Whether an accuracy is in per cent shows in all its values."""
        if self._ranges_at != self._ledger.revision:
            self._ranges, self._ranges_at = {}, self._ledger.revision
        if (task, metric) not in self._ranges:
            runs = self.all_runs() if is_accuracy(metric) else ()
            own = (run for run in runs if self.configs[run.key].task == task)
            seen = [run.metrics[metric] for run in own if metric in run.metrics]
            self._ranges[task, metric] = metric_range(metric, seen, self.metric_ranges(task))
        return self._ranges[task, metric]

    def estimate(self, task: str, runs: Sequence[RunRecord], metric: str) -> Estimate:
        """Return the mean of a metric over those of these runs that have it, with its interval."""
        values = [run.metrics[metric] for run in runs if metric in run.metrics]
        found = mean_interval(values, self.range_of(task, metric), self.interval_rule)
        return found.at_least(0) if is_a_time(metric) or metric in self.crossings else found

    def partial_metrics(self, runs: Sequence[RunRecord]) -> dict[str, list[float]]:
        """Return the values of each metric that only some of these runs have.

        A first crossing is not among them, nor a goal: a run's lack of one is a result.
        """
        values = defaultdict(list)
        for run in runs:
            for name, value in run.metrics.items():
                values[name].append(value)
        spoken_for = {*self.crossings, *self.required_metrics()}
        return {n: own for n, own in values.items() if len(own) < len(runs) and n not in spoken_for}

    def mean_columns(
        self, task: str, runs: Sequence[RunRecord], others: Collection[str] = ()
    ) -> dict[str, float | None]:
        """Return the mean of each metric, with its error and intervals.

        If only some of the runs have a metric, `_n` counts those. `others` are the metrics of
        other rows of the same table, whose names must not collide.
        """
        partial = self.partial_metrics(runs)
        metrics = shared_metrics(runs) | {n: mean_and_sem(values) for n, values in partial.items()}
        names, columns = {*metrics, *others}, dict[str, float | None]()
        for name, (mean, sem) in metrics.items():
            is_taken = name == "n" or (name.endswith("_sem") and name[:-4] in names)
            column = f"metric/{name}" if is_taken else name
            columns |= {column: mean, f"{column}_sem": sem}
            if name in partial:
                count = f"count/{name}" if f"{name}_n" in names else f"{column}_n"
                columns[count] = len(partial[name])
            found = self.estimate(task, runs, name)._asdict()
            cautious = ["cautious_low", "cautious_high"] if self.range_of(task, name) else []
            for end in ("low", "high", *cautious):
                own = f"interval/{name}_{end}" if f"{name}_{end}" in names else f"{column}_{end}"
                columns[own] = None if math.isnan(found[end]) else found[end]
        for name in self.crossings:
            if found_so_far := crossings_of(runs, name):
                columns.setdefault(f"{name}_reached", found_so_far.reached)
                columns.setdefault(f"{name}_median", found_so_far.median)
        return columns

    def info(self, task: str) -> TaskInfo:
        stored = self.spec.tasks.get(task)  # the sweep may no longer have the task
        return stored.about if stored else TaskInfo()

    def fit_rule(self, task: str) -> FitRule | None:
        text = self.spec.fit or self.info(task).fit
        return FitRule(text) if text else None

    def ranked(self) -> dict[str, list[Summary]]:
        return self.rules.rank(self)

    def rankings_of(self, task: str) -> list[list[Summary]]:
        """Return one task's ranking, or one for each value of `across`."""
        return [ranked for ranked in self.ranked().values() if ranked[0].config.task == task]

    def is_stood_in_for(self, key: str, seed: int) -> bool:
        """Return whether a run that was brought in with another seed takes this seed's place."""
        runs = self.runs[key]
        if self.spec.runs_from is None or self.rules.seeds_vary or seed in runs:
            return False
        spare = sum(bool(run.brought_from) and own not in self.seeds for own, run in runs.items())
        return seed in [own for own in self.seeds if own not in runs][:spare]

    def direction(self, metric: str) -> str | None:
        """Return `max` or `min`, if it is known which way a metric is better."""
        return self.spec.objective.get(metric) or usual_direction(metric)

    def has_fitted(self, run: RunRecord) -> bool | None:
        """Return whether a run fitted its data; None if it is unfinished or there is no rule."""
        rule = self.fit_rule(self.configs[run.key].task)
        return rule.holds(run.metrics) if rule and run.status == "finished" else None

    def summary(self, key: str) -> Summary:
        config = self.configs[key]
        runs = [run for _, run in sorted(self.runs[key].items()) if self.rules.counts(self, run)]
        finished = [run for run in runs if run.status == "finished"]
        statuses = {run.status for run in runs}
        status: ConfigStatus = "finished"
        if statuses & {*FAILURES}:
            status = "failed" if "failed" in statuses else "diverged"
        elif config.dropped:
            status = "dropped"
        elif len(finished) < (1 if self.rules.seeds_vary else len(self.seeds)):
            is_paused = len(runs) == len(self.seeds) and statuses <= {"paused", "finished"}
            unfinished: ConfigStatus = "paused" if is_paused else "incomplete"
            status = unfinished if config.stopped_at is None else "stopped"
        elif any(self.lacking(run) for run in finished):
            status = "unscored"
        return Summary(config, status, without_copies(finished))

    def lacking(self, run: RunRecord) -> list[str]:
        """Return the required metrics that a finished run has no value for."""
        params = self.configs[run.key].params
        numeric = {name for name, value in params.items() if isinstance(value, int | float)}
        return [
            name
            for name in self.required_metrics(run.purpose)
            if name not in run.metrics and name not in run.censored and name not in numeric
        ]

    def problem(self, run: RunRecord) -> str | None:
        """Return one line on why a run that has ended gives its config no score."""
        if run.status in FAILURES:
            return run.cause or run.status
        for name in self.lacking(run) if run.status == "finished" else ():
            reason = run.missing.get(name) or f"the task reported {', '.join(run.metrics)[:300]}"
            return f"no value for {name}: {reason}"
        return None

    def summaries(self) -> list[Summary]:
        configs = (config for config in self.configs_in_order() if config.role != "trial")
        return [
            self.summary(c.key) for c in configs if self.runs[c.key] or not self.rules.seeds_vary
        ]

    def best(self) -> dict[str, Summary]:
        return {task: ranked[0] for task, ranked in self.ranked().items()}

    def describe(self, key: str) -> str:
        """Return a config's name for people: its task if there are several, and what was varied."""
        config = self.configs[key]
        varied = format_params(config.setting)
        with_task = len(self.spec.tasks) > 1 or not varied
        return f"{config.task} {varied}".rstrip() if with_task else varied

    def scores(self, summary: Summary) -> str:
        texts = [
            f"{name} {format_value(summary.value(name)) if name in summary.metrics else crossed}"
            for name in self.goals.objective
            if (crossed := crossings_of(summary.scored, name)) or name in summary.metrics
        ]
        return ", ".join(texts) or "feasible"

    def describe_stage(self, name: str, stage: StageRecord) -> str:
        """Return a stage's name for people, with those of its values that the sweep varies."""
        fixed = {key for task in self.spec.tasks.values() for key in task.fixed}
        values = {key: value for key, value in stage.params.items() if key not in fixed}
        if stage.takes_seed:
            values["seed"] = stage.seed
        return f"{name} {format_params(values)}".rstrip()

    def describe_run(self, run: RunRecord) -> str:
        seed = f"seed={run.seed}" if run.seed >= 0 else f"run {-run.seed}"
        name = f"{self.describe(run.key)} {seed}"
        return f"{name} ({run.purpose})" if self.is_auxiliary(run) else name
