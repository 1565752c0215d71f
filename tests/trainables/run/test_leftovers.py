"""What an interrupted attempt left helps a run to resume, and never counts twice."""

import contextlib
import re
from pathlib import Path

import pytest

from gensweep.search import GensweepError, load_results
from gensweep.search.execution import dispatcher
from support import note, run_here, stored_runs

# `killed(at)` ends the process if it is in its attempt number `at`.
HEAD = """import json, os, pathlib, signal
def begin():
    with open(os.environ["GENSWEEP_TEST_NOTES"] + "/attempts", "a") as attempts:
        attempts.write("x")
def killed(*at):
    if os.path.getsize(os.environ["GENSWEEP_TEST_NOTES"] + "/attempts") in at:
        os.kill(os.getpid(), signal.SIGKILL)
def add(name, line="line"):
    with open(name, "a") as file:
        print(line, file=file)
def count(name):
    return len(open(name).readlines())
"""
PREDICTS = """
for step in range(1, 5):
    add("predictions.txt")
    print(json.dumps({"step": step, "loss": 1 / step}), flush=True)
    if step == 2:
        killed(1)
"""
SCORES = """print(json.dumps({"step": 5, "lines": count("predictions.txt")}))\n"""
CACHES = """
if not os.path.exists("cache"):
    open("cache", "w").write("data")
open("cache").read()
"""


def ran(script, **keys):
    Path("train.py").write_text(f"{HEAD}begin()\n{script}")
    run_here(command="python train.py", **keys)
    (run,) = stored_runs()
    assert run.status == "finished", run.error
    return run.metrics


def attempts():
    return len(note("attempts").read_text())


@pytest.mark.parametrize("observe", ["tracer", "python"])
@pytest.mark.parametrize("before", ["", CACHES], ids=["plain", "with a cache"])
def test_a_script_that_starts_over_does_not_count_the_lines_of_its_last_attempt(before, observe):
    assert ran(before + PREDICTS + SCORES, observe=observe)["lines"] == 4


@pytest.mark.parametrize(
    ("ending", "name"),
    [("", "predictions.txt"), ("os.rename('predictions.txt', 'all.txt')", "all.txt")],
)
def test_nor_are_they_stored(ending, name):
    ran(PREDICTS + ending)
    assert (load_results("s").files(1, 0) / name).read_text() == "line\n" * 4


def test_nor_does_a_later_stage_count_them():
    Path("train.py").write_text(f"{HEAD}begin()\n{PREDICTS}")
    Path("score.py").write_text(HEAD + SCORES)
    result, _ = run_here(stages={"train": "python train.py", "score": "python score.py"})
    assert result.runs["score/lines"].tolist() == [4]


def test_nor_does_a_function():
    Path("task.py").write_text(
        HEAD
        + """
def train(params, seed):
    begin()
    add("predictions.txt")
    killed(1)
    return {"lines": count("predictions.txt")}"""
    )
    assert run_here(traced=True, task="task.py:train")[0].runs["lines"].tolist() == [1]


def test_a_run_that_is_known_to_start_over_is_not_trained_twice_again():
    """Or it would never end in jobs that are shorter than two trainings."""
    assert ran(PREDICTS.replace("killed(1)", "killed(1, 3)") + SCORES)["lines"] == 4
    assert attempts() == 4


def test_a_log_that_has_both_attempts_costs_no_training():
    ran(PREDICTS.replace("predictions.txt", "train_log.txt"))
    assert attempts() == 2


def test_unless_the_script_reads_it():
    assert ran((PREDICTS + SCORES).replace("predictions.txt", "train.log"))["lines"] == 4


@pytest.mark.parametrize(
    ("is_done", "save"),
    [
        ("os.path.exists('ckpt') and int(open('ckpt').read()) >= step", "add('ckpt', step, 'w')"),
        ("os.path.exists(f'ckpt{step}') and open(f'ckpt{step}').read()", "add(f'ckpt{step}')"),
        ("os.path.exists(f'done{step}')", "add(f'done{step}')"),
        ("os.path.exists('predictions.txt') and count('predictions.txt') >= step", "pass"),
    ],
    ids=["one checkpoint", "numbered checkpoints", "marks", "its own lines"],
)
@pytest.mark.parametrize("is_outside", [False, True])
def test_a_script_that_resumes_goes_on_with_its_file(is_done, save, is_outside, tmp_path_factory):
    script = f"""
def add(name, line="line", mode="a"):
    with open(name, mode) as file:
        print(line, file=file)
for step in range(1, 5):
    if {is_done}:
        continue
    add("predictions.txt")
    {save}
    print(json.dumps({{"step": step, "loss": 1 / step}}), flush=True)
    if step == 2:
        killed(1)
"""
    if is_outside:
        script = re.sub("'(ckpt|done)", rf"'{tmp_path_factory.mktemp('far')}/\1", script)
    assert (ran(script + SCORES)["lines"], attempts()) == (4, 2)


def test_a_file_outside_that_a_fresh_start_would_find_again_stops_the_sweep(tmp_path_factory):
    file = tmp_path_factory.mktemp("far") / "predictions.txt"
    script = (PREDICTS + SCORES).replace("predictions.txt", str(file))
    with pytest.raises(GensweepError, match=f"added its lines to {file} a second time"):
        ran(script)
    file.unlink()
    assert ran(script)["lines"] == 4


# It changes its model in place, so a second pass over its files trains that model twice.
TUNES = """
rounds = int(open("model").read()) + 1 if os.path.exists("model") else 1
open("model", "w").write(str(rounds))
"""


def test_a_script_that_is_killed_after_its_only_report_is_not_run_on_its_own_result():
    script = TUNES + """print(json.dumps({"rounds": rounds}), flush=True)\nkilled(1)"""
    assert ran(script)["rounds"] == 1


@pytest.mark.parametrize("kind", ["command", "function", "function with a folder"])
def test_nor_is_a_run_that_finished_while_its_sweep_was_killed(kind, monkeypatch):
    reports = "[{'step': step, 'rounds': rounds} for step in (1, 2)]"
    Path("train.py").write_text(f"{HEAD}{TUNES}print(*map(json.dumps, {reports}), sep='\\n')")
    body = f"{TUNES}yield from {reports}".replace("\n", "\n    ")
    if kind == "function with a folder":
        body = body.replace('"model"', 'folder / "model"')
    Path("task.py").write_text(f"import os\ndef train(params, seed, folder):{body}")
    keys = {"command": "python train.py"} if kind == "command" else {"task": "task.py:train"}

    def never_hears(outcome, attempts):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
        patch.setattr(dispatcher, "_is_result", never_hears)
        run_here(traced=True, **keys)
    assert [run.status for run in stored_runs()] != ["finished"]
    assert run_here(traced=True, **keys)[0].runs["rounds"].tolist() == [1]
