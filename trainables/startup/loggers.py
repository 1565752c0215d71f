"""CommandMetrics what a script passes to wandb and MLflow, and keeping that on this machine."""

from __future__ import annotations

import atexit
import functools
import os
from collections.abc import Callable, Mapping
from typing import Any

from ..observing.notes import append_line

_WANDB_STEPS = ("step", "global_step", "trainer/global_step", "train/global_step")


def listen(settings: dict[str, Any], hooks: Any) -> None:
    def note(source: str, values: Mapping[str, Any]) -> None:
        rank = os.environ.get("RANK") or os.environ.get("LOCAL_RANK") or "0"
        line = [source, int(rank) if rank.isdigit() else 0, _plain(values)]
        append_line(settings["logged"], line)

    hooks.after_import("wandb", functools.partial(_hear_wandb, note, settings["offline"]))
    package = "mlflow.tracking._tracking_service"
    hooks.after_import(f"{package}.client", functools.partial(_hear_mlflow, note))
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        keep_local = functools.partial(_keep_mlflow_local, settings["dir"])
        hooks.after_import(f"{package}.registry", keep_local)
    hooks.after_import("tensorboard.summary.writer.event_file_writer", _flush_tensorboard)


def _plain(value: Any) -> Any:
    """Return what JSON can hold of a value. A picture or a table becomes an empty list."""
    if isinstance(value, Mapping):
        return {str(name): _plain(inner) for name, inner in value.items()}
    if value is None or isinstance(value, str):
        return value
    try:
        return float(value.item() if hasattr(value, "item") else value)
    except Exception:
        return []


def _around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Return a decorator that replaces a function. The new one gets the real one first."""

    def replace(wrapper: Callable[..., Any]) -> None:
        if real := getattr(owner, name, None):
            setattr(owner, name, functools.wraps(real)(lambda *a, **k: wrapper(real, *a, **k)))

    return replace


def _hear_wandb(note: Callable[..., None], is_offline: bool, wandb: Any) -> None:
    state = {"count": 0, "is_logging": False}

    def log(real: Any, data: Any, step: Any = None, commit: Any = None, **more: Any) -> Any:
        state["is_logging"] = True
        try:
            result = real(data, step=step, commit=commit, **more)
        finally:
            state["is_logging"] = False
        named = next((name for name in _WANDB_STEPS if name in data), None)
        values = {name: value for name, value in data.items() if name != named}
        if step is not None or named:
            values["step"] = data[named] if step is None else step
        state["count"] = max(state["count"], int(step or 0))
        note("wandb", {**values, "_step": state["count"]})
        state["count"] += bool(step is None if commit is None else commit)
        return result

    def update_summary(real: Any, summary: Any, values: Any = None, **more: Any) -> Any:
        if not state["is_logging"]:
            note("wandb", {**(values or {}), **more, "_summary": 1})
        return real(summary, values, **more)

    @_around(wandb, "init")
    def init(real: Any, *arguments: Any, **options: Any) -> Any:
        if is_offline and options.get("mode") != "disabled":
            options["mode"] = "offline"
        run = real(*arguments, **options)
        is_muted_rank = getattr(run, "disabled", False) and os.environ.get("RANK", "0") != "0"
        if run is not None and not is_muted_rank and not hasattr(run.log, "is_heard"):
            _around(run, "log")(log)
            run.log.is_heard, state["count"] = True, 0
            if not hasattr(kind := type(run.summary), "is_heard"):
                _around(kind, "update")(update_summary)
                kind.is_heard = True
                if isinstance(run.summary, dict):  # as that of a disabled run is
                    for method in ("__setitem__", "__setattr__"):
                        setattr(kind, method, lambda own, n, v: own.update({n: v}))
        if run is not None and wandb.run is run:
            wandb.log = run.log
        return run

    if is_offline:
        _around(wandb, "login")(lambda *_, **__: True)


def _hear_mlflow(note: Callable[..., None], module: Any) -> None:
    counts: dict[str, int] = {}

    def hear(name: str, value: Any, step: Any) -> None:
        if not step:  # MLflow puts every value that names no step at step 0
            step = counts[name] = counts.get(name, -1) + 1
        note("MLflow", {name: value, "step": step})

    @_around(module.TrackingServiceClient, "log_metric")
    def one(real: Any, client: Any, run_id: Any, key: Any, value: Any, *a: Any, **k: Any) -> Any:
        result = real(client, run_id, key, value, *a, **k)
        hear(key, value, k.get("step", a[1] if len(a) > 1 else None))
        return result

    @_around(module.TrackingServiceClient, "log_batch")
    def many(real: Any, client: Any, run_id: Any, metrics: Any = (), *a: Any, **k: Any) -> Any:
        result = real(client, run_id, metrics, *a, **k)
        for metric in metrics:
            hear(metric.key, metric.value, metric.step)
        return result


def _keep_mlflow_local(folder: str, module: Any) -> None:
    """Give a script that names a server a database in its own folder instead."""
    local = "sqlite:///" + os.path.join(folder, "mlflow.db")

    @_around(module.TrackingStoreRegistry, "_get_store_with_resolved_uri")
    def store(real: Any, registry: Any, uri: Any, *more: Any) -> Any:
        is_local = ":" not in str(uri) or str(uri).startswith(("file:", "sqlite:"))
        return real(registry, uri if is_local and uri != "databricks" else local, *more)


def _flush_tensorboard(module: Any) -> None:
    """A script that never closes its writer would lose its last values."""

    @_around(module.EventFileWriter, "__init__")
    def create(real: Any, writer: Any, logdir: Any, *more: Any, **options: Any) -> None:
        real(writer, logdir, *more, **options)
        atexit.register(_flush, writer)


def _flush(writer: Any) -> None:
    try:
        writer.flush()
    except OSError:  # it is closed
        pass
