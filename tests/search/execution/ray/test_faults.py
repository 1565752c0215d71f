"""Drivers, workers and servers that die, against real Ray and MLflow."""

import os
import signal
import subprocess
import sys
from collections import Counter

import psutil
import pytest

from gensweep.search import Sweep
from gensweep.search.execution import progress
from support import (
    DIRTY,
    ROOT,
    STORE,
    alive,
    gensweep,
    mlflow_runs,
    note,
    rows,
    run_here,
    start_gensweep,
    stored_runs,
    toy,
    wait_until,
    write_sweep,
)

SLOW = {"task": toy("Walk"), "space": {"width": [2, 4]}, "checkpoint_seconds": 0.2}


def steps_taken():
    return Counter(note("starts.log").read_text().splitlines())


@pytest.mark.mlflow
@pytest.mark.usefixtures("mlflow_ready")
@pytest.mark.ray
@pytest.mark.slow
def test_signals_stop_cleanly_and_runs_resume_from_their_checkpoints():
    sweep = write_sweep(**SLOW, fixed={"pause": 0.1})
    note("crawl").touch()  # or on a busy machine the runs would end before the last signal
    reached = 0
    for number, code in ((signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)):
        how = ["--inline"] if number == signal.SIGTERM else []  # each goes on from the other
        with start_gensweep("run", sweep, *how) as driver:
            wait_until(
                lambda past=reached: any(
                    r.status == "running" and r.step > past for r in stored_runs()
                )
            )
            if number == signal.SIGINT:
                assert "s: running" in gensweep("status", "s").stdout
            helpers = psutil.Process(driver.pid).children(recursive=True)
            driver.send_signal(number)
            said = driver.communicate()[1]
        assert driver.returncode == code
        if number == signal.SIGKILL:
            assert "s: dead" in gensweep("status", "s").stdout
            wait_until(lambda helpers=helpers: not alive(helpers))
        else:
            assert "gensweep run s.yaml" in said
            assert not alive(helpers)
            assert "s: interrupted" in gensweep("status", "s").stdout
        assert "killed" in {run["status"] for run in rows("s", "--runs")}
        if number != signal.SIGINT:  # at the first start MLflow may not have been created yet
            assert "KILLED" in {run.info.status for run in mlflow_runs()}
            assert "RUNNING" not in {
                run.info.status for run in mlflow_runs() + mlflow_runs(kind="config")
            }
        reached = max(run.step for run in stored_runs())

    note("crawl").unlink()
    assert "resumed from step" in gensweep("run", sweep, "--inline").stderr
    assert steps_taken().total() < 80 + 3 * 2 * 4  # each stop repeats at most a few steps
    assert not list(STORE.rglob("checkpoint.pt"))
    assert [run.info.status for run in mlflow_runs()] == ["FINISHED"] * 2
    unbroken = run_here(**SLOW, name="unbroken")[0].configs
    assert [row["ood/accuracy"] for row in rows("s")] == unbroken["ood/accuracy"].tolist()


@pytest.mark.usefixtures("mlflow_ready")
@pytest.mark.ray
@pytest.mark.slow
def test_two_sweeps_share_a_store_a_second_driver_is_refused_and_a_lost_worker_is_replaced():
    dying = write_sweep(
        task=toy("Walk"), fixed={"fault": "dies once", "pause": 0.05}, checkpoint_seconds=0
    )
    other = write_sweep("other", task=toy("bowl"), space={"x": [0, 1]})
    note("crawl").touch()
    with start_gensweep("run", dying) as first, start_gensweep("run", other, "--inline") as second:
        wait_until(stored_runs)
        assert "already being run" in gensweep("run", dying, code=1).stderr
        note("crawl").unlink()
        said = first.communicate()[1]
        second.communicate()
    assert (first.returncode, second.returncode) == (0, 0)
    assert "lost its worker; retry 1 of 3" in said
    assert [line for line, times in steps_taken().items() if times > 1] == ["step 4 0 20"]
    assert (len(mlflow_runs()), len(mlflow_runs("other"))) == (1, 2)


@pytest.mark.ray
@pytest.mark.slow
@pytest.mark.parametrize(("sweep", "kind"), [("script", "tracer"), ("sequential", "worker")])
def test_chaos_in_short(sweep, kind):
    script = ROOT / "benchmarks/chaos.py"
    done = subprocess.run(
        [sys.executable, script, "--kinds", "driver", kind, "--tasks", sweep],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"2 faults ({{'driver': 1, '{kind}': 1}})" in done.stdout


@pytest.mark.slow
def test_a_hung_run_is_warned_of_and_ended_and_no_run_meets_anothers_mess(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_LEAST_SILENCE_SECONDS", 1)
    tasks = {
        f"{DIRTY}:dirty": {"space": {"x": [1, 2, 3]}},
        f"{DIRTY}:ends_badly": {"space": {"how": ["segfault", "hang", "finish"]}},
    }

    def around_us():
        return dict(os.environ), *map(signal.getsignal, (signal.SIGINT, signal.SIGTERM))

    before = around_us()
    Sweep(name="s", tasks=tasks, resources={"cpu": 2}, timeout_minutes=0.2, retries=1).run()
    assert (around_us(), psutil.Process().children()) == (before, [])
    assert capsys.readouterr().err.count("how=hang seed=0 has been silent for") == 1
    *clean, crashed, hung, fine = rows("s", "--runs")
    assert [(run["module"], run["library"], run["variable"]) for run in clean] == [(0, 0, 0)] * 3
    assert "SIGSEGV" in crashed["error"]
    assert hung["error"].startswith("TimeoutError")
    assert fine["status"] == "finished"
