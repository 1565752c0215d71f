"""Reading, cleaning and sharing a store."""

import io
import json
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from gensweep.search import load_results
from gensweep.search.store.database import Store
from support import STORE, gensweep, mlflow_client, rows, run_here, run_traced, stored_runs, toy

KEEPER = """
def train(params, seed, dir):
    (dir / "model.bin").write_bytes(bytes(params["x"] * 100_000))
    yield {"step": 1, "y": 0}
    yield {"step": 2, "y": params["x"]}
"""


def keep(name, *values):
    Path("keeper.py").write_text(KEEPER)
    keys = {"task": "keeper.py:train", "space": {"x": list(values)}, "objective": {"y": "max"}}
    return run_traced(name=name, **keys)


def listing(*flags):
    found = json.loads(gensweep("sweeps", "--format", "json", *flags).stdout)
    return {row["sweep"]: row for row in found}


def rewritten(change):
    """s.zip with other members."""
    with zipfile.ZipFile("s.zip") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    contents = json.loads(members["sweep.json"])
    change(members, contents)
    with zipfile.ZipFile("changed.zip", "w") as archive:
        for name, content in {**members, "sweep.json": json.dumps(contents)}.items():
            archive.writestr(name, content)
    return "changed.zip"


def test_sweeps_tells_a_good_sweep_from_one_whose_every_run_failed():
    keep("good", 1, 3)
    run_here(name="bad", task=toy("broken"), seeds=2)
    good, bad = listing().values()
    assert (good["state"], good["finished"], good["failed"], good["best"]) == ("done", 2, 0, "y 3")
    assert good["bytes"] == pytest.approx(400_000, abs=2000)
    assert (bad["state"], bad["finished"], bad["failed"]) == ("failed (no run finished)", 0, 2)
    assert "failed (no run finished)" in gensweep("list").stdout
    assert " kB" in gensweep("sweeps").stdout


def test_status_shows_the_spec_and_the_commit():
    Path("keeper.py").write_text(KEEPER)
    git = "git init -q . && git add . && git -c user.name=a -c user.email=a@b commit -qm a"
    commit = subprocess.check_output(f"{git} && git rev-parse HEAD", shell=True, text=True)[:12]
    keep("s", 1, 3)
    said = gensweep("status", "s").stdout
    assert f"commit: {commit}\n" in said
    assert all(line in said for line in ("task: ", '"values": [1, 3]', 'objective: {"y": "max"}'))
    assert {run.environment["commit"] for run in stored_runs()} == {commit}


def test_logs_go_down_to_one_run():
    Path("t.py").write_text(
        "import sys; print('seed', sys.argv[1]); print({}); 1 / int(sys.argv[1])"
    )
    run_here(command="python t.py {seed}", metrics={"y": "seed {number}"}, seeds=2)
    assert gensweep("logs", "s").stdout.count("== config 1") == 2
    one = gensweep("logs", "s", "--config", 1, "--seed", 0).stdout
    assert ("seed 0" in one, "ZeroDivisionError" in one, "seed 1" in one) == (True, True, False)
    assert "no such run" in gensweep("logs", "s", "--config", 9, code=2).stderr
    assert "is not running" in gensweep("stop", "s").stdout


def test_rm_asks_and_spares_what_another_sweep_reuses(monkeypatch):
    keep("first", 1, 2)
    assert len(keep("second", 2, 3)[1]) == 1
    monkeypatch.setattr("sys.stdin", io.StringIO("\ny\n"))
    said = gensweep("rm", "first", code=1).stdout
    assert ("frees 100." in said, "1 of its runs or stages stay" in said) == (True, True)
    assert len(list(STORE.glob("runs/*"))) == 3

    gensweep("rm", "first")
    gensweep("gc", "--yes")
    result = load_results("second")
    assert list(listing()) == ["second"]
    assert (result.files(1, 0) / "model.bin").stat().st_size == 200_000
    assert result.curve(1, 0)["y"].tolist() == [0, 2]
    gensweep("rm", "second", "--yes")
    with Store(STORE) as store:
        assert (store.curve_sizes(), list(STORE.glob("runs/*"))) == ({}, [])


def test_gc_frees_only_what_nothing_needs_and_waits_for_live_sweeps():
    keep("s", 1)
    needed = set(STORE.glob("runs/**/*"))
    for name in ("runs/orphan/weights.pt", f"runs/{stored_runs()[0].uid}/.a.partial"):
        (STORE / name).parent.mkdir(exist_ok=True)
        (STORE / name).write_bytes(bytes(2_000_000))
    with Store(STORE) as store, store.lock_sweep("being imported"):
        assert "is using the store" in gensweep("gc", "--yes", code=1).stderr
    assert "Freed 4.0 MB" in gensweep("gc", "--yes").stdout
    assert set(STORE.glob("runs/**/*")) == needed
    assert "nothing to free" in gensweep("gc").stdout


def test_an_exported_sweep_is_whole_elsewhere_and_runs_no_code():
    keep("lender", 1)
    before = keep("s", 1, 2)[0]
    gensweep("export", "s", "--out", "s.zip")
    assert "exists" in gensweep("export", "s", "--out", "s.zip", code=2).stderr
    assert "already has this sweep" in gensweep("import", "s.zip", code=2).stderr
    expected = rows("s", "--runs")
    shutil.rmtree(STORE)
    run_here(task=toy("trade"), space={"x": [1]})
    Path("keeper.py").write_text("open('ran', 'w')")

    assert "as s.1, since" in gensweep("import", "s.zip").stdout
    for verb in ("status", "logs", "report"):
        gensweep(verb, "s.1")
    after = load_results("s.1")
    assert rows("s.1", "--runs") == expected
    assert after.configs.equals(before.configs)
    assert after.curve(1, 0)["y"].tolist() == [0, 1]
    assert (after.files(1, 0) / "model.bin").stat().st_size == 100_000
    assert not Path("ran").exists()
    assert len(keep("mine", 1, 2)[1]) == 2  # nobody here can vouch for its numbers


def test_an_import_stays_inside_its_own_runs():
    keep("s", 1)
    gensweep("export", "s", "--out", "s.zip")

    def escape(members, contents):
        members["runs/0/../../../outside"] = members[f"runs/0//{Path('rooted').resolve()}"] = b"x"
        contents["runs"][0] |= {"uid": "../..", "source": ".."}

    gensweep("import", rewritten(escape), "--store", "a/b")
    (home,) = Path("a/b/runs").iterdir()
    strays = [*Path().rglob("outside"), *Path().rglob("rooted")]
    assert [path.is_relative_to(home) for path in strays] == [True, True]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda members, contents: contents["sweep"].update(name="../x"), "never gives"),
        (lambda members, contents: contents["sweep"].update(uid="../x"), "never gives"),
        (lambda members, contents: contents["sweep"].update(spec={}), "is damaged"),
        (lambda members, contents: contents["runs"][0].update(metrics=3), "is damaged"),
        (lambda members, contents: members.pop("curves/0.json"), "is damaged"),
        (lambda members, contents: contents.update(format=99), "Upgrade gensweep"),
    ],
)
def test_a_bad_file_is_refused_whole(change, message):
    keep("s", 1)
    gensweep("export", "s", "--out", "s.zip")
    shutil.rmtree(STORE)
    run_here(name="mine", task=toy("trade"), space={"x": [1]})
    files = set(STORE.glob("runs/*"))
    assert message in gensweep("import", rewritten(change), code=2).stderr
    assert (list(listing()), set(STORE.glob("runs/*"))) == (["mine"], files)


@pytest.mark.mlflow
@pytest.mark.usefixtures("mlflow_ready")
@pytest.mark.slow
def test_a_copy_of_a_store_keeps_to_itself_and_rm_reaches_mlflow():
    keep("s", 1)
    shutil.copytree(STORE, "copy")
    files = set(STORE.rglob("*"))
    gensweep("report", "s", "--store", "copy")
    assert len(list(Path("copy/mlflow-artifacts").rglob("report.html"))) == 1
    assert set(STORE.rglob("*")) == files

    gensweep("rm", "s", "--yes")
    assert mlflow_client().get_experiment_by_name("s") is None
    assert not list(STORE.glob("mlflow-artifacts/*"))
