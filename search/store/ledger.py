"""One sweep's records in memory, kept in step with the store."""

from collections import defaultdict
from dataclasses import replace

from gensweep.analysis.conditions import FitRule, parse_constraint
from gensweep.analysis.text import describe, show
from gensweep.search.definition.about import About, stored_about
from gensweep.search.definition.task_plan import Candidate
from gensweep.search.store.database import Store
from gensweep.search.store.records import FAILURES, ConfigRecord, Purpose, RunRecord, SweepRecord
from gensweep.search.store.scores import ConfigStatus, Goals, Summary


class Ledger:
    """A sweep's configs and runs, and the status of each config."""

    def __init__(self, store: Store, sweep: SweepRecord) -> None:
        self.store = store
        self.sweep = sweep
        self.configs: dict[str, ConfigRecord] = {}
        self.runs: defaultdict[str, dict[int, RunRecord]] = defaultdict(dict)
        self.revision = 0
        self._about: dict[str, About] = {}
        self.refresh()

    @classmethod
    def read(cls, store: Store, name: str) -> "Ledger":
        """For readers: what a dead driver left as running is reported as killed."""
        live = store.is_live(name)
        with store.transaction(write=False):
            ledger = cls(store, store.sweep(name))
        for run in ledger.all_runs():
            if run.status == "running" and not live:
                run.status = "killed"
        return ledger

    def refresh(self) -> set[str]:
        """Read what has changed in the store, and return those configs' keys."""
        store, uid = self.store, self.sweep.uid
        with store.transaction(write=False):
            configs, runs = store.configs(uid, self.revision), store.runs(uid, self.revision)
            self.revision = store.revision(uid)
        self.configs.update((config.key, config) for config in configs)
        for run in runs:
            self.runs[run.key][run.seed] = run
        return {record.key for record in configs} | {record.key for record in runs}

    def save_config(self, config: ConfigRecord) -> None:
        self.store.save_config(self.sweep.uid, config)
        self.configs[config.key] = config

    def add_config(self, candidate: Candidate, number: int) -> None:
        point = candidate.point
        self.save_config(
            ConfigRecord(
                key=candidate.key,
                uid=candidate.key,
                number=number,
                task=candidate.task,
                version=candidate.version.text,
                aliases=list(candidate.version.aliases),
                data=candidate.data,
                params=candidate.params,
                picked=point.values,
                varied=list(point.params),
                role=candidate.role,
            )
        )

    def change_key(self, old: str, new: str) -> None:
        """Of a config and its runs, which stay what they are."""
        config, runs = self.configs[old], self.runs[old].values()
        with self.store.transaction():
            self.forget_config(old)
            self.save_config(replace(config, key=new))
            for run in runs:
                self.save_run(replace(run, key=new))

    def forget_config(self, key: str) -> None:
        self.store.forget_config(self.sweep.uid, key)
        del self.configs[key]
        self.runs.pop(key, None)

    def save_run(self, run: RunRecord) -> None:
        self.store.save_run(self.sweep.uid, run)
        self.runs[run.key][run.seed] = run

    def forget_run(self, run: RunRecord) -> None:
        self.store.forget_run(self.sweep.uid, run)
        del self.runs[run.key][run.seed]

    def all_runs(self) -> list[RunRecord]:
        return [run for c in self.configs_in_order() for _, run in sorted(self.runs[c.key].items())]

    def configs_in_order(self) -> list[ConfigRecord]:
        return sorted(self.configs.values(), key=lambda config: config.number)

    def own_runs(self) -> list[RunRecord]:
        """Without those of `confirm` and of tuning."""
        runs = (run for run in self.all_runs() if self.configs[run.key].role != "trial")
        return [run for run in runs if run.purpose == "sweep" or run.seed in self.seeds]

    def counted_runs(self) -> list[RunRecord]:
        """Those of the configs and seeds that the sweep has now."""
        return [
            run
            for run in self.own_runs()
            if self._counts(run) and not self.configs[run.key].dropped
        ]

    def _counts(self, run: RunRecord) -> bool:
        return run.purpose == "sweep" if self.sweep.spec["threshold"] else run.seed in self.seeds

    @property
    def seeds_vary(self) -> bool:
        """Whether a config is whole with however many seeds it has been given."""
        return bool(self.sweep.spec["threshold"] or self.sweep.spec["racing"])

    @property
    def seeds(self) -> list[int]:
        seeds: list[int] = self.sweep.spec["seeds"]
        return seeds

    @property
    def goals(self) -> Goals:
        spec = self.sweep.spec
        return Goals(spec["objective"], [parse_constraint(text) for text in spec["constraints"]])

    def metric_ranges(self, task: str) -> dict[str, tuple[float, float] | None]:
        """Those that the task declares, and over them the sweep's."""
        spec = self.sweep.spec
        return {**spec["tasks"][task]["metric_ranges"], **spec["metric_ranges"]}

    def about(self, task: str) -> About:
        if task not in self._about:  # a task that the sweep no longer has says nothing
            section = self.sweep.spec["tasks"].get(task, {"reference": task})
            self._about[task] = stored_about(section)
        return self._about[task]

    def fit_rule(self, task: str) -> FitRule | None:
        text = self.sweep.spec.get("fit") or self.about(task)["fit"]
        return FitRule(text) if text else None

    def has_fitted(self, run: RunRecord) -> bool | None:
        """None if it has not finished, or if its task has no rule."""
        rule = self.fit_rule(self.configs[run.key].task)
        return rule.holds(run.metrics) if rule and run.status == "finished" else None

    def summary(self, key: str) -> Summary:
        config = self.configs[key]
        runs = [run for _, run in sorted(self.runs[key].items()) if self._counts(run)]
        finished = [run for run in runs if run.status == "finished"]
        statuses = {run.status for run in runs}
        status: ConfigStatus = "finished"
        if statuses & {*FAILURES}:
            status = "failed" if "failed" in statuses else "diverged"
        elif config.dropped:
            status = "dropped"
        elif len(finished) < (1 if self.seeds_vary else len(self.seeds)):
            is_paused = len(runs) == len(self.seeds) and statuses <= {"paused", "finished"}
            unfinished: ConfigStatus = "paused" if is_paused else "incomplete"
            status = unfinished if config.stopped_at is None else "stopped"
        elif any(self.lacking(run) for run in finished):
            status = "unscored"
        return Summary(config, status, finished)

    def vital(self, purpose: Purpose) -> list[str]:
        """The metrics that a run is made for."""
        spec = self.sweep.spec
        if purpose == "tuning" and spec["tune"]:
            return list(spec["tune"]["objective"])
        return (
            [parse_constraint(spec["threshold"]["success"]).name]
            if spec["threshold"]
            else self.goals.names
        )

    def lacking(self, run: RunRecord) -> list[str]:
        """The objectives and constraints that a finished run has no value for."""
        params = self.configs[run.key].params
        numeric = {name for name, value in params.items() if isinstance(value, int | float)}
        return [
            name
            for name in self.vital(run.purpose)
            if name not in run.metrics and name not in numeric
        ]

    def problem(self, run: RunRecord) -> str | None:
        """One line on why a run that has ended gives its config no score."""
        if run.status in FAILURES:
            return run.cause or run.status
        for name in self.lacking(run) if run.status == "finished" else ():
            reason = run.missing.get(name) or f"the task reported {', '.join(run.metrics)[:300]}"
            return f"no value for {name}: {reason}"
        return None

    def summaries(self) -> list[Summary]:
        configs = (config for config in self.configs_in_order() if config.role != "trial")
        return [self.summary(c.key) for c in configs if self.runs[c.key] or not self.seeds_vary]

    def ranked(self) -> dict[str, list[Summary]]:
        """For each task, the configs that can be recommended, best first."""
        summaries = self.summaries()
        by_means = self.goals.ranked(summaries)
        if not self.sweep.spec["racing"]:
            return by_means
        from gensweep.search.store.race import recommended  # scipy is slow to import

        scored = [summary for summary in summaries if summary.status == "finished"]
        return {
            task: recommended(self.goals, [s for s in scored if s.config.task == task])
            for task in by_means
        }

    def best(self) -> dict[str, Summary]:
        return {task: ranked[0] for task, ranked in self.ranked().items()}

    def describe(self, key: str) -> str:
        """A config's name for people: its task if there are several, and what was varied."""
        config = self.configs[key]
        varied = describe({n: config.params[n] for n in config.varied if n in config.params})
        with_task = len(self.sweep.spec["tasks"]) > 1 or not varied
        return f"{config.task} {varied}".rstrip() if with_task else varied

    def scores(self, summary: Summary) -> str:
        names = (name for name in self.goals.objective if name in summary.metrics)
        return ", ".join(f"{name} {show(summary.value(name))}" for name in names) or "feasible"

    def describe_run(self, run: RunRecord) -> str:
        name = f"{self.describe(run.key)} seed={run.seed}"
        return f"{name} (tuning)" if run.purpose == "tuning" else name
