"""The process that runs Ray Tune for a RayExecutor.

Ray changes signal handlers, environment variables and logging, and prints a lot. In a process of
its own it touches none of the user's, and it cleans up when its link to the driver closes.

It asks the driver for each run (`Searcher`) and passes on its reports (`stop`). The driver decides
everything; Tune places runs on CPUs and GPU shares, and keeps workers warm.
"""

import logging
import os
import queue
import sys
import threading
import time
import uuid
from contextlib import suppress
from typing import Any, NoReturn

import ray
from ray import tune
from ray.air._internal import usage
from ray.exceptions import OutOfMemoryError
from ray.tune.search import Searcher
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from gensweep.data.errors import shorten
from gensweep.search.execution.ray.capacity import CapacityGauge
from gensweep.search.execution.ray.messages import Reported, Wanted
from gensweep.search.execution.ray.private import end_own_ray, start_private_ray
from gensweep.trainables.run.records import WorkerLost, is_last
from gensweep.trainables.training.cards import visible_slices
from gensweep.trainables.workers.folder_copy import FileServer
from gensweep.trainables.workers.helper_process import link_to_parent
from gensweep.trainables.workers.ray_trainable import Envelope, TaskTrainable

log = logging.getLogger(__name__)

_CAPACITY_SECONDS = 5.0


class _Driver:
    """The other end of the link."""

    def __init__(self, scratch: str) -> None:
        self._link, self._scratch = link_to_parent(), scratch
        self._answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.trials: dict[str, tuple[str, Envelope]] = {}
        """The ticket and the order of each trial in flight, by Tune's id."""
        self.gauge = CapacityGauge()
        threading.Thread(target=self._listen, daemon=True).start()

    def ask(self, message: object) -> Any:
        with suppress(OSError):  # the listener sees the same, and ends the process
            self._link.send(message)
        return self._answers.get()

    def _listen(self) -> None:
        try:
            while True:
                self._answers.put(self._link.recv())
        except (EOFError, OSError):
            self.leave(0)

    def leave(self, code: int) -> NoReturn:
        """With our own Ray, if we started one."""
        end_own_ray(self._scratch)
        os._exit(code)


_driver: _Driver  # a global, because Tune pickles its searcher and callbacks


class _DriverSearcher(Searcher):
    """Suggests whatever run the driver has waiting."""

    def __init__(self, file_server: str | None) -> None:
        super().__init__(metric="unused", mode="max")
        self._file_server = file_server
        self._measured = time.monotonic()

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        capacity = None
        if time.monotonic() - self._measured > _CAPACITY_SECONDS:
            capacity, self._measured = _driver.gauge.measure(), time.monotonic()
        if (answer := _driver.ask(Wanted(capacity))) is None:
            return None
        ticket, order = answer
        _driver.trials[trial_id] = ticket, (envelope := Envelope(order))
        return {
            "order": envelope,
            "file_server": self._file_server,
            "cpu": order.cpu,
            "gpu": order.gpu,
        }

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        """The driver has heard already."""


class _LossReporter(tune.Callback):
    """Tells the driver of a worker or a machine that has died."""

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        if trial.trial_id in _driver.trials:
            error = trial.get_error()
            ran_out = isinstance(error, OutOfMemoryError) or "low on memory" in str(error)
            cause = "its node ran low on memory" if ran_out else "its Ray worker or node died"
            # As text, since loading Ray's exception would import Ray into the user's process.
            details = f"{shorten(str(error), 4000)}\n" if error else ""
            _driver.ask(Reported(_forget(trial.trial_id), WorkerLost(cause, details)))


def _pass_on(trial_id: str, result: Any) -> bool:
    """Tune's `stop` condition: hand the report over, and say whether the trial is at its end."""
    report = result.pop("report").content
    if is_over := _driver.ask(Reported(_driver.trials[trial_id][0], report)) or is_last(report):
        _forget(trial_id)
    return bool(is_over)


def _forget(trial_id: str) -> str:
    """Returns the trial's ticket. Tune keeps every config to the end, but not the order in it."""
    ticket, envelope = _driver.trials.pop(trial_id)
    envelope.content = None
    return ticket


def _start_courier(name: str) -> Any:
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    actor: Any = ray.remote(FileServer)
    return actor.options(name=name, num_cpus=0, max_restarts=-1, scheduling_strategy=here).remote()


def main() -> None:
    global _driver
    scratch, file_server = sys.argv[1], None
    _driver = _Driver(scratch)
    try:
        if address := os.environ.get("RAY_ADDRESS"):
            ray.init(address, log_to_driver=False)
            _handle_that_keeps_it_alive = _start_courier(
                file_server := f"file_server-{uuid.uuid4().hex}"
            )
        elif slices := visible_slices():  # Ray would count cards, and so use one slice of each
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(slices)
            start_private_ray(scratch, num_gpus=len(slices))
        else:
            start_private_ray(scratch)
        _driver.ask(Wanted(_driver.gauge.measure()))  # no run waits before the capacity is known
        # For its usage statistics, which are off, Tune would import MLflow, wandb and Comet.
        usage.tag_callbacks = lambda callbacks: False
        tune.Tuner(
            TaskTrainable,
            tune_config=tune.TuneConfig(
                search_alg=_DriverSearcher(file_server), num_samples=-1, reuse_actors=True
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
        log.exception("Tune stopped")
    _driver.leave(1)
