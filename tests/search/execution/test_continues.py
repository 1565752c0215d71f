from pathlib import Path

import pytest

from gensweep.search import InputError
from projects import leave
from staged import keys, ran, write_project
from support import gensweep, note, plan_of, run_traced, write_sweep

LOOP = """import json, os, random
def steps_of(steps, seed, state, notes):
    done, total = json.load(open(state)) if os.path.exists(state) else (0, 0.0)
    for step in range(done + 1, steps + 1):
        total += random.Random(f"{seed} {step}").random()
        print("step", file=open(notes, "a"))
        json.dump([step, total], open(state, "w"))
        yield {"step": step, "total": total}
"""
ENTRIES = {
    "loop.py": LOOP,
    "train.py": """import json, sys, loop
for report in loop.steps_of(int(sys.argv[1]), sys.argv[2], sys.argv[3] + "/state", sys.argv[4]):
    print(json.dumps(report))
""",
    "tasks.py": """import loop
def with_folder(params, seed, folder):
    yield from loop.steps_of(params["steps"], seed, folder / "state", params["notes"])
def in_place(params, seed):
    yield from loop.steps_of(params["steps"], seed, "state", params["notes"])
def stepless(params, seed, folder):
    for report in with_folder(params, seed, folder):
        yield {"total": report["total"]}
""",
}
TASKS = {
    "dir": {"command": "python train.py {steps} {seed} {dir} {notes}"},
    "working folder": {"command": "python train.py {steps} {seed} . {notes}"},
    "function": {"task": "tasks.py:with_folder"},
    "function in its working folder": {"task": "tasks.py:in_place"},
    "function without steps": {"task": "tasks.py:stepless"},
}


@pytest.fixture(autouse=True)
def project(own_folder):
    leave(ENTRIES)


def sweep(kind="dir", steps=(2, 4), **more):
    usual = {"fixed": {"notes": str(note("ran"))}, "space": {"steps": [*steps]}}
    return run_traced(**{**TASKS[kind], **usual, "continues": "steps", **more})[0]


def marks(result):
    return result.runs["continued_from"].fillna(0).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("kind", TASKS)
def test_a_longer_run_trains_only_the_rest_and_never_stands_in_for_a_fresh_one(kind):
    result = sweep(kind, steps=(6, 2, 4))
    assert ran() == {"step": 6}
    assert marks(result) == [4, 0, 2]
    fresh = sweep(kind, steps=(6, 2), name="fresh", continues=None)
    assert ran() == {"step": 6}
    assert result.curve(1, 0).equals(fresh.curve(1, 0))
    assert result.curve(2, 0).equals(fresh.curve(2, 0))
    assert result.runs["total"][0] == fresh.runs["total"][0]


def test_each_seed_goes_on_from_its_own_run_in_parallel_and_from_another_sweep():
    given = {**TASKS["dir"], "fixed": {"notes": str(note("ran")), "steps": 2}, "seeds": 2}
    gensweep("run", write_sweep(**given))
    given["fixed"]["steps"] = 5
    gensweep("run", write_sweep(**given, continues="steps"))
    assert ran() == {"step": 10}
    del given["fixed"]["steps"]
    gensweep("run", write_sweep("t", **given, continues="steps", space={"steps": [9, 7]}))
    assert ran() == {"step": 8}
    fresh = sweep(steps=[9], name="fresh", continues=None, seeds=2)
    continued = sweep(steps=[9, 7], name="t", seeds=2)
    assert continued.runs["total"][:2].tolist() == fresh.runs["total"].tolist()
    assert "went on from the files of a run with a smaller steps" in continued.report().read_text()
    with pytest.raises(InputError, match="`continues` is gone"):
        sweep(steps=[9, 7], name="t", seeds=2, continues=None)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("if os.path.exists(state)", "if False"),
        ("    for step in range(done + 1", "    for step in range(1"),
        ("    for step in", "    steps = done or steps\n    for step in"),
    ],
    ids=["starts from nothing", "loads and counts anew", "takes itself for finished"],
)
@pytest.mark.parametrize("kind", ["dir", "function in its working folder"])
def test_a_run_that_does_not_go_on_is_fresh_and_not_marked(kind, old, new):
    Path("loop.py").write_text(LOOP.replace(old, new))
    result = sweep(kind)
    fresh = sweep(kind, steps=[4], name="fresh", continues=None, reuse=False)
    assert marks(result) == [0, 0]
    assert result.curve(2, 0).equals(fresh.curve(1, 0))


def test_a_link_to_the_latest_checkpoint_is_there_too():
    text = 'json.dump([step, total], open(state, "w"))'
    linked = 'json.dump([step, total], open(f"{state}{step}", "w")); '
    linked += 'os.system(f"ln -sf state{step} {state}")'
    Path("loop.py").write_text(LOOP.replace(text, linked))
    assert marks(sweep("working folder")) == [0, 2]
    assert ran() == {"step": 4}


def test_an_edit_to_what_only_the_shorter_run_read_counts_for_the_longer():
    leave({"start.txt": "0", "loop.py": LOOP.replace("0.0)", "float(open('start.txt').read()))")})
    sweep()
    leave({"start.txt": "100"})
    assert sweep(steps=[4], name="t").runs["total"][0] > 100


def test_a_stage_continues_and_the_later_ones_follow():
    write_project()
    changes = {"space": {"n": [1], "steps": [5, 3]}, "continues": "steps"}
    gensweep("run", write_sweep(**keys(**changes)))
    assert ran() == {"data": 1, "train": 4, "eval": 4, "step": 10}
    result = run_traced(**keys(**changes))[0]
    assert marks(result) == [3, 3, 0, 0]
    fresh = run_traced(**keys(**{**changes, "continues": None}))[0]
    assert ran() == {"train": 2, "eval": 2, "step": 10}
    assert result.runs["eval/score"].tolist() == fresh.runs["eval/score"].tolist()
    assert fresh.curve(1, 1)["train/weight"].count() == 5


def test_only_a_number_of_a_script_or_a_function_can_continue():
    with pytest.raises(InputError, match="seq2seq is a Task"):
        plan_of(task="seq2seq", space={"steps": [1, 2]}, continues="steps")
    with pytest.raises(InputError, match="steps is 'long', not a number"):
        plan_of(task="tasks.py:in_place", space={"steps": ["long"]}, continues="steps")
