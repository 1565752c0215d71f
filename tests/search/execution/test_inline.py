"""Runs in the calling process."""

import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from gensweep.search import Sweep, load_results
from support import DIRTY, GENSWEEP, plan_of, run_here, write_sweep


@pytest.mark.usefixtures("mlflow_ready")
def test_a_breakpoint_stops_in_the_task_and_quitting_fails_no_run():
    Path("mine.py").write_text(
        "def f(params, seed):\n  y = 40 + params['x']\n  breakpoint()\n  return {'y': y}"
    )
    command = [GENSWEEP, "run", write_sweep(task="mine.py:f", space={"x": [2, 3]}), "--inline"]
    done = subprocess.run(command, input="p y\nc\nq\n", capture_output=True, text=True)
    assert "(Pdb) 42" in done.stdout
    assert done.returncode == 130
    assert load_results("s").runs["status"].tolist() == ["finished", "killed"]


def test_a_runs_modules_and_settings_reach_neither_the_next_run_nor_the_caller():
    def meddle(params, seed):
        found = {"bits": torch.finfo(torch.get_default_dtype()).bits}
        torch.set_default_dtype(torch.float64)
        torch.set_num_threads(2)
        return found

    def state():
        draws = (random.getstate(), torch.get_rng_state().tolist())
        return dict(os.environ), Path.cwd(), list(sys.path), draws, torch.get_num_threads()

    plan_of(task=f"{DIRTY}:dirty")  # checking a task imports it here, and that draws a number
    before = state()
    found = run_here(task=f"{DIRTY}:dirty", space={"x": [1, 2]})[0].configs
    del sys.modules["json"].spoilt  # a library that is patched stays so
    assert found[["module", "variable"]].values.tolist() == [[0, 0], [0, 0]]
    assert found["folder"].nunique() == found["at_import"].nunique() == 1
    assert run_here(name="t", task=meddle, space={"x": [1, 2]})[0].configs["bits"].tolist() == [
        32,
        32,
    ]
    assert torch.get_default_dtype() == torch.float32
    for now, then in zip(state(), before, strict=True):
        assert now == then


def test_a_signal_ends_a_run_that_would_never_report():
    def hangs(params, seed):
        os.kill(os.getpid(), signal.SIGTERM)
        signal.pause()

    with pytest.raises(KeyboardInterrupt):
        Sweep(name="s", task=hangs).run(inline=True)
    assert load_results("s").runs["status"].tolist() == ["killed"]
