import json
import re
import shutil
import signal
from pathlib import Path

import psutil
import pytest

from gensweep.search import GensweepError, InputError, Sweep, load_results
from gensweep.search.execution import loop
from gensweep.search.execution.executor import Capacity, NodeKind
from gensweep.search.execution.options import ExecutionOptions
from gensweep.search.execution.processes import ProcessExecutor
from gensweep.search.planning.start_options import StartOptions
from gensweep.search.watching.viewer import Viewer
from projects import leave
from staged import STAGES, keys, ran, stages_run, write_project
from support import (
    STORE,
    alive,
    gensweep,
    mlflow_client,
    mlflow_runs,
    note,
    plan_of,
    rows,
    run_here,
    start_gensweep,
    wait_until,
    write_sweep,
)

EVERYTHING = {"data": 2, "train": 8, "eval": 8}
SMALL = {"space": {"n": [1], "rate": [1.0, 10.0]}, "seeds": 1}


@pytest.fixture(autouse=True)
def project(own_folder):
    write_project()


def run(*flags, name="s", code=0, **changes):
    return gensweep("run", write_sweep(name, **keys(**changes)), *flags, code=code)


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def scores(name="s"):
    return [round(row["eval/score"]) for row in rows(name, "--runs")]


@pytest.mark.slow
def test_each_stage_runs_once_for_its_own_values_and_everything_shows_them():
    plan = run("--dry-run").stdout
    assert re.findall(r"Stage (\w+): (\d+) new, 0 reused", plan) == [
        ("data", "2"),
        ("train", "8"),
        ("eval", "8"),
    ]
    run(derive={"peak": {"max": "train/weight"}})
    assert stages_run() == EVERYTHING
    assert scores() == [6, 6, 60, 60, 12, 12, 120, 120]
    result = load_results("s")
    assert result.runs["peak"].tolist() == result.runs["eval/score"].tolist()
    assert result.curve(1, 0)["train/weight"].count() == 3
    assert (result.files(3, 1, stage="data") / "data/set.txt").read_text() == "2\n2\n"
    assert result.files(3, 1, stage="data") == result.files(4, 0, stage="data")
    assert result.files(1, 0) == result.files(1, 0, stage="eval")
    assert not (result.files(1, 0, stage="train") / "verdict.txt").exists()
    assert not Path("data").exists()
    with pytest.raises(InputError, match=r"no stage 'trian'. Did you mean 'train'"):
        result.files(1, 0, stage="trian")

    assert "stage data: 2 finished" in gensweep("status", "s").stdout
    logs = gensweep("logs", "s").stdout
    assert logs.count("data.py --n") == 2
    assert "-- stage train rate=10 seed=1: finished" in logs
    page = result.report().read_text()
    assert "The stage data takes no seed" in page
    assert "The stage eval takes no seed" not in page
    assert "data (2 times), train (8 times)" in page
    address = {"sweep": "s", "config": "1", "seed": "0", "stage": "data"}
    viewer = Viewer(STORE)
    assert "data.py --n 1" in json.dumps(viewer.parts(address))
    assert viewer.file({**address, "name": "files/data/set.txt"}) == b"1\n1\n"
    assert "8 finished" in json.dumps(viewer.parts({"sweep": "s"}))

    run()
    assert ran() == {}
    assert "Stage train: 4 new, 0 reused, 8 finished" in run("--dry-run", seeds=3).stdout
    assert "Stage train: 0 new, 8 reused" in run("--dry-run", name="t").stdout
    assert "Reused 2 run(s) of the stage data" in run(name="t", seeds=3).stderr
    assert stages_run() == {"train": 4, "eval": 4}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "old", "new", "redone", "expected"),
    [
        ("data.py", "print(args.n, file=file)", "print(0, file=file)", [1, 2, 2], [3, 30]),
        ("train.py", "size * args.rate", "2 * size * args.rate", [0, 2, 2], [12, 120]),
        ("eval.py", "weight + args.bonus", "weight - 1", [0, 0, 2], [5, 59]),
        ("test.txt", "0", "100", [0, 0, 2], [106, 160]),
    ],
)
def test_an_edit_redoes_the_stages_that_read_the_file_and_the_later_ones(
    file, old, new, redone, expected
):
    run(**SMALL)
    ran()
    edit(file, old, new)
    counts = {name: count for name, count in zip(STAGES, redone, strict=True) if count}
    reason = f"The stage {next(iter(counts))} must run anew, since {file} was edited."
    plan = run("--dry-run", **SMALL).stdout
    assert reason in plan
    assert [int(n) for n in re.findall(r"Stage \w+: (\d+) new", plan)] == redone
    assert f"not reused, since {file} changed" in run("--dry-run", name="t", **SMALL).stdout
    assert reason in run(**SMALL).stderr
    assert stages_run() == counts
    assert (scores(), scores("s.1")) == (expected, [6, 60])
    edit(file, new, old)
    run(**SMALL)
    assert (ran(), scores()) == ({}, [6, 60])


def test_harmless_edits_redo_nothing_and_keep_runs_vouches_for_others():
    run(**SMALL)
    ran()
    edit("train.py", "size = ", "# a comment\nsize = ")
    leave({"notes.txt": "", "data/set.txt": "7", "data/other.txt": ""})  # as a run by hand leaves
    run(**SMALL)
    assert ran() == {}
    edit("train.py", "size = ", "unused = 1\nsize = ")
    stages = {**STAGES, "data": STAGES["data"] + " --out ."}
    run("--keep-runs", stages=stages, **SMALL)
    run(stages=stages, **SMALL)
    assert ran() == {}
    assert "were kept despite a change" in gensweep("results", "s").stdout
    run("--restart", stages=stages, **SMALL)
    assert stages_run() == {"data": 1, "train": 2, "eval": 2}


@pytest.mark.slow
def test_a_new_last_stage_a_new_command_or_a_new_value_trains_nothing_again():
    two = {name: STAGES[name] for name in ("data", "train")}
    search = {"space": {"n": [1], "rate": {"min": 1.0, "max": 9.0}}, "configs": 5, "seeds": 1}
    run(stages=two, objective={"train/weight": "max"}, **search)
    ran()
    assert "The stage eval must run anew, since it is new." in run(**search).stderr
    assert ran() == {"eval": 5}
    assert "s.1" not in gensweep("sweeps").stdout
    before = scores()
    stages = {**STAGES, "eval": {**STAGES["eval"]}}
    stages["eval"]["command"] += " --bonus {bonus}"
    said = run(stages=stages, fixed={"bonus": 100}, **search).stderr
    assert "its command was edited" in said
    said = run(stages=stages, fixed={"bonus": 200}, **search).stderr
    assert "bonus was 100, and is 200" in said
    assert ran() == {"eval": 10}
    assert scores() == [score + 200 for score in before]


@pytest.mark.slow
@pytest.mark.parametrize("stage", STAGES)
def test_a_kill_costs_only_the_stage_that_was_under_way(stage):
    one = {"space": {"n": [1], "rate": [1.0]}, "seeds": 1}
    note(f"hold-{stage}").touch()
    driver = start_gensweep("run", write_sweep(**keys(**one)))
    wait_until(note(f"holding-{stage}").exists)
    assert f"of {stage}" in gensweep("status", "s").stdout
    helpers = psutil.Process(driver.pid).children(recursive=True)
    driver.send_signal(signal.SIGKILL)
    driver.communicate()
    wait_until(lambda: not alive(helpers))  # or the stage could still finish
    note(f"hold-{stage}").unlink()
    run(**one)
    assert ran() == {"data": 1, "train": 1, "eval": 1, "step": 3} | {stage: 2}
    assert scores() == [6]
    assert load_results("s").curve(1, 0)["train/weight"].count() == 3


@pytest.mark.slow
def test_two_sweeps_that_want_a_stage_at_the_same_moment_run_it_once():
    note("hold-data").touch()
    first = start_gensweep("run", write_sweep("s", **keys(**SMALL)))
    wait_until(note("holding-data").exists)
    second = start_gensweep("run", write_sweep("t", **keys(**SMALL)))
    wait_until(lambda: "Waiting for the sweep 's'" in second.stderr.readline())
    note("hold-data").unlink()
    for driver in (first, second):
        driver.communicate()
        assert driver.returncode == 0
    assert stages_run() == {"data": 1, "train": 2, "eval": 2}
    assert scores("s") == scores("t") == [6, 60]


def test_a_failed_stage_fails_the_runs_that_need_it_once():
    space = {"n": [0, 1], "rate": [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]}
    said = run(space=space, seeds=1, code=1).stderr
    assert stages_run() == {"data": 2, "train": 6, "eval": 6}
    assert said.count("Traceback") == 1
    assert "6 run(s) gave no score" in said
    failed = [row["error"] for row in rows("s", "--runs") if row["status"] == "failed"]
    assert failed == ["in the stage data, data.py exited with code 1: AssertionError: n is 0"] * 6
    run(space=space, seeds=1, code=1)
    assert ran() == {}
    run("--retry-failed", space=space, seeds=1, code=1)
    assert ran() == {"data": 1}


def test_a_search_whose_shared_stage_fails_stops():
    space = {"rate": {"min": 1.0, "max": 9.0}}
    said = run(fixed={"n": 0}, space=space, budget={"hours": 1}, code=1)
    assert "failed alike" in said.stdout + said.stderr
    assert ran() == {"data": 1}


def test_data_is_made_on_cpus_while_the_card_trains():
    flights, seen = {}, []

    class OneCard(ProcessExecutor):
        def capacity(self):
            return Capacity((NodeKind(3, 1, alive=1, most=1),))

        def start(self, ticket, order):
            flights[ticket] = (order.task.target.label, order.gpu)
            seen.append(sorted(flights[busy] for busy in (*self._busy, ticket)))
            super().start(ticket, order)

    stages = {**STAGES, "train": {"command": STAGES["train"], "resources": {"gpu": 1}}}
    plan = plan_of(**keys(stages=stages, space={"n": [1, 2, 3, 4, 5]}, seeds=1))
    loop.run_sweep(plan, STORE.resolve(), StartOptions(), ExecutionOptions(OneCard, quiet=True))
    assert max(sum(gpu for _, gpu in at_once) for at_once in seen) == 1
    assert max(map(len, seen)) == 3
    assert any({("data.py", 0), ("train.py", 1)} <= set(at_once) for at_once in seen)
    stages = {**STAGES, "eval": {**STAGES["eval"], "resources": {"cpu": 999}}}
    ran()
    assert "stages.eval.resources" in run(name="t", stages=stages, seeds=[7], code=2).stderr
    assert ran() == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    "question",
    [
        {"threshold": {"parameter": "n", "success": "eval/score >= 30"}, "budget": {"runs": 8}},
        {"tune": {"space": {"rate": [1.0, 2.0]}, "configs": 2}, "space": {"n": [1, 9]}},
        {"racing": True, "seeds": 3, "budget": {"runs": 12}},
        {
            "seeds": {"until": "settled", "max": 6},
            "space": {"n": [1, 9]},
            "claims": [{"difference": "eval/score", "of": {"n": 9}, "minus": {"n": 1}, "above": 0}],
        },
    ],
    ids=["threshold", "tune", "racing", "settled"],
)
def test_every_question_works_with_stages(question):
    changes = {"space": {"n": [1, 3, 6, 9]}, **question}
    if "threshold" in question:
        changes |= {"objective": None, "seeds": None}
    result = Sweep(name="s", **keys(**changes)).run(quiet=True)
    runs, counts = result.runs, ran()
    assert set(runs["status"]) == {"finished"}
    assert counts["data"] == runs["n" if "n" in runs else "param/n"].nunique()
    assert counts["train"] == counts["eval"] >= len(runs)
    if "threshold" in question:
        assert 3 <= result.thresholds["estimate"][0] <= 6
    else:
        assert result.best["param/n"] == 9
    Sweep(name="s", **keys(**changes)).run(quiet=True)
    assert ran() == {}


def test_confirm_and_measure_work_with_stages():
    run(**SMALL)
    ran()
    gensweep("confirm", "s", "--seeds", "2")
    assert stages_run() == {"train": 2, "eval": 2}
    leave({"size.py": "def size(folder):\n    return {'files': len(list(folder.iterdir()))}\n"})
    gensweep("measure", "s", "size.py:size")
    assert [row["files"] for row in rows("s", "--runs")] == [0, 0]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["median", "halving"])
def test_a_pruned_run_never_reaches_its_later_stages(method):
    early = {"method": method, "min_steps": 3, "min_configs": 2}
    changes = {"space": {"rate": [9.0, 8.0, 7.0, 1.0, 2.0, 3.0]}, "fixed": {"n": 1, "steps": 9}}
    edit("train.py", "    if step == 2", "    time.sleep(0.15)\n    if step == 2")
    objective = {"train/weight": "max"}
    result, _ = run_here(**keys(early_stopping=early, objective=objective, seeds=1, **changes))
    counts, finished = ran(), (result.runs["status"] == "finished").sum()
    assert counts["data"] == 1
    assert counts["eval"] == finished < 6
    assert counts["step"] < 6 * 9
    assert round(result.best["eval/score"]) == 162


@pytest.mark.slow
def test_a_budget_counts_runs_and_not_stages():
    run(budget={"runs": 4})
    assert stages_run()["eval"] == 4
    run(budget={"runs": 8})
    assert stages_run()["eval"] == 4


def test_export_rm_and_gc_keep_each_stage_for_as_long_as_a_sweep_has_it():
    run(**SMALL)
    run(name="t", **SMALL)
    gensweep("export", "s", "--out", "../s.zip")
    gensweep("rm", "s", "--yes")
    gensweep("gc", "--yes")
    assert (load_results("t").files(1, 0, stage="train") / "model.txt").exists()
    assert load_results("t").curve(2, 0)["train/weight"].count() == 3
    gensweep("rm", "t", "--yes")
    assert list((STORE / "runs").iterdir()) == []
    gensweep("import", "../s.zip")
    assert len(list((STORE / "runs").iterdir())) == 5
    assert load_results("s").curve(2, 0)["train/weight"].count() == 3
    ran()
    run(**{**SMALL, "seeds": 2})
    assert (stages_run(), scores()) == ({"train": 2, "eval": 2}, [6, 6, 60, 60])


def test_nothing_builds_on_a_stage_whose_files_are_gone():
    run(**SMALL)
    shutil.rmtree(load_results("s").files(1, 0, stage="data") / "data")
    with pytest.raises(GensweepError, match=r"set.txt is missing or has changed"):
        run_here(**keys(**{**SMALL, "seeds": 2}))
    ran()
    run(name="t", **SMALL)
    assert stages_run() == {"data": 1, "train": 2, "eval": 2}


def test_a_curve_that_seeds_share_is_no_sign_of_a_copy():
    leave({"coarse.py": "print({'accuracy': 1.0})"})
    stages = {
        "data": STAGES["data"],
        "pre": "python train.py --steps 9",
        "fit": "python coarse.py {seed}",
    }
    run(stages=stages, space={"n": [1]}, seeds=3, objective=None)
    assert rows("s")[0]["n"] == 3


def test_a_stage_that_names_no_seed_cannot_find_one():
    leave({"a.py": "import os; print({'has': int('GENSWEEP_SEED' in os.environ)})"})
    stages = {"without": "python a.py", "named": "python a.py {seed}"}
    runs = run_here(stages=stages, seeds=[5])[0].runs
    assert (runs["without/has"][0], runs["named/has"][0]) == (0, 1)


@pytest.mark.slow
@pytest.mark.mlflow
@pytest.mark.usefixtures("mlflow_ready")
def test_mlflow_shows_each_runs_stages():
    run(**SMALL)
    edit("test.txt", "0", "100")
    run(**SMALL)
    runs, client = mlflow_runs(), mlflow_client()
    assert sorted(round(run.data.metrics["eval/score"]) for run in runs) == [106, 160]
    assert len({run.data.tags["stage.data.id"] for run in runs}) == 1
    assert len(client.get_metric_history(runs[0].info.run_id, "train/weight")) == 3
    files = client.list_artifacts(runs[0].info.run_id, "train")
    assert [file.path for file in files] == ["train/output.txt"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"stages": {"data": STAGES["data"] + " {seed}"}}, "no stage gets the parameter rate"),
        ({"stages": dict(reversed(STAGES.items()))}, r"stages.eval: .* train, which comes later"),
        ({"stages": {**STAGES, "x": "ls {x.dir}"}}, r"stages.x: .* own folder. Write {dir}"),
        ({"stages": {**STAGES, "x": "ls {trian.dir}"}}, r"stages.x: .* mean 'train.dir'"),
        ({"stages": {**STAGES, "x": "python evl.py"}}, "stages.x: there is no evl.py"),
        ({"stages": {**STAGES, "x": {"comand": "ls"}}}, "x has no command"),
        ({"stages": {**STAGES, "a/b": "ls"}}, "'a/b' cannot start a metric's name"),
        ({"stages": ["python data.py", "python train.py"]}, "give each command a name"),
        (
            {"stages": None, "command": ["python data.py", "python train.py"]},
            'Write them as `stages: {"stage1": "python data.py"',
        ),
        (
            {"stages": None, "command": "python data.py {n} && python train.py --out 'a b'"},
            'stages:\n  data: "python data.py {n}"\n  train: "python train.py --out \'a b\'"',
        ),
        ({"objective": {"score": "max"}}, "'score' names no stage.* eval/score"),
        ({"derive": {"top": {"max": "weight"}}}, "'weight' names no stage"),
        ({"metrics": {"a": "a {number}"}}, "each stage has its own"),
        ({"stages": {"all": "python data.py {*flags}"}}, "no stage gets the seed"),
        ({"continues": "step"}, "continues: 'step' is no parameter"),
    ],
)
def test_mistakes_are_refused_by_name(changes, message):
    with pytest.raises(InputError, match=message):
        plan_of(**keys(**changes))


def test_a_stage_may_run_what_an_earlier_one_built():
    leave({"build.sh": "printf '#!/bin/sh\\necho score 4\\n' > tool; chmod +x tool"})
    use = {"command": "./tool", "metrics": {"score": "score {number}"}}
    assert run_here(stages={"build": "sh build.sh", "use": use})[0].runs["use/score"][0] == 4
