import sqlite3
import subprocess
import sys

import pytest

from gensweep.data.files import digest
from gensweep.search import GensweepError, InputError, load_results
from support import ROOT, STORE, gensweep, plan_of, run_here, toy, write_sweep

KEYS = {"task": toy("bowl"), "space": {"x": [0, 1]}}


def test_a_newer_format_is_refused_and_left_alone():
    run_here(**KEYS)
    with sqlite3.connect(STORE / "store.db") as database:
        database.execute("PRAGMA user_version=99")
    before = (STORE / "store.db").read_bytes()
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        load_results("s")
    assert (STORE / "store.db").read_bytes() == before


def test_format_1_still_opens_and_its_runs_still_count():
    """The dump was written by the first release. Never make it again; add one for each format."""
    STORE.mkdir()
    with sqlite3.connect(STORE / "store.db") as database:
        database.executescript((ROOT / "tests/search/store_format_1.sql").read_text())
    result = load_results("s")
    assert result.configs[["primitives", "n", "status"]].values.tolist() == [[3, 2, "finished"]]
    assert result.curve(1, 1)["step"].tolist() == list(range(1, 3))
    keys = {
        "task": "seq2seq",
        "preset": "tiny",
        "fixed": {"steps": 2},
        "space": {"primitives": [3]},
    }
    assert [order.seed for order in run_here(**keys, seeds=3)[1]] == [2]


@pytest.mark.parametrize(
    ("task", "preset", "key", "values"),
    [
        ("multimodal", "small", "1d6a73a2c82da59ce525", "77fb5da15df4132fc173"),
        ("multimodal", "crowded", "943e844908bc5d873180", "520a0c7dc5e625175f99"),
        ("multimodal", "paper", "c2ec05dde52b201746ee", "3a1dbfcd4e5213c2333e"),
        ("seq2seq", "small", "6ed078b406d46175b47b", "d9da8175c29b87f11fc9"),
        ("seq2seq", "paper", "6651dc206d154da156f3", "cdafb01f776422357e04"),
    ],
)
def test_a_preset_keeps_the_key_that_stored_runs_have(task, preset, key, values):
    """A key leaves defaults out, so a changed one would pass old runs off as new ones.

    After adding a parameter, update `values` alone. After changing a default, raise the task's
    version.
    """
    (config,) = plan_of(task=task, preset=preset).cells
    assert (config.key, digest(config.params)) == (key, values)


def test_a_kill_in_the_middle_of_a_write_loses_only_that_write():
    run_here(**KEYS)
    script = """import os, sqlite3
database = sqlite3.connect("gensweep-store/store.db")
database.execute("PRAGMA cache_size=1")
database.execute("UPDATE runs SET record = zeroblob(500000)")
os.kill(os.getpid(), 9)"""
    size = (STORE / "store.db").stat().st_size
    subprocess.run([sys.executable, "-c", script])
    assert (STORE / "store.db").stat().st_size > size
    assert load_results("s").configs["loss"].tolist() == [1, 0]


def test_a_full_disk_is_explained_and_leaves_the_store_whole():
    run_here(**KEYS)
    # Past the limit every write fails, as on a full disk.
    script = f"""import resource, signal, sys
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, ({(STORE / "store.db").stat().st_size},) * 2)
from gensweep.search.cli import main
main()"""
    sweep = write_sweep(task=toy("bowl"), space={"x": list(range(500))})
    done = subprocess.run(
        [sys.executable, "-c", script, "run", sweep], capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "free some space" in done.stderr
    assert "Traceback" not in done.stderr
    assert load_results("s").configs["loss"].tolist() == [1, 0]


def test_a_store_that_is_no_database_is_named():
    STORE.mkdir()
    (STORE / "store.db").write_text("not a database, though long enough to have a header")
    with pytest.raises(GensweepError, match="cannot be opened"):
        load_results("s")
    assert "no store at" in gensweep("results", "s", "--store", "elsewhere", code=2).stderr
