"""What needs no Slurm. The rest is in test_slurm_lab.py."""

import os
import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from gensweep.search import GensweepError, Sweep
from gensweep.search.cluster.slurm import job, nodes
from gensweep.search.cluster.slurm.submitting import Ticket
from gensweep.search.definition.settings import Resources
from gensweep.trainables.run.records import SAVE_NOW_VARIABLE
from gensweep.trainables.run.run import Run
from support import STORE, gensweep, order_of, run_here, toy, write_sweep


def test_a_dry_run_prints_the_script_and_stores_nothing():
    sweep, store = write_sweep(task=toy("bowl")), Path("my $(store) 100%").resolve()
    flags = ("--nodes", 2, "--sbatch", "--time=4:00:00", "--sbatch=-p gpu", "--store", store)
    *options, command = gensweep(
        "submit", sweep, "--slurm", "--dry-run", *flags
    ).stdout.splitlines()
    assert {"#SBATCH --nodes=2", "#SBATCH --requeue"} < set(options)
    assert options[-2:] == ["#SBATCH --time=4:00:00", "#SBATCH -p gpu"]
    assert "100%%/slurm" in options[-3]
    assert str(store) in shlex.split(command)
    assert not store.exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--slurm", "--sbatch", "time=1"], "is no option of sbatch"),
        (["--slurm", "--sbatch", "--time=1\nrm x"], "is no option of sbatch"),
        (["--slurm", "--sbatch=--no-requeue"], "needs its own"),
        (["--slurm", "--cluster", "c.yaml"], "give either"),
        (["--cluster", "c.yaml", "--nodes", 2], "go with --slurm"),
    ],
)
def test_bad_flags_are_refused(flags, message):
    assert message in gensweep("submit", write_sweep(task=toy("bowl")), *flags, code=2).stderr


def test_a_run_saves_once_when_it_is_told_to(monkeypatch):
    monkeypatch.setenv(SAVE_NOW_VARIABLE, "now")
    run = Run(replace(order_of(toy("Walk")), report_seconds=0))
    saved = [run.advance().saved]
    Path("now").touch()
    assert [*saved, run.advance().saved, run.advance().saved] == [False, True, False]
    run.close()


def test_a_sweep_that_gets_no_further_is_not_requeued_for_ever():
    run_here(task=toy("trade"), space={"x": [1]})
    Ticket("7", str(STORE), True, progress=job._progress("s", STORE), stalls=2).write(Path())
    with pytest.raises(GensweepError, match="no further in 3 jobs"):
        job._requeue("7", "s", STORE, Path(), was_preempted=False)
    assert "--time" in gensweep("status", "s").stdout


@pytest.fixture
def sbatch(monkeypatch):
    """A site's sbatch, which notes its environment and prints a line after the job's id."""
    Path("bin").mkdir()
    Path("bin/sbatch").write_text("#!/bin/sh\ncat > script; env > env; echo 4242; echo 3 jobs left")
    Path("bin/squeue").write_text("#!/bin/sh\n")
    for program in Path("bin").iterdir():
        program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').resolve()}:{os.environ['PATH']}")


@pytest.mark.usefixtures("sbatch")
def test_a_job_that_is_submitted_from_inside_another_inherits_nothing_of_it(monkeypatch):
    inherited = ("SLURM_JOB_ID", "SLURM_MEM_PER_NODE", "SLURM_GPUS_ON_NODE", "SRUN_CPUS_PER_TASK")
    for name in (*inherited, "SLURM_CONF"):
        monkeypatch.setenv(name, "1")
    job = Sweep(name="s", task=toy("bowl")).submit(slurm=True, sbatch=["--mem-per-cpu=1G"])
    assert "4242" in str(job)
    assert Ticket.read(next(STORE.glob("slurm/*"))).job == "4242"
    assert "#SBATCH --mem-per-cpu=1G" in Path("script").read_text()
    names = {line.partition("=")[0] for line in Path("env").read_text().splitlines()}
    assert names & {*inherited, "SLURM_CONF"} == {"SLURM_CONF"}


def test_srun_is_not_given_the_binding_that_slurm_23_11_exports(monkeypatch):
    """Those are the variables that sbatch sets there for --gpus-per-task=1."""
    exported = {"SLURM_TRES_BIND": "gres/gpu:per_task:1", "SLURM_TRES_PER_TASK": "gres/gpu:1"}
    exported |= {"SLURM_GPUS_PER_TASK": "1", "SLURM_JOB_ID": "1", "SLURMD_NODENAME": "a"}
    seen = {}

    def start_helper(*_, **__):
        seen.update(os.environ)
        raise GensweepError("far enough")

    monkeypatch.setattr(os, "environ", os.environ | exported | {"SLURM_GPUS_ON_NODE": "4"})
    monkeypatch.setattr(nodes, "allocation_of", lambda job: {"a": (4, 0)})
    monkeypatch.setattr(nodes, "HelperProcess", start_helper)
    with pytest.raises(GensweepError), nodes.ray_in_allocation(Path("log"), Resources()):
        pass
    assert {name for name in seen if "TRES" in name or "GPUS" in name} == {"SLURM_GPUS_ON_NODE"}
