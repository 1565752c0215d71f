"""What becomes of runs that go wrong."""

import os
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from gensweep.search import GensweepError, Int
from gensweep.search.execution.executor import Capacity, NodeKind
from gensweep.search.execution.inline import InlineExecutor
from gensweep.search.execution.loop import run_sweep
from gensweep.search.execution.options import ExecutionOptions
from gensweep.search.planning.start_options import StartOptions
from gensweep.search.questions.registry import read_history
from support import (
    GENSWEEP,
    STORE,
    gensweep,
    mlflow_runs,
    plan_of,
    rows,
    run_here,
    toy,
    write_sweep,
)


def test_first_runs_that_fail_alike_stop_the_sweep():
    assert len(run_here(task=toy("broken"), space={"x": Int(1, 50)})[1]) == 5


def test_a_sweep_that_cannot_work_says_so_once():
    sweep = write_sweep(task=toy("broken"), space={"x": list(range(40))})
    done = gensweep("run", sweep, "--inline", code=1)
    assert done.stderr.count("Traceback") == 1
    assert "failed alike" in done.stdout
    assert len(rows("s", "--runs")) < 10


@pytest.mark.mlflow
@pytest.mark.usefixtures("mlflow_ready")
def test_a_time_budget_ends_an_endless_search():
    keys = {"task": toy("bowl"), "space": {"x": {"min": 0.0, "max": 1.0}}, "fixed": {"nap": 0.3}}
    sweep = write_sweep(**keys, sampler="random", budget={"cpu_hours": 2 / 3600})
    assert "budget is spent (cpu_hours" in gensweep("run", sweep, "--inline").stdout
    made = rows("s", "--runs")
    assert "budget is spent" in gensweep("run", sweep).stdout
    assert rows("s", "--runs") == made
    assert "RUNNING" not in {run.info.status for run in mlflow_runs()}


def test_a_full_disk_in_a_run_stops_the_sweep_and_fails_no_config():
    def writes(params, seed):
        if not Path("freed").exists():
            Path("/dev/full").write_text("a checkpoint")
        return {"y": 1}

    with pytest.raises(GensweepError, match="free some space"):
        run_here(task=writes)
    Path("freed").touch()
    assert run_here(task=writes)[0].configs["status"].tolist() == ["finished"]


@pytest.mark.usefixtures("mlflow_ready")
def test_a_closed_standard_error_costs_no_run():
    reader, writer = os.pipe()
    os.close(reader)
    command = [GENSWEEP, "run", write_sweep(task=toy("bowl"), space={"x": [0, 1]}), "--inline"]
    assert subprocess.run(command, stdout=subprocess.DEVNULL, stderr=writer).returncode == 0
    os.close(writer)
    assert [row["status"] for row in rows("s")] == ["finished"] * 2


def test_a_budget_of_gpu_hours_counts_each_runs_share_of_a_card():
    class OneCard(InlineExecutor):
        def capacity(self):
            return Capacity((NodeKind(2, 1, 2**34, alive=1, most=1),), most_runs=1)

        def start(self, ticket, order):
            super().start(ticket, replace(order, gpu=0))  # the card is only declared

    keys = {"task": toy("bowl"), "space": {"x": {"min": 0.0, "max": 1.0}}, "fixed": {"nap": 0.1}}
    budget = {"gpu_hours": 0.25 / 3600}
    plan = plan_of(**keys, sampler="random", resources={"gpu": 0.25}, budget=budget)
    run_sweep(plan, STORE.resolve(), StartOptions(), ExecutionOptions(OneCard, quiet=True))
    sweep = read_history("s", None).sweep
    assert "budget is spent (gpu_hours" in sweep.note
    assert sweep.spent["gpu_hours"] == pytest.approx(0.25 * sweep.spent["cpu_hours"])
