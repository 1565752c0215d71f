"""What the report is told about a stored sweep."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import pandas as pd

from gensweep.analysis.fit import STILL_IMPROVING, late_rise
from gensweep.analysis.report.blocks import counted, listed
from gensweep.analysis.report.labels import Labels
from gensweep.analysis.report.report_data import Failure, Fit, QuestionReport, ReportData, Search
from gensweep.analysis.runs import Runs
from gensweep.analysis.text import duration, format_params
from gensweep.search.definition.stored_spec import NO_TASK, StoredTask, preset_of
from gensweep.search.questions.registry import StoredHistory
from gensweep.search.questions.run_tables import grouped_runs, metric_column, parameter_column
from gensweep.search.questions.scores import Summary
from gensweep.search.results.failures import causes_of
from gensweep.search.results.main_table import has_a_main_table, main_table
from gensweep.search.results.origins import origin_sentences
from gensweep.search.results.stages import stage_sentences
from gensweep.search.results.warnings import warnings_of
from gensweep.search.store.measurements import measured_names
from gensweep.search.store.records import FAILURES, RunRecord
from gensweep.trainables.task import REPRESENTATIONS_FILE, TIME_METRICS

_SOFTWARE = ("gensweep", "python", "torch", "ray", "optuna")


def report_data(history: StoredHistory, task: str) -> ReportData:
    spec, question = history.spec, history.report(task)
    summaries = [s for s in history.summaries() if s.config.task == task and not s.config.dropped]
    usable = {
        s.config.number: s for s in summaries if s.status not in (*FAILURES, "stopped", "paused")
    }
    finished = [run for summary in usable.values() for run in summary.finished]
    runs = grouped_runs(history, task, finished, question.chosen)
    varied = runs.parameters
    main_metrics = [metric_column(runs, name) for name in history.main_metrics(task)]

    def curves(config: int) -> pd.DataFrame:
        return pd.DataFrame(
            {metric_column(runs, n): v for n, v in metrics.items()}
            | {"seed": run.seed, "step": step}
            for run in usable[config].finished
            for step, _, metrics in history.points(run)
        )

    def representations(config: int) -> pd.DataFrame:
        try:
            return pd.read_csv(history.files(usable[config].finished[0]) / REPRESENTATIONS_FILE)
        except (OSError, ValueError):
            return pd.DataFrame()

    published, about = spec.published, history.info(task)
    derived = {name: str(how) for name, how in spec.derive.items()}
    words = {name: name.replace("_", " ") for name in derived}
    label = Labels(words | about.titles | spec.labels, about.descriptions | derived)
    cited = published and published.task in (None, task)
    return ReportData(
        title=f"{history.sweep.name}: {task}" if len(spec.tasks) > 1 else history.sweep.name,
        runs=runs,
        metrics=list(filter(runs.has, main_metrics))[::-1],
        measured=list(filter(runs.has, measured_names(finished))),
        crossings={name: str(spec.derive[name].first) for name in history.crossings},
        description=spec.description,
        preset=preset_of(task, spec.tasks[task]),
        sweep=history.sweep.name,
        label=label,
        methods=_methods(history, task, question, [*map(label, varied)], finished),
        failures=_failures(history, summaries),
        fit=_fit(history, task, runs, list(usable.values())),
        warnings=[*_warnings(history, summaries), *warnings_of(history, task), *question.warnings],
        baseline={c: v for n, v in spec.baseline.items() if (c := parameter_column(n)) in varied},
        judgements=history.judgements(task),
        published=published if cited else None,
        search=_search(history, task, question, summaries),
        question=replace(
            question, chosen={parameter_column(n): how for n, how in question.chosen.items()}
        ),
        main_table=main_table(history, task=task) if has_a_main_table(history, task) else None,
        curves=curves,
        representations=representations,
    )


def _search(
    history: StoredHistory, task: str, question: QuestionReport, summaries: Sequence[Summary]
) -> Search:
    goals = history.goals
    return Search(
        {parameter_column(name): way for name, way in goals.objective.items()},
        goals.constraints,
        sampled=question.is_sampled,
        adaptive=question.is_adaptive,
        ranked=[s.config.number for ranked in history.rankings_of(task) for s in ranked],
        front=[summary.config.number for summary in goals.front(summaries)],
        infeasible=[
            s.config.number for s in summaries if s.status == "finished" and not goals.feasible(s)
        ],
    )


def _fit(history: StoredHistory, task: str, runs: Runs, summaries: Sequence[Summary]) -> Fit | None:
    if (whole := history.fit_rule(task)) is None:
        return None
    rule = whole.main

    def rise(run: RunRecord) -> float:
        points = history.points(run)
        return late_rise([(step, got[rule.name]) for step, _, got in points if rule.name in got])

    rising = []
    if ">" in rule.operator and (bounds := runs.ranges.get(rule.name)):
        noise = STILL_IMPROVING * (bounds[1] - bounds[0])
        rising = [s for s in summaries if s.finished and fmean(map(rise, s.finished)) > noise]
    return Fit(whole, history.info(task).fit_advice, [s.config.number for s in rising])


def _failures(history: StoredHistory, summaries: Sequence[Summary]) -> list[Failure]:
    configs = (s.config for s in summaries if s.status in (*FAILURES, "unscored"))
    causes = causes_of(history, (run for c in configs for run in history.runs[c.key].values()))
    return [
        Failure(
            cause.text[:300],
            {history.configs[run.key].number: history.describe(run.key) for run in cause.runs},
        )
        for cause in causes
    ]


def _methods(
    history: StoredHistory,
    task: str,
    question: QuestionReport,
    varied: list[str],
    runs: Sequence[RunRecord],
) -> str:
    section = history.spec.tasks[task]
    configs = counted(len({run.key for run in runs}), "config")
    preset = (name := preset_of(task, section)) and f"preset {name}"
    recipe = list(filter(None, (preset, format_params(section.fixed))))
    used = (
        sorted({run.seed for run in runs if run.seed >= 0})
        if history.spec.runs_from
        else history.seeds
    )
    seeds = f"the seed{'s' * (len(used) > 1)} {listed(used, 10)}" if used else "no recorded seeds"
    if history.rules.seeds_vary:
        seeds = question.seeds or f"some or all of {seeds}"
    design = (
        question.design
        if section.reference or not history.spec.runs_from
        else "runs made elsewhere"
    )
    sentences = [
        *_what_ran(task, section, recipe),
        f"These results rest on {counted(len(runs), 'run')} of {configs}, from "
        f"{design}{f' over {listed(varied)}' if varied else ''}, with {seeds}.",
        *origin_sentences(history, runs),
        *filter(None, [question.method]),
        *(f"{name} is {how}." for name, how in history.spec.derive.items()),
        *stage_sentences(history, runs),
        *history.edit_sentences,
    ]
    runs = [run for run in runs if not run.brought_from]
    if runs:
        stages = [stage for own in history.stages_behind(runs).values() for stage in own]
        cpu, wall = (sum(r.metrics.get(name, 0) for r in stages or runs) for name in TIME_METRICS)
        devices = _used(runs, "device")
        subject = "The runs made here" if history.spec.runs_from else "Those runs"
        sentences.append(
            f"{subject} took {duration(cpu)} of processor time and {duration(wall)} in all"
            + (f", on {devices}." if devices else ".")
        )
    versions = {name: _used(runs, name) for name in _SOFTWARE}
    software = [f"{name} {version}" for name, version in versions.items() if version]
    if software:
        sentences.append(f"They used {listed(software)}.")
    if commits := _used(runs, "commit"):
        sentences.append(f"The code was at commit {commits}.")
    return " ".join(sentences)


def _what_ran(task: str, section: StoredTask, recipe: Sequence[str]) -> list[str]:
    ending = f" ({'; '.join(recipe)})." if recipe else "."
    commands = [f"`{text}`{name and f' for {name}'}" for name, text in section.commands.items()]
    if commands:
        return [f"The command{'s were' if commands[1:] else ' was'} {listed(commands)}{ending}"]
    return [] if task == NO_TASK and section.reference is None else [f"The task was {task}{ending}"]


def _used(runs: Sequence[RunRecord], name: str) -> str:
    return " or ".join(dict.fromkeys(filter(None, (run.environment.get(name) for run in runs))))


def _warnings(history: StoredHistory, summaries: Sequence[Summary]) -> list[str]:
    counts, warnings = Counter(summary.status for summary in summaries), []
    if history.sweep.state != "done" or counts["incomplete"]:
        warnings.append("The sweep has not finished. Only finished runs count here.")
    if history.why_stopped:
        warnings.append(history.why_stopped)
    if stopped := counts["stopped"] + counts["paused"]:
        warnings.append(f"{counted(stopped, 'config')} stopped early, and count nowhere here.")
    return warnings
