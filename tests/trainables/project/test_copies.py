"""A run neither harms the user's files nor sees another run's, and counts while its reads hold."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from gensweep.search import GensweepError, InputError, load_results
from gensweep.trainables.project.scan import Limits
from projects import leave, tree
from support import (
    STORE,
    gensweep,
    note,
    plan_of,
    run_here,
    start_gensweep,
    stored_runs,
    trained,
    wait_until,
    write_sweep,
)

COUNTS = """import json, os, sys
path = sys.argv[1]
before = open(path).read() if os.path.exists(path) else ""
open(path, "w").write(before + "x")
print(json.dumps({"v": len(before)}))
"""


@pytest.fixture(autouse=True)
def project(own_folder):
    """It lies two folders down, so that the test owns the folders above it too."""
    Path("a/b/project").mkdir(parents=True)
    os.chdir("a/b/project")


def prints(expression, head=""):
    return f"import glob, json, os, sys\n{head}\nprint(json.dumps({{'v': {expression}}}))\n"


def values(**keys):
    return run_here(**{"command": "python train.py {seed}", **keys})[0].runs["v"].tolist()


@pytest.mark.parametrize("executor", ["inline", "processes"])
@pytest.mark.parametrize("folder", ["checkpoints", "../checkpoints", ".cache", "outputs/deep"])
def test_no_run_sees_what_another_wrote_and_the_users_files_stay(folder, executor):
    leave({"train.py": COUNTS, f"{folder}/README.md": "Checkpoints go here"})
    sweep = write_sweep(command=f"python train.py {folder}/last.pt {{seed}}", seeds=3)
    before = tree()
    gensweep("run", sweep, env={**os.environ, "GENSWEEP_EXECUTOR": executor})
    assert load_results("s").runs["v"].tolist() == [0, 0, 0]
    assert tree() == before


def test_a_shell_clears_and_replaces_only_its_own_copies():
    script = "rm -rf logs/*; echo $1 > logs/new; echo $1 > t; mv t summary.json; echo '{\"v\": 1}'"
    leave({"run.sh": script, "logs/paper": "precious", "summary.json": "mine"})
    before, (result, _) = tree(), run_here(command="sh run.sh {seed}", seeds=2)
    assert tree() == before
    kept = {p.name: p.read_text() for p in result.files(1, 1).rglob("*") if p.is_file()}
    assert kept == {"new": "1\n", "summary.json": "1\n"}


def test_all_runs_may_write_to_a_shared_folder():
    leave({"train.py": prints(1, "open('logs/all', 'a').write('x')")})
    values(shared="logs", seeds=2)
    values(shared="logs", seeds=3)
    assert Path("logs/all").read_text() == "xxx"


@pytest.mark.parametrize(
    "write", ["open(path, 'w')", "os.remove(path)", "import torch; torch.save(1, path)"]
)
def test_an_absolute_path_into_the_project_stops_the_sweep_and_harms_nothing(write):
    leave({"mine.pt": "mine", "train.py": prints(1, f"path = '{Path.cwd()}/mine.pt'; {write}")})
    with pytest.raises(GensweepError, match=r"tried to change .*/mine\.pt"):
        values()
    assert Path("mine.pt").read_text() == "mine"


def test_an_absolute_path_in_the_command_leads_into_the_copy():
    leave({"train.py": COUNTS, "n": "old"})
    assert values(command=f"python train.py {Path.cwd()}/n {{seed}}", seeds=2, inputs="n") == [3, 3]
    assert Path("n").read_text() == "old"


@pytest.mark.parametrize("way", ["PYTHONPATH", "finder"])
def test_an_editable_package_is_frozen_at_the_start(way, monkeypatch, capsys):
    library = Path("src/mylib/__init__.py").resolve()
    finder = f"""import importlib.util, sys
class Finder:
    def find_spec(name, *_):
        if name == 'mylib':
            return importlib.util.spec_from_file_location(name, '{library}')
sys.meta_path.append(Finder)
"""
    leave({library: "V = 1", "train.py": prints("mylib.V", "import mylib")})
    leave({"../site/sitecustomize.py": finder})  # the user's own must still be loaded
    monkeypatch.setenv(
        "PYTHONPATH", str(Path("src" if way == "PYTHONPATH" else "../site").resolve())
    )
    plan = plan_of(command="python train.py {seed}")
    leave({library: "V = 200"})
    assert run_here(plan=plan)[0].runs["v"].tolist() == [1]
    assert "src/mylib/__init__.py changed in" in capsys.readouterr().err


SQLITE = "sqlite3.connect('d.db').execute('PRAGMA user_version').fetchone()[0]"
READERS = {
    "../src/model.py": ("V = %d", prints("V", "sys.path.append('..'); from src.model import V")),
    "../conf/c.yaml": ("%d", prints("int(open('../conf/c.yaml').read())")),
    "../../../far.txt": ("%d", prints("int(open(os.environ['TOP'] + '/far.txt').read())")),
    "outputs/init.txt": ("%d", prints("int(os.popen('cat outputs/init.txt').read())")),
    ".env": ("V=%d", prints("int(os.popen('. ./.env; echo $V').read())")),
    "data/%d.csv": ("", prints("len(glob.glob('data/*.csv'))")),
    "warm/%d": ("", prints("1 + os.path.exists('warm/2')")),
    "d.db": ("", prints(SQLITE, "import sqlite3")),
}


@pytest.mark.parametrize("name", READERS)
def test_an_edit_to_anything_that_was_read_is_named_and_no_run_is_lent(name, monkeypatch, tmp_path):
    def edit(value):
        if name == "d.db":
            with closing(sqlite3.connect(name)) as database:
                database.execute(f"PRAGMA user_version={value}")
        else:
            leave({name.replace("%d", str(value)): text.replace("%d", str(value))})

    text, script = READERS[name]
    monkeypatch.setenv("TOP", str(tmp_path))
    leave({"train.py": script})
    edit(1)
    assert values() == [1]
    assert run_here(command="python train.py {seed}", name="same")[1] == []
    edit(2)
    with pytest.raises(InputError, match=name.lstrip("./").replace("%d", "").removesuffix(".csv")):
        values(seeds=2)
    assert values(name="other") == [2]


def test_comments_and_files_that_were_not_read_do_not_matter():
    """The script takes long enough for gensweep to look through its folder for metrics."""
    script = prints(
        1, "import helper, time; time.sleep(0.5); json.dump(sys.argv, open('args.json', 'w'))"
    )
    leave({"train.py": script, "helper.py": "x = 1", "args.json": "[]", "other.yaml": "a: 1"})
    values()
    leave({"helper.py": "x  = 1  # one", "args.json": "{}", "other.yaml": "a: 2", "plot.py": ""})
    assert [o.seed for o in run_here(command="python train.py {seed}", seeds=2)[1]] == [1]


def test_only_the_folders_that_a_script_lists_count():
    script = "echo '{\"v\": '$(ls data | wc -l)'}'"
    leave({"run.sh": script, "data/a": "", "notes/a": "", "../other/a": ""})
    assert values(command="sh run.sh {seed}", seeds=1) == [1]
    leave({"notes/b": "", "../other/b": ""})
    assert values(command="sh run.sh {seed}", seeds=2) == [1, 1]
    leave({"data/b": ""})
    with pytest.raises(GensweepError, match="b has appeared in data/"):
        values(command="sh run.sh {seed}", seeds=3)


def test_a_change_shows_its_diff_and_keep_runs_goes_on_record():
    leave({"train.py": prints("V", "V = 1")})
    sweep = write_sweep(command="python train.py {seed}")
    gensweep("run", sweep, "--inline")
    leave({"train.py": prints("V", "V = 2 - 1")})
    said = gensweep("run", sweep, code=2).stderr
    assert all(
        text in said for text in ("train.py was edited", "-V = 1", "+V = 2 - 1", "--keep-runs")
    )
    gensweep("run", sweep, "--inline", "--keep-runs")
    gensweep("run", sweep, "--inline", "--set", "seeds=2")
    for text in (gensweep("results", "s").stdout, load_results("s").report().read_text()):
        assert text.count("earlier runs were kept despite a change (train.py") == 1


def test_a_function_has_a_record_of_its_data_and_may_keep_its_runs():
    code = "def f(params, seed):\n    return {'v': int(open('data.txt').read())}\n"
    leave({"f.py": code, "data.txt": "1"})
    run_here(task="f.py:f")
    leave({"data.txt": "2"})
    with pytest.raises(InputError, match=r"data\.txt was edited"):
        run_here(task="f.py:f", seeds=2)
    assert run_here(task="f.py:f", name="t")[0].runs["v"].tolist() == [2]
    leave({"f.py": code + "UNUSED = 1\n"})
    assert "+UNUSED = 1" in gensweep("run", write_sweep("t", task="f.py:f"), code=2).stderr
    assert "to train" not in gensweep("run", "t.yaml", "--keep-runs").stderr


def test_runs_that_were_set_aside_are_never_lent(monkeypatch):
    def unseen(params, seed):
        return {"v": int(os.environ["UNSEEN"])}

    monkeypatch.setenv("UNSEEN", "1")
    run_here(task=unseen, name="first", seeds=4)
    run_here(task=unseen, seeds=3)
    monkeypatch.setenv("UNSEEN", "100")
    run_here(task=unseen, seeds=2, restart=True)
    assert run_here(task=unseen, seeds=4)[0].runs["v"].tolist() == [100] * 4
    assert run_here(task=unseen, name="new", seeds=3)[0].runs["v"].tolist() == [100] * 3


def test_a_file_outside_that_changes_between_two_runs_stops_the_sweep(tmp_path):
    far = tmp_path / "far.txt"
    leave({far: "1", "train.py": prints(f"int(open('{far}').read())")})
    values()
    plan = plan_of(command="python train.py {seed}", seeds=2)
    plan.tasks["train.py"].current.fingerprint(str(far))  # as it is at the start
    far.write_text("2")
    os.utime(far, (0, 0))
    with pytest.raises(GensweepError, match=r"far\.txt changed while the sweep ran"):
        run_here(plan=plan)
    assert [run.status for run in stored_runs()] == ["finished", "killed"]


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(Limits.__init__, "__defaults__", (20, 1000, 500, 5_000_000, True))
    leave({"big.bin": "7" * 2000, **{f"data/{k}": "1" for k in range(30)}})


@pytest.mark.usefixtures("small_limits")
@pytest.mark.parametrize("name", ["big.bin", "data/5"])
def test_what_is_too_large_is_linked_said_once_and_still_known(name, capsys):
    leave({"train.py": prints(f"int(os.popen('head -c 1 {name}').read())")})
    values(seeds=2)
    assert capsys.readouterr().err.count("what they write to: big.bin, data.") == 1
    leave({name: "33"})
    with pytest.raises(InputError, match=name.partition("/")[0]):
        values(seeds=3)


@pytest.mark.usefixtures("small_limits")
def test_a_run_gets_its_own_copy_of_a_linked_file_when_it_writes_and_keeps_it_when_resumed():
    first = "echo 22 > data/5; echo 3 > data/new; rm data/6; echo >> big.bin; kill -9 $$"
    script = f"test -e data/new || {{ {first}; }}; echo \"{{'v': $(cat data/5 data/x | wc -c)}}\""
    leave({"run.sh": script, "data/x": "1"})
    before = tree()
    assert values(command="sh run.sh") == [4]
    assert tree() == before
    kept = load_results("s").files(1, 0)
    sizes = {str(p.relative_to(kept)): p.stat().st_size for p in kept.rglob("*") if p.is_file()}
    assert sizes == {"data/5": 3, "data/new": 2, "big.bin": 2001}


@pytest.mark.usefixtures("small_limits")
def test_without_the_tracer_a_shell_is_not_held_back_but_its_harm_and_its_reads_are_found():
    leave({"run.sh": "echo \"{'v': $(cat n)}\"", "n": "1", "notes.md": ""})
    values(command="sh run.sh", observe="python")
    assert "run.sh" in stored_runs()[0].reads
    assert "notes.md" not in stored_runs()[0].reads
    with pytest.raises(GensweepError, match=r"big\.bin was changed while a run had a link"):
        values(command=["sh", "-c", "echo > big.bin"], name="harm", observe="python")


@pytest.mark.slow
@pytest.mark.parametrize("how", ["gc", "the next start"])
def test_what_a_killed_sweep_left_is_cleared(how, monkeypatch, tmp_path):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    leave({"run.sh": f"echo $$ > {note('pid')}; echo mine > ckpt; sleep 600", "key": "made-up"})
    sweep = start_gensweep("run", write_sweep(command="sh run.sh"), "--inline")
    pid = int(wait_until(lambda: note("pid").exists() and note("pid").read_text()))
    sweep.kill()
    sweep.communicate()
    wait_until(lambda: not psutil.pid_exists(pid))

    def holders():
        files = [*STORE.rglob("*"), *(tmp_path / "tmp").rglob("*")]
        return [path for path in files if path.is_file() and b"made-up" in path.read_bytes()]

    assert len(holders()) == 2  # the snapshot, and the run's copy
    if how == "gc":
        gensweep("gc", "--yes")
    else:
        leave({"key": "other"})
        gensweep("run", "s.yaml", "--set", "timeout_minutes=0.01", code=1)
    assert (holders(), len(list(STORE.rglob("ckpt")))) == ([], 1)


def test_a_run_is_no_rank_of_the_job_around_it(monkeypatch):
    for name in (
        "SLURM_PROCID",
        "SLURM_NTASKS",
        "RANK",
        "LOCAL_RANK",
        "WORLD_SIZE",
        "SLURM_JOB_ID",
    ):
        monkeypatch.setenv(name, "1")
    leave(
        {
            "train.py": prints(
                "sum(n.startswith(('SLURM', 'RANK', 'LOCAL_R', 'WORLD')) for n in os.environ)"
            )
        }
    )
    assert values() == [1]


def test_a_script_that_is_out_of_memory_on_a_cpu_is_not_tried_again():
    leave({"train.py": "raise SystemExit('CUDA out of memory. Tried to allocate 2.00 GiB')"})
    assert trained(run_here(command="python train.py", fixed={"x": 1})[1]) == [(1, 0)]
    assert stored_runs()[0].out_of_memory


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"inputs": ["!chekpoints"]}, "Did you mean 'checkpoints'"),
        ({"inputs": ["!../../../elsewhere"]}, "can match nothing"),
        ({"inputs": ["!."]}, "can match nothing"),
        ({"shared": ["."]}, "shared: . can match nothing"),
        ({"command": None, "task": "seq2seq", "shared": ["data"]}, "only your own code"),
    ],
)
def test_refusals(keys, message):
    leave({"train.py": "", "checkpoints/a": ""})
    with pytest.raises(InputError, match=message):
        plan_of(**{"command": "python train.py", **keys})
