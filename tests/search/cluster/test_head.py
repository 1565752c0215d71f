"""The commands of a cluster, with each job of the head run in this process.

The requests, parcels and answers are the real ones. test_lab.py sends them through a real Ray.
"""

import io
import json
import os
import sys
import tempfile
import zipfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import pytest

from gensweep.search.cluster import head, remote
from support import gensweep, rows, write_sweep

THERE = ("--address", "http://127.0.0.1:9")


class JobsHere:
    """Does what JobsApi has a cluster do. Each job has ended by the time it is started."""

    def __init__(self, folder):
        self._folder, self._jobs = folder, {}

    def upload(self, archive):
        unpacked = tempfile.mkdtemp(dir=self._folder)
        zipfile.ZipFile(io.BytesIO(archive)).extractall(unpacked)
        return unpacked

    def start(self, command, runtime_env, metadata):
        log, code = io.StringIO(), 0
        with (
            chdir(runtime_env.get("working_dir", self._folder)),
            mock.patch.object(sys, "argv", ["head", command.split()[-1]]),
            mock.patch.dict(os.environ, GENSWEEP_STORE=str(self._folder / "store")),
            redirect_stdout(log),
            redirect_stderr(log),
        ):
            try:
                head.main()
            except SystemExit as ended:
                code = ended.code
        name = str(len(self._jobs))
        job = {"submission_id": name, "metadata": metadata, "start_time": len(self._jobs)}
        self._jobs[name] = job | {"status": "FAILED" if code else "SUCCEEDED"}, log.getvalue()
        return name

    def jobs(self):
        return [job for job, _ in self._jobs.values()]

    def job(self, name):
        return self._jobs[name][0]

    def logs(self, name):
        return self._jobs[name][1]

    def delete(self, name):
        """Its log may stay."""


@pytest.fixture(autouse=True)
def jobs_here(monkeypatch, tmp_path_factory):
    jobs = JobsHere(tmp_path_factory.mktemp("head"))
    monkeypatch.setattr(remote, "JobsApi", lambda _: jobs)


@pytest.mark.slow
def test_a_threshold_is_found_on_the_head_and_comes_home():
    Path("step.py").write_text("def f(params, seed): return {'y': params['n']}")
    asked = {"threshold": {"parameter": "n", "success": "y > 40"}, "budget": {"runs": 14}}
    file = write_sweep(task="step.py:f", space={"n": {"min": 1, "max": 100}}, **asked)
    gensweep("submit", file, "--follow", *THERE)
    (row,) = rows("s", "--thresholds", *THERE)
    assert (row["low"] or 1) < 40.5 < (row["high"] or 100)
    gensweep("pull", "s", *THERE)
    assert rows("s", "--thresholds") == [row]


@pytest.mark.slow
def test_the_table_and_an_edit_that_is_refused_verified_and_redone_on_the_head():
    script = "import sys; a, b = map(int, sys.argv[1:]); print({'acc': (a + b + %s) / 10})"
    Path("t.py").write_text(script % "0")
    space = {"a": [1, 2], "b": [3, 4]}
    file = write_sweep(command="python t.py {a} {b}", space=space, across="b")
    gensweep("submit", file, "--follow", *THERE)
    cells = json.loads(gensweep("table", "s", "--format", "json", *THERE).stdout)
    means = {cell["a"]: cell["estimate"] for cell in cells if cell["b"] == "mean"}
    assert means == pytest.approx({1: 0.45, 2: 0.55})

    Path("t.py").write_text(script % "(a == 2)")
    assert "t.py was edited" in gensweep("submit", file, *THERE, code=2).stderr
    verified = gensweep("verify", "s", *THERE, code=1)
    assert "--redo" in verified.stdout + verified.stderr
    gensweep("submit", file, "--follow", "--redo", "a == 2", *THERE)
    assert [row["acc"] for row in rows("s", *THERE)] == pytest.approx([0.4, 0.5, 0.6, 0.7])


SCALED = """
from pathlib import Path
def train(params, seed, dir):
    print("x is", params["x"])
    Path(dir, "note").write_text("abc")
    return {"y": params["x"] * int(Path("factor.txt").read_text())}
def length(folder):
    return {"note_length": len((folder / "note").read_text())}
"""


@pytest.mark.slow
def test_confirm_measure_logs_and_report_reach_the_head():
    Path("factor.txt").write_text("3")
    Path("scaled.py").write_text(SCALED)
    keys = {"space": {"x": [1, 2]}, "inputs": ["factor.txt"], "objective": {"y": "max"}}
    gensweep("submit", write_sweep(task="scaled.py:train", **keys), "--follow", *THERE)
    (row,) = json.loads(gensweep("confirm", "s", "--seeds", 2, "--format", "json", *THERE).stdout)
    assert (row["config"], row["mean"], row["n"]) == (2, 6, 2)
    measured = gensweep("measure", "s", "scaled.py:length", *THERE)
    assert "Measured 4 run(s)" in measured.stdout + measured.stderr
    assert "x is 2" in gensweep("logs", "s", "--config", 2, "--seed", 0, *THERE).stdout
    assert "note length" in Path(gensweep("report", "s", *THERE).stdout.strip()).read_text()


def test_an_unknown_sweep_is_bad_input_here_too():
    assert "no store" in gensweep("status", "nothing", *THERE, code=2).stderr
