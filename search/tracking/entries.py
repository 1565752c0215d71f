"""How a config and a run look in MLflow."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gensweep.data.files import digest
from gensweep.search.store.database import Point
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import OVER, RunRecord
from gensweep.search.store.scores import Summary, mean_columns, shared_metrics
from gensweep.search.store.thresholds import threshold_runs
from gensweep.trainables.runtime.records import CONFIG_FILE, TRACEBACK_FILE

_STATUSES = {
    "running": "RUNNING",
    "finished": "FINISHED",
    "unscored": "FINISHED",
    "failed": "FAILED",
    "diverged": "FAILED",
}
_LONGEST_NAME, _LONGEST_VALUE = 240, 5000


@dataclass
class Entry:
    """What one MLflow run should hold."""

    uid: str
    name: str
    status: str
    started: float
    ended: float | None
    params: dict[str, str]
    tags: dict[str, str]
    means: list[Point] = field(default_factory=list)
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


def config_entry(ledger: Ledger, key: str, *, live: bool, is_best: bool, on_front: bool) -> Entry:
    summary, runs = ledger.summary(key), list(ledger.runs[key].values())
    config, status = summary.config, _STATUSES.get(summary.status, "KILLED")
    standing: str = summary.status
    if config.role == "trial":  # it never meets the sweep's seeds
        tuning = {run.status for run in runs if run.purpose == "tuning"}
        standing = next(
            (s for s in ("failed", "diverged") if s in tuning),
            "finished" if tuning == {"finished"} else "incomplete",
        )
        status = _STATUSES.get(standing, "KILLED")
    if standing == "incomplete" and live:
        status = "RUNNING"
    entry = Entry(
        uid=config.uid,
        name=_safe_text(f"{config.number}: {ledger.describe(key)}", _LONGEST_NAME),
        status=status,
        started=min(run.started for run in runs),
        ended=max(run.ended or run.started for run in runs),
        params=_params({"task": config.task, **config.params}),
        tags={
            "kind": "trial" if config.role == "trial" else "config",
            "best": str(is_best).lower(),
            "front": str(on_front).lower(),
            "standing": _standing(ledger, summary, live=live),
            "error": _safe_text(next(filter(None, map(ledger.problem, runs)), "")),
            "task_number": str([*ledger.sweep.spec["tasks"], config.task].index(config.task) + 1),
            "task": config.task,
            "config": str(config.number),
            "status": standing,
        },
    )
    # A mean is shown only once every seed is in it. Its step is the number of seeds.
    if ledger.seeds_vary:
        is_whole = bool(summary.metrics) and not live
    else:
        is_whole = len(summary.finished) == len(ledger.seeds) and config.role != "trial"
    if is_whole:
        step, time, means = _means("", summary.finished)
        # MLflow sorts parameters as text, so one that is an objective is a metric too.
        goals = {name: summary.value(name) for name in ledger.goals.names if name in config.params}
        entry.means.append((step, time, {n: v for n, v in goals.items() if v is not None} | means))
    fresh = [run for run in runs if run.purpose == "confirm"]
    if fresh and all(run.status == "finished" for run in fresh):
        entry.means.append(_means("confirm/", fresh))
    return entry


def _standing(ledger: Ledger, summary: Summary, *, live: bool) -> str:
    """`ranked` if it has means that can be compared with the others'."""
    if summary.status != "finished":
        return summary.status
    if ledger.seeds_vary and live:
        return "incomplete"
    return "ranked" if ledger.goals.feasible(summary) else "infeasible"


def threshold_entries(ledger: Ledger) -> list[Entry]:
    """One for each threshold that has runs."""
    found = []
    for name, group in threshold_runs(ledger).items():
        if group.trials:
            ended = max(run.ended or run.started for _, run in group.runs)
            values = zip(("estimate", "low", "high"), group.values(), strict=True)
            metrics = {f"threshold/{n}": value for n, value in values if value is not None}
            asked = {"parameter": group.settings.parameter, "success": group.settings.success}
            entry = Entry(
                uid=f"threshold {name}",
                name=_safe_text(f"threshold {group.name(with_task=False)}".strip(), _LONGEST_NAME),
                status="FINISHED",
                started=min(run.started for _, run in group.runs),
                ended=ended,
                params=_params(
                    {
                        "task": group.task,
                        **group.others,
                        **{f"threshold.{n}": v for n, v in asked.items()},
                    }
                ),
                tags={"kind": "threshold", "status": group.found.status, "note": group.note()},
                means=[(0, ended, {**metrics, "threshold/runs": float(len(group.trials))})],
            )
            found.append(entry)
    return found


def _means(prefix: str, runs: list[RunRecord]) -> Point:
    columns = {"n": float(len(runs)), **mean_columns(shared_metrics(runs))}
    metrics = {prefix + name: value for name, value in columns.items() if value is not None}
    return len(runs), max(run.ended or run.started for run in runs), metrics


def run_entry(ledger: Ledger, run: RunRecord, *, live: bool) -> Entry:
    config = ledger.configs[run.key]
    status = "killed" if run.status == "running" and not live else run.status
    tags = {
        "kind": "run" if run.purpose == "sweep" else run.purpose,
        "task": config.task,
        "config": str(config.number),
        "status": status,
        "task_version": config.version,
        "reused_from": run.reused_from,
        "error": run.cause,
        "fitted": {True: "true", False: "false", None: None}[ledger.has_fitted(run)],
        "dtype": run.dtype,
        "micro_batch": run.micro_batch,
        **{f"version.{name}": value for name, value in run.environment.items()},
        **{f"missing.{name}": reason for name, reason in run.missing.items()},
    }
    # As parameters, so that the run is written anew when a measurement's code changes.
    measured_by = {f"measure.{name}": noted["code"] for name, noted in run.measurements.items()}
    entry = Entry(
        uid=run.uid,
        name=_safe_text(f"{config.number}: {ledger.describe_run(run)}", _LONGEST_NAME),
        status=_STATUSES.get(status, "KILLED"),
        started=run.started,
        ended=run.ended,
        params=_params({"task": config.task, **config.params, "seed": run.seed, **measured_by}),
        tags={safe_name(name): _safe_text(str(v)) for name, v in tags.items() if v is not None},
        run=run,
        leading=[*ledger.vital(run.purpose), "ood/accuracy", "id/accuracy", "train/loss"],
    )
    if run.status in OVER:
        resolved = {
            "task": config.task,
            "version": config.version,
            "seed": run.seed,
            "params": config.params,
            "data": config.data,
            "data_files": run.data_files,
            "dtype": run.dtype,
            "micro_batch": run.micro_batch,
            "environment": run.environment,
        }
        entry.texts[CONFIG_FILE] = json.dumps(resolved, indent=2)
    if run.error:
        entry.texts[TRACEBACK_FILE] = run.error
    return entry
