"""Whole sweeps, through real Ray, Optuna and MLflow."""

import ipaddress
import json
import os
import re
import shutil
import signal
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

import psutil
import pytest

from support import (
    GENSWEEP,
    STORE,
    alive,
    gensweep,
    gensweep_process,
    mlflow_client,
    mlflow_runs,
    note,
    rows,
    start_gensweep,
    timeless,
    toy,
    wait_until,
    write_sweep,
)

TINY = [
    "--set",
    "preset=tiny",
    "--set",
    "fixed.steps=20",
    "--set",
    "fixed.rounds=1",
    "--set",
    "seeds=2",
]


@pytest.mark.usefixtures("mlflow_ready")
@pytest.mark.ray
@pytest.mark.slow
def test_both_tasks_from_the_command_to_mlflows_ui(monkeypatch):
    Path("data.py").write_text("raise SystemExit('the user\\'s data.py was imported')")
    Path("random.py").write_text("raise SystemExit('the user\\'s random.py was imported')")
    done = gensweep_process("run", "quickstart", *TINY)
    assert "gensweep ui" in done.stdout
    # Every minute gensweep also lists the running runs, so a slow machine prints more of those.
    timed = re.compile(r"\[\d/8\] \d+ running|  (multimodal|seq2seq) .*: (step|starting)")
    lines = [line for line in done.stderr.splitlines() if not timed.match(line)]
    assert sum(": finished" in line for line in lines) == 8
    assert len(lines) <= 12, done.stderr  # none of them is Ray's
    runs = rows("quickstart", "--runs")
    assert [run["status"] for run in runs] == ["finished"] * 8

    for task, setting, run in (
        ("multimodal", "colors=216", runs[3]),
        ("seq2seq", "primitives=300", runs[7]),
    ):
        alone = gensweep("train", task, "--preset", "tiny", "--set", setting, "--seed", 1, "--json")
        assert timeless(json.loads(alone.stdout)) == timeless(run)

    gensweep("run", "quickstart", *TINY, "--inline", "--store", "inline")
    inline = rows("quickstart", "--runs", "--store", "inline")
    assert list(map(timeless, inline)) == list(map(timeless, runs))

    client = mlflow_client()
    parents = {run.info.run_id: run for run in mlflow_runs("quickstart", "config")}
    children = mlflow_runs("quickstart")
    assert (len(parents), len(children)) == (4, 8)
    configs = rows("quickstart")
    for child in children:
        parent = parents[child.data.tags["mlflow.parentRunId"]]
        row = configs[int(parent.data.tags["config"]) - 1]
        assert all(
            parent.data.metrics[key] == row[key]
            for key in ("n", "ood/accuracy", "ood/accuracy_sem")
        )
        assert child.data.params == {**parent.data.params, "seed": child.data.params["seed"]}
        assert {name.split("/")[0] for name in child.data.metrics} >= {"data", "geometry", "time"}
        assert child.data.tags["version.torch"]
        history = client.get_metric_history(child.info.run_id, "ood/accuracy")
        assert sorted(point.step for point in history) == list(range(2, 21, 2))
        files = {Path(file.path).stem for file in client.list_artifacts(child.info.run_id)}
        assert files == {"config", "samples", "representations"}

    # MLflow is only a view: without its database, `ui` builds it again.
    (STORE / "mlflow.db").unlink()
    with start_gensweep("ui") as ui:
        link = next(line for line in ui.stdout if "quickstart: http" in line).split()[-1]
        helpers = psutil.Process(ui.pid).children(recursive=True)
        try:
            server, token, experiment = re.fullmatch(
                r"(http://127.0.0.1:\d+)/\?token=(\w+)#/experiments/(\d+)/runs\?.+", link
            ).groups()
            assert urllib.request.urlopen(link).status == 200
            with pytest.raises(urllib.error.HTTPError, match=r"40[13]"):
                urllib.request.urlopen(server)
            monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", token)
            assert len(mlflow_client(server).search_runs([experiment])) == 12
        finally:
            ui.send_signal(signal.SIGINT)
    assert ui.returncode == 130
    wait_until(lambda: not alive(helpers), 10)


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
@pytest.mark.ray
@pytest.mark.slow
def test_a_local_sweep_stays_on_loopback_and_out_of_the_home_folder():
    Path("home").mkdir()
    plain = {
        k: v
        for k, v in os.environ.items()
        if k not in ("MLFLOW_DISABLE_TELEMETRY", "DO_NOT_TRACK", "CI", "PYTEST_CURRENT_TEST")
    }
    command = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=connect,bind",
        "-o",
        "calls",
        GENSWEEP,
        "run",
    ]
    # Where it is allowed, a network of its own keeps even a failure of this test off the real one.
    if (
        shutil.which("ip")
        and shutil.which("unshare")
        and subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode == 0
    ):
        command = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *command]
    sweep = write_sweep(
        task=toy("bowl"), space={"x": [0, 1]}, fixed={"nap": 1}, resources={"cpu": 2}
    )
    subprocess.run(
        [*command, sweep], check=True, env={**plain, "HOME": str(Path("home").resolve())}
    )
    found = re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"', Path("calls").read_text())
    assert found
    assert {
        text for text in found if not ipaddress.ip_address(text.removeprefix("::ffff:")).is_loopback
    } == set()
    assert not [path for path in Path("home").rglob("*") if path.is_file()]


@pytest.mark.mlflow
@pytest.mark.usefixtures("mlflow_ready")
@pytest.mark.ray
def test_every_kind_of_bad_run_is_marked_and_only_those_are_retried():
    moods = ["fine", "raises", "nan", "silent", "dies"]
    sweep = write_sweep(
        task=toy("moody"), space={"mood": moods}, seeds=2, objective={"score": "max"}, retries=0
    )
    done = gensweep("run", sweep, code=1)
    configs = rows("s")
    assert [row["status"] for row in configs] == [
        "finished",
        "failed",
        "diverged",
        "unscored",
        "failed",
    ]
    assert [row["score"] for row in configs] == [1.5, None, None, None, None]
    assert re.search(r"fine .* best", done.stdout)
    assert "no value for score" in done.stderr

    runs = {run.info.run_name.partition(": ")[2]: run for run in mlflow_runs()}
    crashed = runs["mood=raises seed=1"]
    assert (crashed.info.status, runs["mood=nan seed=0"].data.tags["status"]) == (
        "FAILED",
        "diverged",
    )
    files = Path(mlflow_client().download_artifacts(crashed.info.run_id, ""))
    assert "seed 1 is unlucky" in (files / "traceback.txt").read_text()
    assert (files / "output.txt").read_text() == "the mood is raises\n"
    assert [
        v for k, v in runs["mood=fine seed=0"].data.metrics.items() if k.startswith("acc_1")
    ] == [0.5]

    note("starts.log").unlink()
    note("mended").touch()
    gensweep("run", sweep, code=1)
    assert not note("starts.log").exists()
    gensweep("run", sweep, "--inline", "--retry-failed", "--set", "space.mood=[fine, raises]")
    assert note("starts.log").read_text() == "raises 1\n"
    assert rows("s")[1]["score"] == 100
    assert len(mlflow_runs()) == 10
