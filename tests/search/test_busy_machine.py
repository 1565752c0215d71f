"""Helpers that are slow, as on a login node, are waited for."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from gensweep.search.ports import quiet_port
from gensweep.search.store.database import Store
from gensweep.trainables.run import patience
from support import STORE, mlflow_runs, start_gensweep, wait_until, write_sweep

# It gives a process a hundredth of a core for a while, at its start or at its end.
SLOWLY = """
import atexit, sys, time

def crawl(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        sum(range(300_000))
        time.sleep(1)

words = " ".join(sys.orig_argv)
if "tracking.writer" in words:
    atexit.register(lambda: (__import__("os").closerange(3, 200), crawl(8)))
elif "runtime_env/agent/main.py" in words or "dashboard/agent.py" in words:
    crawl(35)
elif "default_worker.py" in words and "setup_worker.py" in words:
    crawl(62)
elif "tracking.server" in words:
    crawl(122)
"""
SCRIPT = """
import argparse
from slow.sitecustomize import crawl

crawl(62)
parser = argparse.ArgumentParser()
parser.add_argument("--lr", default=0.1)
parser.parse_args()
"""


@pytest.mark.slow
@pytest.mark.ray
@pytest.mark.usefixtures("mlflow_ready")
def test_a_sweep_ui_and_init_succeed_with_helpers_that_take_minutes():
    Path("slow").mkdir()
    Path("slow/sitecustomize.py").write_text(SLOWLY)
    Path("train.py").write_text(SCRIPT)
    Path("one.sh").write_text("""echo '{"y": 1}'""")
    paths = filter(None, [str(Path("slow").resolve()), os.environ.get("PYTHONPATH")])
    slowed = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    port = quiet_port()
    with Store(STORE, write=True):
        pass  # `ui` needs a store, and may get there before the sweep has made one
    with (
        start_gensweep("run", write_sweep(command="sh one.sh"), env=slowed) as sweep,
        start_gensweep("init", "train.py") as init,
        start_gensweep("ui", "--port", port, env=slowed) as ui,
    ):
        try:
            assert any("Ctrl-C" in line for line in ui.stdout), ui.stderr.read()
        finally:
            ui.terminate()
        try:
            commands = {"ui": ui, "sweep": sweep, "init": init}
            said = {name: own.communicate(timeout=400)[1] for name, own in commands.items()}
        finally:
            sweep.kill()
    assert (sweep.returncode, init.returncode) == (0, 0), said
    assert "Waiting for Ray to start, for" in said["sweep"]
    assert "Waiting for Ray to start its first worker" in said["sweep"]
    assert "stopped answering" not in said["sweep"]
    assert "Waiting for MLflow's server to start" in said["ui"]
    assert "Waiting for train.py to start" in said["init"]
    assert "lr" in Path("sweep.yaml").read_text()
    assert [run.data.metrics["y"] for run in mlflow_runs()] == [1]


@pytest.mark.slow
@pytest.mark.ray
@pytest.mark.usefixtures("mlflow_ready")
def test_a_sweep_whose_raylet_dies_at_the_start_says_so_and_does_not_wait():
    with start_gensweep("run", write_sweep(command="true")) as sweep:
        try:
            driver = psutil.Process(sweep.pid)

            def raylets():
                with suppress(psutil.Error):
                    return [p for p in driver.children(recursive=True) if p.name() == "raylet"]

            wait_until(raylets)[0].kill()
            said = sweep.communicate(timeout=100)[1]
        finally:
            sweep.kill()
    assert sweep.returncode == 1
    assert "raylet has died" in said


@pytest.mark.parametrize(("work", "lasts"), [("time.sleep(99)", False), ("while 1: pass", True)])
def test_patience_ends_only_with_a_process_that_does_nothing(work, lasts, monkeypatch):
    monkeypatch.setattr(patience, "_LOOK_SECONDS", 0)
    with subprocess.Popen([sys.executable, "-S", "-c", f"import time\n{work}"]) as helper:
        try:
            waiting = patience.Patience(helper.pid, "it", print, idle_seconds=20 if lasts else 0.5)
            while waiting.lasts() and waiting.work < 1:
                pass
            assert waiting.lasts() == lasts
        finally:
            helper.kill()
