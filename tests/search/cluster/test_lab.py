"""examples/lab-cluster.yaml, brought up for real on ssh hosts that share no disk."""

import json
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest
import yaml
from browsing import browser_tab
from playwright.sync_api import expect

from gensweep.search import load_results
from gensweep.search.store.database import Store
from support import ROOT, wait_until

pytestmark = pytest.mark.cluster
HEAD, WORKERS = "10.77.0.10", {"worker1": "10.77.0.11", "worker2": "10.77.0.12"}
CLUSTER = "--cluster cluster.yaml"
SWEEP = """
resources: {cpu: 1, gpu: 0}
checkpoint_seconds: 2
preset: tiny
tasks:
  multimodal: {fixed: {steps: 1500}}
  seq2seq: {fixed: {train_file: train.tsv, ood_file: ood.tsv}}
"""
LOSSES = """import os, sys, mlflow
os.environ["MLFLOW_TRACKING_TOKEN"] = sys.argv.pop()
runs = mlflow.MlflowClient("http://127.0.0.1:5001").search_runs(sys.argv[1:])
print([run.data.metrics["train/loss"] for run in runs])
"""
RESUMES = """import json, pathlib, sys, time
from helper import STEPS
state, scale = pathlib.Path(sys.argv[1], "state/done"), int(open("data/scale.txt").read())
state.parent.mkdir(exist_ok=True)
done = int(state.read_text()) if state.exists() else 0
for step in range(done + 1, STEPS + 1):
    print(json.dumps({"step": step, "score": scale * step, "began": done}))
    time.sleep(600 if (done, step) == (0, 4) else 0)
    state.write_text(str(step))
"""
SCALED = """
def train(params, seed, dir):
    print("x is", params["x"])
    (dir / "note").write_text("ab" * params["x"])
    return {"y": params["x"] * int(open("factor.txt").read())}
def length(folder):
    return {"note_length": len((folder / "note").read_text())}
"""
STAGED = {
    "make.sh": "mkdir data; yes $1 | head -c 40000000 > data/big; ln -s big data/latest",
    "fit.sh": """printf 'echo {\\\\"score\\\\": %s}' $(($(head -1 data/latest) * $1)) > $2/model
chmod +x $2/model; echo spoilt >> data/big""",
    "score.sh": "$1/model",
}
STATUS = """python -c '
import sys, urllib.request, urllib.error
try: print(urllib.request.urlopen(sys.argv[1], timeout=5).status)
except urllib.error.HTTPError as error: print(error.code)
except OSError as error: print(error)' """


@pytest.fixture(scope="module")
def cluster(lab):
    for name, address in {"head": HEAD, **WORKERS}.items():
        lab.do("boot", name, address)
    config = yaml.safe_load((ROOT / "examples/lab-cluster.yaml").read_text())
    config["provider"] |= {"head_ip": HEAD, "worker_ips": list(WORKERS.values())}
    config["auth"]["ssh_private_key"] = "~/.ssh/lab"
    # Declared cards, and quicker notice of a dead machine than Ray's minute.
    small = " --object-store-memory=100000000"
    config["worker_start_ray_commands"][-1] += f" --num-cpus=1 --num-gpus=1{small}"
    limits = {"period_ms": 1000, "timeout_ms": 5000, "failure_threshold": 3}
    checks = " ".join(f"RAY_health_check_{name}={value}" for name, value in limits.items())
    head = config["head_start_ray_commands"]
    head[1] = head[1].replace("ray start", f"{checks} ray start") + small
    lab.write("cluster.yaml", config)
    lab.on("launcher", "ray up -y cluster.yaml")
    return lab


def runs_on_head(lab, name):
    with Store(lab.home("head") / "gensweep-store") as store:
        sweep = store.find_sweep(name)
        return store.runs(sweep.uid) if sweep else []


def test_stages_run_once_and_their_files_reach_hosts_that_share_no_disk(cluster):
    lab = cluster
    lab.on("launcher", "mkdir staged")
    for name, text in STAGED.items():
        noting = f"mkdir -p ~/notes; echo {name} >> ~/notes/ran\n"
        lab.write(f"staged/{name}", noting + text)
    stages = {
        "make": "sh make.sh {size}",
        "fit": {"command": "sh fit.sh {rate} {dir}", "resources": {"gpu": 1}},
        "score": "sh score.sh {fit.dir}",
    }
    space = {"size": [2, 3], "rate": [10, 100]}
    lab.write("staged/staged.yaml", {"stages": stages, "space": space, "shared": ["~/notes"]})

    def submit():
        """Return how often each stage has really run so far, and the scores."""
        log = lab.on("launcher", f"gensweep submit staged/staged.yaml --follow {CLUSTER}")
        assert "while the sweep ran" not in log  # the head has none of the originals
        notes = (lab.home(host) / "notes/ran" for host in ("head", *WORKERS))
        ran = Counter(word for n in notes if n.exists() for word in n.read_text().split())
        found = lab.on("launcher", f"gensweep results staged --format json {CLUSTER}")
        return [ran[name] for name in STAGED], [row["score/score"] for row in json.loads(found)]

    assert submit() == ([2, 4, 4], [20, 200, 30, 300])
    lab.on("launcher", "echo ' | tr 0 1' >> staged/score.sh")
    assert submit() == ([2, 4, 8], [21, 211, 31, 311])
    fetched = [
        [path.stat().st_size for path in lab.home(host).glob(".cache/gensweep/stages/*/*/data/big")]
        for host in WORKERS
    ]
    assert all(40_000_000 in sizes and sizes.count(40_000_000) <= 2 for sizes in fetched)
    lab.on("launcher", f"gensweep pull staged {CLUSTER}")
    made = load_results("staged", lab.home("launcher") / "gensweep-store").files(1, 0, "make")
    assert (made / "data/big").stat().st_size == 40_000_000
    for host in WORKERS:  # the next test finds its victim by this folder
        lab.on(host, "rm -r ~/.cache/gensweep")


def test_a_sweep_outlives_a_worker_and_comes_home(cluster):
    lab = cluster
    lab.write("both.yaml", SWEEP)
    lab.write("train.tsv", "a\tA\nb\tB\na twice\tA A\n")
    lab.write("ood.tsv", "b twice\tB B\n")
    assert "Submitted both" in lab.on("launcher", f"gensweep submit both.yaml {CLUSTER}")

    # Once the multimodal run has a checkpoint on the head, pull its machine's plug.
    def saved():
        files = lab.home("head") / "gensweep-store/runs"
        runs = (run for run in runs_on_head(lab, "both") if run.steps == 1500)
        return [run for run in runs if (files / run.uid / "checkpoint.pt").exists()]

    (doomed,) = wait_until(saved, 300)
    victim = next(name for name in WORKERS if (lab.home(name) / ".cache/gensweep").exists())
    lab.do("kill", victim)
    log = lab.on("launcher", f"gensweep logs both --follow {CLUSTER}")
    assert "lost its worker" in log
    assert re.search(r"resumed from step [1-9]", log)
    (resumed,) = (run for run in runs_on_head(lab, "both") if run.uid == doomed.uid)
    assert resumed.environment["host"] in WORKERS.keys() - {victim}

    there = json.loads(lab.on("launcher", f"gensweep results both --format json {CLUSTER}"))
    assert [(row["task"], row["status"]) for row in there] == [
        ("multimodal", "finished"),
        ("seq2seq", "finished"),
    ]

    with lab.start(
        "launcher", f"exec gensweep ui --port 5001 {CLUSTER}", stdout=subprocess.PIPE
    ) as ui:
        try:
            link = next(line for line in ui.stdout if "both:" in line)
            token, experiment = re.search(r"token=([\w-]+).*experiments/(\d+)", link).groups()
            assert lab.on("launcher", STATUS + "http://127.0.0.1:5001/health").strip() == "403"
            lab.write("losses.py", LOSSES)
            seen = lab.on("launcher", f"python losses.py {experiment} {token}")
        finally:
            lab.on("launcher", "pkill -f 'bin/gensweep ui'", code=None)
    assert sorted(json.loads(seen.splitlines()[-1])) == sorted(
        2 * [row["train/loss"] for row in there]
    )

    def count(pattern):
        return len(list(lab.home("launcher").glob(f"gensweep-store/{pattern}")))

    configs = "mlflow-artifacts/*/*/artifacts/config.json"
    before = count(configs)
    lab.on("launcher", f"gensweep pull both {CLUSTER}")
    assert json.loads(lab.on("launcher", "gensweep results both --format json")) == there
    assert (count("runs/*/weights.pt"), count(configs) - before) == (2, 2)


def test_own_code_stop_resume_and_failure(cluster):
    lab = cluster
    lab.write(
        "mine.py",
        """import time
from gensweep.search import Sweep
def train(params, seed):
    time.sleep(params["nap"])
    return {"y": 1 / params["nap"]}
Sweep(name="mine", task=train, space={"nap": [600]}).submit(cluster="cluster.yaml")
""",
    )
    lab.on("launcher", "python mine.py")
    wait_until(lambda: runs_on_head(lab, "mine"))
    assert "already running" in lab.on("launcher", f"gensweep submit mine.py {CLUSTER}", code=1)
    assert "Stopped mine" in lab.on("launcher", f"gensweep stop mine {CLUSTER}")
    assert "mine: interrupted" in lab.on("launcher", f"gensweep status mine {CLUSTER}")
    log = lab.on(
        "launcher", f"gensweep submit mine.py --set 'space.nap=[0,0.5]' --follow {CLUSTER}", code=1
    )
    assert "ZeroDivisionError" in log
    assert sorted(run.status for run in runs_on_head(lab, "mine")) == [
        "failed",
        "finished",
        "killed",
    ]


def test_a_measurement_reads_a_runs_files_on_another_host(cluster):
    lab = cluster
    lab.on("launcher", "mkdir -p more && echo 3 > more/factor.txt")
    lab.write("more/scaled.py", SCALED)
    keys = {"space": {"x": [1, 2]}, "inputs": ["factor.txt"], "objective": {"y": "max"}}
    lab.write("more/scaled.yaml", {"task": "scaled.py:train", "resources": {"gpu": 0.5}, **keys})
    lab.on("launcher", f"gensweep submit more/scaled.yaml --follow {CLUSTER}")
    said = lab.on("launcher", f"gensweep measure scaled more/scaled.py:length {CLUSTER}")
    assert "Measured 2 run(s)" in said
    assert all(run.metrics["note_length"] for run in runs_on_head(lab, "scaled"))


def check_in_a_browser(lab, name, answer):
    """Follow a sweep through `--address`, with a Chromium in the head's network."""
    program = Path("chromium").resolve()
    network = f"{lab.settings['LAB_PREFIX']}-head"
    program.write_text(f'#!/bin/sh\nexec ip netns exec {network} chromium "$@"\n')
    program.chmod(0o755)
    command = f"exec gensweep watch {name} --port 5056 --address http://127.0.0.1:8265"
    with lab.start("head", command, stdout=subprocess.PIPE) as watch:
        try:
            link = next(line for line in watch.stdout if "token=" in line).split()[-1]
            with browser_tab(Path.cwd(), program) as tab:
                tab.goto(link)
                expect(tab.locator(".answer")).to_contain_text(answer)
                tab.get_by_label("Show config 2").check()
                expect(tab.locator("[data-name=curves] .legendtext")).to_have_text(["2: n=2"])
        finally:
            lab.on("head", "pkill -f 'bin/gensweep watch'", code=None)


def test_a_claim_the_live_page_and_paused_runs_work_through_the_head(cluster):
    lab = cluster
    claim = {"says": "It grows", "difference": "y", "of": {"n": 2}, "minus": {"n": 1}, "above": 0}
    asked = {"space": {"n": [1, 2]}, "seeds": {"until": "settled", "min": 2, "max": 9}}
    lab.write("noisy.py", "def f(params, seed): return {'y': params['n'] * (1 + seed / 20)}")
    lab.write("settle.yaml", {"task": "noisy.py:f", "claims": [claim], **asked})
    assert "supported: It grows" in lab.on(
        "launcher", f"gensweep submit settle.yaml --follow {CLUSTER}"
    )
    check_in_a_browser(lab, "settle", "supported: It grows")
    page = lab.on(
        "launcher",
        f"gensweep watch --port 5055 {CLUSTER} > watch.log 2>&1 & "
        "until grep -qE 'Ctrl-C|Error' watch.log; do sleep 1; done; "
        "token=$(grep -o 'token=[A-Za-z0-9_-]*' watch.log | head -1); "
        'python -c "import urllib.request as u; '
        "print(u.build_opener(u.HTTPCookieProcessor()).open("
        "'http://127.0.0.1:5055/parts?sweep=settle&$token').read())\"; kill $!; wait",
    )
    assert "supported: It grows" in page

    halving = {
        "early_stopping": {"method": "halving", "min_steps": 6},
        "space": {"primitives": [3, 4, 5]},
    }
    lab.write(
        "rungs.yaml", {"task": "seq2seq", "preset": "tiny", "resources": {"gpu": 0}, **halving}
    )
    assert "resumed from step 6" in lab.on(
        "launcher", f"gensweep submit rungs.yaml --follow {CLUSTER}"
    )
    assert sorted(run.status for run in runs_on_head(lab, "rungs")) == [
        "finished",
        "paused",
        "paused",
    ]


def test_a_command_resumes_from_its_own_checkpoint_and_its_files_come_home(cluster):
    lab = cluster
    lab.on("launcher", "mkdir -p script/data && echo 10 > script/data/scale.txt")
    lab.write("script/train.py", RESUMES)
    lab.write("script/helper.py", "STEPS = 6")
    keys = {"command": "python train.py {dir}", "inputs": ["data"], "checkpoint_seconds": 1}
    lab.write("script/script.yaml", keys)
    lab.on("launcher", f"gensweep submit script/script.yaml {CLUSTER}")
    on_head = lab.home("head") / "gensweep-store/runs"
    wait_until(lambda: "3" in map(Path.read_text, on_head.glob("*/files/state/done")))
    lab.on("launcher", f"gensweep stop script {CLUSTER}")
    for name in WORKERS:
        if (lab.state / "hosts" / name / "pid").exists():
            wait_until(lambda name=name: "train.py" not in lab.on(name, "ps -e -o args"))

    lab.on("launcher", f"gensweep submit script/script.yaml --follow {CLUSTER}")
    lab.on("launcher", f"gensweep pull script {CLUSTER}")
    result = load_results("script", lab.home("launcher") / "gensweep-store")
    assert result.curve(1, 0)["score"].tolist() == [10, 20, 30, 40, 50, 60]
    assert result.curve(1, 0)["began"].tolist() == [0, 0, 0, 3, 3, 3]
    assert (result.files(1, 0) / "state/done").read_text() == "6"
    (run,) = runs_on_head(lab, "script")
    assert (run.environment["observer"], "helper.py" in run.reads) == ("tracer", True)
    lab.write("script/helper.py", "STEPS = 7")
    refusal = lab.on("launcher", f"gensweep submit script/script.yaml {CLUSTER}", code=2)
    assert "helper.py was edited" in refusal


def test_doctor_finds_the_card_that_is_only_declared(cluster):
    said = cluster.on("launcher", f"gensweep doctor {CLUSTER}", code=1)
    assert (
        said.count("ok      seq2seq: lstm_attention loss") == 2
    )  # the head, and the worker that is left
    assert said.count("FAILED  ") == said.count("Ray counts a GPU that is not there") == 1


def test_nothing_is_open_to_other_hosts_or_without_the_token(cluster):
    lab = cluster
    assert lab.on("head", STATUS + "http://127.0.0.1:5000/health").strip() == "403"
    for port in (5000, 8265):
        assert "refused" in lab.on("launcher", STATUS + f"http://{HEAD}:{port}/")
    assert lab.on("head", STATUS + "http://127.0.0.1:8265/api/jobs/").strip() == "401"
    agent = lab.on("launcher", STATUS + f"http://{HEAD}:52365/api/job_agent/jobs/any/logs")
    assert agent.strip() == "401" or "refused" in agent
    status = "gensweep status both --address http://127.0.0.1:8265"
    assert "you have none" in lab.on("head", f"RAY_AUTH_TOKEN_PATH=none {status}", code=1)
    assert "refused your token" in lab.on("head", f"RAY_AUTH_TOKEN=wrong {status}", code=1)
    assert "both: done" in lab.on("head", status)


def test_other_code_is_refused_and_ray_down_costs_no_result(cluster):
    lab = cluster
    lab.on(
        "launcher", "echo '# edited' | tee -a venv/lib/python*/site-packages/gensweep/data/jit.py"
    )
    assert "Run `ray up`" in lab.on("launcher", f"gensweep submit both.yaml {CLUSTER}", code=1)
    # `ray down` would wait minutes for ssh on the machine that was killed.
    for name, address in WORKERS.items():
        if not (lab.state / "hosts" / name / "pid").exists():
            lab.do("boot", name, address)
    lab.on("launcher", "ray down -y cluster.yaml")
    assert "gcs_server" not in lab.on("head", "ps -e -o stat,comm | grep -v ^Z")
    wait_until(lambda: not re.search("gensweep ui|mlflow", lab.on("head", "ps -e -o args")), 30)
    assert "cannot be reached" in lab.on("launcher", f"gensweep status both {CLUSTER}", code=1)
    assert "2 finished" in lab.on("launcher", "gensweep status both")
