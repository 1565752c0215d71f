"""Stored sweeps as the subjects of a report, and that report on disk and in MLflow."""

import logging
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from gensweep.analysis.claims import Claim, Published
from gensweep.analysis.report.page import compose, save
from gensweep.analysis.report.subject import Search, Subject, ThresholdFit, Thresholds, Tuned
from gensweep.analysis.runs import Runs
from gensweep.analysis.text import describe
from gensweep.data.errors import GensweepError, InputError
from gensweep.search.results.answers import threshold_row, threshold_sentence
from gensweep.search.results.rows import parameter_column, run_row
from gensweep.search.store.database import Store
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.measurements import measured_names
from gensweep.search.store.records import FAILURES
from gensweep.search.store.scores import Summary, telling_metrics
from gensweep.search.store.thresholds import threshold_runs
from gensweep.search.store.tuning import tuning_warnings
from gensweep.search.tracking import tracker
from gensweep.trainables.task import REPRESENTATIONS_FILE

log = logging.getLogger(__name__)

_ACCURACIES = ("id/accuracy", "ood/accuracy")
_MOST_METRICS = 3
_MOST_PROBLEMS = 5


def report(names: Sequence[str], folder: Path, out: Path | None) -> Path:
    """Write one report of the sweeps, log it to each one's experiment, and return its page."""
    if out is not None and out.exists() and not out.is_dir():
        raise InputError(f"out: {out} is a file. Name a folder.")
    names = list(dict.fromkeys(names))
    with Store(folder) as store:
        ledgers = [Ledger.read(store, name) for name in names]
        subjects = [
            _subject(ledger, task) for ledger in ledgers for task in ledger.sweep.spec["tasks"]
        ]
        files = compose(subjects, ", ".join(names))
    if out is None:
        out = folder / "reports" / "+".join(names).encode()[:200].decode(errors="ignore")
        shutil.rmtree(out, ignore_errors=True)  # or figures of configs that are gone would stay
    try:
        page = save(files, out)
    except OSError as error:
        raise GensweepError(
            f"The report cannot be written to {out}: {error.strerror}. Name another with --out."
        ) from None
    log.info("wrote %d files in %s", len(files), out)
    tracker.log_report(folder, names, files)
    return page.resolve()


def _subject(ledger: Ledger, task: str) -> Subject:
    spec, store, goals = ledger.sweep.spec, ledger.store, ledger.goals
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

    ranked = ledger.ranked().get(task, [])
    section, published = spec["tasks"][task], spec.get("published")
    claims = [Claim.model_validate(claim) for claim in spec.get("claims", ())]
    cited = published and published["task"] in (None, task)
    return Subject(
        title=f"{ledger.sweep.name}: {task}" if len(spec["tasks"]) > 1 else ledger.sweep.name,
        runs=runs,
        metrics=_metrics(ledger, runs, list(usable.values())),
        description=spec["description"],
        preset=section["preset"],
        facts=_facts(ledger, task, runs, section),
        warnings=[*_warnings(ledger, summaries), *tuning_warnings(ledger, task)],
        baseline={n: v for n, v in spec.get("baseline", {}).items() if n in varied},
        claims=[claim for claim in claims if claim.task in (None, task)],
        published=Published.model_validate(published) if cited else None,
        search=Search(
            {parameter_column(name): way for name, way in goals.objective.items()},
            adaptive=spec["sampler"] in ("tpe", "gp") or spec["racing"],
            ranked=[summary.config.number for summary in ranked],
            front=[summary.config.number for summary in goals.front(summaries)],
            recommendation=_recommendation(ledger, ranked[0]) if spec["racing"] and ranked else "",
        ),
        thresholds=_thresholds(ledger, task),
        tuned=_tuned(spec["tune"]) if tuned else None,
        curves=curves,
        representations=representations,
    )


def _recommendation(ledger: Ledger, best: Summary) -> str:
    return (
        f"The race recommends {ledger.describe(best.config.key)}: {ledger.scores(best)} over "
        f"{len(best.finished)} seed(s). It judges by all runs, so a higher mean may be luck."
    )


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
            threshold_sentence(group),
            group.found.status if group.trials else "no result",
            *group.values(),
            runs=[(axis.value(place), won) for place, won in group.trials],
            curve=list(zip(map(axis.value, places), group.posterior.curve(places), strict=True)),
        )
        for group in groups
    ]
    return Thresholds(
        settings.parameter, str(settings.rule), settings.share, axis.ends, axis.is_log, fits
    )


def _metrics(ledger: Ledger, runs: Runs, summaries: Sequence[Summary]) -> list[str]:
    """The accuracies and the goals, the first objective last; failing those, whatever there is."""
    finished = [run for summary in summaries for run in summary.finished]
    reported = {name for run in finished for name in run.metrics}
    wanted = [*ledger.goals.objective, *reversed(_ACCURACIES), *ledger.goals.names]
    chosen = [name for name in dict.fromkeys(wanted) if name in reported and runs.has(name)]
    others = list(filter(runs.has, telling_metrics(finished)))
    measured = list(filter(runs.has, measured_names(finished)))
    shown = [*(chosen or others)[:_MOST_METRICS], *measured[:_MOST_METRICS]]
    return list(dict.fromkeys(shown))[::-1]


def _facts(ledger: Ledger, task: str, runs: Runs, section: dict[str, Any]) -> dict[str, str]:
    seeds = ", ".join(map(str, ledger.seeds[:10]))
    if len(ledger.seeds) > 10:
        seeds += ", …"
    if ledger.sweep.spec["threshold"]:
        seeds = "from 0, a fresh one for each run"
    facts = {
        "task": f"{task}, preset {section['preset']}",
        "fixed": describe(section["fixed"]),
        "design": f"{ledger.sweep.spec['sampler']} over {', '.join(runs.parameters) or 'nothing'}",
        "runs": f"{len(runs.table)} finished, of {len(runs.configs)} config(s); seeds {seeds}",
    }
    return {name: fact for name, fact in facts.items() if fact}


def _warnings(ledger: Ledger, summaries: Sequence[Summary]) -> list[str]:
    counts, warnings = Counter(summary.status for summary in summaries), []
    if ledger.sweep.state != "done" or counts["incomplete"]:
        warnings.append("The sweep has not finished. Only finished runs count here.")
    if stopped := counts["stopped"] + counts["paused"]:
        warnings.append(f"{stopped} config(s) were stopped early, and are left out.")
    left_out = (
        "has a run that failed"
        if ledger.sweep.spec["threshold"]
        else "is left out, since a run failed"
    )
    failed = [summary.config.key for summary in summaries if summary.status in FAILURES]
    for key in failed[:_MOST_PROBLEMS]:
        problem = next(filter(None, map(ledger.problem, ledger.runs[key].values())))
        warnings.append(f"{ledger.describe(key)} {left_out}: {problem[:300]}")
    if len(failed) > _MOST_PROBLEMS:
        warnings.append(f"{len(failed) - _MOST_PROBLEMS} more config(s) failed, and are left out.")
    return warnings
