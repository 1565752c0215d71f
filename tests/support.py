"""Helpers that the tests share."""

import io
import json
import math
import os
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from pathlib import Path
from unittest import mock

import psutil

from gensweep.search import cli, load_results
from gensweep.search.execution import loop
from gensweep.search.execution.inline import InlineExecutor
from gensweep.search.execution.options import ExecutionOptions
from gensweep.search.execution.processes import ProcessExecutor
from gensweep.search.planning.plan import Plan
from gensweep.search.planning.start_options import StartOptions
from gensweep.search.store.database import Store
from gensweep.trainables.entry.kinds import find_task
from gensweep.trainables.run import process
from gensweep.trainables.run.records import RunOrder
from gensweep.trainables.run.run import Run

ROOT = Path(__file__).parents[1]
TOYS = ROOT / "tests/tasks/toys.py"
DIRTY = ROOT / "tests/tasks/dirty.py"
GENSWEEP = str(Path(sys.executable).with_name("gensweep"))
STORE = Path("gensweep-store")


def toy(name):
    return f"{TOYS}:{name}"


def note(name):
    """Return a file through which a test and its runs can speak. No run counts it as read."""
    return Path(os.environ["GENSWEEP_TEST_NOTES"], name)


def write_sweep(name="s", **keys):
    Path(f"{name}.yaml").write_text(json.dumps(keys))
    return f"{name}.yaml"


def gensweep(*words, code=0, env=None):
    """The command, in this process, which spares the second or more that its imports take."""
    out, err, arguments = io.StringIO(), io.StringIO(), ["gensweep", *map(str, words)]
    with (
        process.left_as_found(),
        mock.patch.object(sys, "argv", arguments),
        mock.patch.dict(os.environ, env or {}, clear=bool(env)),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            cli.main()
            found = 0
        except SystemExit as ended:
            found = ended.code or 0
    assert found == code, out.getvalue() + err.getvalue()
    return subprocess.CompletedProcess(arguments, found, out.getvalue(), err.getvalue())


def gensweep_process(*words, code=0, **options):
    done = subprocess.run(
        [GENSWEEP, *map(str, words)], capture_output=True, text=True, timeout=300, **options
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done


def start_gensweep(*words, **options):
    return subprocess.Popen(
        [GENSWEEP, *map(str, words)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def rows(name, *flags):
    return json.loads(gensweep("results", name, "--format", "json", *flags).stdout)


def wait_until(condition, seconds=150):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.1)
    return found


def timeless(row):
    """A run's metrics, less those that no two runs share."""
    return {
        name: value
        for name, value in row.items()
        if "/" in name and not name.startswith("time/") and value is not None
    }


def stored_runs(name="s"):
    if not (STORE / "store.db").exists():
        return []
    with Store(STORE) as store:
        sweep = store.find_sweep(name)
        return store.runs(sweep.uid) if sweep else []


def alive(processes):
    return [p for p in processes if p.is_running() and _state(p) != psutil.STATUS_ZOMBIE]


def _state(process):
    try:
        return process.status()
    except psutil.NoSuchProcess:
        return psutil.STATUS_ZOMBIE


def mlflow_client(uri=None):
    from mlflow import MlflowClient

    return MlflowClient(uri or f"sqlite:///{STORE.resolve()}/mlflow.db")


def mlflow_runs(name="s", kind="run", uri=None):
    client = mlflow_client(uri)
    experiment = client.get_experiment_by_name(name)
    return client.search_runs([experiment.experiment_id], f"tags.kind = '{kind}'")


def plan_of(**keys):
    return Plan({"name": "s", **keys}, Path.cwd())


class OneWorker(ProcessExecutor):
    def capacity(self):
        return replace(super().capacity(), most_runs=1)


def run_here(
    *,
    reuse=True,
    retry_failed=False,
    restart=False,
    keep_runs=False,
    was=None,
    redo=None,
    plan=None,
    traced=False,
    **keys,
):
    """Run a sweep inline, or traced in one worker. Return its results, and the trained orders."""
    plan, orders = plan or plan_of(**keys), []

    class Recording(OneWorker if traced else InlineExecutor):
        def start(self, ticket, order):
            orders.append(order)
            super().start(ticket, order)

    options = StartOptions(reuse, retry_failed, restart, keep_runs, "", was or {}, redo)
    loop.run_sweep(plan, STORE.resolve(), options, ExecutionOptions(Recording, quiet=True))
    return load_results(plan.spec.name), orders


def run_traced(**keys):
    """Only traced runs are lent to other sweeps."""
    return run_here(traced=True, **keys)


def trained(orders, name="x"):
    return [(order.params[name], order.seed) for order in orders]


def order_of(task, seed=0, folder="run", **params):
    source = find_task(task, Path.cwd())
    return RunOrder(
        source, params, seed, folder=str(Path(folder).resolve()), report_seconds=math.inf
    )


def outcome(task, **params):
    """Of one run in this process."""
    return Run(order_of(task, **params)).advance().outcome
