"""The rules for what a run may write, and for what counts among its reads."""

import builtins
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from gensweep.search import GensweepError, InputError, load_results
from gensweep.trainables.project import copy
from gensweep.trainables.project.scratch import Scratch
from projects import KINDS, keys_for, leave, tree, values_of, write_work
from support import STORE, gensweep, plan_of, run_here, stored_runs, write_sweep

RESUMES = [
    "os.makedirs('ck', exist_ok=True); found = sorted(glob.glob('ck/*'))",
    "v = int(open(found[-1]).read()) if found else 0",
]


@pytest.fixture(autouse=True)
def project(own_folder, tmp_path, monkeypatch):
    """It lies two folders down, so that the test also has places that no run gets a copy of."""
    leave({"a/b/c/project/README": "", "far/README": "", "home/README": ""})
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    os.chdir("a/b/c/project")


@pytest.fixture
def far(tmp_path):
    return tmp_path / "far"


def stale(kind="command", **more):
    (task,) = plan_of(**keys_for(kind, **more)).tasks.values()
    return sorted({name for run in stored_runs() for name in task.changed_reads(run.reads)})


@pytest.mark.parametrize("kind", KINDS)
def test_a_checkpoint_in_the_working_folder_is_each_runs_own_and_is_kept(kind):
    keep = "os.path.exists('ck') or open('ck', 'w').write(str(k + 1)); v = int(open('ck').read())"
    write_work(*[[keep]] * 3)
    assert values_of(kind, 3) == [1, 2, 3]
    kept = load_results("s").files(3, 0) / ("ck" if kind == "command" else "made/ck")
    assert (kept.read_text(), Path("ck").exists()) == ("3", False)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("written", "hide"), [("ck/007", "!ck/007"), ("ck/008", "!ck/*")])
def test_resuming_from_a_leftover_stops_and_both_remedies_work(kind, written, hide):
    leave({"ck/007": "7"})
    write_work([*RESUMES, f"open('{written}', 'w').write('8')"])
    with pytest.raises(GensweepError, match="read ck/007, which was there before it") as stop:
        values_of(kind)
    assert f'inputs: ["{hide}"]' in str(stop.value)
    assert [run.status for run in stored_runs()] == ["killed"]
    assert values_of(kind, inputs=[hide]) == [0]
    assert values_of(kind, name="meant", inputs=["ck/007"]) == [7]


def test_a_file_that_is_mapped_for_writing_counts_and_stops_only_if_it_is_changed():
    leave({"tokens": "1"})
    mapping = "file = open('tokens', 'r+b'); data = mmap.mmap(file.fileno(), 0); v = int(data[:])"
    write_work([mapping], [mapping, "data[:] = b'5'; data.flush()"])
    with pytest.raises(GensweepError, match="read tokens, which was there before it"):
        values_of("command", 2)
    leave({"tokens": "2"})
    assert stale() == ["tokens"]


def test_a_fixed_path_outside_is_never_shared_between_runs_in_silence(far):
    once = f"os.path.exists('{far}/ck') or open('{far}/ck', 'w').write(str(k))"
    write_work(*[[once, f"v = int(open('{far}/ck').read())"]] * 2)
    for _ in range(2):
        with pytest.raises(GensweepError, match=r"One run made .*far/ck.*`shared`"):
            values_of("command", 2)
    assert [run.status for run in stored_runs()] == ["finished", "killed"]


def test_a_file_that_another_run_has_just_left_stops_the_sweep(far):
    write_work([f"open('{far}/ck', 'w').write('1')"], [f"v = int(open('{far}/ck').read())"])
    with pytest.raises(GensweepError, match="far/ck, which was written after the sweep began"):
        values_of("command", 2)


@pytest.mark.parametrize("kind", ["command", "function"])
def test_a_download_under_shared_counts_as_the_run_left_it(kind):
    write_work(["os.path.exists('d/x') or open('d/x', 'w').write('4')", "v = int(sh('cat d/x'))"])
    assert values_of(kind, shared="d", seeds=2) == [4, 4]
    assert stale(kind, shared="d") == []
    leave({"d/x": "5"})
    (task,) = plan_of(**keys_for(kind, shared="d")).tasks.values()
    assert [task.changed_reads(run.reads) for run in stored_runs()] == [["d/x"]] * 2


def test_a_later_attempt_may_rewrite_what_an_earlier_one_made_outside(far):
    count = f"open('{far}/log', 'a').write('x'); v = os.path.getsize('{far}/log')"
    write_work([count, "v == 1 and os.kill(os.getpid(), 9)"])
    assert values_of("command") == [2]


def test_the_caches_of_libraries_are_open_and_only_downloads_count(tmp_path):
    cache = tmp_path / "home/.cache"
    leave({cache / name: "1" for name in ("matplotlib/fonts", "torch/hub/model", "mine/data")})
    reads = f"v = len(sh('cat {cache}/matplotlib/fonts {cache}/torch/hub/model {cache}/mine/data'))"
    write_work([reads, f"open('{cache}/matplotlib/fonts', 'w').write('2')"])
    assert values_of("command", seeds=2) == [3, 3]
    (cache / "torch/hub/model").unlink()  # it would be fetched again
    assert stale() == []
    leave({cache / "torch/hub/model": "2", cache / "mine/data": "2"})
    assert stale() == [f"{cache}/mine/data", f"{cache}/torch/hub/model"]


def test_a_run_may_not_write_into_its_environment(far):
    leave({far / "env/pyvenv.cfg": "", far / "env/lib/python3/site-packages/a.pth": "mine"})
    Path(".venv").symlink_to(far / "env")
    write_work(["sh('echo copy > .venv/lib/python3/site-packages/b.pth')"])
    with pytest.raises(GensweepError, match=r"b\.pth, in the environment that it runs in"):
        values_of("command")
    write_work(["v = int(os.environ['UV_NO_SYNC'])"])
    assert values_of("command", name="uv") == [1]


def test_a_database_outside_can_be_read_but_not_written(far):
    with closing(sqlite3.connect(far / "d.db")) as database:
        database.execute("PRAGMA user_version=3")
    query = f"import sqlite3; print(sqlite3.connect('{far}/d.db').execute('%s').fetchone()[0])"
    run = "v = int(subprocess.run([sys.executable, '-c', %r], capture_output=True).stdout or 0)"
    write_work([run % (query % "PRAGMA user_version")], [run % (query % "PRAGMA user_version=4")])
    before = tree(far)
    with pytest.raises(GensweepError, match=r"tried to change .*d\.db"):
        values_of("command", 2)
    assert (stored_runs()[0].metrics["v"], tree(far)) == (3, before)


def test_a_link_of_the_runs_own_is_no_way_round_the_rules(far):
    leave({far / "yours": "yours"})
    write_work([f"sh('ln {far}/yours a; echo > a; ln -s {far}/yours b; echo > b')"])
    with pytest.raises(GensweepError, match=r"tried to change .*far/yours"):
        values_of("command")
    assert (far / "yours").read_text() == "yours"


@pytest.mark.parametrize("is_worktree", [False, True])
def test_a_runs_commits_stay_in_its_copy(is_worktree, tmp_path):
    git = "git -c user.name=a -c user.email=a@example.org"
    commit = f"echo 1 > result; git add -A; {git} commit -qm run; git log --oneline"
    write_work([f"v = len(sh({commit!r}).splitlines())"])
    start = f"git init -q; git add -A; {git} commit -qm first; git worktree add -q ../idea"
    subprocess.run(start, shell=True, check=True)
    os.chdir("../idea" if is_worktree else ".")
    before = tree(tmp_path / "a")
    assert values_of("command") == [2]
    assert tree(tmp_path / "a") == before
    assert subprocess.check_output(["git", "status", "--short"]) == b""  # nor does the store show
    subprocess.run(f"echo 2 > README; {git} commit -qam later", shell=True, check=True)
    assert stale() == []


@pytest.mark.parametrize("kind", ["command", "function"])
def test_variables_count_if_the_project_asks_for_them(kind, monkeypatch):
    leave({"get.sh": "echo ${SPLIT:-1}"})
    asks = "int(os.environ.get('DATA' + 'SET', 0)) + int(sh('sh get.sh'))"
    write_work([f"copy = {{**os.environ}}; v = {asks}; os.getenv('SSH_TTY')"])
    monkeypatch.setenv("DATASET", "123456")
    assert values_of(kind) == [123457]
    assert b"123456" not in str(stored_runs()[0].reads).encode()
    for name in ("UNRELATED", "SSH_TTY", "TERM", "SLURM_JOB_ID"):
        monkeypatch.setenv(name, "2")
    assert stale(kind) == []
    monkeypatch.setenv("DATASET", "2")
    monkeypatch.setenv("SPLIT", "2")
    assert stale(kind) == ["$DATASET", "$SPLIT"]
    with pytest.raises(InputError, match="the variable DATASET has another value"):
        values_of(kind, seeds=2)


@pytest.mark.parametrize("kind", ["command", "function"])
def test_a_library_counts_by_its_version(kind, far, monkeypatch):
    def install(version):
        shutil.rmtree(packages, ignore_errors=True)
        leave({packages / "mylib.py": f"V = {version}", packages / "other-1.dist-info/RECORD": ""})
        leave({packages / f"My_Lib-{version}.dist-info/RECORD": "mylib.py,,"})

    packages = far / "site-packages"
    monkeypatch.setenv("PYTHONPATH", str(packages))
    write_work(["import mylib; v = mylib.V"])
    install(1)
    assert values_of(kind) == [1]
    (packages / "other-1.dist-info").rename(packages / "other-2.dist-info")
    assert stale(kind) == []
    install(2)
    with pytest.raises(InputError, match="my_lib was 1, and is 2 now"):
        values_of(kind, seeds=2)
    assert values_of(kind, name="new") == [2]


@pytest.mark.parametrize("kind", ["command", "function"])
def test_an_import_that_failed_counts(kind):
    write_work(["v = 1", "try: from local_settings import v", "except ImportError: pass"])
    assert values_of(kind) == [1]
    leave({"local_settings.py": "v = 2"})
    assert values_of(kind, name="new") == [2]


def test_a_link_counts_by_where_it_leads(far):
    leave({"a": "1", "b": "2", far / "v1/x": "1", far / "v2/x": "2"})
    links = {Path("current"): ("a", "b"), far / "latest": ("v1", "v2")}
    for link, targets in links.items():
        link.symlink_to(targets[0])
    write_work([f"v = int(sh('cat current; cd {far}/latest; cat x'))"])
    assert (values_of("command"), stale()) == ([11], [])
    for link, targets in links.items():
        link.unlink()
        link.symlink_to(targets[1])
    assert stale() == [f"link:{far}/latest", "link:current"]


@pytest.mark.parametrize(("folders", "files", "name"), [(1, 300, "0/*"), (300, 5, "**")])
def test_a_large_dataset_outside_counts_as_a_whole(far, folders, files, name):
    leave({far / f"data/{d}/{f}": "1" for d in range(folders) for f in range(files)})
    write_work([f"v = sum(int(open(f).read()) for f in glob.glob('{far}/data/*/*'))"])
    assert (values_of("command"), stale()) == ([folders * files], [])
    assert len([read for read in stored_runs()[0].reads if str(far) in read]) < 5
    leave({far / f"data/0/{files - 1}": "22"})
    assert stale() == [f"{far}/data/{name}"]


def test_comments_in_yaml_do_not_count_but_hydras_orders_and_quotes_do():
    leave({"c.yaml": "a: 1\n"})
    write_work(["see(open('c.yaml').read())"])
    values_of("command")
    for text, expected in [
        ("# why\na:   1  # one\n", []),
        ("a: '1'\n", ["c.yaml"]),
        ("# @package _global_\na: 1\n", ["c.yaml"]),
    ]:
        leave({"c.yaml": text})
        assert stale() == expected


def test_an_output_folder_that_a_run_by_hand_makes_is_harmless():
    write_work(["os.path.isdir('out') or os.makedirs('out/a'); open('out/log', 'w').write('1')"])
    values_of("command")
    subprocess.run([sys.executable, "train.py", "0"], check=True)
    assert stale() == []


def test_a_run_that_stumbles_on_a_leftover_names_the_line_which_then_works():
    leave({"saved/weights": "by hand"})
    write_work(["os.makedirs('saved'); v = 1"])
    failed = run_here(**keys_for("command"))[0]
    assert 'hide it with `inputs: ["!saved"]`' in failed.runs["error"][0]
    assert values_of("command", inputs=["!saved"], retry_failed=True) == [1]


def test_hiding_works_in_a_folder_with_brackets():
    leave({"../exp [v2] é/ck/1": "7"})
    os.chdir("../exp [v2] é")
    write_work(RESUMES)
    assert values_of("command", inputs=["!ck"]) == [0]


def test_a_function_that_read_its_working_directory_counts_only_there(far):
    write_work(["v = int(open('data').read())"], ["v = 5"])
    leave({"data": "1", far / "data": "2"})
    task, store = f"{Path.cwd()}/function.py:train", STORE.resolve()
    assert values_of("function", 2) == [1, 5]
    os.chdir(far)
    STORE.symlink_to(store)
    result, orders = run_here(**keys_for("function", 2, task=task, name="new"), traced=True)
    assert (result.runs["v"].tolist(), len(orders)) == ([2, 5], 1)


def test_a_measurement_has_a_copy_may_take_params_and_seed_and_is_redone_after_an_edit():
    probe = """def probe(folder, seed, params):
    open("plot.txt", "w").write("drawn")
    return {"p": int(open("probe.txt").read()) + 10 * seed + 100 * params["k"]}
"""
    write_work([], [])
    leave({"m.py": probe, "probe.txt": "1"})
    values_of("command", 2, seeds=2)
    assert load_results("s").measure("m.py:probe").runs["p"].tolist() == [1, 11, 101, 111]
    assert not Path("plot.txt").exists()
    assert (load_results("s").files(1, 0).parent / "made/probe/plot.txt").read_text() == "drawn"
    assert "Measured 0 run(s)" in gensweep("measure", "s", "m.py:probe").stdout
    leave({"probe.txt": "2"})
    assert load_results("s").measure("m.py:probe").runs["p"].tolist() == [2, 12, 102, 112]


def test_init_probes_in_a_copy_and_leaves_nothing_behind(far, tmp_path):
    script = f"""import argparse, os
os.system('rm -rf runs; echo > model.pt; echo > {far}/best; echo > {far}/new')
parser = argparse.ArgumentParser(); parser.add_argument('--lr', default=0.1); parser.parse_args()
"""
    leave({"train.py": script, "runs/old": "mine", "model.pt": "mine", far / "best": "mine"})
    before = tree(tmp_path)
    said = gensweep("init", "train.py", "--out", "s.yaml")
    assert f"tried to change {far}/best" in said.stderr
    assert "# lr: [0.1]" in Path("s.yaml").read_text()
    Path("s.yaml").unlink()
    Path(".gensweep.schema.json").unlink()
    assert tree(tmp_path) == before


@pytest.mark.parametrize("why", ["its mode", "its folder's mode", "git"])
def test_a_private_file_is_neither_kept_nor_shown(why):
    leave({"conf/secrets.yaml": "token: first-secret", "open.yaml": "a: first-public"})
    if why == "git":
        subprocess.run("git init -q; echo secrets.yaml > .gitignore", shell=True, check=True)
    else:
        Path("conf/secrets.yaml" if why == "its mode" else "conf").chmod(0o700)
        Path(".git").mkdir()
        subprocess.run(["git", "init", "-q"], check=True)
    mode = Path("conf/secrets.yaml").stat().st_mode
    write_work(["sh('cat conf/secrets.yaml open.yaml'); v = os.stat('conf/secrets.yaml').st_mode"])
    assert values_of("command") == [mode]
    stored = b"".join(path.read_bytes() for path in STORE.rglob("*") if path.is_file())
    assert (b"first-secret" in stored, b"first-public" in stored) == (False, True)
    leave({"conf/secrets.yaml": "token: other-secret", "open.yaml": "a: other-public"})
    said = gensweep("run", write_sweep(**keys_for("command")), code=2).stderr
    assert ("-secret" in said, "+a: other-public" in said) == (False, True)


def test_a_function_may_look_up_earlier_results():
    write_work(["v = 7"])
    values_of("function", name="first")
    lookup = "from gensweep.search import load_results; v = load_results('first').runs['v'][0]"
    write_work([lookup])
    assert values_of("function", seeds=2) == [7, 7]
    assert stale("function") == []


def test_half_a_copy_that_a_kill_left_is_made_again(monkeypatch):
    def cut_short(path, entry, contents):
        if path.endswith("/data"):
            Path(path).write_text("1")
            raise SystemExit
        make(path, entry, contents)

    leave({"data": "1234"})
    write_work(["v = int(open('data').read())"])
    make = copy._make
    monkeypatch.setattr(copy, "_make", cut_short)  # a worker has the real one
    with pytest.raises(SystemExit):
        run_here(**keys_for("command"))
    assert values_of("command") == [1234]


def test_an_inline_run_is_not_blamed_for_what_the_collector_clears_up():
    Path("task.py").write_text(
        "import builtins\ndef train(params, seed):\n    del builtins.earlier\n    return {'v': 1}"
    )
    builtins.earlier = Scratch()
    (builtins.earlier.path / "contents").touch()
    folder = builtins.earlier.path
    assert run_here(task="task.py:train")[0].runs["v"].tolist() == [1]
    assert not folder.exists()
