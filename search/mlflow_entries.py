"""How a config and a run look in MLflow."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from gensweep.data.files import digest
from gensweep.search.ledger import Ledger, shared_metrics
from gensweep.search.records import FAILURES, ConfigRecord, RunRecord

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
    points: list[tuple[int, float, dict[str, float]]] = field(default_factory=list)
    """Logged as they are, apart from a run's curve, which is read only as far as it is needed."""
    texts: dict[str, str] = field(default_factory=dict)
    run: RunRecord | None = None

    @property
    def state(self) -> str:
        """Changes whenever MLflow needs to hear of it."""
        step = self.run and self.run.step
        return digest([self.name, self.status, self.tags, self.points, step])


def safe_name(name: str) -> str:
    """MLflow refuses a whole batch for one odd name. Distinct names stay distinct."""
    parts = re.sub(r"[^\w/. \-]", "_", name).split("/")
    safe = "/".join(part if part.strip(".") else "_" for part in parts)[:_LONGEST_NAME]
    return name if safe == name else f"{safe}_{digest(name)[:4]}"


def _params(config: ConfigRecord) -> dict[str, str]:
    values: dict[str, Any] = {"task": config.task, **config.params}
    return {
        safe_name(name): (value if isinstance(value, str) else json.dumps(value))[:_LONGEST_VALUE]
        for name, value in values.items()
    }


def config_entry(ledger: Ledger, key: str, *, live: bool) -> Entry:
    summary, runs = ledger.summary(key), list(ledger.runs[key].values())
    config, status = summary.config, _STATUSES.get(summary.status, "KILLED")
    if summary.status == "incomplete" and live:
        status = "RUNNING"
    ended = max(run.ended or run.started for run in runs)
    tags = {
        "kind": "config",
        "task": config.task,
        "config": str(config.number),
        "status": summary.status,
    }
    entry = Entry(
        key,
        ledger.describe(key),
        status,
        min(run.started for run in runs),
        ended,
        _params(config),
        tags,
    )
    # A mean is shown only once every seed is in it. Its step is the number of seeds.
    if summary.status in ("finished", "unscored"):
        entry.points.append(_means("", summary.finished))
    fresh = [run for run in runs if run.confirms]
    if fresh and all(run.status == "finished" for run in fresh):
        entry.points.append(_means("confirm/", fresh))
    return entry


def _means(prefix: str, runs: list[RunRecord]) -> tuple[int, float, dict[str, float]]:
    metrics = {f"{prefix}n": float(len(runs))}
    for name, (mean, sem) in shared_metrics(runs).items():
        metrics[prefix + name] = mean
        if sem is not None:
            metrics[f"{prefix}{name}_sem"] = sem
    return len(runs), max(run.ended or run.started for run in runs), metrics


def run_entry(ledger: Ledger, run: RunRecord, *, live: bool) -> Entry:
    config = ledger.configs[run.key]
    status = "killed" if run.status == "running" and not live else run.status
    tags = {
        "kind": "confirm" if run.confirms else "run",
        "task": config.task,
        "config": str(config.number),
        "status": status,
        "task_version": config.version,
        **{f"version.{name}": value for name, value in run.environment.items()},
        **{f"missing.{name}": reason for name, reason in run.missing.items()},
    }
    if run.reused_from:
        tags["reused_from"] = run.reused_from
    params = {**_params(config), "seed": str(run.seed)}
    entry = Entry(
        run.uid,
        ledger.describe_run(run),
        _STATUSES.get(status, "KILLED"),
        run.started,
        run.ended,
        params,
        {},
        run=run,
    )
    if run.status in ("finished", *FAILURES):
        resolved = {"task": config.task, "version": config.version, "seed": run.seed}
        resolved |= {"params": config.params, "data": config.data, "environment": run.environment}
        entry.texts["config.json"] = json.dumps(resolved, indent=2)
        times = {name: value for name, value in run.metrics.items() if name.startswith("time/")}
        entry.points.append((run.step, run.ended or run.started, times))
    if run.error:
        entry.texts["traceback.txt"] = run.error
        tags["error"] = ledger.problem(run) or ""
    entry.tags = {safe_name(name): value[:_LONGEST_VALUE] for name, value in tags.items()}
    return entry
