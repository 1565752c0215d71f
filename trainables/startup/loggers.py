"""Noting what a script passes to wandb and MLflow, and keeping that on this machine.

Each note is `[library, rank, values]`. Beside the metrics, `values` has the keys below, and
`metrics/loggers.py` gives them the meaning that the library does.
"""

from __future__ import annotations

import atexit
import functools
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

from ..observing.notes import append_line
from .imports import ImportHooks
from .patching import around

WANDB, MLFLOW = "wandb", "MLflow"
RUN = "_run"  # the library's id of its run
ASKED_STEP = "_asked_step"  # the call's argument `step`
COMMITS = "_commits"  # whether wandb goes on to its next step
DEFINES = "_defines"  # the name and the statistics of `define_metric`
SUMMARY = "_summary"

_NEEDS_A_SERVER = (
    "wandb.{} needs W&B's server, and gensweep keeps runs offline. gensweep itself starts each run "
    "and fills wandb.config, so call your training function directly."
)


def listen(settings: dict[str, Any], hooks: ImportHooks) -> None:
    def note(library: str, values: Any) -> None:
        rank = os.environ.get("RANK") or os.environ.get("LOCAL_RANK") or "0"
        append_line(settings["logged"], [library, int(rank) if rank.isdigit() else 0, values])

    hooks.after_import("wandb", _Wandb(note, settings).patch)
    package = "mlflow.tracking._tracking_service"
    hooks.after_import(f"{package}.client", functools.partial(_patch_mlflow, note))
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        keep_local = functools.partial(_keep_mlflow_local, settings["dir"])
        hooks.after_import(f"{package}.registry", lambda m: keep_local(m.TrackingStoreRegistry))
        if not os.environ.get("MLFLOW_REGISTRY_URI"):
            registry = "mlflow.tracking._model_registry.registry"
            hooks.after_import(registry, lambda m: keep_local(m.ModelRegistryStoreRegistry))
    hooks.after_import("tensorboard.summary.writer.event_file_writer", _flush_tensorboard)


def _numbers(values: Mapping[Any, Any]) -> dict[str, Any]:
    """Return the numbers of a mapping, nested as they are. Text, pictures and tables are none."""
    found: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, Mapping):
            found[str(name)] = _numbers(value)
        elif value is None:
            found[str(name)] = None
        elif not isinstance(value, (str, bytes)):
            try:
                found[str(name)] = float(value.item() if hasattr(value, "item") else value)
            except Exception:
                continue
    return found


class _Wandb:
    """Patches classes and not runs, since a spawned process builds its own copy of a run."""

    def __init__(self, note: Callable[[str, Any], None], settings: dict[str, Any]) -> None:
        self._note, self._is_offline = note, settings["offline"]
        self._name = f"gensweep-{os.path.basename(settings['run'])[:8]}"
        self._inits = 0
        self._patched: set[type] = set()
        self._is_logging = False  # to a disabled run, which passes the values on to its summary

    def patch(self, wandb: Any) -> None:
        self._wandb = wandb
        self._patch_runs(wandb.sdk.wandb_run.Run)
        around(wandb.sdk.wandb_run.Run, "_summary_update_callback")(self._set_summary)
        around(wandb, "init")(self._init)
        if self._is_offline:
            around(wandb, "login")(lambda *_, **__: True)
            for name in ("sweep", "agent", "controller"):
                around(wandb, name)(functools.partial(_refuse, name))

    def _patch_runs(self, kind: type) -> None:
        self._patched.add(kind)
        around(kind, "log")(self._log)
        around(kind, "define_metric")(self._define_metric)

    def _init(self, real: Any, *arguments: Any, **options: Any) -> Any:
        self._inits += 1
        if self._is_offline and options.get("mode") != "disabled":
            options["mode"] = "offline"
            self._give_a_name(options)
        run = real(*arguments, **options)
        if getattr(run, "disabled", False):
            self._patch_a_disabled(run)
        return run

    def _give_a_name(self, options: dict[str, Any]) -> None:
        """W&B's server would name the run, and scripts put that name into paths."""
        settings = options.get("settings") or {}
        if isinstance(settings, dict):
            named = settings.get("run_name")
        else:
            named = getattr(settings, "run_name", None)
        if not (named or options.get("name") or os.environ.get("WANDB_NAME")):
            options["name"] = self._name if self._inits == 1 else f"{self._name}-{self._inits}"

    def _patch_a_disabled(self, run: Any) -> None:
        """It has a class or methods of its own, and a plain dict as its summary."""
        if "log" in vars(run):
            run.log = functools.partial(self._log, lambda *_, **__: None, run)
        elif type(run) not in self._patched:
            self._patch_runs(type(run))
        if self._wandb.run is run:
            self._wandb.log, self._wandb.define_metric = run.log, run.define_metric
        kind = type(run.summary)
        if kind not in self._patched:
            self._patched.add(kind)
            around(kind, "update")(self._update_a_disabled_summary)
            for method in ("__setitem__", "__setattr__"):
                setattr(kind, method, lambda summary, name, value: summary.update({name: value}))

    def _tell(self, run: Any, values: dict[str, Any]) -> None:
        is_muted_rank = getattr(run, "disabled", False) and os.environ.get("RANK", "0") != "0"
        if not is_muted_rank:
            self._note(WANDB, {**values, RUN: str(run.id)})

    def _log(
        self, real: Any, run: Any, data: Any, step: Any = None, commit: Any = None, **more: Any
    ) -> Any:
        self._is_logging = True
        try:
            result = real(run, data, step=step, commit=commit, **more)
        finally:
            self._is_logging = False
        commits = step is None if commit is None else bool(commit)
        asked = None if step is None else int(step)
        self._tell(run, {**_numbers(data), ASKED_STEP: asked, COMMITS: commits})
        return result

    def _define_metric(self, real: Any, run: Any, name: str, *more: Any, **named: Any) -> Any:
        result = real(run, name, *more, **named)
        summary = more[3] if len(more) > 3 else named.get("summary")
        if summary == "best":  # which older versions have
            summary = "max" if str(named.get("goal")).startswith("max") else "min"
        if summary:
            self._tell(run, {DEFINES: [name, summary.lower().split(",")]})
        return result

    def _set_summary(self, real: Any, run: Any, record: Any) -> Any:
        result = real(run, record)
        values = {"/".join(map(str, item.key)): item.value for item in record.update}
        self._tell(run, {**_numbers(values), SUMMARY: 1})
        return result

    def _update_a_disabled_summary(
        self, real: Any, summary: Any, values: Any = (), **more: Any
    ) -> Any:
        values, run = dict(values, **more), self._wandb.run
        if run is not None and summary is run.summary and not self._is_logging:
            self._tell(run, {**_numbers(values), SUMMARY: 1})
        return real(summary, values)


def _refuse(name: str, /, *_: Any, **__: Any) -> None:
    raise RuntimeError(_NEEDS_A_SERVER.format(name))


def _patch_mlflow(note: Callable[[str, Any], None], module: Any) -> None:
    def tell(run: str, name: str, value: Any, step: Any) -> None:
        number = float(value.item() if hasattr(value, "item") else value)
        note(MLFLOW, {name: number, ASKED_STEP: int(step or 0), RUN: run})

    @around(module.TrackingServiceClient, "log_metric")
    def one(real: Any, client: Any, run_id: Any, key: Any, value: Any, *a: Any, **k: Any) -> Any:
        result = real(client, run_id, key, value, *a, **k)
        tell(run_id, key, value, k.get("step", a[1] if len(a) > 1 else None))
        return result

    @around(module.TrackingServiceClient, "log_batch")
    def many(real: Any, client: Any, run_id: Any, metrics: Any = (), *a: Any, **k: Any) -> Any:
        result = real(client, run_id, metrics, *a, **k)
        if not _is_logging_a_model():
            for metric in metrics:
                tell(run_id, metric.key, metric.value, metric.step)
        return result


def _is_logging_a_model() -> bool:
    """`log_model` logs the values of one step again, to link them with the model."""
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_name != "log_model_metrics_for_step":
        frame = frame.f_back
    return frame is not None


def _keep_mlflow_local(folder: str, registry_class: Any) -> None:
    """Give a script that names a server a database in its own folder instead."""
    local = "sqlite:///" + os.path.join(folder, "mlflow.db")

    @around(registry_class, "_get_store_with_resolved_uri")
    def store(real: Any, registry: Any, uri: Any, *more: Any) -> Any:
        text = str(uri)
        is_a_path = ":" not in text and not text.startswith("databricks")
        is_local = is_a_path or text.startswith(("file:", "sqlite:"))
        return real(registry, uri if is_local else local, *more)


def _flush_tensorboard(module: Any) -> None:
    """A script that never closes its writer would lose its last values."""

    @around(module.EventFileWriter, "__init__")
    def create(real: Any, writer: Any, logdir: Any, *more: Any, **options: Any) -> None:
        real(writer, logdir, *more, **options)
        atexit.register(_flush, writer)


def _flush(writer: Any) -> None:
    try:
        writer.flush()
    except OSError:  # it is closed
        pass
