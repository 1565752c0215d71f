"""A stored sweep as the subjects of a report."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import pandas as pd

from gensweep.analysis.claims import Claim, Published
from gensweep.analysis.fit import STILL_IMPROVING, late_rise
from gensweep.analysis.report.blocks import counted, listed
from gensweep.analysis.report.labels import Labels
from gensweep.analysis.report.subject import (
    Failure,
    Fit,
    Search,
    Subject,
    ThresholdFit,
    Thresholds,
    Tuned,
)
from gensweep.analysis.runs import Runs
from gensweep.analysis.text import describe, duration
from gensweep.search.results.answers import threshold_row
from gensweep.search.results.rows import parameter_column, run_row
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.measurements import measured_names
from gensweep.search.store.records import FAILURES, RunRecord
from gensweep.search.store.scores import Summary, telling_metrics
from gensweep.search.store.thresholds import threshold_runs
from gensweep.search.store.tuning import tuning_warnings
from gensweep.trainables.config import DEFAULT_PRESET
from gensweep.trainables.loading.kinds import BUILT_IN
from gensweep.trainables.task import REPRESENTATIONS_FILE, TIME_METRICS

_ACCURACIES = ("id/accuracy", "ood/accuracy")
_MOST_METRICS = 3
_DESIGNS = {
    "grid": "a grid",
    "tune": "a grid",
    "random": "a random search",
    "qmc": "a quasi-random search",
    "tpe": "a search by tree-structured Parzen estimators",
    "gp": "a search by a Gaussian process",
    "threshold": "a sequential search for a threshold",
}
_SOFTWARE = ("gensweep", "python", "torch", "ray", "optuna")


def subject_of(ledger: Ledger, task: str) -> Subject:
    spec, store = ledger.sweep.spec, ledger.store
    tuned = list(spec["tune"]["space"]) if spec["tune"] else []
    summaries = [s for s in ledger.summaries() if s.config.task == task and not s.config.dropped]
    usable = {
        s.config.number: s for s in summaries if s.status not in (*FAILURES, "stopped", "paused")
    }
    rows = [run_row(ledger, run) for summary in usable.values() for run in summary.finished]
    varied = list(
        dict.fromkeys(
            parameter_column(n) for s in summaries for n in s.config.varied if n not in tuned
        )
    )
    table = pd.DataFrame(rows)
    table = table.reindex(columns=list(dict.fromkeys([*table, "config", "seed", *varied])))
    runs = Runs.of(table, varied, ledger.metric_ranges(task))

    def curves(config: int) -> pd.DataFrame:
        return pd.DataFrame(
            {**metrics, "seed": run.seed, "step": step}
            for run in usable[config].finished
            for step, _, metrics in store.points(run)
        )

    def representations(config: int) -> pd.DataFrame:
        try:
            return pd.read_csv(store.files(usable[config].finished[0]) / REPRESENTATIONS_FILE)
        except (OSError, ValueError):
            return pd.DataFrame()

    section, published, about = spec["tasks"][task], spec.get("published"), ledger.about(task)
    finished = [run for summary in usable.values() for run in summary.finished]
    label = Labels({**about["titles"], **spec.get("labels", {})}, about["descriptions"])
    claims = [Claim.model_validate(claim) for claim in spec.get("claims", ())]
    cited = published and published["task"] in (None, task)
    return Subject(
        title=f"{ledger.sweep.name}: {task}" if len(spec["tasks"]) > 1 else ledger.sweep.name,
        runs=runs,
        metrics=_metrics(ledger, runs, finished),
        measured=list(filter(runs.has, measured_names(finished))),
        description=spec["description"],
        preset=section["preset"],
        label=label,
        methods=_methods(ledger, task, [*map(label, varied)], finished),
        failures=_failures(ledger, summaries),
        fit=_fit(ledger, task, runs, list(usable.values())),
        warnings=[*_warnings(ledger, summaries), *tuning_warnings(ledger, task)],
        baseline={n: v for n, v in spec.get("baseline", {}).items() if n in varied},
        claims=[claim for claim in claims if claim.task in (None, task)],
        published=Published.model_validate(published) if cited else None,
        search=_search(ledger, task, summaries),
        thresholds=_thresholds(ledger, task),
        tuned=_tuned(spec["tune"]) if tuned else None,
        curves=curves,
        representations=representations,
    )


def _search(ledger: Ledger, task: str, summaries: Sequence[Summary]) -> Search:
    spec, goals = ledger.sweep.spec, ledger.goals
    return Search(
        {parameter_column(name): way for name, way in goals.objective.items()},
        goals.constraints,
        sampled=spec["sampler"] not in ("grid", "tune"),
        adaptive=spec["sampler"] in ("tpe", "gp") or spec["racing"],
        racing=spec["racing"],
        ranked=[summary.config.number for summary in ledger.ranked().get(task, [])],
        front=[summary.config.number for summary in goals.front(summaries)],
        infeasible=[
            s.config.number for s in summaries if s.status == "finished" and not goals.feasible(s)
        ],
    )


def _fit(ledger: Ledger, task: str, runs: Runs, summaries: Sequence[Summary]) -> Fit | None:
    if (whole := ledger.fit_rule(task)) is None:
        return None
    rule = whole.main

    def rise(run: RunRecord) -> float:
        points = ledger.store.points(run)
        return late_rise([(step, got[rule.name]) for step, _, got in points if rule.name in got])

    rising = []
    if ">" in rule.operator and (bounds := runs.ranges.get(rule.name)):
        noise = STILL_IMPROVING * (bounds[1] - bounds[0])
        rising = [s for s in summaries if s.finished and fmean(map(rise, s.finished)) > noise]
    return Fit(whole, ledger.about(task)["fit_advice"], [s.config.number for s in rising])


def _failures(ledger: Ledger, summaries: Sequence[Summary]) -> list[Failure]:
    """Causes that differ only in their numbers, such as a step or a size, are one."""
    by_kind = defaultdict[str, dict[int, str]](dict)
    examples: dict[str, str] = {}
    for config in (s.config for s in summaries if s.status in (*FAILURES, "unscored")):
        for problem in filter(None, map(ledger.problem, ledger.runs[config.key].values())):
            kind = re.sub(r"\d[\d.]*(e[-+]?\d+)?", "0", problem)
            examples.setdefault(kind, problem[:300])
            by_kind[kind][config.number] = ledger.describe(config.key)
    failures = [Failure(examples[kind], configs) for kind, configs in by_kind.items()]
    return sorted(failures, key=lambda failure: -len(failure.configs))


def _tuned(tune: dict[str, Any]) -> Tuned:
    how = (
        f"Each config has its own {' and '.join(tune['space'])}: the best of up to "
        f"{tune['configs']} trials by {next(iter(tune['objective']))}. Those ran on other seeds, "
        "and count nowhere below."
    )
    return Tuned([parameter_column(name) for name in tune["space"]], how)


def _thresholds(ledger: Ledger, task: str) -> Thresholds | None:
    groups = [group for group in threshold_runs(ledger).values() if group.task == task]
    if not groups:
        return None
    settings, axis, places = groups[0].settings, groups[0].axis, [k / 100 for k in range(101)]
    fits = [
        ThresholdFit(
            group.others,
            threshold_row(group),
            group.note(),
            group.found.status if group.trials else "no result",
            *group.values(),
            runs=[(axis.value(place), won) for place, won in group.trials],
            curve=list(zip(map(axis.value, places), group.posterior.curve(places), strict=True)),
        )
        for group in groups
    ]
    return Thresholds(
        settings.parameter, settings.rule, settings.share, axis.ends, axis.is_log, fits
    )


def _metrics(ledger: Ledger, runs: Runs, finished: Sequence[RunRecord]) -> list[str]:
    """The goals and the accuracies, the first objective last; failing those, whatever there is."""
    reported = {name for run in finished for name in run.metrics}
    goals = [name for name in ledger.goals.names if name in reported]
    wanted = dict.fromkeys([*goals, *(name for name in reversed(_ACCURACIES) if name in reported)])
    chosen = list(filter(runs.has, wanted)) or list(filter(runs.has, telling_metrics(finished)))
    return chosen[: max(_MOST_METRICS, len(goals))][::-1]


def _methods(ledger: Ledger, task: str, varied: list[str], runs: Sequence[RunRecord]) -> str:
    spec, section = ledger.sweep.spec, ledger.sweep.spec["tasks"][task]
    configs = counted(len({run.key for run in runs}), "config")
    has_presets = task in BUILT_IN or section["preset"] != DEFAULT_PRESET
    preset = f"preset {section['preset']}" if has_presets else ""
    recipe = list(filter(None, (preset, describe(section["fixed"]))))
    seeds = f"the seed{'s' * (len(ledger.seeds) > 1)} {listed(ledger.seeds, 10)}"
    if ledger.seeds_vary:
        seeds = "a fresh seed for each run" if spec["threshold"] else f"some or all of {seeds}"
    sentences = [
        f"The task was {task}" + (f" ({'; '.join(recipe)})." if recipe else "."),
        f"These results rest on {counted(len(runs), 'run')} of {configs}, from "
        f"{_DESIGNS[spec['sampler']]}{f' over {listed(varied)}' if varied else ''}, with {seeds}.",
    ]
    if runs:
        cpu, wall = (sum(run.metrics.get(name, 0) for run in runs) for name in TIME_METRICS)
        devices = _used(runs, "device")
        sentences.append(
            f"Those runs took {duration(cpu)} of processor time and {duration(wall)} in all"
            + (f", on {devices}." if devices else ".")
        )
    if software := [f"{name} {used}" for name in _SOFTWARE if (used := _used(runs, name))]:
        sentences.append(f"They used {listed(software)}.")
    if commits := _used(runs, "commit"):
        sentences.append(f"The code was at commit {commits}.")
    return " ".join(sentences)


def _used(runs: Sequence[RunRecord], name: str) -> str:
    return " or ".join(dict.fromkeys(filter(None, (run.environment.get(name) for run in runs))))


def _warnings(ledger: Ledger, summaries: Sequence[Summary]) -> list[str]:
    counts, warnings = Counter(summary.status for summary in summaries), []
    if ledger.sweep.state != "done" or counts["incomplete"]:
        warnings.append("The sweep has not finished. Only finished runs count here.")
    if stopped := counts["stopped"] + counts["paused"]:
        warnings.append(f"{counted(stopped, 'config')} stopped early, and count nowhere here.")
    return warnings
