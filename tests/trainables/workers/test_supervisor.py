"""Runs in processes of their own, as a Ray worker makes them."""

import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from itertools import count
from pathlib import Path

import psutil
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gensweep.trainables.run.records import Silence, WorkerLost
from gensweep.trainables.seq2seq.config import Seq2SeqConfig
from gensweep.trainables.workers import supervisor as supervising
from gensweep.trainables.workers.supervisor import Supervisor
from support import DIRTY, alive, note, order_of, toy, wait_until


@pytest.fixture
def worker():
    with closing(Supervisor()) as made:
        yield made


def last_report(worker):
    while True:
        report = worker.advance()
        if isinstance(report, WorkerLost) or (not isinstance(report, Silence) and report.outcome):
            return report


def finish(worker, name, seed=0, **params):
    worker.begin(order_of(f"{DIRTY}:{name}", seed, **params))
    return last_report(worker)


def results(report):
    return {n: v for n, v in report.outcome.metrics.items() if not n.startswith("time/")}


def test_results_depend_neither_on_the_order_of_runs_nor_on_the_number_of_workers():
    runs = [(x, seed) for x in (1, 2, 3) for seed in (0, 1)]
    workers, seen = [Supervisor() for _ in range(3)], {}

    @settings(max_examples=15, suppress_health_check=[HealthCheck.too_slow])
    @given(st.permutations(runs), st.integers(1, len(workers)))
    def check(shuffled, at_once):
        for start in range(0, len(shuffled), at_once):
            wave = list(zip(workers, shuffled[start : start + at_once], strict=False))
            for one, (x, seed) in wave:
                one.begin(order_of(f"{DIRTY}:dirty", seed, x=x))
            for one, run in wave:
                found = results(last_report(one))
                assert (found["module"], found["library"], found["variable"]) == (0, 0, 0)
                assert seen.setdefault(run, found) == found

    try:
        check()
    finally:
        for one in workers:
            one.close()
    assert seen[1, 0] == seen[2, 0] != seen[1, 1]


def test_torch_is_seeded_and_limited_however_late_it_is_imported(worker):
    torch.manual_seed(7)
    assert results(finish(worker, "late", 7)) == {"draw": torch.rand(1).item(), "threads": 1}


def test_a_cpu_run_sees_no_card_and_has_its_threads(worker, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    worker.begin(replace(order_of(toy("hungry"), needs=0), cpu=2))
    assert results(last_report(worker)) == {"share": 0, "cards": 0, "threads": 2}


def test_each_run_has_a_new_process_and_keeps_all_its_output(worker):
    lines = ["printed", "INFO:root:logged", "from a child", "from a child, by name"]
    pids = set()
    for _ in range(3):
        pids.add(results(finish(worker, "noisy"))["process"])
        assert Path("run/output.txt").read_text().splitlines() == lines
    assert len(pids) == 3
    assert not any(map(psutil.pid_exists, map(int, pids)))  # so no memory can leak


@pytest.mark.parametrize(
    ("how", "cause"), [("segfault", "SIGSEGV"), ("exit", "exited with code 3"), ("kill", "SIGKILL")]
)
def test_a_crash_is_named_with_its_last_output_and_spoils_no_other_run(worker, how, cause):
    loss = finish(worker, "ends_badly", how=how)
    assert cause in loss.cause
    assert f"about to {how}" in loss.details
    assert ("in ends_badly" in loss.details) == (how == "segfault")
    assert finish(worker, "ends_badly", how="finish").outcome.status == "finished"


def test_a_kill_that_the_kernel_counts_is_a_lack_of_memory(worker, monkeypatch):
    """The count is the whole machine's, so a test cannot raise it for real."""
    assert supervising.count_oom_kills() >= 0
    monkeypatch.setattr(supervising, "count_oom_kills", count().__next__)
    found = finish(worker, "ends_badly", how="kill").outcome
    assert found.status == "out_of_memory"
    assert "about to kill" in found.error


def hung_processes():
    pids = wait_until(lambda: note("pids").exists() and note("pids").read_text().split())
    return [psutil.Process(int(pid)) for pid in pids]


def test_a_timeout_ends_the_run_and_its_children_and_shows_its_stack(worker, monkeypatch):
    monkeypatch.setattr(supervising, "_HEARTBEAT_SECONDS", 0.1)
    worker.begin(replace(order_of(f"{DIRTY}:ends_badly", how="hang"), timeout_seconds=2))
    processes = hung_processes()
    found = last_report(worker).outcome
    assert (found.status, found.cause[:12]) == ("failed", "TimeoutError")
    assert "in wait_for_ever" in found.error
    wait_until(lambda: not alive(processes), 10)


def test_a_hung_run_does_not_outlive_a_killed_worker():
    script = f"""import sys, time
from pathlib import Path
from gensweep.trainables.entry.kinds import find_task
from gensweep.trainables.run.records import RunOrder
from gensweep.trainables.workers.supervisor import Supervisor
worker = Supervisor()
worker.begin(RunOrder(find_task("{DIRTY}:ends_badly", Path()), {{"how": "hang"}}, 0))
time.sleep(600)"""
    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        hung_processes()
        processes = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    assert len(processes) == 3
    wait_until(lambda: not alive(processes), 10)


def test_a_built_in_task_keeps_its_process_only_until_a_run_fails(worker):
    """After a device-side assert, every later call to the card in that process would fail."""
    good = Seq2SeqConfig.build("tiny", steps=2, primitives=3).parameters()
    before = set(psutil.Process().children(recursive=True))
    processes = []
    for params in (good, good, {**good, "steps": "bad"}):
        worker.begin(order_of("seq2seq", **params))
        status = last_report(worker).outcome.status
        processes.append(set(psutil.Process().children(recursive=True)) - before)
    assert status == "failed"
    assert processes[0] == processes[1] > processes[2]
