"""Helpers that the tests share."""

import json
import subprocess
import sys
import time
from pathlib import Path

import psutil

from gensweep.search import spec
from gensweep.search.driver import Driver
from gensweep.search.messages import Advanced, Capacity, NodeKind, Ready, Wanted
from gensweep.search.plan import Plan
from gensweep.search.reconcile import open_sweep
from gensweep.search.results import load_results
from gensweep.search.scheduler import Scheduler
from gensweep.search.store import Store
from gensweep.search.view import View
from gensweep.trainables.run import Run

ROOT = Path(__file__).parents[1]
TOYS = Path(__file__).with_name("toys.py")
GENSWEEP = str(Path(sys.executable).with_name("gensweep"))
STORE = Path("gensweep-store")


def toy(name):
    return f"{TOYS}:{name}"


def write_sweep(name="s", **keys):
    Path(f"{name}.yaml").write_text(json.dumps(keys))
    return f"{name}.yaml"


def gensweep(*words, code=0, **options):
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
    return Plan(spec.validate({"name": "s", **keys}), Path.cwd())


def run_here(*, reuse=True, retry_failed=False, restart=False, **keys):
    """A sweep with the real store, Optuna and driver, its runs made one by one in this process.

    For what does not depend on Ray or MLflow, whose start takes seconds. Returns the results and
    the orders that were trained.
    """
    plan, orders = plan_of(**keys), []
    with Store(STORE.resolve(), create=True) as store:
        ledger, kept = open_sweep(store, plan, restart=restart, retry_failed=retry_failed)
        driver = Driver(
            plan.spec, plan.tasks, Scheduler(ledger, plan, kept, reuse=reuse), View(quiet=True)
        )
        driver.handle(Ready(Capacity((NodeKind(1, 0, alive=1, most=1),))))
        while driver.busy:
            orders.append(driver.handle(Wanted("trial", None)))
            run = Run(orders[-1])
            while not driver.handle(Advanced("trial", run.advance())):
                pass
    return load_results(plan.spec.name), orders
