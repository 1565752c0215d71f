"""Sweeps of users' programs, which really run."""

import json
import os
import signal
from pathlib import Path

import psutil
import pytest

from gensweep.search import InputError, load_results
from gensweep.trainables.metrics.pattern_advice import propose_patterns
from support import (
    STORE,
    alive,
    gensweep,
    plan_of,
    run_here,
    start_gensweep,
    stored_runs,
    wait_until,
    write_sweep,
)

TELLS = """import json, os, sys
import neighbour
seen = {"argv": sys.argv[1:], "env": dict(os.environ), "data": open("../data/x.txt").read()}
json.dump(seen, open(os.environ["GENSWEEP_DIR"] + "/seen.json", "w"))
open("beside.txt", "x").close()
print(json.dumps({"score": neighbour.VALUE + json.load(open("conf/c.json"))}))
"""
RESUMES = """import json, os, pathlib, subprocess, sys, time
own, gate = map(pathlib.Path, sys.argv[1:3])
done = int((own / "done").read_text()) if (own / "done").exists() else 0
print("from", done)
for step in range(done + 1, 7):
    print(json.dumps({"step": step, "score": step * step, "began": done}))
    if step == 4 and not gate.exists():
        daemon = subprocess.run(["sh", "-c", "setsid sleep 600 >/dev/null & echo $!"], stdout=-1)
        (own / "pids").write_text(f"{os.getpid()} {int(daemon.stdout)}")
        time.sleep(600)
    (own / "done").write_text(str(step))
"""
ODD = ["a b", "$(x); 'y'", "{seed}", "", "-1", 'é"\\']


@pytest.fixture
def project():
    for name, text in {
        "code/train.py": TELLS,
        "code/neighbour.py": "VALUE = 1",
        "code/conf/c.json": "10",
        "data/x.txt": "x",
    }.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    os.chdir("code")


def script(text, **keys):
    Path("train.py").write_text(text)
    return run_here(**{"command": "python train.py", **keys})[0]


def seen(result, config=1):
    return json.loads((result.files(config, 0) / "seen.json").read_text())


@pytest.mark.usefixtures("project")
def test_values_reach_a_script_as_typed():
    command = "python train.py --seed {seed} <{text}> {{text}} {*flags} last"
    result, _ = run_here(command=command, space={"text": ODD}, fixed={"a": ODD[1], "lr": 1e-5})
    for config, text in enumerate(ODD, 1):
        words = ["--seed", "0", f"<{text}>", "{text}", f"--a={ODD[1]}", "--lr=1e-05", "last"]
        assert seen(result, config)["argv"] == words
        assert (result.files(config, 0) / "beside.txt").exists()
    assert not Path("beside.txt").exists()
    assert not [
        path for path in STORE.glob("runs/**/*") if path.is_symlink() or path.suffix == ".py"
    ]


@pytest.mark.usefixtures("project")
@pytest.mark.parametrize(
    ("style", "words"),
    [
        ("{*switches}", ["--on", '--sizes=[1, "a"]']),
        ("{*hydra+seed}", ["on=true", "off=false", "sizes=[1,a]", "seed=0"]),
        ("{*json}", ['{"on": true, "off": false, "sizes": [1, "a"]}']),
        ("{*none}", []),
    ],
)
def test_ways_to_pass_parameters(style, words):
    fixed = {"on": True, "off": False, "sizes": [1, "a"]}
    assert seen(run_here(command=["python", "train.py", style], fixed=fixed)[0])["argv"] == words


@pytest.mark.slow
@pytest.mark.usefixtures("project")
@pytest.mark.ray
def test_on_ray_a_script_sees_what_it_would_by_hand_and_a_timeout_ends_its_tree(monkeypatch):
    monkeypatch.setenv("MINE", "kept")
    Path("hangs.py").write_text(RESUMES)
    keys = {"command": "python {script} {dir} gate", "space": {"script": ["train.py", "hangs.py"]}}
    gensweep("run", write_sweep(**keys, resources={"cpu": 2}, timeout_minutes=0.2), code=1)
    result, hung = load_results("s"), stored_runs()[1]
    assert "timeout_minutes" in hung.cause
    assert '"step": 4' in hung.error
    pids = (result.files(2, 0) / "pids").read_text().split()
    wait_until(lambda: not any(psutil.pid_exists(int(pid)) for pid in pids))
    assert (result.runs["score"][0], seen(result)["data"]) == (11, "x")
    variables = seen(result)["env"]
    assert {name for name, value in variables.items() if os.environ.get(name) != value} <= {
        *("PWD", "PYTHONUNBUFFERED", "GENSWEEP_SEED", "GENSWEEP_DIR", "GENSWEEP_GPU", "LC_CTYPE"),
        *("PYTHONPATH", "GENSWEEP_OBSERVER", "WANDB_SWEEP_PARAM_PATH", "WANDB_MODE"),
        *("GENSWEEP_STORE", "TMPDIR", "GIT_CEILING_DIRECTORIES", "TORCHINDUCTOR_CACHE_DIR"),
        *("WANDB_ERROR_REPORTING", "HF_HUB_DISABLE_TELEMETRY"),
        *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
    }
    assert (variables["MINE"], variables["OMP_NUM_THREADS"]) == ("kept", "2")


@pytest.mark.usefixtures("project")
@pytest.mark.parametrize("edited", ["train.py", "neighbour.py", "conf/c.json", "../data/x.txt"])
def test_an_edit_never_reuses_old_runs(edited):
    keys = {"command": "python train.py", "inputs": ["../data"]}
    run_here(**keys)
    assert not run_here(**keys, name="same")[1]
    with Path(edited).open("a") as file:
        file.write("; 1" if edited.endswith(".py") else " ")
    assert run_here(**keys, name="other")[1]
    with pytest.raises(InputError, match=edited.removesuffix("/x.txt")):
        run_here(**keys)


@pytest.mark.usefixtures("project")
def test_what_is_no_part_of_a_script_may_change():
    gensweep("run", write_sweep(command="python train.py", space={"x": [1]}), "--inline")
    Path("results.json").write_text(gensweep("results", "s", "--format", "json").stdout)
    Path("plot.py").write_text("import neighbour")
    Path("notes.md").write_text("train")
    gensweep("run", write_sweep(command="python train.py", space={"x": [1, 2]}), "--inline")
    assert len(stored_runs()) == 2


def test_json_lines_among_other_output():
    text = r"""import sys
print("\r 50%|##   |", end="", file=sys.stderr, flush=True)
print('{"step": 10, "val": {"acc": 0.5}, "name": "x"}')
print("not {json}", '{"cut": ')
sys.stdout.buffer.write(b"\xff\n")
print('[INFO] - {"step": 20, "val": {"acc": 0.75}}', end="")"""
    assert script(text).curve(1, 0).to_dict("list") == {"step": [10, 20], "val/acc": [0.5, 0.75]}


def test_the_patterns_that_a_failure_proposes_can_be_pasted():
    text = """for epoch in (1, 2):
    print(f"Epoch [{epoch}/2], Step [9/9], Train Loss: {1 / epoch}, val_acc={epoch}e-1")"""
    script(text)
    (run,) = stored_runs()
    result = script(text, metrics=json.loads(run.cause.rpartition("metrics: ")[2]))
    expected = {"step": [1, 2], "train/loss": [1, 0.5], "val_acc": [0.1, 0.2]}
    assert result.curve(1, 0).to_dict("list") == expected


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("[2026-01-02 10:11:12,123][INFO] - f1=0.5", {"f1": "f1={number}"}),
        ("step 5: val loss 2.2", {"step": "step {number}", "val/loss": "val loss {number}"}),
        ("loss:   0.3\nloss:  tensor(10.3)", {"loss": "loss: {number}"}),
        ("loss: 0.3\nval loss: 0.4", {"val/loss": "val loss: {number}"}),
        ("Train: loss: 0.3\nTest: loss: 0.4", {}),
        ("Top-1 Acc: 3, Top-5 Acc: 4", {}),
        ("epoch 3, time: 12:30, took: 3.2s, right: 98/100, status: informed", {}),
        ("using a = 1\nusing b = 2\nval loss 3", {"val/loss": "val loss {number}"}),
        ("/code/train.py:12: UserWarning", {}),
    ],
)
def test_no_proposed_pattern_reads_two_metrics_or_part_of_a_value(output, expected):
    assert propose_patterns(output.splitlines()) == expected


def test_patterns():
    text = r"""for epoch, loss in enumerate(["2.5e-1", "1e-05"]):
    print(f"Epoch {epoch}/1\n\x1b[1mloss:\x1b[0m {loss}, acc=9{epoch}.5%.")"""
    metrics = {"epoch": "Epoch {number}", "loss": "loss: {number}", "acc": r"acc=(\S+)"}
    curve = script(text, metrics=metrics).curve(1, 0).to_dict("list")
    assert curve == {"step": [0, 1], "loss": [0.25, 1e-5], "acc": [90.5, 91.5]}


@pytest.mark.parametrize(
    "content",
    [
        "step,loss,acc\n1,4,\n2,,0.5\n2,3,\n",
        "\ufeffstep; loss; acc\r\n\r\n1;4;\r\n2;3;5e-1",
        '{"step": 1, "loss": 4}\n{"step": 2, "loss": 3, "acc": 0.5}',
    ],
)
def test_a_file_of_metrics_that_is_rewritten(content):
    text = f"""import os, time
os.makedirs("logs/version_0")
for text in ("step,loss\\n1,99\\n2,9", {content!r}):
    open("logs/version_0/m.txt", "w", newline="").write(text)
    time.sleep(0.3)"""
    result = script(text, metrics_file="logs/*/m.txt")
    assert result.runs[["loss", "acc"]].values.tolist() == [[3, 0.5]]
    assert result.curve(1, 0)["loss"].dropna().tolist() == [4, 3]


@pytest.mark.parametrize(
    ("text", "status", "cause"),
    [
        ("print('a clue'); 1 / 0", "failed", "train.py exited with code 1: ZeroDivisionError"),
        ("print('a clue')", "failed", "train.py reported nothing. Have it print"),
        ("print('a clue'); import os; os.kill(os.getpid(), 11)", "failed", "SIGSEGV"),
        (
            "print('a clue {\"loss\": NaN}'); import time; time.sleep(600)",
            "diverged",
            "loss is nan",
        ),
    ],
)
def test_a_failure_says_why(text, status, cause):
    script(text, retries=1)
    (run,) = stored_runs()
    assert run.status == status
    assert cause in run.cause
    assert "a clue" in run.error or status == "diverged"
    assert "a clue" in (STORE / "runs" / run.uid / "output.txt").read_text()


@pytest.mark.slow
@pytest.mark.usefixtures("mlflow_ready")
@pytest.mark.parametrize("flags", [(), ("--inline",)])
def test_a_killed_sweep_leaves_no_process_and_resumes_from_the_scripts_checkpoint(flags):
    Path("train.py").write_text(RESUMES)
    gate = Path("shared/gate").resolve()
    sweep = write_sweep(command=["python", "train.py", "{dir}", str(gate)], shared="shared")
    with start_gensweep("run", sweep, *flags) as driver:
        pids = wait_until(lambda: "".join(map(Path.read_text, STORE.glob("runs/*/files/pids"))))
        processes = [psutil.Process(int(pid)) for pid in pids.split()]
        wait_until(lambda: stored_runs()[0].step == 4)  # its curve is live
        driver.send_signal(signal.SIGKILL)
    wait_until(lambda: not alive(processes))
    gate.touch()
    gensweep("run", sweep, "--inline")
    result = load_results("s")
    assert result.curve(1, 0).to_dict("list") == {
        "step": [1, 2, 3, 4, 5, 6],
        "score": [1, 4, 9, 16, 25, 36],
        "began": [0, 0, 0, 3, 3, 3],
    }
    output = (result.files(1, 0).parent / "output.txt").read_text()
    assert "from 0" in output
    assert "from 3" in output


def test_any_program_and_then_confirm_and_measure():
    Path("run.sh").write_text('#!/bin/sh\necho $1 > kept; echo "{\\"score\\": $1}"')
    Path("run.sh").chmod(0o755)
    run_here(command="./run.sh {seed}", objective={"score": "max"})
    fresh = gensweep("confirm", "s", "--seeds", 2, "--inline", "--format", "json").stdout
    assert json.loads(fresh)[0]["mean"] == 1_000_000.5
    Path("m.py").write_text(
        "def kept(folder): return {'kept': 1 + int((folder / 'kept').read_text())}"
    )
    gensweep("measure", "s", "m.py:kept", "--inline")
    assert load_results("s").best["kept"] == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"command": "python train.py | tee log"}, "needs a shell"),
        ({"command": "A=1 python train.py"}, "Put `env` before it"),
        ({"command": "python trian.py"}, "there is no trian.py"),
        ({"command": "no-such-program"}, "not a program"),
        ({"command": "python 'train.py"}, "cannot be split"),
        ({"command": "python train.py {lrr}", "fixed": {"lr": 1}}, "Did you mean 'lr'"),
        ({"command": "python train.py {seed}", "space": {"seed": [1]}}, "as `seeds`"),
        ({"command": "python train.py {*flag}"}, "Give one of"),
        ({"command": f"python {os.__file__}"}, "lies outside"),
        ({"command": "python train.py", "metrics": {"loss": "loss"}}, "mark the value of loss"),
        ({"command": "python train.py", "metrics_file": "../m.csv"}, "inside {dir}"),
        ({"command": "python train.py", "inputs": "gone"}, "inputs: gone does not exist"),
        ({"command": "python train.py", "task": "seq2seq"}, "either"),
        ({"task": "seq2seq", "metrics_file": "m.csv"}, "there is none"),
    ],
)
def test_refusals(keys, message):
    Path("train.py").touch()
    with pytest.raises(InputError, match=message):
        plan_of(**keys)


def leave(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


SAVES_ONCE = """import json, pathlib, sys
checkpoint = pathlib.Path("{}")
if not checkpoint.exists():
    checkpoint.write_text(sys.argv[1].removeprefix("--x="))
print(json.dumps({{"y": int(checkpoint.read_text())}}))
"""


def test_an_empty_folder_is_each_runs_own():
    leave("ckpt/.gitkeep", "")
    result = script(SAVES_ONCE.format("ckpt/last.pt"), space={"x": [1, 2]})
    assert list(result.runs["y"]) == [1, 2]
    assert (result.files(2, 0) / "ckpt/last.pt").read_text() == "2"
    assert not Path("ckpt/last.pt").exists()


@pytest.mark.parametrize(
    ("written", "left"),
    [
        ("m.jsonl", "m.jsonl"),
        ("m.json", "m.json"),
        ("logs/m.json", "logs/other.txt"),
        ("outputs/m.json", "outputs/m.json"),
    ],
)
def test_a_file_of_metrics_is_the_runs_own_whatever_a_run_by_hand_has_left(written, left):
    leave(left, '{"old": 99}\n')
    text = """import os; os.makedirs("outputs", exist_ok=True)\n"""
    text += f"""print('{{"y": 1}}', file=open("{written}", "a"))"""
    runs = script(text, metrics_file=written).runs
    assert (runs["y"][0], "old" in runs) == (1, False)
    assert Path(left).read_text() == '{"old": 99}\n'
