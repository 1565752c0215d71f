"""How a config and a run look in MLflow."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gensweep.data.files import digest
from gensweep.search.questions.registry import StoredHistory
from gensweep.search.questions.scores import Summary
from gensweep.search.store.records import OVER, RunRecord
from gensweep.trainables.metrics.curve import CurvePoint
from gensweep.trainables.run.records import CONFIG_FILE, TRACEBACK_FILE

_STATUSES = {
    "running": "RUNNING",
    "finished": "FINISHED",
    "unscored": "FINISHED",
    "failed": "FAILED",
    "diverged": "FAILED",
}
VIEW_TAG = "view"  # it is `main` on all that the printed link shows
READING_TAG = "gensweep.reading"  # it changes when a run's output is read again
_LONGEST_NAME, _LONGEST_VALUE = 240, 5000


@dataclass
class Entry:
    """What one MLflow run should hold."""

    uid: str
    name: str
    status: str
    started: float
    seconds: float | None
    """How long it took. For a config that is the sum over its runs, and leaves out the waits."""
    params: dict[str, str]
    tags: dict[str, str]
    means: list[CurvePoint] = field(default_factory=list)
    """A config's metrics."""
    run: RunRecord | None = None
    """A run's metrics are its curve, which is read only as far as it is needed."""
    texts: dict[str, str] = field(default_factory=dict)
    leading: Sequence[str] = ()
    """The metrics whose curves a run's page should open on."""

    @property
    def state(self) -> str:
        """Changes whenever MLflow needs to hear of it."""
        progress = self.run and (self.run.step, self.run.metrics)
        return digest([self.name, self.status, self.params, self.tags, self.means, progress])


def safe_name(name: str) -> str:
    """MLflow refuses a whole batch for one odd name. Distinct names stay distinct."""
    parts = re.sub(r"[^\w/. \-]", "_", name).split("/")
    safe = "/".join(part if part.strip(".") else "_" for part in parts)[:_LONGEST_NAME]
    return name if safe == name else f"{safe}_{digest(name)[:4]}"


def _safe_text(text: str, longest: int = _LONGEST_VALUE) -> str:
    return text[:longest].encode(errors="replace").decode()


def _params(values: Mapping[str, Any]) -> dict[str, str]:
    return {
        safe_name(name): _safe_text(value if isinstance(value, str) else json.dumps(value))
        for name, value in values.items()
    }


def config_entry(
    history: StoredHistory, key: str, *, live: bool, is_best: bool, on_front: bool
) -> Entry:
    summary, runs = history.summary(key), list(history.runs[key].values())
    config, status = summary.config, _STATUSES.get(summary.status, "KILLED")
    standing: str = summary.status
    if config.role == "trial":  # it never meets the sweep's seeds
        statuses = {run.status for run in runs if history.is_auxiliary(run)}
        standing = next(
            (s for s in ("failed", "diverged") if s in statuses),
            "finished" if statuses == {"finished"} else "incomplete",
        )
        status = _STATUSES.get(standing, "KILLED")
    if standing == "incomplete" and live:
        status = "RUNNING"
    place, running = (
        _standing(history, summary, live=live),
        sum(r.status == "running" for r in runs) * live,
    )
    is_main = place in ("ranked", "running") and config.role != "trial"
    if history.rules.finding_columns:  # the main view is theirs
        is_main = False
    seeds = (
        "" if history.rules.seeds_vary or history.spec.runs_from else f" of {len(history.seeds)}"
    )
    entry = Entry(
        uid=config.uid,
        name=_safe_text(f"{config.number}: {history.describe(key)}", _LONGEST_NAME),
        status=status,
        started=min(run.started for run in runs),
        seconds=sum(run.metrics.get("time/wall_s", _seconds(run)) for run in runs),
        params=_params({"task": config.task, **config.setting, **config.params}),
        tags={
            "kind": "trial" if config.role == "trial" else "config",
            "best": str(is_best).lower(),
            "front": str(on_front).lower(),
            "standing": place,
            VIEW_TAG: "main" if is_main or running else "",
            "seeds": f"{len(summary.finished)}{seeds} finished"
            + (f", {running} running" if running else ""),
            **_fit_tag(history, summary),
            "error": _safe_text(next(filter(None, map(history.problem, runs)), "")),
            "task_number": str([*history.spec.tasks, config.task].index(config.task) + 1),
            "task": config.task,
            "config": str(config.number),
            "status": standing,
            "intervals": f"{history.interval_rule} over seeds",
        },
    )
    # A mean is shown only once every seed is in it. Its step is the number of seeds.
    if history.rules.seeds_vary:
        is_whole = bool(summary.metrics) and not live
    else:
        is_whole = len(summary.finished) >= len(history.seeds) and config.role != "trial"
    if is_whole:
        step, time, means = _means(history, "", summary.finished)
        # MLflow sorts parameters as text, so one that is an objective is a metric too.
        goals = {name: summary.value(name) for name in history.goals.names if name in config.params}
        known = {name: value for name, value in goals.items() if value is not None}
        entry.means.append(CurvePoint(step, time, known | means))
    for follow_up in sorted({run.purpose for run in runs} - {*history.rules.purposes}):
        fresh = [run for run in runs if run.purpose == follow_up]
        if all(run.status == "finished" for run in fresh):
            entry.means.append(_means(history, f"{follow_up}/", fresh))
    return entry


def _standing(history: StoredHistory, summary: Summary, *, live: bool) -> str:
    """`ranked` if it has means that can be compared with the others'."""
    may_get_seeds = history.rules.seeds_vary and summary.status == "finished"
    if live and (may_get_seeds or summary.status == "incomplete"):
        return "running"
    if summary.status != "finished":
        return summary.status
    return "ranked" if history.goals.feasible(summary) else "infeasible"


def _seconds(run: RunRecord) -> float:
    return (run.ended or run.started) - run.started


def _fit_tag(history: StoredHistory, summary: Summary) -> dict[str, str]:
    fits = [fit for run in summary.finished if (fit := history.has_fitted(run)) is not None]
    text = "yes" if all(fits) else f"NO: {fits.count(False)} of {len(fits)} runs did not fit"
    return {"fitted": text} if fits else {}


def finding_entries(history: StoredHistory) -> Iterator[Entry]:
    """Yield an entry for each finding of the sweep's question."""
    for finding in history.answer().findings:
        kind = finding.side_question or history.question.name
        ended = max(run.ended or run.started for run in finding.runs)
        yield Entry(
            uid=f"{kind} {finding.id}",
            name=_safe_text(finding.name, _LONGEST_NAME),
            status="FINISHED",
            started=min(run.started for run in finding.runs),
            seconds=sum(run.metrics.get("time/wall_s", 0) for run in finding.runs),
            params=_params(finding.params),
            tags={"kind": kind, VIEW_TAG: "" if finding.side_question else "main", **finding.tags},
            means=[CurvePoint(0, ended, dict(finding.metrics))],
        )


def _means(history: StoredHistory, prefix: str, runs: list[RunRecord]) -> CurvePoint:
    task = history.configs[runs[0].key].task
    main = history.cached(("main metrics", task), lambda: history.main_metrics(task))
    # MLflow's comparison opens on the metric that was logged first.
    columns = {**history.mean_columns(task, runs), "n": float(len(runs))}
    columns = {name: columns.get(name) for name in main[:1]} | columns
    metrics = {prefix + name: value for name, value in columns.items() if value is not None}
    return CurvePoint(len(runs), max(run.ended or run.started for run in runs), metrics)


def run_entry(history: StoredHistory, run: RunRecord, *, live: bool) -> Entry:
    config = history.configs[run.key]
    status = "killed" if run.status == "running" and not live else run.status
    tags = {
        "kind": "run" if run.purpose == "sweep" else run.purpose,
        "task": config.task,
        "config": str(config.number),
        "status": status,
        VIEW_TAG: "main" if status == "running" else "",
        "task_version": config.version,
        "reused_from": run.reused_from,
        "brought_from": run.brought_from,
        "continued_from": run.continued_from if status == "finished" else None,
        "error": run.cause,
        "fitted": {True: "true", False: "false", None: None}[history.has_fitted(run)],
        READING_TAG: " ".join(filter(None, [run.curve, *run.stage_curves.values()])) or None,
        "dtype": run.dtype,
        "micro_batch": run.micro_batch,
        **{f"version.{name}": value for name, value in run.environment.items()},
        **{f"missing.{name}": reason for name, reason in run.missing.items()},
    }
    for name, stage in history.stages_of(run).items():
        # The id tells which runs share a stage.
        tags[f"stage.{name}"] = "killed" if stage.status == "running" and not live else stage.status
        tags[f"stage.{name}.id"] = stage.layer[:12]
        tags[f"stage.{name}.reused_from"] = stage.reused_from
    # As parameters, so that the run is written anew when a measurement or a derivation changes.
    measured_by = {f"measure.{name}": noted["code"] for name, noted in run.measurements.items()}
    measured_by |= {f"derive.{name}": how for name, how in run.derived.items()}
    entry = Entry(
        uid=run.uid,
        name=_safe_text(f"{config.number}: {history.describe_run(run)}", _LONGEST_NAME),
        status=_STATUSES.get(status, "KILLED"),
        started=run.started,
        seconds=_seconds(run) if run.ended else None,
        params=_params(
            {
                "task": config.task,
                **config.setting,
                **config.params,
                **({"seed": run.seed} if run.seed >= 0 else {}),
                **measured_by,
            }
        ),
        tags={safe_name(name): _safe_text(str(v)) for name, v in tags.items() if v is not None},
        run=run,
        leading=[
            *history.required_metrics(run.purpose),
            "ood/accuracy",
            "id/accuracy",
            "train/loss",
        ],
    )
    if run.status in OVER:
        resolved = {
            "task": config.task,
            "version": config.version,
            "seed": run.seed,
            "params": config.params,
            "data": config.data,
            "data_files": run.data_files,
            **({"dtype": run.dtype, "micro_batch": run.micro_batch} if run.dtype else {}),
            "environment": run.environment,
        }
        entry.texts[CONFIG_FILE] = json.dumps(resolved, indent=2)
    if run.error:
        entry.texts[TRACEBACK_FILE] = run.error
    return entry
