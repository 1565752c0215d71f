"""The Python API."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gensweep.data.cache import store_folder
from gensweep.data.errors import GensweepError, InputError
from gensweep.search.cluster.parcel import pack
from gensweep.search.cluster.remote import connect
from gensweep.search.cluster.slurm import submitting
from gensweep.search.cluster.slurm.submitting import Allocation
from gensweep.search.definition.ranges import plain
from gensweep.search.definition.space import SpaceFunction
from gensweep.search.execution.follow_up import run_follow_up
from gensweep.search.execution.loop import run_sweep
from gensweep.search.execution.options import ExecutionOptions
from gensweep.search.planning.files.sweep_files import SweepInPython
from gensweep.search.planning.plan import Plan
from gensweep.search.planning.start_options import StartOptions
from gensweep.search.questions.confirm.question import Confirm
from gensweep.search.questions.registry import SweepFile, read_history, read_sweep
from gensweep.search.results.status import exit_code
from gensweep.search.store.database import Store
from gensweep.search.store.measurements import measured_in
from gensweep.search.sweep_result import SweepResult
from gensweep.search.verifying.verification import Request, verify
from gensweep.trainables.entry import modules

if TYPE_CHECKING:
    import pandas as pd


class Sweep(SweepInPython):
    """A named search over one or more tasks. Its arguments are the keys of a sweep file.

        Sweep(name="primitives", task="seq2seq", space={"primitives": [3, 300]}, seeds=5).run()

    Raises InputError for a bad key or value. None always means "left out".

    Args:
        name: The sweep's name in the store and in MLflow.
        task: A built-in task, `file.py:object`, `module:object`, a `Task` subclass or a function
            `train(params, seed)`.
        command: In place of `task`: a program to run, as text or as a list of words.
        metrics: For a `command` that prints prose: each metric with its pattern.
        metrics_file: For a `command`: the file in `{dir}` that it writes its metrics to.
        reports: For a `command`: how to read logs that could mean two things.
        stages: In place of `task`: commands by name, which run in order. Each is a command, or a
            mapping with its `command`, `metrics`, `metrics_file`, `reports` and `resources`.
        continues: A parameter such as "steps". A run or stage that takes it starts with the files
            of the same config and seed at its next smaller value.
        runs_from: Finished runs that other tools have made: a `path`, which may be a DataFrame,
            and its `parameters`, `seed` and `where`. Without a task, nothing is trained.
        across: A parameter such as "dataset", whose values are compared within.
        inputs: Further files or folders whose content is part of a run's identity.
        shared: Folders that all runs may write to.
        observe: "python" for runs that cannot be traced; "tracer" by default.
        tasks: In place of `task`: each task with its own `preset`, `fixed` and `space`.
        preset: The task's starting values; `small` by default.
        fixed: Parameters that every config shares.
        space: Parameters that vary, each with a list, a `Float`, `Int` or `Choice`, an Optuna
            distribution or a Ray Tune domain. Or a function of an Optuna trial.
        description: What the sweep asks.
        derive: Further metrics, each from a run's curves, as in {"best": {"max": "accuracy"}}.
        objective: Metrics or parameters, each with "max" or "min".
        constraints: Conditions on a config's means, such as "id/accuracy >= 0.9".
        sampler: By default "gp" for racing, "tpe" given `configs` or a `budget`, else "grid".
        sampler_seed: Seeds the sampler; it has no effect on training.
        configs: How many configs to train, over all tasks. A grid needs none.
        seeds: The seeds that every config trains on: a list, or a count n for 0 to n − 1. Or
            {"until": "settled", "max": 30}, which adds seeds where a claim is open.
        unchecked: Parameters, or "seed", that may have no effect on a run's curves.
        threshold: Asks how much is enough: a `parameter`, a condition that the mean `reaches` or
            that is one run's `success`, and perhaps a `share`, a `within` or a `scales_with`.
        law: Asks how a `metric` falls with the one or two parameters that it is a law `of`, and
            perhaps what to `predict`.
        tune: A `space` that is searched anew for each config, with its `configs` and `objective`.
        racing: Give seeds only to configs that could still be best; `seeds` is then the most.
        resources: The `cpu` and `gpu` shares that each run holds.
        budget: Limits in `runs`, `hours`, `cpu_hours` or `gpu_hours`.
        early_stopping: True, or a mapping of its settings, gives up configs that lag.
        checkpoint_seconds: How often a run saves its state; 60 by default.
        retries: How often a run may lose its worker before it fails; 3 by default.
        timeout_minutes: A run that trains for longer at a stretch fails, with its stack.
        metric_ranges: Metrics, each with its least and greatest value, for intervals to respect.
        intervals: "cautious" for intervals that allow for seeds that fail outright.
        fit: What holds of a run that has fitted its training data, such as "id/accuracy >= 0.95".
        labels: Metrics and parameters, each with the words that the report calls it by.
        baseline: Values of the config that the report compares the others with.
        claims: Statements about the results, each of which gets a verdict.
        published: A `source` and its `values`, for the report to show beside the measured ones.
        further: The key of any question that you have added to gensweep.
    """

    def __init__(
        self,
        *,
        name: str,
        task: object = None,
        command: str | Sequence[object] | None = None,
        metrics: Mapping[str, str] | None = None,
        metrics_file: str | None = None,
        reports: Mapping[str, Any] | None = None,
        stages: Mapping[str, str | Sequence[object] | Mapping[str, Any]] | None = None,
        continues: str | None = None,
        runs_from: Mapping[str, Any] | None = None,
        across: str | None = None,
        inputs: Sequence[str | Path] | None = None,
        shared: Sequence[str | Path] | None = None,
        observe: str | None = None,
        tasks: Mapping[Any, Mapping[str, Any] | None] | Sequence[str] | None = None,
        preset: str | None = None,
        fixed: Mapping[str, Any] | None = None,
        space: Mapping[str, Any] | SpaceFunction | None = None,
        description: str | None = None,
        derive: Mapping[str, Mapping[str, Any]] | None = None,
        objective: Mapping[str, str] | None = None,
        constraints: Sequence[str] | None = None,
        sampler: str | None = None,
        sampler_seed: int | None = None,
        configs: int | None = None,
        seeds: int | Sequence[int] | Mapping[str, Any] | None = None,
        unchecked: Sequence[str] | None = None,
        threshold: Mapping[str, Any] | None = None,
        law: Mapping[str, Any] | None = None,
        tune: Mapping[str, Any] | None = None,
        racing: bool | None = None,
        resources: Mapping[str, float] | None = None,
        budget: Mapping[str, float] | None = None,
        early_stopping: bool | Mapping[str, Any] | None = None,
        checkpoint_seconds: float | None = None,
        retries: int | None = None,
        timeout_minutes: float | None = None,
        metric_ranges: Mapping[str, Sequence[float] | None] | None = None,
        intervals: str | None = None,
        fit: str | None = None,
        labels: Mapping[str, str] | None = None,
        baseline: Mapping[str, Any] | None = None,
        claims: Sequence[Mapping[str, Any]] | None = None,
        published: Mapping[str, Any] | None = None,
        **further: Any,
    ) -> None:
        arguments = locals()
        super().__init__({key: arguments.get(key) for key in SweepFile.model_fields} | further)
        self._spec = read_sweep(self._keys)[0]
        self._folder = Path.cwd()
        if not modules.is_reading():
            self._plan()

    def _plan(self, store: Path | None = None) -> Plan:
        # Made anew each time, since a task's file or its data may have been edited.
        try:
            measured = measured_in(store, self._spec.name) if store else None
            return Plan(self._keys, self._folder, measured)
        finally:
            modules.stop_serving()

    def run(
        self,
        *,
        store: str | Path | None = None,
        reuse: bool = True,
        retry_failed: bool = False,
        restart: bool = False,
        keep_runs: bool = False,
        why: str = "",
        was: Mapping[str, Any] | None = None,
        redo: str | None = None,
        quiet: bool = False,
        inline: bool = False,
    ) -> SweepResult:
        """Start, resume or extend the sweep, and return all its results.

        With `inline` the runs train in this process, one by one and without Ray, so that
        `breakpoint()` works. Failed runs are reported in the result. Raises GensweepError if the
        sweep cannot go on, and KeyboardInterrupt after Ctrl-C or SIGTERM, once all is saved.

        After an edit, `keep_runs` vouches that it changes no result, and `why` is the reason.
        `redo` is a condition such as "wd > 0", whose configs are trained again. `was` has the
        value that the stored runs had for each new option.
        """
        if modules.is_reading():
            raise modules.StopReading(self)
        folder = store_folder(store)
        options = StartOptions(reuse, retry_failed, restart, keep_runs, why, plain(was or {}), redo)
        run_sweep(
            self._plan(folder), folder, options, ExecutionOptions.of(inline=inline, quiet=quiet)
        )
        history = read_history(self._spec.name, folder)
        if history.sweep.state == "aborted":
            errors = (run.error or history.problem(run) for run in history.all_runs())
            raise GensweepError(f"{history.sweep.note}\n{next(filter(None, errors), '')}")
        return SweepResult(history, lambda: self._plan().tasks)

    def submit(
        self,
        *,
        cluster: str | Path | None = None,
        address: str | None = None,
        follow: bool = False,
        reuse: bool = True,
        retry_failed: bool = False,
        restart: bool = False,
        keep_runs: bool = False,
        why: str = "",
        was: Mapping[str, Any] | None = None,
        redo: str | None = None,
        data_in_place: bool = False,
        slurm: bool = False,
        nodes: int = 1,
        sbatch: Sequence[str] = (),
        store: str | Path | None = None,
    ) -> str:
        """Start, resume or extend the sweep on a cluster, and return the id of its job.

        Give the file that `ray up` was given, or the URL of a Jobs API; or `slurm=True`, with its
        `nodes`, options for `sbatch` and a `store` that they share. With `follow` it prints the
        job's output until the end, and raises GensweepError if the job does not succeed.
        """
        if modules.is_reading():
            raise modules.StopReading(self)
        options = StartOptions(reuse, retry_failed, restart, keep_runs, why, plain(was or {}), redo)
        if slurm and (cluster or address):
            raise InputError("Give either slurm=True, or a cluster or address.")
        if slurm:
            return self._submit_to_slurm(store, options, Allocation(nodes, sbatch), follow=follow)
        name, parcel = self._spec.name, pack(self._plan(), data_in_place=data_in_place)
        with connect(cluster, address) as remote:
            job = remote.submit(name, parcel, options)
            status = remote.logs(name, sys.stderr.write, follow=True) if follow else None
        if status not in (None, "SUCCEEDED"):
            raise GensweepError(f"The job of {name!r} ended as {status}; its output says why.")
        return job

    def _submit_to_slurm(
        self, store: str | Path | None, options: StartOptions, wanted: Allocation, *, follow: bool
    ) -> str:
        name, folder = self._spec.name, store_folder(store)
        job = submitting.submit(self._plan(folder), folder, options, wanted)
        if follow:
            with Store(folder) as opened:
                submitting.relay_output(opened, name, sys.stderr.write, follow=True)
            if exit_code(read_history(name, folder)):
                raise GensweepError(f"The job of {name!r} did not succeed; its output says why.")
        return job

    def confirm(
        self,
        *,
        top: int = 1,
        seeds: int = 5,
        store: str | Path | None = None,
        quiet: bool = False,
        inline: bool = False,
    ) -> "pd.DataFrame":
        """Retrain the `top` configs of each task on fresh seeds.

        Returns a row for each config and metric (objectives, and `test` accuracy): the score that
        the `search` saw, and the fresh `mean` with its 95% interval from `low` to `high`. For a
        constrained metric, `constraints` says whether that mean still meets them.
        """
        import pandas as pd

        question, execution = Confirm(top, seeds), ExecutionOptions.of(inline=inline, quiet=quiet)
        name, tasks = self._spec.name, self._plan().tasks
        return pd.DataFrame(run_follow_up(question, name, store_folder(store), execution, tasks))

    def verify(
        self,
        *,
        where: str | None = None,
        runs: int | None = None,
        was: Mapping[str, Any] | None = None,
        store: str | Path | None = None,
        quiet: bool = False,
        inline: bool = False,
    ) -> "pd.DataFrame":
        """Replay stored runs with today's code, as `gensweep verify` does. No result changes.

        Returns a row for each replay: whether it is the `same`, and else the `metric` and `step`
        at which it first differs. `attrs["conclusion"]` says what to do about it.
        """
        import pandas as pd

        request, folder = Request(where, runs, plain(was or {})), store_folder(store)
        execution = ExecutionOptions.of(inline=inline, quiet=quiet)
        found = verify(self._spec.name, folder, request, execution, self._plan().tasks)
        frame = pd.DataFrame(found.rows())
        frame.attrs["conclusion"] = "\n".join(found.sentences(["run"]))
        return frame

    def __repr__(self) -> str:
        return f"<Sweep {self._spec.name!r}>"
