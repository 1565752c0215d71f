"""Stores that earlier releases wrote. Never make their dumps again; add some for each format."""

import json
import runpy
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy
import pytest

from gensweep.search import GensweepError, InputError, Sweep, load_results
from gensweep.search.store import migrations
from gensweep.search.store.database import Store
from gensweep.search.store.records import RunRecord, as_json
from projects import leave
from support import STORE, gensweep, run_here, stored_runs, toy, trained

FORMAT_1 = Path(__file__).with_name("format_1")
FORMAT_2 = Path(__file__).with_name("format_2")
FORMAT_3 = Path(__file__).with_name("format_3")
FORMAT_4 = Path(__file__).with_name("format_4")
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
    assert query("PRAGMA user_version") == [(5,)]
    assert result.configs[["primitives", "n", "status"]].values.tolist() == [[3, 2, "finished"]]
    assert result.curve(1, 1)["step"].tolist() == list(range(1, 3))
    assert "ood/accuracy" in result.report().read_text()
    keys = {"task": "seq2seq", "preset": "tiny", "fixed": {"steps": 2}}
    keys["space"] = {"primitives": [3]}
    assert [order.seed for order in run_here(**keys, seeds=3)[1]] == [2]
    assert run_here(**keys, name="other", seeds=3)[1] == []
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


def test_sweeps_of_users_tasks_and_data_extend_but_lend_nothing(monkeypatch):
    restore("own_tasks.sql")
    assert "to train" not in gensweep("confirm", "file", "--seeds", 2, "--inline").stderr
    in_file = {"task": "study.py:plain", "space": {"x": [-1, 1, 2, 3]}}
    assert trained(run_here(**in_file, name="file")[1]) == [(3, 0)]
    assert trained(run_here(**in_file, name="new")[1]) == [(x, 0) for x in (-1, 1, 2, 3)]
    data = {"task": "seq2seq", "preset": "tiny", "fixed": {"train_file": "pairs.tsv", "steps": 2}}
    assert run_here(**data, name="data")[1] == []
    assert len(run_here(**data, name="new data")[1]) == 1

    made = []

    def run(sweep):
        made.extend(run_here(**sweep._keys, keep_runs=True)[1])

    monkeypatch.setattr(Sweep, "run", run)
    monkeypatch.setattr(Sweep, "confirm", lambda *_, **__: None)
    runpy.run_path(str(Path("study.py").resolve()), run_name="__main__")
    assert (made, load_results("script").configs["y"].tolist()) == ([], [10])


def test_a_failed_migration_leaves_format_1_whole():
    restore("own_tasks.sql")
    query("UPDATE runs SET record = '{}' WHERE rowid = (SELECT max(rowid) FROM runs)")
    before = [query(f"SELECT * FROM {table}") for table in ("sweeps", "configs", "runs")]
    with pytest.raises(GensweepError, match="left as it was"):
        load_results("file")
    assert query("PRAGMA user_version") == [(1,)]
    assert [query(f"SELECT * FROM {table}") for table in ("sweeps", "configs", "runs")] == before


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
    assert "to train" not in gensweep("run", f"{name}.yaml", "--keep-runs").stderr
    gensweep("run", f"{name}.yaml", "--inline", "--set", more)
    assert (len(before), len(stored_runs(name))) == runs
    assert {run.uid for run in before} < {run.uid for run in stored_runs(name)}


def test_an_archive_of_format_2_is_imported():
    gensweep("import", FORMAT_2 / "racing.zip")
    assert load_results("racing").best["x"] == 12
    assert load_results("racing").curve(1, 0)["y"].tolist() == [1.1]


def restore_format_3():
    shutil.copytree(FORMAT_3, ".", dirs_exist_ok=True)
    for path in Path().glob("*.*"):
        path.chmod(0o600 if path.name == "secrets.yaml" else 0o644)
    STORE.mkdir()
    Path("code").rename(STORE / "code")
    dump = Path("store.sql").read_text().replace("/project", str(Path.cwd()))
    with closing(sqlite3.connect(DATABASE)) as database:
        database.executescript(dump.replace('"2.4.6"', f'"{numpy.__version__}"'))


@pytest.mark.parametrize(
    ("name", "refusal", "edited"),
    [
        ("script", "recorded scale.yaml in a way that cannot be checked", "scale.yaml"),
        ("function", "helper.py in a way that cannot be checked", "helper.py"),
        ("alone", None, "factor.txt"),
        ("built_in", None, None),
    ],
)
def test_format_3_opens_and_extends_after_one_keep_runs_at_most(name, refusal, edited):
    restore_format_3()
    before, sweep = load_results(name).runs, f"{name}.yaml"
    if refusal:
        assert refusal in gensweep("run", sweep, code=2).stderr
        assert "to train" not in gensweep("run", sweep, "--keep-runs").stderr
    assert [run.lendable for run in stored_runs(name)] == [name == "built_in"] * len(before)
    if edited:
        original = Path(edited).read_text()
        Path(edited).write_text(original + "1\n")
        assert f"{edited} was edited" in gensweep("run", sweep, code=2).stderr
        Path(edited).write_text(original)
    gensweep("run", sweep, "--inline", "--set", "seeds=2")
    after = load_results(name).runs
    assert len(after) == 2 * len(before)
    metric = "train/loss" if name == "built_in" else "y"
    assert after[after["seed"] == 0][metric].tolist() == before[metric].tolist()


def test_format_3_loses_its_private_text_and_nothing_else():
    restore_format_3()
    run = STORE / "runs" / query("SELECT record ->> 'uid' FROM runs")[0][0]
    leave({run / "work/key": "made-up-secret", run / "work/checkpoint": "the run's own"})
    copied = (run / "work/key").stat()
    leave({run / ".lent.json": json.dumps({"work/key": [copied.st_size, copied.st_mtime_ns]})})
    leave({STORE / "slurm/1/gensweep-project.bin": "made-up-secret"})
    assert stored_runs("script")[0].libraries == {"numpy": numpy.__version__}
    stored = b"".join(path.read_bytes() for path in STORE.rglob("*") if path.is_file())
    assert b"made-up-secret" not in stored
    assert all(text in stored for text in (b"numpy.prod", b"OFFSET = 10", b"the run's own"))
    assert (STORE / ".gitignore").read_text() == "*\n"


def test_a_measurement_of_format_3_is_kept_and_made_again_when_asked_for():
    restore_format_3()
    assert load_results("alone").runs["probe"].tolist() == [3, 3]
    assert "Measured 2 run(s)" in gensweep("measure", "alone", "alone.py:probe", "--inline").stdout


def test_an_archive_of_format_3_is_imported():
    gensweep("import", FORMAT_3 / "script.zip")
    assert load_results("script").runs["y"].tolist() == [2, 4]


def test_what_format_3_derived_is_derived_anew_at_the_next_start():
    def train(params, seed):
        yield from ({"step": 1, "y": y} for y in (9, 1))

    keys = {"task": train, "derive": {"best": {"max": "y"}}}
    run_here(**keys)
    with Store(STORE, write=True) as store:
        sweep, (run,) = store.sweep("s"), stored_runs()
        (config,) = store.configs(sweep.uid)
        run.metrics["best"] = 1
        old = migrations._run_from_format_3(as_json(run), as_json(config), as_json(sweep))
        store.save_run(sweep.uid, RunRecord(**old))
    assert load_results("s").runs["best"].tolist() == [1]
    result, orders = run_here(**keys)
    assert (result.runs["best"].tolist(), orders) == ([9], [])


def test_format_4_opens_extends_and_lends():
    shutil.copytree(FORMAT_4, ".", dirs_exist_ok=True)
    STORE.mkdir()
    with closing(sqlite3.connect(DATABASE)) as database:
        database.executescript(Path("store.sql").read_text().replace("/project", str(Path.cwd())))
    assert load_results("script").runs["score"].tolist() == [16, 32]
    assert "to train" not in gensweep("run", "script.yaml").stderr
    assert "Reused 2 run(s)" in gensweep("run", "script.yaml", "--set", "name=other").stderr
    assert load_results("other").curve(2, 0)["score"].tolist() == [16, 32]
