import os
import sqlite3
import subprocess
import sys

import pytest

from gensweep.search import GensweepError, load_results
from support import GENSWEEP, STORE, gensweep, run_here, toy, write_sweep

KEYS = {"task": toy("bowl"), "space": {"x": [0, 1]}}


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


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["emptied", "cut short", "zeroed in the middle", "a bad record"])
def test_a_damaged_store_is_refused_and_never_taken_for_new(damage):
    run_here(task=toy("bowl"), space={"x": list(range(30))})
    path = STORE / "store.db"
    whole = path.read_bytes()
    if damage == "a bad record":
        with sqlite3.connect(path) as database:
            database.execute("UPDATE runs SET record = 'nonsense'")
    else:
        kept = {"emptied": 0, "cut short": len(whole) // 2}.get(damage, 8192)
        path.write_bytes(whole[:kept] + bytes(len(whole) - kept if kept == 8192 else 0))
    before = path.read_bytes()
    for words in (("results", "s"), ("run", write_sweep(**KEYS), "--inline")):
        assert "store.db is damaged" in gensweep(*words, code=2).stderr
    assert path.read_bytes() == before


def test_a_read_only_store_can_be_read_and_refuses_a_run():
    run_here(**KEYS)
    if os.geteuid():
        subprocess.run(["chmod", "-R", "a-w", STORE], check=True)
        prefix = []
    elif subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("root can write anywhere but on a read-only mount, and cannot make one here")
    else:
        mount = f'mount --bind -o ro {STORE} {STORE} && exec "$@"'
        prefix = ["unshare", "--mount", "sh", "-c", mount, "sh"]
    ran, read = (
        subprocess.run([*prefix, GENSWEEP, *words], capture_output=True, text=True)
        for words in (("run", write_sweep(**KEYS, seeds=2)), ("status", "s"))
    )
    subprocess.run(["chmod", "-R", "u+w", STORE], check=True)
    assert (ran.returncode, read.returncode) == (2, 0), ran.stderr + read.stderr
    assert "is read-only" in ran.stderr
    assert "2 finished" in read.stdout
