"""The process that runs Ray Tune for a driver.

Ray changes signal handlers, environment variables and logging, and prints a lot. In a process of
its own it touches none of the user's, and it cleans up when the driver's pipe closes.

It asks the driver for each run (`Searcher`) and passes on its progress (`stop`). The driver decides
everything; Tune places runs on CPUs and GPU shares, and keeps workers warm.
"""

import os
import queue
import shutil
import sys
import threading
import time
import traceback
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from typing import Any, NoReturn
from unittest import mock

import psutil
import ray
from ray import tune
from ray.tune.search import Searcher

from gensweep.search.messages import Advanced, Capacity, Lost, Ready, Wanted
from gensweep.search.ray_cluster import measure_capacity
from gensweep.trainables.ray_trainable import Envelope, TaskTrainable

_CAPACITY_SECONDS = 5.0
_OBJECT_STORE_BYTES = 300_000_000  # only checkpoints pass through it


class _Driver:
    """The other end of the pipe. Every message gets one answer."""

    def __init__(self, connection: Connection, scratch: str) -> None:
        self._connection, self._scratch = connection, scratch
        self._answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.orders: dict[str, Envelope] = {}
        threading.Thread(target=self._listen, daemon=True).start()

    def ask(self, message: object) -> Any:
        with suppress(OSError):  # the listener sees the same, and ends the process
            self._connection.send(message)
        return self._answers.get()

    def _listen(self) -> None:
        try:
            while True:
                self._answers.put(self._connection.recv())
        except (EOFError, OSError):
            self.leave(0)

    def leave(self, code: int) -> NoReturn:
        """End our own Ray, if we started one. Nothing in it is worth a gentle shutdown."""
        while children := psutil.Process().children(recursive=True):
            for child in children:
                with suppress(psutil.Error):
                    child.kill()
            psutil.wait_procs(children, timeout=0.3)
        shutil.rmtree(self._scratch, ignore_errors=True)
        os._exit(code)


_driver: _Driver  # a global, because Tune pickles its searcher and callbacks


class _DriverSearcher(Searcher):
    def __init__(self) -> None:
        super().__init__(metric="unused", mode="max")
        self._measured = time.monotonic()

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        capacity: Capacity | None = None
        if time.monotonic() - self._measured > _CAPACITY_SECONDS:
            capacity, self._measured = measure_capacity(), time.monotonic()
        order = _driver.ask(Wanted(trial_id, capacity))
        if order is None:
            return None
        _driver.orders[trial_id] = envelope = Envelope(order)
        return {"order": envelope, "cpu": order.cpu, "gpu": order.gpu}

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        # Tune keeps every trial's config to the end; it need not keep the checkpoint in it.
        if envelope := _driver.orders.pop(trial_id, None):
            envelope.content = None


class _LossReporter(tune.Callback):
    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        _driver.ask(Lost(trial.trial_id, trial.get_error() or "The worker was lost."))


def _pass_on(trial_id: str, result: Any) -> bool:
    """Tune's `stop` condition: hand the progress over, and stop the trial if the driver says so."""
    return bool(_driver.ask(Advanced(trial_id, result.pop("progress").content)))


def _connect(scratch: str) -> None:
    if address := os.environ.get("RAY_ADDRESS"):
        ray.init(address, log_to_driver=False)
        return
    with ExitStack() as stack:
        # The dashboard process asks cloud metadata addresses where it is, whatever the settings
        # say. A private Ray needs neither it nor the autoscaler's and logs' monitors.
        for start in ("start_api_server", "start_monitor", "start_log_monitor"):
            stack.enter_context(mock.patch(f"ray._private.node.Node.{start}"))
        ray.init(
            "local",
            include_dashboard=False,
            log_to_driver=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            _temp_dir=scratch,
        )


def main() -> None:
    global _driver
    descriptor, scratch = int(sys.argv[1]), sys.argv[2]
    _driver = _Driver(Connection(descriptor), scratch)
    try:
        _connect(scratch)
        _driver.ask(Ready(measure_capacity()))
        tune.Tuner(
            TaskTrainable,
            tune_config=tune.TuneConfig(
                search_alg=_DriverSearcher(), num_samples=-1, reuse_actors=True
            ),
            run_config=tune.RunConfig(
                name="tune",
                storage_path=scratch,
                stop=_pass_on,
                callbacks=[_LossReporter()],
                verbose=0,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
    except BaseException:
        traceback.print_exc()
    _driver.leave(1)
