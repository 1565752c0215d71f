"""The Python API."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gensweep.data.cache import store_folder
from gensweep.data.errors import GensweepError
from gensweep.search import spec
from gensweep.search.cluster.parcel import pack
from gensweep.search.cluster.remote import connect
from gensweep.search.confirm import confirm_best
from gensweep.search.plan import Plan
from gensweep.search.results import SweepResult, read_ledger
from gensweep.search.session import run_sweep
from gensweep.search.space import SpaceFunction
from gensweep.search.view import View
from gensweep.trainables import sources

if TYPE_CHECKING:
    import pandas as pd


class Sweep:
    """A named search over one or more tasks. It takes the keys of a sweep file as arguments.

        Sweep(name="primitives", task="seq2seq", space={"primitives": [3, 300]}, seeds=5).run()

    `space` also takes `Float`, `Int`, `Choice`, Optuna distributions and Ray Tune domains as
    values, or is a function of an Optuna trial. `task` can also be a `Task` subclass or a
    function `train(params, seed)`. Raises InputError for a bad key or value.
    """

    def __init__(
        self,
        *,
        name: str,
        task: object = None,
        tasks: Mapping[Any, Mapping[str, Any]] | None = None,
        preset: str | None = None,
        fixed: Mapping[str, Any] | None = None,
        space: Mapping[str, Any] | SpaceFunction | None = None,
        objective: Mapping[str, str] | None = None,
        constraints: Sequence[str] | None = None,
        sampler: spec.Sampler | None = None,
        configs: int | None = None,
        seeds: int | Sequence[int] | None = None,
        **other_keys: Any,
    ) -> None:
        self._keys = {
            "name": name,
            "task": task,
            "tasks": tasks,
            "preset": preset,
            "fixed": fixed,
            "space": space,
            "objective": objective,
            "constraints": constraints,
            "sampler": sampler,
            "configs": configs,
            "seeds": seeds,
            **other_keys,
        }
        self._spec = spec.validate(self._keys)
        self._folder = Path.cwd()
        if not sources.is_reading():
            self._plan()

    def _plan(self) -> Plan:
        # Made anew each time, since a task's file or its data may have been edited.
        try:
            return Plan(self._spec, self._folder)
        finally:
            sources.stop_serving()

    def run(
        self,
        *,
        store: str | Path | None = None,
        reuse: bool = True,
        retry_failed: bool = False,
        restart: bool = False,
        quiet: bool = False,
    ) -> SweepResult:
        """Start, resume or extend the sweep, and return all its results.

        Failed runs are reported in the result. Raises GensweepError if the sweep cannot go on, and
        KeyboardInterrupt after Ctrl-C or SIGTERM, once all is saved.
        """
        if sources.is_reading():
            raise sources.StopReading(self)
        folder, name = store_folder(store), self._spec.name
        view = View(quiet=quiet)
        run_sweep(
            self._plan(), folder, view, reuse=reuse, retry_failed=retry_failed, restart=restart
        )
        ledger = read_ledger(name, folder)
        if ledger.sweep.state == "aborted":
            errors = (run.error or ledger.problem(run) for run in ledger.all_runs())
            raise GensweepError(f"{ledger.sweep.note}\n{next(filter(None, errors), '')}")
        return SweepResult(ledger)

    def submit(
        self,
        *,
        cluster: str | Path | None = None,
        address: str | None = None,
        follow: bool = False,
        reuse: bool = True,
        retry_failed: bool = False,
        restart: bool = False,
        data_in_place: bool = False,
    ) -> str:
        """Start, resume or extend the sweep on a cluster, and return the id of its Ray job.

        Give the file that `ray up` was given, or the URL of a Jobs API. With `follow` it prints the
        job's output until the end, and raises GensweepError if the job does not succeed.
        """
        if sources.is_reading():
            raise sources.StopReading(self)
        name, parcel = self._spec.name, pack(self._plan(), data_in_place=data_in_place)
        with connect(cluster, address) as remote:
            job = remote.submit(
                name, parcel, reuse=reuse, retry_failed=retry_failed, restart=restart
            )
            if (
                follow
                and (status := remote.logs(name, sys.stderr.write, follow=True)) != "SUCCEEDED"
            ):
                raise GensweepError(f"The job of {name!r} ended as {status}; its output says why.")
        return job

    def confirm(
        self, *, top: int = 1, seeds: int = 5, store: str | Path | None = None, quiet: bool = False
    ) -> "pd.DataFrame":
        """Retrain the `top` configs of each task on fresh seeds.

        Returns a row for each config and metric (objectives, and `test` accuracy): the score that
        the `search` saw, and the fresh `mean` with its 95% interval from `low` to `high`.
        """
        import pandas as pd

        view, tasks = View(quiet=quiet), self._plan().tasks
        return pd.DataFrame(
            confirm_best(self._spec.name, store_folder(store), top, seeds, view, tasks)
        )

    def __repr__(self) -> str:
        return f"<Sweep {self._spec.name!r}>"


def keys_of(sweep: Sweep) -> dict[str, Any]:
    return dict(sweep._keys)
