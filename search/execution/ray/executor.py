"""The driver's end of Ray Tune."""

import os
import secrets
from collections import deque
from dataclasses import replace
from pathlib import Path

from gensweep.data.cache import cache_folder
from gensweep.data.errors import GensweepError
from gensweep.search.execution.executor import Capacity, Executor
from gensweep.search.execution.ray.messages import Reported, Wanted
from gensweep.search.terminal import say
from gensweep.trainables.project.scratch import Scratch
from gensweep.trainables.run.records import RunEvent, RunOrder
from gensweep.trainables.workers.helper_process import (
    HelperDiedError,
    HelperProcess,
    python_command,
)

_TUNE = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the store is the truth; Tune's snapshots are waste
    "TUNE_MAX_PENDING_TRIALS_PG": "10000",  # the dispatcher sets the real limit
    "TUNE_RESULT_BUFFER_LENGTH": "1",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}
# Ray gives each of its processes 5 to 60 s to start, which a busy login node can exceed.
_START_SECONDS = 1800
_TIMERS = (
    "gcs_server_port_wait_time_s",
    "gcs_rpc_server_connect_timeout_s",
    "py_gcs_connect_timeout_s",
    "raylet_start_wait_time_s",
    "worker_register_timeout_seconds",
)
_LONGEST_TEMP = 20  # characters; Ray's sockets lie below it, and their paths are limited


class RayExecutor(Executor):
    """Runs on a private Ray, or on the cluster that RAY_ADDRESS names, through a helper process."""

    def __init__(self, store: Path, sweep_uid: str) -> None:
        super().__init__(store, sweep_uid)
        on_cluster = bool(os.environ.get("RAY_ADDRESS"))
        # The nodes of a cluster do not have the store.
        self._cache = "~/.cache/gensweep" if on_cluster else str(cache_folder(store))
        self._variables = None if on_cluster else dict(os.environ)
        self._capacity: Capacity | None = None
        self._waiting: deque[tuple[str, RunOrder]] = deque()
        self._owed_answer: bool | None = None
        self._scratch = make_scratch()
        self._tuner = HelperProcess(
            "Ray",
            python_command("gensweep.search.execution.ray.tuner", self._scratch.path),
            settings=_TUNE if on_cluster else {**_TUNE, **private_settings()},
            log_file=store / "logs" / f"{sweep_uid}.log",
        )
        self._patience = self._tuner.patience("Ray to start", say)
        self._has_handed_over = self._has_worker = False

    def capacity(self) -> Capacity | None:
        return self._capacity

    def start(self, ticket: str, order: RunOrder) -> None:
        self._waiting.append((ticket, replace(order, cache=self._cache, variables=self._variables)))

    def wait(self, seconds: float) -> tuple[str, RunEvent] | None:
        if self._owed_answer is not None:
            self._tuner.send(self._owed_answer)
            self._owed_answer = None
        try:
            message: Wanted | Reported | None = self._tuner.receive(seconds)
            if self._is_starting() and not self._patience.lasts() and not message:
                raise self._tuner.death()
        except HelperDiedError as death:
            raise GensweepError(
                f"{death}\nFinished runs are safe; run the same command to carry on."
            ) from None
        if isinstance(message, Reported):
            self._has_worker = True
            self._owed_answer = False  # unless `stop` is called before the next `wait`
            return message.ticket, message.report
        if message:
            self._capacity = message.capacity or self._capacity
            self._hand_over()
        return None

    def _is_starting(self) -> bool:
        """Return whether Ray is not yet up, or has been given a run and has no worker for it."""
        return not self._capacity or (self._has_handed_over and not self._has_worker)

    def _hand_over(self) -> None:
        """Answer Tune's wish for a run with the next one, or with None."""
        if self._waiting and not self._has_handed_over:
            self._has_handed_over = True
            self._patience = self._tuner.patience("Ray to start its first worker", say)
        self._tuner.send(self._waiting.popleft() if self._waiting else None)

    def stop(self, ticket: str) -> None:
        self._owed_answer = True

    def close(self) -> None:
        self._tuner.close()
        self._scratch.remove()


def make_scratch() -> Scratch:
    return Scratch(_LONGEST_TEMP)


def private_settings() -> dict[str, str]:
    return {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps Ray on 127.0.0.1
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),  # for this Ray alone; ~/.ray stays untouched
        "RAY_enable_metrics_collection": "0",
        "RAY_prestart_worker_first_driver": "0",  # Tune's actors never get those workers
        # Ray's parts would sleep for a second whenever another is not quite ready.
        "RAY_agent_manager_retry_interval_ms": "50",
        "RAY_raylet_client_connect_timeout_milliseconds": "50",
        "RAY_raylet_client_num_connect_attempts": "1200",
        "PYTHONSAFEPATH": "1",
        **{f"RAY_{name}": str(_START_SECONDS) for name in _TIMERS},
        "RAY_agent_register_timeout_ms": str(1000 * _START_SECONDS),
    }
