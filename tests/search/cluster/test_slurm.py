"""What needs no Slurm. The rest is in test_slurm_lab.py."""

import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from gensweep.search import GensweepError
from gensweep.search.cluster.slurm import job
from gensweep.search.cluster.slurm.submitting import Ticket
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
