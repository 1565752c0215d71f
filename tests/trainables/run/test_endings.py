"""Half a run never counts, and a whole one does."""

import os
import signal
import threading
from pathlib import Path

import pytest

from gensweep.search import load_results
from support import gensweep, note, rows, run_here, stored_runs, wait_until, write_sweep

TRAINS = """import json, os, signal, subprocess, sys, time, traceback
def train(first=1, last=10):
    for step in range(first, last + 1):
        print(json.dumps({"step": step, "accuracy": step / 10}))
"""
WAITS_TO_BE_STOPPED = """
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
train(1, 3)
if not os.path.exists("saved"):
    open("saved", "w").close()
    open(os.environ["GENSWEEP_TEST_NOTES"] + "/pid", "w").write(str(os.getpid()))
    time.sleep(600)
"""


def ended(script, shell=None, **keys):
    Path("train.py").write_text(TRAINS + script)
    Path("run.sh").write_text(shell or "")
    run_here(command="bash run.sh" if shell else "python train.py", **keys)
    (run,) = stored_runs()
    return run


def stop_it_once():
    def stop():
        pid = wait_until(lambda: note("pid").exists() and note("pid").read_text())
        os.kill(int(pid), signal.SIGTERM)

    threading.Thread(target=stop, daemon=True).start()


@pytest.mark.parametrize(
    ("shell", "observe"), [(None, "tracer"), (None, "python"), ("python train.py | cat", "tracer")]
)
def test_a_script_that_is_told_to_stop_goes_on(shell, observe):
    stop_it_once()
    run = ended(WAITS_TO_BE_STOPPED + "train(4)", shell, observe=observe)
    assert (run.status, run.metrics["accuracy"]) == ("finished", 1)


def test_a_function_that_is_told_to_stop_goes_on():
    Path("task.py").write_text(
        """import os, signal, time
def train(params, seed, folder):
    stops = []
    signal.signal(signal.SIGTERM, lambda *_: stops.append(1))
    yield {"step": 1, "accuracy": 0.1}
    if not (folder / "saved").exists():
        (folder / "saved").touch()
        open(os.environ["GENSWEEP_TEST_NOTES"] + "/pid", "w").write(str(os.getpid()))
        while not stops:
            time.sleep(0.01)
        return
    yield {"step": 2, "accuracy": 1}"""
    )
    stop_it_once()
    assert run_here(traced=True, task="task.py:train")[0].runs["accuracy"].tolist() == [1]


@pytest.mark.parametrize("skip", ["sys.exit(0)", "train(3, 3); sys.exit(0)", "os.mkdir('saved')"])
def test_a_resumed_attempt_that_reports_nothing_new_starts_afresh(skip):
    stop_it_once()
    outside = str(note("made"))
    text = f"""
if os.path.exists("saved"):
    {skip}
if os.path.exists({outside!r}):
    train()
    sys.exit()
open({outside!r}, "w").close()
"""
    run = ended(text + WAITS_TO_BE_STOPPED)
    assert (run.status, run.metrics["accuracy"]) == ("finished", 1)


def test_rows_that_a_resumed_attempt_appends_replace_those_of_the_same_steps():
    stop_it_once()
    text = """
def train(first, last):
    with open("m.csv", "a") as file:
        file.write("" if file.tell() else "step,accuracy\\n")
        for step in range(first, last + 1):
            print(step, 0.5 if os.path.exists("saved") else 0.9, sep=",", file=file)
if os.path.exists("saved"):
    sys.exit(train(2, 3))
"""
    run = ended(text + WAITS_TO_BE_STOPPED, metrics_file="m.csv", objective={"accuracy": "max"})
    assert run.doubts == {}
    assert load_results("s").curve(1, 0)["accuracy"].tolist() == [0.9, 0.5, 0.5]


LOGS = "open('m.csv', 'w').write('step,accuracy\\n1,0.1'); os._exit(3)"
CATCHES = "train(1, 2)\ntry:\n    1 / 0\nexcept Exception:\n    traceback.print_exc()\n"


@pytest.mark.parametrize(
    ("script", "shell", "cause"),
    [
        ("train(1, 2); 1 / 0", "python train.py 2>&1 | tee log", "code 1 inside run.sh: ZeroDiv"),
        ("train(1, 2); os._exit(3)", "python train.py | tee log", "code 3 inside run.sh"),
        ("train(1, 2); os.abort()", "python train.py; echo done", "SIGABRT"),
        ("train(1, 2); os._exit(3)", "python train.py; python -c \"print({'test': 1})\"", "code 3"),
        (LOGS, "python train.py; true", "code 3 inside"),
        (CATCHES + "print('bye')", None, "its output ends in a traceback: ZeroDivisionError"),
    ],
)
def test_a_crash_that_exits_with_zero_has_failed(script, shell, cause):
    run = ended(script, shell, metrics_file="m.csv")
    assert run.status == "failed"
    assert cause in run.cause


HELPER = "helper = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(99)'])\n"
AT_EXIT = "class Noisy:\n    def __del__(self):\n        1 / 0\nnoisy = Noisy()\n"
TWICE = "if not os.path.exists('a'):\n    open('a', 'w'); train(1, 2); sys.exit(1)\ntrain(3)"


@pytest.mark.parametrize(
    ("script", "shell"),
    [
        (CATCHES + "train(3)", None),
        (AT_EXIT + "train()", None),
        (HELPER + "train(); helper.terminate(); helper.wait()", None),
        (HELPER + "train(); helper.kill(); helper.wait()", None),
        ("train()", "python -c 'import absent' || echo no; python train.py | grep step"),
        (TWICE, "until python train.py; do :; done"),
        ("train()", "trap 'kill $!' EXIT; sleep 99 & python train.py"),
    ],
)
def test_harmless_errors_and_signals_fail_no_run(script, shell):
    run = ended(script, shell, retries=0)
    assert (run.status, run.metrics.get("accuracy")) == ("finished", 1)


def test_the_results_show_the_step_where_runs_end_at_different_ones():
    Path("train.py").write_text(TRAINS + "train(1, 10 - int(sys.argv[1]) * int(sys.argv[2]))")
    sweep = write_sweep(command="python train.py {seed} {short}", space={"short": [0, 8]}, seeds=2)
    gensweep("run", sweep, "--inline", "--set", "unchecked=seed")
    said = gensweep("results", "s").stdout
    assert said.count("at step") == 1
    assert "at step 2 to 10" in said
    assert "config 2 from step 2 to 10" in said
    assert [row["accuracy_step"] for row in rows("s", "--runs")] == [10, 10, 10, 2]
    assert [row["accuracy_step_min"] for row in rows("s")] == [None, 2]


def test_the_results_show_the_step_of_an_older_value():
    ended("train(1, 5); print({'step': 9, 'loss': 1})")
    assert "0.500 at step 5" in gensweep("results", "s", "--runs").stdout
    assert load_results("s").runs["accuracy_step"].tolist() == [5]


def test_reports_that_are_only_counted_have_no_step_to_show():
    ended("print({'loss': 2}); print({'loss': 1, 'lr': 1}); print({'loss': 1, 'accuracy': 1})")
    assert "at step" not in gensweep("results", "s").stdout
