"""Stores that earlier releases wrote. Never make their dumps again; add some for each format."""

import json
import runpy
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from gensweep.search import GensweepError, InputError, Sweep, load_results
from gensweep.search.planning.files.sweep_files import load_plan
from gensweep.search.planning.plan import Plan
from gensweep.search.store import opening, transfer
from gensweep.search.store.database import Store
from support import STORE, gensweep, run_here, stored_runs, toy, trained, write_sweep

FORMAT_1 = Path(__file__).with_name("format_1")
FORMAT_2 = Path(__file__).with_name("format_2")
DATABASE = STORE / "store.db"


def restore(dump):
    """As if the release with format 1 had run in this folder."""
    STORE.mkdir()
    with closing(sqlite3.connect(DATABASE)) as database:
        database.executescript((FORMAT_1 / dump).read_text().replace("/project", str(Path.cwd())))
    shutil.copy(FORMAT_1 / "study.py", ".")
    Path("pairs.tsv").write_text("a\tA\nb\tB\na twice\tA A\n")


def query(statement):
    with closing(sqlite3.connect(DATABASE)) as database, database:
        return database.execute(statement).fetchall()


def test_a_newer_format_is_refused_and_left_alone():
    run_here(task=toy("bowl"), space={"x": [0, 1]})
    query("PRAGMA user_version=99")
    before = DATABASE.read_bytes()
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        load_results("s")
    assert DATABASE.read_bytes() == before


def test_format_1_still_opens_and_its_runs_still_count():
    restore("built_in.sql")
    result = load_results("s")
    assert query("PRAGMA user_version") == [(3,)]
    assert result.configs[["primitives", "n", "status"]].values.tolist() == [[3, 2, "finished"]]
    assert result.curve(1, 1)["step"].tolist() == list(range(1, 3))
    assert "ood/accuracy" in result.report().read_text()
    keys = {"task": "seq2seq", "preset": "tiny", "fixed": {"steps": 2}}
    keys["space"] = {"primitives": [3]}
    assert [order.seed for order in run_here(**keys, name="other", seeds=3)[1]] == [2]
    assert [order.seed for order in run_here(**keys, seeds=3, reuse=False)[1]] == [2]
    assert load_results("s").runs["train/loss"][:2].equals(result.runs["train/loss"])


def test_nothing_of_a_run_is_lost():
    restore("own_tasks.sql")
    before = {
        uid: json.loads(text) for uid, text in query("SELECT record ->> 'uid', record FROM runs")
    }
    names = [name for (name,) in query("SELECT name FROM sweeps")]
    runs = [run for name in names for run in stored_runs(name)]
    assert len(runs) == len(before) == 9
    for run in runs:
        old = before[run.uid]
        assert (run.purpose == "confirm") == old.pop("confirms")
        assert {name: getattr(run, name) for name in old} == old
    assert load_results("file").runs["error"][0] == "ValueError: x is negative"
    assert stored_runs("data")[0].data_files == {"train_file": str(Path("pairs.tsv").resolve())}


def test_sweeps_of_users_tasks_and_data_extend_but_lend_nothing(monkeypatch, capsys):
    restore("own_tasks.sql")
    assert "to train" not in gensweep("confirm", "file", "--seeds", 2, "--inline").stderr
    in_file = {"task": "study.py:plain", "space": {"x": [-1, 1, 2, 3]}}
    assert trained(run_here(**in_file, name="file")[1]) == [(3, 0)]
    assert trained(run_here(**in_file, name="new")[1]) == [(-1, 0), (1, 0), (2, 0)]
    data = {"task": "seq2seq", "preset": "tiny", "fixed": {"train_file": "pairs.tsv", "steps": 2}}
    assert run_here(**data, name="data")[1] == []
    assert len(run_here(**data, name="new data")[1]) == 1

    made = []
    monkeypatch.setattr(Sweep, "run", lambda sweep: made.extend(run_here(**sweep._keys)[1]))
    monkeypatch.setattr(Sweep, "confirm", lambda *_, **__: None)
    runpy.run_path(str(Path("study.py").resolve()), run_name="__main__")
    assert made == []
    assert capsys.readouterr().err.count("an earlier gensweep began this sweep") == 2
    assert load_results("script").configs["y"].tolist() == [10]
    assert (
        run_here(name="unscaled", task="study.py:scaled", space={"x": [1]})[0].configs["y"][0] == 1
    )


def test_a_failed_migration_leaves_format_1_whole():
    restore("own_tasks.sql")
    query("UPDATE runs SET record = '{}' WHERE rowid = (SELECT max(rowid) FROM runs)")
    before = [query(f"SELECT * FROM {table}") for table in ("sweeps", "configs", "runs")]
    with pytest.raises(GensweepError, match="left as it was"):
        load_results("file")
    assert query("PRAGMA user_version") == [(1,)]
    assert [query(f"SELECT * FROM {table}") for table in ("sweeps", "configs", "runs")] == before


def test_a_store_that_an_earlier_release_is_running_in_is_read_but_not_changed():
    restore("built_in.sql")
    with opening.lock(STORE, "s", "driver"):
        assert load_results("s").configs["n"].tolist() == [2]
        with pytest.raises(GensweepError, match="An earlier gensweep is running"):
            run_here(name="other", task=toy("bowl"), fixed={"x": 0})
    assert query("PRAGMA user_version") == [(1,)]


def test_a_sweep_is_pulled_from_a_cluster_with_format_1_before_and_after_it_is_run_here():
    restore("built_in.sql")

    def records(table):
        return [json.loads(text) for (text,) in query(f"SELECT record FROM {table}")]

    runs = [{"run": run, "points": [], "files": {}} for run in records("runs")]
    page = {"sweep": records("sweeps")[0], "configs": records("configs"), "runs": runs}
    shutil.rmtree(STORE)
    keys = {"preset": "tiny", "fixed": {"steps": 2}, "space": {"primitives": [3]}, "seeds": 2}
    for _ in range(2):
        with Store(STORE, write=True) as store:
            transfer.merge(store, {**page, "revision": 7, "more": False}, print)
        result, orders = run_here(task="seq2seq", **keys)
        assert (result.configs["n"].tolist(), orders) == ([2], [])


def restore_format_2():
    shutil.copytree(FORMAT_2, ".", dirs_exist_ok=True)
    STORE.mkdir()
    with closing(sqlite3.connect(DATABASE)) as database:
        database.executescript(Path("store.sql").read_text().replace("/project", str(Path.cwd())))


@pytest.mark.parametrize(
    ("name", "more", "said", "runs"),
    [
        ("threshold", "budget.runs=6", "Where 50% of seeds reach y >= 0.5", (4, 6)),
        ("tune", "seeds=2", "Tuned lr on y: 2 of 2 trials", (3, 4)),
        ("racing", "budget.runs=5", "The best config of a race", (3, 5)),
        ("script", "seeds=2", "2  4      1  finished", (2, 4)),
    ],
)
def test_each_question_of_format_2_opens_reports_and_extends(name, more, said, runs):
    restore_format_2()
    before = stored_runs(name)
    assert said in gensweep("results", name).stdout
    assert load_results(name).report().exists()
    assert "to train" not in gensweep("run", f"{name}.yaml", "--inline").stderr
    gensweep("run", f"{name}.yaml", "--inline", "--set", more)
    assert (len(before), len(stored_runs(name))) == runs
    assert {run.uid for run in before} < {run.uid for run in stored_runs(name)}


def test_an_archive_of_format_2_is_imported():
    gensweep("import", FORMAT_2 / "racing.zip")
    assert load_results("racing").best["x"] == 12
    assert load_results("racing").curve(1, 0)["y"].tolist() == [1.1]


def test_a_wandb_sweep_of_format_2_keeps_its_command_line():
    Path("train.py").write_text("import sys; print({'flat': int('--opt.lr=0.1' in sys.argv)})")
    parameters = {"opt": {"parameters": {"lr": {"values": [0.1]}}}}
    sweep = write_sweep(program="train.py", method="grid", parameters=parameters)
    run_here(plan=Plan(load_plan(sweep).keys_of_format_2, Path.cwd()))
    said = gensweep("run", sweep, "--inline", "--set", "seeds=2").stderr
    assert "goes on with the command that it was stored with" in said
    assert load_results("s").runs["flat"].tolist() == [1, 1]
