"""What becomes of stored runs when their code is edited."""

import json
import subprocess
from pathlib import Path

import pytest
from edited import KEYS, edit, run, trainings, write_script

import staged
from gensweep.search import InputError, Sweep, load_results
from gensweep.search.planning.opening import open_sweep
from gensweep.search.planning.start_options import StartOptions
from gensweep.search.store import transfer
from gensweep.search.store.database import Store
from projects import keys_for, leave, write_work
from support import STORE, gensweep, plan_of, rows, run_traced, stored_runs, write_sweep

BOTH = {"lr": [1.0, 2.0], "wd": [0.0, 0.5]}


@pytest.fixture(autouse=True)
def script(own_folder):
    write_script()


def scores(name="s", metric="score"):
    return [round(row[metric], 1) for row in rows(name)]


def commit():
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org"]
    for words in (["init", "-q"], ["add", "train.py"], ["commit", "-qm", "edit"]):
        subprocess.run([*git, *words], check=True)
    return subprocess.check_output([*git, "rev-parse", "--short=12", "HEAD"], text=True).strip()


@pytest.mark.slow
def test_a_week_of_editing():
    first_commit = commit()
    run()
    assert trainings() == 2

    # A typo is mended, and vouched for once.
    edit("begining", "beginning")
    second_commit = commit()
    for command in ("results", "status"):
        assert "has changed since these runs were made: train.py" in gensweep(command, "s").stdout
    assert "code has changed" in load_results("s").report().read_text()
    assert f"made at commit {first_commit}" in run(code=2)
    run("--keep-runs", "--why", "a typo")
    assert "Reused 2 run(s)" in run(name="again")
    assert trainings() == 0
    for name in ("s", "again"):
        shown = gensweep("results", name).stdout
        assert (shown.count("a typo"), second_commit in shown) == (1, True)
        assert "code has changed" not in shown
    assert load_results("again").report().read_text().count("a typo") == 1

    # An option is varied whose default the runs had.
    run(space=BOTH)
    assert (trainings(), [row["status"] for row in rows("s")]) == (2, ["finished"] * 4)
    run(name="fixed", fixed={"wd": 0})
    assert trainings() == 0

    # A bug that matters only for wd > 0 is mended.
    edit("- args.wd", "- 4 * args.wd")
    run("--redo", "wd > 0", space=BOTH)
    assert (trainings(), scores(), scores("s.1")) == (2, [4, 8, 2, 6], [4, 8, 3.5, 7.5])
    run(name="later", space=BOTH)
    run(name="again")
    assert (trainings(), scores("later")) == (0, [4, 2, 8, 6])

    # A pattern is mended.
    assert "read again" in run(space=BOTH, metrics={"score": "twice {number}"})
    assert (trainings(), scores(), scores("later")) == (0, [8, 16, 4, 12], [4, 2, 8, 6])

    # A new option is varied, and a new metric is logged.
    edit("args = ", 'parser.add_argument("--bias", type=float, default=9)\nargs = ')
    edit("- 4 * args.wd", "- 4 * args.wd + args.bias")
    edit('print("beginning")', 'print(json.dumps({"step": 4, "size": 7}))')
    keys = {"space": {**BOTH, "bias": [0, 1]}}
    assert "--was bias=VALUE" in run(code=2, **keys)
    run("--keep-runs", "--was", "bias=0", **keys)
    assert (trainings(), scores()[:4], len(rows("s"))) == (4, [4, 8, 2, 6], 8)
    run(seeds=2, **keys)
    assert trainings() == 8
    assert [(row["size"], row["size_n"]) for row in rows("s")] == [(7, 1)] * 4 + [(7, 2)] * 4
    shown = gensweep("results", "s").stdout
    assert "7 in 1 of 2 runs" in shown
    assert "size (12 of 16)" in shown
    assert "--was bias=0" not in run(name="last", seeds=2, **keys)
    assert trainings() == 0


def test_a_vouch_can_be_taken_back():
    run()
    edit("begining", "beginning")
    run("--keep-runs", space={"lr": [1.0, 2.0, 3.0]})
    assert "no edit 7" in gensweep("edits", "--take-back", 7, code=2).stderr
    assert "train.py was edited" in gensweep("edits", "--take-back", 1).stdout
    shown = gensweep("results", "s").stdout
    assert "was taken back" in shown
    assert "since 2 of these 3 runs" in shown
    assert "train.py was edited" in run(code=2)
    trainings()
    run(name="new", space={"lr": [1.0, 3.0]})
    assert trainings() == 1


def test_a_second_edit_is_refused_and_shown_against_the_first():
    run()
    edit("begining", "beginning")
    run("--keep-runs")
    edit("step * args.lr", "step / args.lr")
    said = run(code=2)
    assert ("step / args.lr" in said, "begining" in said) == (True, False)


def test_a_redo_overrules_a_vouch_that_was_given_by_reflex():
    run(space=BOTH)
    run("--no-reuse", name="other", space=BOTH)
    run(name="borrower", space=BOTH)
    edit("- args.wd", "- 4 * args.wd")
    run("--keep-runs", space=BOTH)
    trainings()
    run("--redo", "wd > 0", space=BOTH)
    assert (trainings(), scores()) == (2, [4, 2, 8, 6])
    assert "2 of these 4 runs" in gensweep("results", "other").stdout
    assert "train.py was edited" in run(name="other", space=BOTH, code=2)
    run("--redo", "wd > 0", name="other", space=BOTH)
    assert (trainings(), scores("other")) == (0, [4, 2, 8, 6])


def test_replaced_runs_are_not_lent_even_without_an_edit():
    run()
    run(name="borrower")
    run("--redo", "lr == 2")
    assert trainings() == 3
    assert "1 of these runs are outdated" in gensweep("results", "borrower").stdout
    old = {run.storage_uid for run in stored_runs("s.1")}
    run(name="new")
    assert len(old & {run.storage_uid for run in stored_runs("new")}) == 1
    gensweep("gc", "--yes")
    assert load_results("s.1").curve(2, 0)["score"].size == 4


def test_a_redo_that_was_killed_goes_on_where_it_was():
    run(space=BOTH)
    edit("- args.wd", "- 4 * args.wd")
    with Store(STORE, write=True) as store:
        open_sweep(store, plan_of(**KEYS | {"space": BOTH}), StartOptions(redo="wd > 0"))
    assert [row["score"] is None for row in rows("s")] == [False, True] * 2
    trainings()
    run("--redo", "wd>0", space=BOTH)
    assert (trainings(), scores(), len(rows("s.1"))) == (2, [4, 2, 8, 6], 4)
    assert "no sweep 's.2'" in gensweep("results", "s.2", code=2).stderr


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--redo", "lr > 5"], "no stored config has lr > 5. The values of lr are 1, 2."),
        (["--redo", "rl > 1"], "'rl' is no parameter"),
        (["--redo", "lr"], "is no condition"),
        (["--redo", "lr > high"], "is no number"),
        (["--redo", "lr > 1", "--restart"], "cannot go with"),
        (["--why", "none"], "Add one of them"),
        (["--was", "bias=0"], "'bias' is no parameter"),
        (["--was", "lr=1"], "no stored run would count"),
        (["--was", "lr"], "Write it as --was wd=0"),
    ],
)
def test_bad_flags_are_refused_and_change_nothing(flags, said):
    run("--inline")
    before = (STORE / "store.db").read_bytes()
    assert said in run(*flags, code=2)
    assert (STORE / "store.db").read_bytes() == before


def test_a_vouch_does_not_cover_a_default_that_its_sweep_never_used():
    run()
    run(name="by_default", space={"wd": [0.5]})
    edit("default=1.0", "default=3.0")
    run("--keep-runs", space={"lr": [1.0, 5.0]})
    assert "train.py was edited" in run(name="by_default", space={"wd": [0.5]}, code=2)


@pytest.mark.parametrize(
    ("option", "words", "value", "is_the_same"),
    [
        ("type=int, default=3", "", 3, True),
        ("default='adam'", "", "adam", True),
        ("default='adam'", "", "sgd", False),
        ("action='store_true'", "", False, True),
        ("type=int, nargs='+', default=[1, 2]", "", [1, 2], True),
        ("type=int, default=3", "--x 4", 3, False),
        ("type=lambda text: 2 * int(text), default=3", "", 3, False),
        ("default=3", "", 3, False),
    ],
)
@pytest.mark.parametrize("is_given_first", [False, True])
def test_a_default_is_the_given_value_only_if_the_parser_ends_alike(
    option, words, value, is_the_same, is_given_first
):
    edit("args = ", f"parser.add_argument('--x', {option})\nargs = ")
    keys = KEYS | {"command": f"python train.py {words}", "space": {}}
    for name, fixed in zip("ab", [{}, {"x": value}][:: -1 if is_given_first else 1], strict=True):
        run_traced(**keys, name=name, fixed=fixed, unchecked=list(fixed))
    assert trainings() == (1 if is_the_same else 2)


def test_a_refusal_names_the_files_that_appeared_in_a_listed_folder():
    edit("import argparse", "import os; os.listdir('conf')\nimport argparse")
    leave({"conf/a.txt": ""})
    run()
    Path("conf/a.txt").rename("conf/notes.txt")
    said = run(code=2)
    assert "notes.txt has appeared in conf/ and a.txt has gone from conf/" in said


def test_output_that_gave_no_result_is_read_again_and_not_trained():
    one = {"space": {"lr": [1.0]}}
    assert "reported nothing" in run(metrics={"score": "scor3 {number}"}, code=1, **one)
    run(**one)
    assert (trainings(), scores()) == (1, [4])


def test_output_in_doubt_stops_the_sweep_until_its_pattern_is_mended():
    leave({"fit.py": Path("train.py").read_text() + "print('loss 0.25\\nheldout loss 0.75')"})
    keys = {"command": "python fit.py", "space": {}, "objective": None}
    both = {"fitted": "loss {number}", "heldout": "heldout loss {number}"}
    for _ in range(2):
        assert "The sweep has stopped" in run(metrics=both, code=1, **keys)
    run(metrics=both | {"fitted": r"^loss (\S+)"}, **keys)
    assert (trainings(), rows("s")[0]["fitted"], rows("s")[0]["heldout"]) == (1, 0.25, 0.75)


def test_another_metrics_file_is_read_from_the_kept_files():
    table = "open('log.csv', 'w').write(f'step,acc\\n1,0.5\\n2,{args.lr / 4}\\n')\n"
    leave({"train.py": Path("train.py").read_text() + table})
    run()
    run(metrics_file="log.csv")
    run(name="other", metrics=None, objective=None, metrics_file="log.csv")
    assert (trainings(), [row["acc"] for row in rows("s")]) == (2, [0.25, 0.5])
    assert load_results("other").curve(2, 0).columns.tolist() == ["step", "acc"]
    gensweep("rm", "s", "--yes")
    gensweep("gc", "--yes")
    assert load_results("other").curve(2, 0)["acc"].tolist() == [0.5, 0.5]


def test_a_reading_that_would_lose_results_changes_nothing():
    run()
    assert "nothing was changed" in run(metrics={"score": "scor3 {number}"}, code=2)
    (load_results("s").files(1, 0).parent / "output.txt").write_text("step 4 score 1 twice 2")
    assert "cannot be read again" in run("--keep-runs", metrics={"score": "twice {number}"}, code=2)
    assert scores() == [4, 8]


FUNCTION = """def train(params, seed):
    return {"y": params["x"] + 0}
"""


def test_a_functions_edit_is_vouched_for_with_the_value_of_its_new_option():
    leave({"f.py": FUNCTION})
    keys = {"task": "f.py:train", "space": {"x": [1, 2]}}
    run_traced(**keys)
    run_traced(**keys, name="idle")
    edit("+ 0", "+ 0.0", "f.py")
    assert "code has changed since these runs were made: f.py" in gensweep("results", "s").stdout
    assert run_traced(**keys, keep_runs=True)[1] == []
    assert "code has changed" not in gensweep("results", "idle").stdout
    assert run_traced(**keys, name="idle")[1] == []
    edit("+ 0.0", '+ params["shift"]', "f.py")
    keys["space"] = {"x": [1, 2], "shift": [10, 0]}
    result, orders = run_traced(**keys, keep_runs=True, was={"shift": 0})
    assert (len(orders), result.configs["y"].tolist()) == (2, [1, 2, 11, 12])
    assert run_traced(**keys, name="new")[1] == []
    gensweep("edits", "--take-back", 2)
    with pytest.raises(InputError, match="it now gets shift"):
        run_traced(**keys)


def test_a_task_class_takes_the_value_that_was_gives_and_not_its_new_default():
    write_work([], [])
    run_traced(**keys_for("class", 2))
    edit("    k: int = 0\n", "    k: int = 0\n    depth: int = 9\n", "own_class.py")
    keys = keys_for("class", 2, fixed={"depth": 1})
    assert run_traced(**keys, keep_runs=True, was={"depth": 1})[1] == []
    assert run_traced(**keys, name="new")[1] == []
    assert len(run_traced(**keys_for("class", 2), name="deep")[1]) == 2


@pytest.mark.slow
def test_stages_are_vouched_for_redone_and_read_again():
    staged.write_project()

    def start(*flags, name="s", code=0, **changes):
        file = write_sweep(name, **staged.keys(seeds=1, **changes))
        return gensweep("run", file, *flags, code=code).stderr, staged.stages_run()

    start()
    edit("size = ", "unused = 1\nsize = ")
    assert start("--keep-runs")[1] == start(name="new")[1] == {}
    assert start(fixed={"steps": 3})[1] == start(name="same", fixed={"steps": 3})[1] == {}
    assert [row["status"] for row in rows("s")] == ["finished"] * 4

    edit("size * args.rate", "size * min(args.rate, 5)")
    assert start("--redo", "rate > 5")[1] == {"train": 2, "eval": 2}
    assert [round(row["eval/score"]) for row in rows("s")] == [6, 30, 12, 60]
    assert [round(row["eval/score"]) for row in rows("s.1")] == [6, 60, 12, 120]

    stages = json.loads(json.dumps(staged.STAGES))
    stages["eval"]["metrics"]["again"] = stages["eval"]["metrics"].pop("score")
    renamed = {"stages": stages, "objective": {"eval/again": "max"}}
    assert start(**renamed)[1] == start(name="other", **renamed)[1] == {}
    assert load_results("s").curve(2, 0)["eval/again"].dropna().round().tolist() == [30]

    edit("os.makedirs", "unused = 1\nos.makedirs", "data.py")
    assert "share the stage data" in start("--redo", "rate > 5", code=2, **renamed)[0]


def test_a_pull_brings_vouches_replaced_runs_and_new_readings():
    def pull():
        with Store(STORE) as head, Store(Path("laptop"), write=True) as here:
            transfer.merge(here, transfer.export(head, "s", {}), lambda _: None)
        return load_results("s", "laptop").configs["score"].round(1).tolist()

    run(space=BOTH)
    assert pull() == [4, 3.5, 8, 7.5]
    edit("- args.wd", "- 4 * args.wd")
    run("--redo", "wd > 0", space=BOTH)
    assert pull() == [4, 2, 8, 6]
    assert load_results("s.1", "laptop").configs["score"].round(1).tolist() == [4, 3.5, 8, 7.5]
    assert "code has changed" not in gensweep("results", "s", "--store", "laptop").stdout
    run(space=BOTH, metrics={"score": "twice {number}"})
    assert pull() == [8, 4, 16, 12]


def test_what_belongs_to_the_built_in_studies_is_left_out_and_hints_stop():
    said = [run(name=name) for name in "abcd"]
    assert ["Next:" in text for text in said] == [True, True, True, False]
    status = gensweep("status", "a").stdout
    assert 'command: "python train.py --seed {seed}"' in status
    assert f"started with: gensweep run {Path.cwd()}/a.yaml" in status
    assert "preset" not in status
    assert not {"dtype_used", "micro_batch_used"} & rows("a", "--runs")[0].keys()


def test_the_python_api_takes_the_same_options():
    sweep = Sweep(name="s", **KEYS | {"space": BOTH})
    sweep.run(quiet=True)
    edit("- args.wd", "- 4 * args.wd")
    assert sweep.verify(where="lr == 1", quiet=True)["same"].tolist() == [True, False]
    result = sweep.run(redo="wd > 0", why="a sign", quiet=True)
    assert result.configs["score"].round().tolist() == [4, 2, 8, 6]
